/* The processor time that Linux control groups allow this process. */
#ifndef CV_OS_CGROUP_H
#define CV_OS_CGROUP_H

#include <stdint.h>

/*
 * The tightest limit of the process's group and its ancestors, in cores, rounded up; 0 if there is
 * none or it cannot be read. `membership` is a file in the form of /proc/self/cgroup, and `root` is
 * where the groups are mounted.
 */
uint32_t cv_cgroup_core_quota(const char *membership, const char *root);

#endif
