#include "run/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"
#include "run/launch.h"
#include "run/port.h"
#include "run/ranks.h"
#include "run/tunnel.h"

#define NEVER ((double)INFINITY)

/* Seconds. The launcher may be waiting for other hosts before it says what it wants. */
#define FIRST_PATIENCE 120.0

typedef struct agent {
    tunnel wire;
    rank_set set;
    double grace, kill_after, patience;
    double terminate_at, kill_at;
    bool abandoned; /* nobody is listening any more */
    bool told_member, told_gone, told_exit;
} agent;

static void answer_survey(tunnel *wire, tunnel_frame *question)
{
    const char *connection = getenv("SSH_CONNECTION");
    tunnel_put(wire, connection ? connection : "");
    uint64_t random;
    int count = (int)fmin(tunnel_take_number(question), LAUNCH_MAX_RANKS), reservation;
    for (int i = 0; i < count && getentropy(&random, sizeof random) == 0; i++)
        tunnel_put_number(wire, port_reserve(random, &reservation));
    tunnel_send(wire, TUNNEL_SURVEY);
}

static void tell_exit(agent *self, int status, int signal)
{
    tunnel_put_number(&self->wire, status);
    tunnel_put_number(&self->wire, signal);
    tunnel_send(&self->wire, TUNNEL_EXIT);
    self->told_exit = true;
    /* After a failure the launcher is waiting to stop the others. */
    self->terminate_at = clock_seconds() + (status || signal ? 0 : self->grace);
    self->kill_at = fmin(self->kill_at, self->terminate_at + self->kill_after);
}

/* Other COVEY_ variables of the host's own, such as COVEY_ADVERTISE, are left to apply. */
static bool take_environment(tunnel_frame *frame)
{
    launch_forget_place();
    for (char *entry; (entry = tunnel_take(frame)) && *entry;) {
        if (!launch_export(entry))
            return false;
    }
    return true;
}

/* Returns an exit status, having reported any but 0. */
static int start_rank(agent *self, tunnel_frame *frame)
{
    const char *folder = tunnel_take(frame);
    self->grace = tunnel_take_number(frame);
    self->kill_after = tunnel_take_number(frame);
    self->patience = tunnel_take_number(frame);
    if (!folder || !take_environment(frame) || frame->at == frame->end)
        return cli_fail("the launcher's orders are malformed");
    if (chdir(folder) != 0 || setenv("PWD", folder, 1) != 0)
        cli_fail("starting in the home folder instead of %s: %s", folder, strerror(errno));

    char **argv = calloc((size_t)(frame->end - frame->at) + 1, sizeof *argv);
    int in[2], out[2];
    if (!argv || os_pipe(in) != 0 || os_pipe(out) != 0)
        _exit(cli_fail("cannot start the rank: %s", strerror(errno)));
    for (char **word = argv; (*word = tunnel_take(frame));)
        word++;
    rank_recipe recipe = {
        .argv = argv, .in = in[0], .out = out[1], .err = STDERR_FILENO, .takes_notes = true};
    int status = ranks_start(&self->set, 0, &recipe);
    if (status != 0)
        cli_fail("cannot run '%s': %s", argv[0], strerror(errno));
    free(argv);
    close(in[0]);
    close(out[1]);
    fcntl(self->wire.sink = in[1], F_SETFL, O_NONBLOCK);
    self->wire.source = out[0];
    return status;
}

static void deliver(const agent *self, double index)
{
    for (int i = 0; tunnel_signals[i]; i++)
        if (i == index)
            ranks_signal(&self->set, tunnel_signals[i] == SIGTSTP ? SIGSTOP : tunnel_signals[i]);
}

static bool pass_note(agent *self, const char *note)
{
    tunnel_put(&self->wire, note);
    tunnel_send(&self->wire, TUNNEL_NOTE);
    return true;
}

