/* Plain sends and receives, for tests that drive the engine without the public API. */
#ifndef TESTS_SUPPORT_ERRANDS_H
#define TESTS_SUPPORT_ERRANDS_H

#include "engine/message.h"

static inline void cv_message_send(cv_message *message, cv_group *group, cv_buffer buffer, int rank,
                                   uint64_t tag)
{
    cv_errand errand = {.kind = CV_MESSAGE_SEND, .rank = rank, .tag = tag, .buffer = buffer};
    cv_message_start(message, group, &errand);
}

static inline void cv_message_receive(cv_message *message, cv_group *group, cv_buffer buffer,
                                      int rank, uint64_t tag, covey_envelope *envelope)
{
    cv_errand errand = {.kind = CV_MESSAGE_RECEIVE,
                        .rank = rank,
                        .tag = tag,
                        .buffer = buffer,
                        .envelope = envelope};
    cv_message_start(message, group, &errand);
}

#endif
