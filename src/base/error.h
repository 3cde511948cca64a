/* A failure with its cause in words. Whoever can fail takes a cv_error as its last argument. */
#ifndef CV_BASE_ERROR_H
#define CV_BASE_ERROR_H

#include <stdbool.h>

#include "base/compiler.h"
#include "covey.h"

#define CV_ERROR_CAPACITY 512

typedef struct cv_error {
    covey_status status;
    int rank; /* who is to blame, or COVEY_NO_PEER */
    char text[CV_ERROR_CAPACITY];
} cv_error;

/* Returns from the calling function if `call` fails. */
#define CV_TRY(call)                                                                               \
    do {                                                                                           \
        covey_status cv_try_status = (call);                                                       \
        if (cv_try_status != COVEY_OK)                                                             \
            return cv_try_status;                                                                  \
    } while (0)

/* Fills `error`. Its old text may be among the arguments, to put a prefix before it. Whatever they
 * hold, the text comes out as one line that is safe to write to a terminal. */
void cv_error_set(cv_error *error, covey_status status, int rank, const char *format, ...)
    CV_PRINTF(4, 5);

/* The same, as expressions that yield `status`. Macros, so that analysers see the result. */
#define cv_blame(error, status, rank, ...) (cv_error_set(error, status, rank, __VA_ARGS__), status)
#define cv_fail(error, status, ...) cv_blame(error, status, COVEY_NO_PEER, __VA_ARGS__)

/* Whether this errno tells of a shortage, which says nothing about the thing asked for. */
bool cv_ran_out(int code);

/* "<text>: <strerror>", as COVEY_ERR_RESOURCE if something ran out and COVEY_ERR_SYSTEM if not. */
covey_status cv_fail_errno(cv_error *error, int code, const char *format, ...) CV_PRINTF(3, 4);

const char *cv_status_name(covey_status status);

#endif
