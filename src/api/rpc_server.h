/*
 * A job's remote calls under real threads. Handlers run in shifts: each takes queued calls, one
 * after another, until none is left. There is one shift for serial calls and several for concurrent
 * ones. Everything here is called inside the driver.
 */
#ifndef CV_API_RPC_SERVER_H
#define CV_API_RPC_SERVER_H

#include "os/workers.h"
#include "rpc/callee.h"

typedef struct cv_runtime cv_runtime;
typedef struct cv_server cv_server;

typedef struct cv_shift {
    cv_duty work;
    cv_server *server;
    cv_manner manner;
    bool busy;
} cv_shift;

struct cv_server {
    cv_rpc rpc;
    cv_runtime *runtime;
    cv_workers workers[CV_MANNERS];
    cv_shift shifts[CV_MANNERS][CV_MAX_WORKERS];
    unsigned busy_shifts;
    bool idle;
};

/* When the job has formed: serves from now on, with the handlers of the runtime's options. Even if
 * it fails, the two steps of the close must follow. */
CV_MUST_USE covey_status cv_server_start(cv_server *server, cv_runtime *runtime, cv_error *error);

/* Starts the first thread for such handlers, if this is the first of them. */
CV_MUST_USE covey_status cv_server_set_handler(cv_server *server, const cv_handler *handler,
                                               cv_error *error);

bool cv_server_in_handler(cv_server *server);

/* With the job's requests aborted, and no more allowed: refuses what has not begun, and waits for
 * the handlers that are running. */
void cv_server_stop(cv_server *server);

/* Then waits for the answers that have been given to be delivered. */
covey_status cv_server_close(cv_server *server, cv_error *error);

#endif
