/*
 * Anonymous memory that is shared by passing a descriptor. Its size is sealed, so no process can
 * make another's access fault. Pages start as zeros, and cost nothing until they are touched. A
 * forked child does not inherit them.
 */
#ifndef CV_OS_SHARED_MEMORY_H
#define CV_OS_SHARED_MEMORY_H

#include "base/error.h"

/* Creates and maps it. The mapping outlives `*fd`, which the caller closes. */
CV_MUST_USE covey_status cv_shared_create(size_t bytes, int *fd, void **base, cv_error *error);

/* Maps what another process created, if it is sealed at exactly `bytes`. */
CV_MUST_USE covey_status cv_shared_map(int fd, size_t bytes, void **base, cv_error *error);

void cv_shared_unmap(void *base, size_t bytes);

#endif
