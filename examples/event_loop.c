/* Requests advance in the background, and a descriptor tells an event loop when one has ended. */
#include <poll.h>

#include "example.h"

#define TAG 0
#define REQUESTS 3
#define PATIENCE_MS 30000

/* Returns how many are still running. */
static int reap(covey_request **requests)
{
    int running = 0;
    for (int i = 0; i < REQUESTS; i++) {
        int done = 1;
        if (requests[i])
            CHECK(covey_test(requests[i], &done));
        if (done)
            requests[i] = NULL; /* the test has freed it */
        running += !done;
    }
    return running;
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    /* A real loop would watch its own sockets and timers beside this one. */
    struct pollfd watched = {.events = POLLIN};
    CHECK(covey_event_fd(world, &watched.fd));

    int32_t mine = rank, got, sum;
    covey_request *requests[REQUESTS];
    CHECK(covey_recv(world, &got, sizeof got, previous, TAG, NULL, &requests[0]));
    CHECK(covey_send(world, &mine, sizeof mine, next, TAG, &requests[1]));
    CHECK(covey_allreduce(world, &mine, &sum, 1, COVEY_I32, COVEY_SUM, &requests[2]));

    /* Clearing comes before testing, so that a request that ends in between is not missed. */
    do {
        EXPECT(poll(&watched, 1, PATIENCE_MS) == 1);
        CHECK(covey_event_clear(world));
    } while (reap(requests) > 0);

    EXPECT(got == previous && sum == size * (size - 1) / 2);
    if (rank == 0)
        printf("%d requests ended in an event loop\n", REQUESTS);
    CHECK(covey_close(world));
    return 0;
}
