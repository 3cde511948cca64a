/*
 * Wakes a process of this host that is known only by its local address. A ring carries no data and
 * no proof of who rang: all that a stranger can cause is a needless wake. Calls need the job's
 * lock.
 */
#ifndef CV_OS_DOORBELL_H
#define CV_OS_DOORBELL_H

#include "os/address.h"

typedef struct cv_doorbell {
    int fd;     /* readable once it has been rung */
    int sender; /* rings the bells of others */
} cv_doorbell;

/* Whether or not it opened, a doorbell may be closed. */
CV_MUST_USE covey_status cv_doorbell_open(cv_doorbell *bell, const cv_address *address,
                                          cv_error *error);
void cv_doorbell_close(cv_doorbell *bell);

/* Never blocks. Returns 0 if that bell is now readable or does not exist, and else an errno. */
CV_MUST_USE int cv_doorbell_ring(cv_doorbell *bell, const cv_address *address);

/* Takes the rings that have arrived. */
void cv_doorbell_answer(cv_doorbell *bell);

#endif
