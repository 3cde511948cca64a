/* What the public calls of remote calls and of remote memory share. Any thread may call it. */
#ifndef CV_API_RPC_H
#define CV_API_RPC_H

#include "api/comm.h"
#include "rpc/question.h"

/* Checks a caller's buffer, whose two arguments have these names. */
CV_MUST_USE covey_status cv_check_bytes(const char *call, const char *name, const void *data,
                                        const char *length_name, size_t length, size_t most);

/* Starts `query` on `comm`, and waits for it or hands it out. No limit means `late_timeout`. */
covey_status cv_ask(covey_comm *comm, cv_query query, covey_request **request);

/* Enters the driver, unless the job is closing. */
CV_MUST_USE covey_status cv_enter_server(covey_comm *comm, const char *call);

#endif
