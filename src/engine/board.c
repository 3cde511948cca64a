#include "engine/board.h"

#include <stdlib.h>

#include "engine/deathwatch.h"
#include "engine/loan.h"

_Static_assert(sizeof(cv_slot) + CV_SLOT_INLINE == CV_FEED_SLOT, "a slot of the feed is one line");

/* The segment starts with a count of the sleepers, so that a post usually reads one line that never
 * changes. */
typedef struct lobby {
    _Atomic uint32_t sleepers;
    struct occupant {
        _Atomic uint32_t sleeps_for[CV_CHANNELS]; /* a seat, plus one */
        _Atomic uint32_t core;                    /* where it last waited; only a hint */
    } seats[];
} lobby;

static size_t round_up(size_t bytes)
{
    return (bytes + CV_CACHE_LINE - 1) / CV_CACHE_LINE * CV_CACHE_LINE;
}

static size_t ledgers_offset(int seats)
{
    return round_up(sizeof(lobby) + (size_t)seats * sizeof(struct occupant));
}

static size_t slots_offset(int seats)
{
    return round_up(ledgers_offset(seats) + (size_t)seats * CV_LEDGER_BYTES);
}

static size_t slot_stride(const cv_settings *settings)
{
    return round_up(sizeof(cv_slot) + CV_SLOT_INLINE + CV_SEGMENTS_PER_SLOT * settings->segment);
}

static size_t feed_offset(const cv_settings *settings, int seats)
{
    return slots_offset(seats) + (size_t)seats * CV_TWO_WAY_CHANNELS * 2 * slot_stride(settings);
}

size_t cv_board_bytes(const cv_settings *settings, int seats)
{
    return feed_offset(settings, seats) + cv_feed_bytes(settings->segment, seats);
}

covey_status cv_board_create(cv_group *group, cv_segment *segment, cv_error *error)
{
    const cv_settings *settings = group->engine->settings;
    uint32_t leader = cv_group_card(group, group->rank)->leader;
    int seats = 0;
    for (int rank = 0; rank < group->size; rank++)
        seats += cv_group_card(group, rank)->leader == leader;
    if (cv_board_bytes(settings, seats) > segment->bytes)
        return cv_fail(error, COVEY_ERR_SYSTEM,
                       "more ranks claim this host than its segment holds");

    cv_board *board = malloc(sizeof *board + (size_t)seats * sizeof board->ranks[0]);
    cv_creditor *creditors = calloc((size_t)cv_max(seats, 1), sizeof *creditors);
    if (!board || !creditors) {
        free(board);
        free(creditors);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    }
    *board = (cv_board){.group = group,
                        .link = group->engine->links[CV_LINK_SHM],
                        .segment = segment,
                        .stride = slot_stride(settings),
                        .slots = (uint8_t *)segment->base + slots_offset(seats),
                        .ledgers = (uint8_t *)segment->base + ledgers_offset(seats),
                        .creditors = creditors,
                        .round = {1, 1}};
    for (int rank = 0; rank < group->size; rank++) {
        if (rank == group->rank)
            board->seat = board->seats;
        if (cv_group_card(group, rank)->leader == leader)
            board->ranks[board->seats++] = rank;
    }
    cv_feed_init(&board->feed, (uint8_t *)segment->base + feed_offset(settings, seats),
                 settings->segment, board->seat, seats);
    group->board = board;
    return COVEY_OK;
}

void cv_board_destroy(cv_board *board)
{
    if (!board)
        return;
    cv_engine *engine = board->group->engine;
    if (engine->watched_board == board)
        cv_deathwatch_move(engine, NULL);
    cv_board_wake(board);
    cv_loans_end(board);
    board->link->ops->sharing->release(board->link, board->segment);
    free(board->creditors);
    free(board);
}

static void nudge_sleepers(cv_board *board)
{
    lobby *shared = board->segment->base;
    for (int seat = 0; seat < board->seats; seat++) {
        bool for_this_one = false;
        for (int channel = 0; channel < CV_CHANNELS; channel++)
            for_this_one |=
                atomic_load(&shared->seats[seat].sleeps_for[channel]) == (uint32_t)board->seat + 1;
        if (for_this_one) {
            const cv_card *card = cv_group_card(board->group, board->ranks[seat]);
            board->link->ops->sharing->nudge(board->link, &card->local);
        }
    }
}

/* The poster stores its stamp and then loads the sleeper's request; the sleeper stores its request
 * and then loads the stamp. Each has a full barrier in between, so at least one sees the other. */
void cv_board_announce(cv_board *board)
{
    lobby *shared = board->segment->base;
    board->unannounced = false;
    atomic_thread_fence(memory_order_seq_cst);
    if (CV_UNLIKELY(atomic_load_explicit(&shared->sleepers, memory_order_acquire) != 0))
        nudge_sleepers(board);
}

void cv_board_next_round(cv_board *board, cv_channel channel)
{
    if (channel != CV_CHANNEL_FEED)
        board->round[channel]++;
    else if (cv_feed_next(&board->feed))
        board->unannounced = true;
}

static struct occupant *tell_core(cv_board *board, uint32_t core)
{
    struct occupant *seats = ((lobby *)board->segment->base)->seats;
    if (atomic_load_explicit(&seats[board->seat].core, memory_order_relaxed) != core)
        atomic_store_explicit(&seats[board->seat].core, core, memory_order_relaxed);
    return seats;
}

bool cv_board_is_on_other_core(cv_board *board, int rank, uint32_t core)
{
    struct occupant *seats = tell_core(board, core);
    for (int seat = 0; seat < board->seats; seat++) {
        if (board->ranks[seat] == rank) {
            uint32_t theirs = atomic_load_explicit(&seats[seat].core, memory_order_relaxed);
            return theirs != core && theirs != 0;
        }
    }
    return false;
}

bool cv_board_awaits_other_cores(cv_board *board, cv_channel channel, uint32_t core)
{
    struct occupant *seats = tell_core(board, core);
    for (int seat = 0; seat < board->seats; seat++) {
        uint32_t theirs = atomic_load_explicit(&seats[seat].core, memory_order_relaxed);
        if ((theirs == core || theirs == 0) && !cv_board_posted(board, channel, seat))
            return false;
    }
    return true;
}

static void ask_for_nudge(cv_board *board, cv_channel channel, int seat)
{
    lobby *shared = board->segment->base;
    atomic_store(&shared->seats[board->seat].sleeps_for[channel], (uint32_t)seat + 1);
    if (!board->asleep)
        atomic_fetch_add(&shared->sleepers, 1);
    board->asleep = true;
}

bool cv_board_prepare_sleep(cv_board *board, cv_channel channel, int seat)
{
    ask_for_nudge(board, channel, seat);
    return atomic_load(&cv_board_slot(board, channel, seat)->stamp) !=
           cv_board_stamp(board, channel);
}

bool cv_board_prepare_sleep_for_room(cv_board *board)
{
    int seat = cv_feed_straggler(&board->feed);
    if (seat < 0)
        return false;
    ask_for_nudge(board, CV_CHANNEL_FEED, seat);
    return cv_feed_straggler(&board->feed) == seat;
}

void cv_board_wake(cv_board *board)
{
    if (!board->asleep)
        return;
    lobby *shared = board->segment->base;
    board->asleep = false;
    for (int channel = 0; channel < CV_CHANNELS; channel++)
        atomic_store_explicit(&shared->seats[board->seat].sleeps_for[channel], 0,
                              memory_order_relaxed);
    atomic_fetch_sub(&shared->sleepers, 1);
}
