#include "engine/deathwatch.h"

#include "engine/board.h"
#include "engine/peer.h"
#include "os/tripwire.h"

/* As many as monitor a rank, so that a look costs the same on any host. */
#define SEATS_PER_SIDE 2

/* More than it takes to read the longest ring. Other peers could keep the link busy for ever. */
#define DRAINING_POLLS 8

typedef struct tripwire {
    _Atomic uint32_t word;
    _Atomic uint32_t owner; /* its member id, since a joiner may take its place in the roster */
} tripwire;

static tripwire *tripwire_of(const cv_board *board, int seat)
{
    return cv_feed_margin(&board->feed, seat);
}

void cv_deathwatch_move(cv_engine *engine, cv_board *board)
{
    if (board == engine->watched_board)
        return;
    engine->watched_board = board;
    tripwire *own = board ? tripwire_of(board, board->seat) : NULL;
    if (own)
        atomic_store(&own->owner, engine->self.member.incarnation);
    cv_link *link = engine->links[CV_LINK_SHM];
    link->ops->sharing->tie(link, own ? &own->word : NULL);
}

static cv_peer *dead_peer_at(const cv_board *board, int seat)
{
    const tripwire *theirs = tripwire_of(board, seat);
    if (atomic_load(&theirs->word) != CV_TRIPPED)
        return NULL;
    const cv_group *group = board->group;
    cv_peer *peer = group->engine->peer_at[group->members[board->ranks[seat]]];
    bool counted_on = peer && peer->met && peer->state == CV_PEER_PRESENT &&
                      peer->card->member.incarnation == atomic_load(&theirs->owner);
    return counted_on ? peer : NULL;
}

static cv_peer *find_dead_peer(const cv_board *board)
{
    int others = board ? cv_min(board->seats - 1, 2 * SEATS_PER_SIDE) : 0;
    for (int i = 0; i < others; i++) {
        int step = i % 2 ? board->seats - 1 - i / 2 : 1 + i / 2;
        cv_peer *peer = dead_peer_at(board, (board->seat + step) % board->seats);
        if (peer)
            return peer;
    }
    return NULL;
}

bool cv_deathwatch_poll(cv_engine *engine)
{
    const cv_peer *dead = find_dead_peer(engine->watched_board);
    if (!dead)
        return false;
    for (int i = 0; i < DRAINING_POLLS && cv_engine_poll_shared(engine); i++)
        continue;
    /* What was read may have closed the board, or settled the peer's fate. */
    cv_peer *still_dead = find_dead_peer(engine->watched_board);
    if (still_dead == dead)
        cv_peer_doubt(still_dead, CV_REFUSING, "has exited (the kernel has said so)");
    return true;
}
