/* A call, a put or a get at the rank that makes it: a request, with its deadline and wording. */
#ifndef CV_RPC_QUESTION_H
#define CV_RPC_QUESTION_H

#include "rpc/rpc.h"

typedef struct cv_query {
    cv_rpc_kind kind; /* CALL, PUT or GET */
    cv_group *group;  /* whose abort or close ends it */
    int rank;         /* in `group`; or COVEY_NO_PEER, and then: */
    uint64_t member;
    uint64_t target; /* the handler or the region */
    uint64_t offset;
    cv_buffer out, in;
    size_t *reply_bytes; /* may be NULL */
    cv_time limit;
} cv_query;

typedef struct cv_question {
    cv_request request;
    cv_list node;
    cv_partner *partner;
    cv_query query;
    cv_transfer aim_send, send, receive;
    bool sent;    /* `send` has succeeded */
    bool settled; /* the request's `error` is final */
    cv_time since;
    uint8_t aim[CV_AIM_BYTES];
    uint8_t reason[CV_REASON_BYTES];
} cv_question;

/* Starts the request, which may end at once. A rank is in range. */
void cv_question_ask(cv_question *question, cv_rpc *rpc, const cv_query *query);

/* Words `error` as the failure of a query that never started. */
void cv_query_blame(const cv_query *query, cv_error *error);

/* For the task. */
void cv_question_on_answer(cv_partner *partner, const cv_frame *frame);
void cv_questions_fail(cv_partner *partner);
void cv_questions_end_settled(cv_partner *partner);

#endif
