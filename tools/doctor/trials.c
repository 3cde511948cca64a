/* Times every pair of ranks, in the rounds of a tournament. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "doctor/doctor.h"
#include "terminal.h"

/* Up to here the pairs take turns, so that none shares a link or a core with another. */
#define MOST_RANKS_IN_TURN 8

/* Each measurement is repeated so often, or for so long. */
#define ROUND_TRIPS 200
#define TRANSFERS 8
#define SECONDS_EACH 0.05

enum {
    TAG_DATA,
    TAG_AGAIN
};

typedef struct pairing {
    covey_comm *world;
    int peer;
    size_t bytes;
    uint8_t *out, *in; /* `out` holds this rank's pattern */
} pairing;

static uint8_t pattern(int rank, size_t at)
{
    return (uint8_t)(((uint32_t)at * 2654435761U >> 24) + (uint32_t)rank);
}

/* Sends `bytes` again and again, each time with an answer, and gives the least time that took. */
static covey_status lead(const pairing *pair, size_t bytes, int most, double *least)
{
    double began = clock_seconds();
    for (int done = 0;; done++) {
        double start = clock_seconds();
        /* The first opens the connections. */
        bool again = done < 2 || (done < most && start - began < SECONDS_EACH);
        covey_status status = covey_send(pair->world, pair->out, bytes, pair->peer,
                                         again ? TAG_AGAIN : TAG_DATA, NULL);
        if (status == COVEY_OK)
            status = covey_recv(pair->world, NULL, 0, pair->peer, TAG_DATA, NULL, NULL);
        double took = clock_seconds() - start;
        *least = done == 0 || took < *least ? took : *least;
        if (status != COVEY_OK || !again)
            return status;
    }
}

static covey_status follow(const pairing *pair)
{
    covey_envelope got = {.tag = TAG_AGAIN};
    covey_status status = COVEY_OK;
    while (status == COVEY_OK && got.tag == TAG_AGAIN) {
        status =
            covey_recv(pair->world, pair->in, pair->bytes, pair->peer, COVEY_ANY_TAG, &got, NULL);
        if (status == COVEY_OK)
            status = covey_send(pair->world, NULL, 0, pair->peer, TAG_DATA, NULL);
    }
    return status;
}

static covey_status measure(const pairing *pair, trial *result)
{
    double round_trip, transfer;
    covey_status status = lead(pair, 1, ROUND_TRIPS, &round_trip);
    if (status != COVEY_OK || (status = lead(pair, pair->bytes, TRANSFERS, &transfer)) != COVEY_OK)
        return status;
    result->latency = round_trip / 2;
    result->bandwidth = transfer > 0 ? (double)pair->bytes / transfer : 0;
    snprintf(result->link, sizeof result->link, "%s", covey_link_name(pair->world, pair->peer));
    return COVEY_OK;
}

static covey_status assist(const pairing *pair, trial *result)
{
    covey_status status = follow(pair);
    if (status != COVEY_OK || (status = follow(pair)) != COVEY_OK)
        return status;
    for (size_t at = 0; at < pair->bytes; at++)
        result->damaged |= pair->in[at] != pattern(pair->peer, at);
    return COVEY_OK;
}

static covey_status try_pair(const pairing *pair, trial *result)
{
    bool first = covey_rank(pair->world) < pair->peer;
    covey_status status = (first ? measure : assist)(pair, result);
    return status == COVEY_OK ? (first ? assist : measure)(pair, result) : status;
}

/* In round r, those meet whose numbers add up to r, modulo the size. So a rank may sit one out. */
static int opponent(int rank, int round, int size)
{
    return (round + size - rank) % size;
}

static covey_status run_rounds(pairing *pair, bool shows_progress, trial *row)
{
    int rank = covey_rank(pair->world), size = covey_size(pair->world);
    int turns = size <= MOST_RANKS_IN_TURN ? size : 1;
    covey_status status = COVEY_OK;
    for (int step = 0; step < size * turns && status == COVEY_OK; step++) {
        if (shows_progress) {
            char text[64];
            snprintf(text, sizeof text, "testing pairs: %d%%", 100 * step / (size * turns));
            terminal_progress(text);
        }
        pair->peer = opponent(rank, step / turns, size);
        int lower = rank < pair->peer ? rank : pair->peer;
        if (pair->peer != rank && lower % turns == step % turns)
            status = try_pair(pair, &row[pair->peer]);
        if (status == COVEY_OK)
            status = covey_barrier(pair->world, NULL);
    }
    if (shows_progress)
        terminal_progress("");
    return status;
}

covey_status trials_run(covey_comm *world, size_t bytes, bool shows_progress, trial *row)
{
    void *memory;
    covey_status status = covey_alloc(world, 2 * bytes, &memory);
    if (status != COVEY_OK)
        return status;
    pairing pair = {.world = world, .bytes = bytes, .out = memory, .in = (uint8_t *)memory + bytes};
    int rank = covey_rank(world);
    for (size_t at = 0; at < bytes; at++)
        pair.out[at] = pattern(rank, at);
    status = run_rounds(&pair, shows_progress, row);
    covey_free(world, memory);
    return status;
}
