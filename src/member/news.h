/*
 * How the ranks of each communicator keep each other informed, though they need not be each other's
 * monitors. A rank that waits asks, in a heartbeat. A break, an abort or a close is told unasked,
 * on the urgent lane, so that it overtakes none of the teller's messages.
 */
#ifndef CV_MEMBER_NEWS_H
#define CV_MEMBER_NEWS_H

#include "member/job.h"

/* The room for reports in a heartbeat or a goodbye. */
#define CV_NEWS_BYTES 4096

/* Reports on the world, and on the communicators of `peer` that have a request pending. Those that
 * do not fit come first the next time. */
void cv_news_put(cv_job *job, cv_peer *peer, cv_writer *writer);

/* Acts on such reports, and unless `answer` is NULL puts this rank's own on the same communicators
 * there. This and the others that return a bool say whether the frame was well formed. */
CV_MUST_USE bool cv_news_take(cv_job *job, cv_peer *peer, cv_reader *reader, cv_writer *answer);

/* The same for a goodbye, after which the collectives that `peer` has not finished fail. */
void cv_news_put_last(cv_job *job, const cv_peer *peer, cv_writer *writer);
CV_MUST_USE bool cv_news_take_last(cv_job *job, cv_peer *peer, cv_reader *reader,
                                   const cv_error *left);

bool cv_news_on_frame(cv_job *job, cv_peer *peer, const cv_arrival *news);
bool cv_news_on_closed(cv_job *job, cv_peer *peer, const cv_arrival *closed);

/* Tells `peer`, which has spoken of the communicator `id`, that this rank has closed it. */
void cv_news_disown(cv_engine *engine, cv_peer *peer, uint64_t id);

/* Comes before the heartbeats of the same tick. */
void cv_news_tick(cv_job *job);

/* Breaks the communicators that contain the member `index`. */
void cv_news_of_loss(cv_job *job, uint32_t index, const cv_error *why);

/* For a group that has its ranks, once they have all listed it. */
void cv_job_open_group(cv_group *group);

/* Fails all that is pending on it and on its descendants, on every rank. */
void cv_job_abort_group(cv_job *job, cv_group *group);

/* The same for `why`, but tells only the ranks that this one knows: the chair tells the rest. */
void cv_job_revoke_group(cv_job *job, cv_group *group, const cv_error *why);

/* The same for every communicator. */
void cv_job_abort_all(cv_job *job, const cv_error *why);

/* Reports on it to all its ranks: even one that has closed it may hold a descendant. */
void cv_news_tell_all(const cv_group *group, cv_lane lane);

/* Ends its requests, and the calls that are deriving others from it. */
void cv_job_stop_group(cv_job *job, cv_group *group);

/* Tells its other ranks, stops it and retires it. It must not be the job's last. */
void cv_job_close_group(cv_job *job, cv_group *group);

/* Closes and frees one that no communicator has taken over. NULL is a no-op. */
void cv_job_discard_group(cv_job *job, cv_group *group);

#endif
