/* A user's send, receive or probe: one transfer as a request, with its deadline and its wording. */
#ifndef CV_ENGINE_MESSAGE_H
#define CV_ENGINE_MESSAGE_H

#include "engine/request.h"
#include "engine/transfer.h"

typedef struct cv_message cv_message;

/* In the order of cv_operation_kind. */
typedef enum cv_message_kind {
    CV_MESSAGE_SEND,
    CV_MESSAGE_RECEIVE,
    CV_MESSAGE_PROBE,
    CV_MESSAGE_GLANCE /* a probe that does not wait */
} cv_message_kind;

/* For a message with memory of its own. */
typedef struct cv_message_hooks {
    /* Optional: room for a message that fits the capacity, or NULL. The buffer then has no base. */
    void *(*supply)(cv_message *message, size_t length);

    /* The request is about to end, and has let go of its buffer. */
    void (*settle)(cv_message *message);
} cv_message_hooks;

/* What a caller asks for. Its arguments have been checked. */
typedef struct cv_errand {
    cv_message_kind kind;
    int rank; /* may be COVEY_NO_PEER; and COVEY_ANY_PEER, except in a send */
    uint64_t tag;
    cv_buffer buffer;
    int priority;
    covey_envelope *envelope;      /* may be NULL */
    const cv_message_hooks *hooks; /* may be NULL */
} cv_errand;

struct cv_message {
    cv_request request;
    cv_transfer transfer;
    cv_message_kind kind;
    int rank;
    bool unwanted; /* the next tick cancels it */
    covey_envelope *envelope;
    const cv_message_hooks *hooks;
};

/* Starts the request, which may end at once. */
void cv_message_start(cv_message *message, cv_group *group, const cv_errand *errand);

/* A hint for the driver: whether a short message is pending, with a peer on another core. */
bool cv_message_awaits_other_core(const cv_engine *engine);

#endif
