/*
 * Anonymous memory that is shared by passing a descriptor. Its size is sealed, so no process can
 * make another's access fault. Pages start as zeros, and cost nothing until they are touched. A
 * forked child does not inherit them.
 */
#ifndef CV_OS_SHARED_MEMORY_H
#define CV_OS_SHARED_MEMORY_H

#include <stdbool.h>

#include "base/error.h"

/* Creates and maps it. The mapping outlives `*fd`, which the caller closes. */
CV_MUST_USE covey_status cv_shared_create(size_t bytes, int *fd, void **base, cv_error *error);

/* Maps what another process created, if it is sealed at exactly `bytes`. */
CV_MUST_USE covey_status cv_shared_map(int fd, size_t bytes, void **base, cv_error *error);

/* The rest take any whole pages of it. */
void cv_shared_unmap(void *base, size_t bytes);

/* Lets a forked child inherit them after all. */
void cv_shared_bequeath(void *base, size_t bytes);

/* Makes them read-only for this process. */
void cv_shared_protect(void *base, size_t bytes);

/* Makes them zeros that cost nothing again, in every process, if the system can. */
bool cv_shared_can_discard(void);
void cv_shared_discard(void *base, size_t bytes);

size_t cv_page_bytes(void);

#endif
