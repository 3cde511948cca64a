/* Starts an agent on a host: through ssh, or directly if the host is this machine. */
#ifndef TOOLS_RUN_SSH_H
#define TOOLS_RUN_SSH_H

#include <sys/types.h>

#include "run/launch.h"
#include "run/tunnel.h"

/* sshd refuses callers at random once ten are logging in. */
#define SSH_LOGINS_AT_ONCE 8

/* ssh's own exit status for a failure. */
#define SSH_FAILED 255

typedef struct ssh_session {
    const host *host;
    pid_t pid;
    tunnel tunnel;
} ssh_session;

/* These two report their failures. After the first has succeeded, call ssh_close. */
bool ssh_open(ssh_session *session, const launch_plan *plan, const host *to);
bool ssh_await_agent(ssh_session *session, const launch_plan *plan);

/* With `patiently`, ssh gets to pass on the rest of stderr; otherwise it is killed. */
void ssh_close(ssh_session *session, bool patiently);

#endif
