#include "engine/path.h"

#include <stdlib.h>

#include "engine/peer.h"
#include "engine/topology.h"

#define UNSEEN UINT32_MAX
#define BARRED (UINT32_MAX - 1)

/* In a large mesh few of this rank's correspondents know the goal, so it asks only so many. */
#define MOST_ASKED 4

/* Each is tried only if those before it leave no chain. */
typedef enum resort {
    AROUND_MEMBERS, /* any that some relay could not reach */
    AROUND_HOPS,
    WITH_GUESSES,
    WITH_NEW_CONNECTIONS,
    WITH_LEAVERS,
    RESORTS
} resort;

/* A breadth-first walk over places in the view. */
typedef struct walk {
    const cv_engine *engine;
    const cv_search *search;
    resort resort;
    uint32_t start, goal;
    uint32_t *came_from, *queue;
    uint32_t queued;
} walk;

static void bar(walk *w, uint32_t index)
{
    if (index != w->search->goal && cv_in_view(w->engine, index))
        w->came_from[w->engine->roster[index].place] = BARRED;
}

static void bar_the_unfit(walk *w)
{
    const cv_search *search = w->search;
    for (uint32_t place = 0; place < w->engine->view_size; place++)
        w->came_from[place] = UNSEEN;
    CV_LIST_EACH (node, &w->engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->state != CV_PEER_PRESENT || peer->suspect ||
            (peer->retiring && w->resort < WITH_LEAVERS))
            bar(w, peer->card->member.index);
    }
    for (uint32_t i = 0; i < search->shunned.length; i++)
        bar(w, search->shunned.at[i]);
    for (uint32_t i = 0; i < search->blocked; i++) {
        if (search->blockages[i].gone || w->resort == AROUND_MEMBERS)
            bar(w, search->blockages[i].to);
    }
}

static void step(walk *w, uint32_t from, uint32_t to)
{
    if (w->came_from[to] != UNSEEN)
        return;
    for (uint32_t i = 0; i < w->search->blocked; i++) {
        const cv_blockage *blockage = &w->search->blockages[i];
        if (blockage->from == w->engine->view[from] && blockage->to == w->engine->view[to])
            return;
    }
    w->came_from[to] = from;
    w->queue[w->queued++] = to;
}

static void step_beside(walk *w, uint32_t from, uint32_t centre)
{
    uint32_t size = w->engine->view_size;
    for (uint32_t distance = 1; distance <= 2; distance++) {
        step(w, from, (centre + distance) % size);
        step(w, from, (centre + size - distance) % size);
    }
}

/* Members hold connections to their monitors, and those that can reach nobody else, as behind NAT,
 * dial the view's first member. */
static void step_by_guess(walk *w, uint32_t from)
{
    if (from != w->start) {
        if (from == 0 || (w->came_from[from] == w->start && w->search->blocked < MOST_ASKED))
            step(w, from, w->goal);
        step_beside(w, from, from);
        step(w, from, 0);
        if (from == 0)
            step_beside(w, from, w->goal);
        return;
    }
    CV_LIST_EACH (node, &w->engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->card->tenure == CV_TENURE_MEMBER && peer->card->place != w->goal &&
            cv_route_is_direct(peer))
            step(w, from, peer->card->place);
    }
    if (w->resort < WITH_NEW_CONNECTIONS)
        return;
    uint32_t goal_came_from = w->came_from[w->goal];
    w->came_from[w->goal] = BARRED;
    step(w, from, 0);
    step_beside(w, from, w->goal);
    w->came_from[w->goal] = goal_came_from;
}

static void step_from(walk *w, uint32_t from)
{
    cv_topology topology = w->engine->self.terms.topology;
    bool sparse = !cv_topology_is_complete(topology, w->engine->view_size);
    uint32_t neighbours[CV_MAX_NEIGHBOURS];
    uint32_t count =
        sparse ? cv_topology_neighbours(topology, w->engine->view_size, from, neighbours) : 0;
    for (uint32_t i = 0; i < count; i++) {
        if (from != w->start || neighbours[i] != w->goal)
            step(w, from, neighbours[i]);
    }
    if (!sparse || (w->search->guesses && w->resort >= WITH_GUESSES))
        step_by_guess(w, from);
}

static bool trace_back(const walk *w, cv_path *path)
{
    uint32_t hops = 0;
    for (uint32_t place = w->goal; place != w->start; place = w->came_from[place])
        hops++;
    if (hops > CV_HOP_LIMIT)
        return false;
    path->length = hops + 1;
    for (uint32_t place = w->goal, i = path->length; i-- > 0; place = w->came_from[place])
        path->at[i] = w->engine->view[place];
    return true;
}

static bool try_resort(walk *w, cv_path *path)
{
    bar_the_unfit(w);
    w->came_from[w->start] = w->queue[0] = w->start;
    w->queued = 1;
    for (uint32_t next = 0; next < w->queued && w->came_from[w->goal] == UNSEEN; next++)
        step_from(w, w->queue[next]);
    return w->came_from[w->goal] != UNSEEN && trace_back(w, path);
}

bool cv_path_find(const cv_engine *engine, const cv_search *search, cv_path *path)
{
    uint32_t self = engine->self.member.index;
    if (search->blocked == CV_PATH_TRIES || !cv_in_view(engine, self) ||
        !cv_in_view(engine, search->goal))
        return false;
    uint32_t *tables = malloc(2 * (size_t)engine->view_size * sizeof *tables);
    if (!tables)
        return false;
    walk w = {.engine = engine,
              .search = search,
              .start = engine->roster[self].place,
              .goal = engine->roster[search->goal].place,
              .came_from = tables,
              .queue = tables + engine->view_size};
    bool found = false;
    for (; !found && w.resort < (search->desperate ? RESORTS : WITH_LEAVERS); w.resort++)
        found = try_resort(&w, path);
    free(tables);
    return found;
}