static void report_news(agent *self)
{
    rank_process *rank = &self->set.ranks[0];
    if (ranks_is_member(rank) && !self->told_member)
        self->told_member = pass_note(self, rank->note);
    if (self->told_member && !rank->running && rank->is_gone && !self->told_gone)
        self->told_gone = pass_note(self, RANKS_NOTE_GONE);
    if (!self->told_exit && !rank->running && !self->abandoned)
        tell_exit(self, WIFEXITED(rank->status) ? WEXITSTATUS(rank->status) : 0,
                  WIFSIGNALED(rank->status) ? WTERMSIG(rank->status) : 0);
}

/* Sends the signals that are due, and returns when to look again. */
static double escalate(agent *self, double now)
{
    double silent_at = self->wire.heard_at + self->patience;
    self->abandoned |= self->wire.in < 0 || self->wire.out < 0 || now >= silent_at;
    if (self->abandoned)
        self->kill_at = fmin(self->kill_at, now);
    if (now >= self->kill_at) {
        ranks_signal(&self->set, SIGKILL);
        return now + RANKS_KILL_INTERVAL;
    }
    if (now >= self->terminate_at) {
        ranks_signal(&self->set, SIGTERM);
        self->terminate_at = NEVER;
    }
    return fmin(silent_at, fmin(self->terminate_at, self->kill_at));
}

static void supervise(agent *self, int caught)
{
    tunnel *wire = &self->wire;
    for (;;) {
        for (tunnel_frame frame; tunnel_next(wire, &frame);) {
            if (frame.type == TUNNEL_SIGNAL)
                deliver(self, tunnel_take_number(&frame));
            else if (frame.type == TUNNEL_NOTE)
                ranks_pass_note(self->set.ranks[0].lifeline, tunnel_take(&frame));
        }
        bool has_children = ranks_reap(&self->set);
        report_news(self);
        double now = clock_seconds(), deadline = escalate(self, now);
        bool has_output = !self->abandoned && (wire->source >= 0 || wire->sending.length > 0);
        if (!has_output && (!has_children || now > self->kill_at + RANKS_KILL_PATIENCE))
            return;

        const rank_process *rank = &self->set.ranks[0];
        bool may_speak = !self->told_member && rank->running && !rank->is_gone;
        struct pollfd extra[] = {{.fd = self->abandoned ? -1 : caught},
                                 {.fd = self->set.child_alarm},
                                 {.fd = may_speak ? rank->lifeline : -1}};
        tunnel_wait(wire, extra, CLI_COUNT_OF(extra), deadline);
        self->abandoned |= extra[0].revents != 0;
    }
}

static bool await_orders(tunnel *wire, tunnel_frame *orders)
{
    while (!tunnel_next(wire, orders)) {
        if (wire->in < 0 || clock_seconds() >= wire->heard_at + FIRST_PATIENCE)
            return false;
        tunnel_wait(wire, NULL, 0, wire->heard_at + FIRST_PATIENCE);
    }
    return true;
}

void agent_run(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM, 0};
    agent self = {.patience = FIRST_PATIENCE, .terminate_at = NEVER, .kill_at = NEVER};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    os_become_reaper("job-agent");
    setsid(); /* sshd has seen to that already, but a proxy on this machine has not */

    tunnel_frame orders;
    tunnel_init(&self.wire, STDIN_FILENO, STDOUT_FILENO, true);
    if (!await_orders(&self.wire, &orders))
        _exit(EXIT_FAILURE);
    int caught = tunnel_catch_signals(endings), status = 0;
    if (caught < 0 || !ranks_init(&self.set, 1))
        _exit(cli_fail("cannot get ready for a rank: %s", strerror(errno)));

    if (orders.type == TUNNEL_SURVEY) {
        answer_survey(&self.wire, &orders);
        self.told_exit = true;
    } else if (orders.type != TUNNEL_START || (status = start_rank(&self, &orders)) != 0) {
        tell_exit(&self, status ? status : EXIT_FAILURE, 0);
    }
    supervise(&self, caught);
    _exit(self.abandoned ? EXIT_FAILURE : EXIT_SUCCESS);
}
