/* Who and where this process is. */
#ifndef CV_OS_HOST_H
#define CV_OS_HOST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define CV_HOST_NAME_CAPACITY 65
#define CV_CORE_WORDS 4

typedef struct cv_host {
    char name[CV_HOST_NAME_CAPACITY];
    uint32_t pid;
    uint32_t user;
    uint64_t machine;              /* equal for processes under one running kernel */
    uint64_t network;              /* equal for those that also share a loopback and a host name */
    uint64_t cores[CV_CORE_WORDS]; /* the cores that it may run on: bit (number mod 256) */
    uint32_t core_quota;           /* its container's limit in cores, rounded up; 0: none */
} cv_host;

/* Fails only for a shortage, in which a guess would put this process on a host of its own. */
covey_status cv_host_describe(cv_host *host, cv_error *error);

/* True if no such process exists in this pid namespace, or it is a zombie or already exiting. One
 * whose main thread alone has exited is alive, and so is one that the system will not describe. */
bool cv_host_process_exited(uint32_t pid);

/* The process's "NAME=value" strings, then NULL. */
char *const *cv_host_environment(void);

#endif
