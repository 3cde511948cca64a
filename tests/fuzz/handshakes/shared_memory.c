/* The requests and answers of two real links, for a pipe and then for a segment. */
#include "fuzz/handshakes/handshakes.h"
#include "fuzz/meddling/dialogue.h"
#include "os/local_socket.h"

#define LABEL 7
#define SEGMENT_BYTES 4096

static bool talking;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
int __real_cv_local_send(int fd, const void *bytes, size_t length, int attached);
int __wrap_cv_local_send(int fd, const void *bytes, size_t length, int attached);

/* A single byte only wakes the peer. The mischief is to lose the descriptor. */
int __wrap_cv_local_send(int fd, const void *bytes, size_t length, int attached)
{
    if (!talking || length == 1)
        return __real_cv_local_send(fd, bytes, length, attached);
    parcel message = meddle(SET_UP, bytes, length);
    int code = 0;
    for (unsigned i = 0; i < message.copies && code == 0; i++)
        code = __real_cv_local_send(fd, message.bytes, message.length,
                                    message.mischief ? CV_NO_FD : attached);
    free(message.bytes);
    return code;
}
// NOLINTEND(bugprone-reserved-identifier)

static bool share_a_segment(dialogue *talk)
{
    speaker *guest = &talk->speakers[DIALLER];
    cv_link *owner = talk->speakers[ACCEPTOR].link;
    const cv_sharing_ops *sharing = owner->ops->sharing;
    cv_segment *published;
    cv_error error;
    REQUIRE(sharing->publish(owner, LABEL, SEGMENT_BYTES, &published, &error) == COVEY_OK);
    memset(published->base, 's', SEGMENT_BYTES);
    REQUIRE(sharing->fetch(guest->link, &owner->address, LABEL, SEGMENT_BYTES, &error) == COVEY_OK);
    dialogue_settle(talk);

    bool shared =
        guest->fetched && memcmp(guest->fetched->base, published->base, SEGMENT_BYTES) == 0;
    if (guest->fetched)
        sharing->release(guest->link, guest->fetched);
    sharing->release(owner, published);
    return shared;
}

bool talk_in_shared_memory(void)
{
    dialogue talk;
    cv_error error;
    dialogue_init(&talk);
    fake_machine_reset(process_nonce());
    for (int who = 0; who < SPEAKERS; who++)
        REQUIRE(cv_shm_create(&talk.config, &talk.speakers[who].link, &error) == COVEY_OK);

    talking = true;
    bool went_well =
        dialogue_hold(&talk, &talk.speakers[ACCEPTOR].link->address, CV_LANE_CONTROL, 100);
    went_well &= share_a_segment(&talk);
    talking = false;
    dialogue_end(&talk);
    return went_well;
}
