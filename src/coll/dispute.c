#include "coll/dispute.h"

#include <stdio.h>

/* More would not fit in an error. */
#define MOST_PARTIES 3

/* The ranks that made one call, by their numbers in the world. */
typedef struct party {
    cv_signature signature;
    int size, first;
    int run_start, run_end; /* the latest consecutive ranks, which `ranks` lacks as yet */
    char ranks[64];
} party;

static void close_run(party *side)
{
    char run[32];
    size_t used = strlen(side->ranks);
    if (side->run_start == side->run_end)
        snprintf(run, sizeof run, "%d", side->run_start);
    else
        snprintf(run, sizeof run, "%d-%d", side->run_start, side->run_end);
    if (used + 2 * sizeof ",65535-65535" < sizeof side->ranks)
        snprintf(side->ranks + used, sizeof side->ranks - used, "%s%.11s", used ? "," : "", run);
    else if (side->ranks[used - 1] != '.')
        snprintf(side->ranks + used, sizeof side->ranks - used, ",...");
}

static void enlist(party *parties, int *count, const cv_signature *signature, int rank)
{
    party *side = parties;
    while (side < parties + *count && !cv_signature_equal(&side->signature, signature))
        side++;
    if (side == parties + MOST_PARTIES)
        return;
    if (side == parties + *count)
        parties[(*count)++] = (party){.signature = *signature};
    if (side->size++ == 0) {
        side->first = side->run_start = rank;
    } else if (rank != side->run_end + 1) {
        close_run(side);
        side->run_start = rank;
    }
    side->run_end = rank;
}

/* A refusal is to blame whatever its numbers. */
static int weight(const party *side)
{
    return side->signature.refused ? 0 : side->size;
}

/* The lightest first; of equals, this rank's last. */
static void sort(party *parties, int count)
{
    for (int end = count - 1; end > 0; end--) {
        for (int i = 0; i < end; i++) {
            if (weight(&parties[i]) < weight(&parties[i + 1]))
                continue;
            party heavier = parties[i];
            parties[i] = parties[i + 1];
            parties[i + 1] = heavier;
        }
    }
}

void cv_dispute_describe(const cv_board *board, cv_channel channel, const cv_signature *mine,
                         cv_error *error)
{
    party parties[MOST_PARTIES] = {{.signature = *mine}};
    int count = 1;
    for (int seat = 0; seat < board->seats; seat++) {
        int rank = cv_group_world_rank(board->group, board->ranks[seat]);
        if (seat == board->seat)
            enlist(parties, &count, mine, rank);
        else if (cv_board_posted(board, channel, seat))
            enlist(parties, &count, &cv_board_slot(board, channel, seat)->signature, rank);
    }
    sort(parties, count);

    cv_error_set(error, COVEY_ERR_MISMATCH, parties[0].first,
                 "%s mismatch:", cv_signature_name(mine).text);
    for (int i = 0; i < count; i++) {
        party *side = &parties[i], *other = &parties[i + 1 < count ? count - 1 : 0];
        close_run(side);
        cv_error_set(error, error->status, error->rank, "%s%s rank%s %s %s", error->text,
                     i ? "," : "", side->size > 1 ? "s" : "", side->ranks,
                     cv_signature_deed(&side->signature, &other->signature).text);
    }
}
