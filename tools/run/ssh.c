#include "run/ssh.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"

/* ssh gives up after this many probes without an answer. */
#define PROBES 3

/* Seconds, beyond connecting, for authentication and the login scripts. */
#define LOGIN_PATIENCE 45

/*
 * The one thing that the remote shell parses. It means the same to sh, csh and fish, and holds
 * nothing of the job: that comes through the tunnel.
 */
static void write_remote_command(FILE *out, const char *covey)
{
    fputs("exec sh -c 'command -v \"$0\" >/dev/null && exec \"$0\" \"$@\"; exec covey \"$@\"' '",
          out);
    for (; *covey; covey++) {
        if (*covey == '\'')
            fputs("'\\'", out);
        fputc(*covey, out);
    }
    fputs("' run " TUNNEL_AGENT_FLAG, out);
}

/* In the child. Returns only if it fails. */
static void become_ssh(const launch_plan *plan, const host *to)
{
    char own_path[PATH_MAX], *remote, *script;
    size_t length;
    if (os_own_path(own_path, sizeof own_path) != 0)
        return;
    if (host_is_local(to)) {
        execl(own_path, own_path, "run", TUNNEL_AGENT_FLAG, (char *)NULL);
        return;
    }
    FILE *out = open_memstream(&remote, &length);
    if (!out)
        return;
    write_remote_command(out, plan->remote_covey ? plan->remote_covey : own_path);

    /* The first value of an option counts, so the user's own come before these. A master that
     * began here would be ended with the job, whoever else had come to use it. */
    int seconds = (int)ceil(fmin(plan->host_timeout, INT_MAX));
    if (fclose(out) == 0 &&
        asprintf(&script,
                 "exec %s -T -o BatchMode=yes -o ControlMaster=no -o ConnectTimeout=%d "
                 "-o ServerAliveInterval=%d -o ServerAliveCountMax=%d -- \"$@\"",
                 plan->ssh, seconds, 1 + (seconds - 1) / PROBES, PROBES) >= 0)
        execl("/bin/sh", "sh", "-c", script, "sh", to->name, remote, (char *)NULL);
}

bool ssh_open(ssh_session *session, const launch_plan *plan, const host *to)
{
    int up[2], down[2];
    pid_t parent = getpid(), pid = os_pipe(up) == 0 && os_pipe(down) == 0 ? fork() : -1;
    if (pid < 0) {
        cli_fail("cannot start a process: %s", strerror(errno));
        return false;
    }
    if (pid == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGPIPE, SIG_DFL);
        /* A local agent must outlive its parent for long enough to end the rank's children. */
        if (!host_is_local(to))
            os_die_with_parent();
        if (getppid() == parent && dup2(up[0], STDIN_FILENO) >= 0 &&
            dup2(down[1], STDOUT_FILENO) >= 0)
            become_ssh(plan, to);
        _exit(cli_fail("cannot start ssh: %s", strerror(errno)));
    }
    close(up[0]);
    close(down[1]);
    *session = (ssh_session){.host = to, .pid = pid};
    tunnel_init(&session->tunnel, down[0], up[1], false);
    return true;
}

bool ssh_await_agent(ssh_session *session, const launch_plan *plan)
{
    tunnel *wire = &session->tunnel;
    double deadline = wire->heard_at + plan->host_timeout + LOGIN_PATIENCE;
    do
        tunnel_wait(wire, NULL, 0, deadline);
    while (!wire->greeted && wire->in >= 0 && clock_seconds() < deadline);
    if (wire->greeted)
        return true;
    if (wire->in >= 0) {
        cli_fail("%s did not start covey within %.0f s", session->host->name,
                 plan->host_timeout + LOGIN_PATIENCE);
        return false;
    }

    siginfo_t end = {0};
    waitid(P_PID, (id_t)session->pid, &end, WEXITED | WNOWAIT);
    const char *advice = end.si_status == SSH_FAILED
                             ? "ssh must be able to log in there without asking anything"
                             : "it needs this version of covey at the same path as here, in its "
                               "PATH, or where --remote-covey says";
    cli_fail("cannot start covey on %s: %s", session->host->name, advice);
    return false;
}

void ssh_close(ssh_session *session, bool patiently)
{
    if (!patiently)
        kill(session->pid, SIGKILL);
    tunnel_destroy(&session->tunnel);
    waitpid(session->pid, NULL, 0);
}
