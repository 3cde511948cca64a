/* A send and a receive as one request. It ends when both have, with the first failure. */
#ifndef CV_ENGINE_SWAP_H
#define CV_ENGINE_SWAP_H

#include "engine/message.h"

typedef struct cv_swap {
    cv_request request;
    cv_message out, in;
} cv_swap;

void cv_swap_start(cv_swap *swap, cv_group *group, const cv_errand *send, const cv_errand *receive);

#endif
