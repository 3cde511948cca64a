/*
 * The setting `trace`: times a rank's operations, and has a thread of its own append them to its
 * machine's file. A slow disk costs events, which the trace then counts, and never stalls the job.
 */
#ifndef CV_API_TRACE_H
#define CV_API_TRACE_H

#include "api/driver.h"
#include "member/job.h"

typedef struct cv_trace cv_trace;

/* Before the job forms: makes the folder if need be, and checks that it can be written. */
CV_MUST_USE covey_status cv_trace_check(const cv_settings *settings, cv_error *error);

/* Inside the driver, once the job has formed. It waits a while for the job's time line, and then,
 * outside the driver, for the file. NULL if the setting is unset, or after a warning. */
cv_trace *cv_trace_start(cv_job *job, cv_driver *driver);

/* Waits up to `timeout` for the rest to be written; after that the thread carries on alone, and
 * logs nothing. No operation may end any more. NULL is a no-op. */
void cv_trace_stop(cv_trace *trace);

#endif
