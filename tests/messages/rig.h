/* Jobs of ranks within the test's process. Only the main thread may assert. */
#ifndef TESTS_MESSAGES_RIG_H
#define TESTS_MESSAGES_RIG_H

#include <stdbool.h>

#include "base/compiler.h"
#include "covey.h"
#include "support/test.h"

#define RANKS 3

/* Too long to go eagerly, and several frames long. */
#define LARGE ((size_t)200003)

void check_status(covey_status got, covey_status expected, const char *part, int line);

#define assert_fails(call, status, part) check_status(call, status, part, __LINE__)
#define assert_ok(call) assert_fails(call, COVEY_OK, "")

typedef struct job {
    const char *link;
    covey_comm *ranks[RANKS];
} job;

/* Its frames are short, and its deadlines so long that only a hang meets them. */
job job_open(const char *link, int size);
void job_close_rank(job *team, int rank);
void job_close(job *team);

/* Runs `tests` for each link. Their `*state` is one job of RANKS, which they leave as they found
 * it. */
int run_on_each_link(const struct CMUnitTest *tests, size_t count);

/* Bytes that differ by seed and by position. */
uint8_t *noise(size_t bytes, uint64_t seed);
bool is_noise(const void *data, size_t bytes, uint64_t seed);

/* Starts to send noise, which `sent_wait` frees. */
typedef struct sent {
    covey_request *request;
    uint8_t *data;
} sent;

sent send_noise(covey_comm *comm, size_t bytes, uint64_t seed, int peer, uint64_t tag);
covey_status sent_wait(sent message);

/* Receives, and checks that it is that noise. */
covey_envelope expect_noise(covey_comm *comm, size_t bytes, uint64_t seed, int peer, uint64_t tag);

#endif
