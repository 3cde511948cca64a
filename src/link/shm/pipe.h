/*
 * The pipes of the shared-memory link: a ring each way, and the connection of the call that set
 * them up. A byte on that socket wakes a sleeper, and may bring a new call. Its end says that the
 * peer closed or died. Needs the job's lock.
 */
#ifndef CV_LINK_SHM_PIPE_H
#define CV_LINK_SHM_PIPE_H

#include "link/shm/ring.h"
#include "link/shm/shm.h"

typedef enum cv_shm_pipe_state {
    CV_SHM_DIALLING,
    CV_SHM_OPEN,
    CV_SHM_DRAINING, /* the peer has gone, but what it wrote is still to be delivered */
    CV_SHM_CLOSED    /* freed by the next poll, since an event for it may be running */
} cv_shm_pipe_state;

typedef struct cv_shm_pipe {
    cv_list node;
    cv_shm_pipe_state state;
    bool wants_room; /* a write was cut short */
    cv_ring_end in, out;
    cv_pipe pipe;
    cv_address peer;
    cv_watch watch; /* while open */
    cv_call *call;  /* while dialling */
    void *memory;   /* both rings */
} cv_shm_pipe;

/* As in cv_link_ops. */
CV_MUST_USE covey_status cv_shm_dial(cv_link *link, const cv_address *address, cv_lane lane,
                                     cv_pipe **dialled, cv_error *error);
size_t cv_shm_write(cv_pipe *visible, const struct iovec *pieces, int count);
void cv_shm_close(cv_pipe *visible);

/* Answers a call that asks for a pipe. */
void cv_shm_accept_pipe(cv_call *call);

/* The socket of an open pipe with that link, whichever dialled it; or CV_NO_FD. */
int cv_shm_socket_to(cv_shm *shm, const cv_address *peer);

bool cv_shm_poll_pipes(cv_shm *shm);

/* Asks every peer for a wake. False if there is work already. */
bool cv_shm_pipes_may_sleep(cv_shm *shm);

void cv_shm_destroy_pipes(cv_shm *shm);

#endif
