/*
 * The gatherer of ranks on one host, over real sockets. It blocks, so its peers say all that they
 * will say at the moment at which it listens or connects.
 */
#include <inttypes.h>
#include <unistd.h>

#include "engine/frame.h"
#include "fuzz/handshakes/handshakes.h"
#include "launch/gatherer.h"
#include "os/descriptor.h"
#include "os/local_socket.h"

#define RANKS 3
#define GATHERED "aabbcc"
#define PART 2

/* Only during a meeting, since the shared-memory link makes the same calls. */
static struct {
    bool under_way;
    const void *answer; /* rank 0's */
    size_t answer_bytes;
    int fds[RANKS];
} peers;

static void say_and_end(int fd, const void *bytes, size_t length)
{
    parcel message = meddle(SET_UP, bytes, length);
    for (unsigned i = 0; i < cv_min(message.copies, 2); i++)
        REQUIRE(cv_local_send(fd, message.bytes, message.length, CV_NO_FD) == 0);
    REQUIRE(shutdown(fd, message.mischief ? SHUT_RDWR : SHUT_WR) == 0);
    free(message.bytes);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
covey_status __real_cv_local_listen(const cv_address *address, int *fd, cv_error *error);
covey_status __wrap_cv_local_listen(const cv_address *address, int *fd, cv_error *error);
int __real_cv_local_connect(int fd, const cv_address *address);
int __wrap_cv_local_connect(int fd, const cv_address *address);

covey_status __wrap_cv_local_listen(const cv_address *address, int *fd, cv_error *error)
{
    CV_TRY(__real_cv_local_listen(address, fd, error));
    for (uint32_t rank = 1; peers.under_way && rank < RANKS; rank++) {
        uint8_t words[sizeof rank + PART];
        cv_writer writer = cv_writer_of(words, sizeof words);
        cv_put_u32(&writer, rank);
        cv_put_bytes(&writer, &GATHERED[rank * PART], PART);
        REQUIRE(cv_local_open(&peers.fds[rank], error) == COVEY_OK);
        REQUIRE(__real_cv_local_connect(peers.fds[rank], address) == 0);
        say_and_end(peers.fds[rank], words, sizeof words);
    }
    return COVEY_OK;
}

int __wrap_cv_local_connect(int fd, const cv_address *address)
{
    if (!peers.under_way)
        return __real_cv_local_connect(fd, address);
    int listener;
    cv_error error;
    REQUIRE(__real_cv_local_listen(address, &listener, &error) == COVEY_OK);
    REQUIRE(__real_cv_local_connect(fd, address) == 0);
    REQUIRE(cv_local_accept(listener, &peers.fds[0]) == 0);
    cv_descriptor_close(listener);
    say_and_end(peers.fds[0], peers.answer, peers.answer_bytes);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

static covey_status meet(int rank, const void *answer, size_t answer_bytes)
{
    cv_launch place = {
        .launcher = "a launcher", .rank = rank, .size = RANKS, .venue = CV_MEET_ON_HOST};
    snprintf(place.job, sizeof place.job, "fuzz-%" PRIx64, process_nonce());
    peers.under_way = true;
    peers.answer = answer;
    peers.answer_bytes = answer_bytes;
    for (int i = 0; i < RANKS; i++)
        peers.fds[i] = CV_NO_FD;

    /* The limit is over at the next reading of the clock, so it takes only what is there. */
    cv_gatherer *gatherer = NULL;
    cv_error error;
    uint8_t all[RANKS * PART];
    covey_status status = cv_gatherer_open(&place, 1, &gatherer, &error);
    if (status == COVEY_OK && cv_gatherer_call(gatherer, &GATHERED[rank * PART], all, PART) != 0)
        status = cv_fail(&error, COVEY_ERR_SYSTEM, "the all-gather failed");
    REQUIRE(status != COVEY_OK || has_meddled() || memcmp(all, GATHERED, sizeof all) == 0);
    status = cv_gatherer_close(gatherer, status, &error);
    fuzz_succeeded(status, &error);

    peers.under_way = false;
    for (int i = 0; i < RANKS; i++)
        cv_descriptor_close(peers.fds[i]);
    return status;
}

bool host_a_meeting(void)
{
    return meet(0, NULL, 0) == COVEY_OK;
}

bool attend_a_meeting(void)
{
    return meet(1, "\1" GATHERED, 1 + RANKS * PART) == COVEY_OK;
}

bool attend_a_failed_meeting(void)
{
    uint8_t news[1 + CV_ERROR_BYTES] = {0};
    cv_writer writer = cv_writer_of(news + 1, CV_ERROR_BYTES);
    cv_error_put(&writer, &(cv_error){.status = COVEY_ERR_CONFIG, .text = "it is claimed twice"});
    return meet(1, news, sizeof news) == COVEY_ERR_CONFIG;
}
