/* A user's send or receive: one transfer as a request, with its deadline and its wording. */
#ifndef CV_ENGINE_MESSAGE_H
#define CV_ENGINE_MESSAGE_H

#include "engine/request.h"
#include "engine/transfer.h"

typedef struct cv_message {
    cv_request request;
    cv_transfer transfer;
    bool sending;
    int rank;
    covey_envelope *envelope;
} cv_message;

/* These start the request, which may end at once. `rank` is in range. */
void cv_message_send(cv_message *message, cv_group *group, cv_buffer buffer, int rank,
                     uint64_t tag);
void cv_message_receive(cv_message *message, cv_group *group, cv_buffer buffer, int rank,
                        uint64_t tag, covey_envelope *envelope);

#endif
