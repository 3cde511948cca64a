/* Each rank serves a division, and calls the next rank's. */
#include <string.h>

#include "example.h"

#define DIVIDE 1
#define TIMEOUT_SECONDS 30

typedef struct division {
    uint64_t dividend, divisor;
} division;

/* Runs on a thread of Covey's, whatever the rank's own thread is doing. */
static void divide(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller;
    division asked = {0};
    if (bytes == sizeof asked)
        memcpy(&asked, data, sizeof asked);
    if (asked.divisor == 0) {
        CHECK(covey_reply_error(call, "expected a divisor other than zero"));
        return;
    }
    uint64_t quotient = asked.dividend / asked.divisor;
    CHECK(covey_reply(call, &quotient, sizeof quotient));
}

static covey_status ask(covey_comm *world, int peer, division asked, uint64_t *quotient)
{
    return covey_rpc(world, peer, DIVIDE, &asked, sizeof asked, quotient, sizeof *quotient, NULL,
                     TIMEOUT_SECONDS, NULL);
}

int main(void)
{
    /* A handler in the options is there before any peer can call it. */
    covey_options *options;
    covey_comm *world;
    CHECK(covey_options_create(&options));
    CHECK(covey_options_set_handler(options, DIVIDE, divide, NULL, 0));
    CHECK(covey_init(options, &world));
    covey_options_destroy(options);
    int rank = covey_rank(world), next = (rank + 1) % covey_size(world);

    uint64_t quotient;
    CHECK(ask(world, next, (division){42 * (uint64_t)(rank + 1), 6}, &quotient));
    EXPECT(quotient == 7 * (uint64_t)(rank + 1));

    /* A handler's error comes back to its caller, and fails that call alone. */
    EXPECT(ask(world, next, (division){1, 0}, &quotient) == COVEY_ERR_REMOTE);
    EXPECT(strstr(covey_last_error(), "other than zero") != NULL);
    if (rank == 0)
        printf("dividing by zero gave: %s\n", covey_last_error());

    /* Nobody leaves while another may still call. */
    CHECK(covey_barrier(world, NULL));
    CHECK(covey_close(world));
    return 0;
}
