/* While a rank lives, this thread never writes to stdout or stderr, since either may be stalled. */
#include "run/keeper.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"
#include "run/ranks.h"
#include "run/relay.h"

#define NEVER ((double)INFINITY)

/* In seconds. */
#define KILL_INTERVAL 0.05 /* each round of SIGKILL may uncover more orphans */
#define KILL_PATIENCE 10.0
#define OUTPUT_PATIENCE 2.0 /* for a stalled reader, once the user has asked to stop */

typedef struct keeper {
    const launch_plan *plan;
    int control; /* -1 once the launcher has died */
    rank_set set;
    relay *out, *err; /* one and the same if both go to one file */

    sigset_t sent; /* the signals to stop that the ranks have had */
    bool asked_to_stop;
    double signalled_at, terminate_at, kill_at;

    int status;
    char report[4096];
} keeper;

/* Adds a line to what will follow the ranks' output. The first `status` stands. */
CLI_PRINTF(3, 4) static void report(keeper *self, int status, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t used = strlen(self->report);
    snprintf(self->report + used, sizeof self->report - used, "%s: %s\n", cli_program(), text);
    if (self->status == 0)
        self->status = status;
}

static void signal_to_stop(keeper *self, int number)
{
    if (sigismember(&self->sent, number))
        return;
    sigaddset(&self->sent, number);
    double now = clock_seconds();
    self->signalled_at = fmin(self->signalled_at, now);
    self->kill_at = fmin(self->kill_at, now + self->plan->kill_after);
    ranks_signal(&self->set, number);
    ranks_signal(&self->set, SIGCONT); /* a stopped process would not act on it */
}

static void obey_launcher(keeper *self)
{
    unsigned char number;
    if (read(self->control, &number, 1) != 1) {
        self->control = -1;
        self->kill_at = fmin(self->kill_at, clock_seconds());
    } else if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) {
        self->asked_to_stop = true;
        signal_to_stop(self, number);
    } else {
        ranks_signal(&self->set, number);
    }
}

/* Serves the launcher until `deadline` or any event. Returns whether `fd` is readable. */
static bool wait_for(keeper *self, int fd, int other_fd, double deadline)
{
    struct pollfd polled[] = {{self->control, POLLIN, 0}, {fd, POLLIN, 0}, {other_fd, POLLIN, 0}};
    double seconds = fmin(fmax(deadline - clock_seconds(), 0), 3600);
    poll(polled, CLI_COUNT_OF(polled), (int)ceil(seconds * 1e3));
    if (polled[0].revents)
        obey_launcher(self);
    return polled[1].revents != 0;
}

/* Sends the signals that are due, and returns when the next will be. */
static double escalate(keeper *self, double now)
{
    if (now >= self->kill_at) {
        self->signalled_at = fmin(self->signalled_at, now);
        ranks_signal(&self->set, SIGKILL);
        return now + KILL_INTERVAL;
    }
    /* After the user's own signal, a rank that ends quickly must not hurry the others. */
    if (self->set.running == 0 || (self->set.failed > 0 && !self->asked_to_stop))
        self->terminate_at = fmin(self->terminate_at, now + self->plan->grace);
    if (now < self->terminate_at)
        return fmin(self->terminate_at, self->kill_at);
    signal_to_stop(self, SIGTERM);
    return self->kill_at;
}

/* Returns false if some process could not be ended. */
static bool supervise(keeper *self)
{
    while (ranks_reap(&self->set)) {
        double now = clock_seconds();
        if (now > self->kill_at + KILL_PATIENCE)
            return false;
        wait_for(self, self->set.child_alarm, self->set.hangups, escalate(self, now));
    }
    return true;
}

static void report_first_failure(keeper *self)
{
    int first = ranks_first_failure(&self->set, self->signalled_at);
    if (first < 0)
        return;
    const rank_process *rank = &self->set.ranks[first];
    if (WIFEXITED(rank->status)) {
        int code = WEXITSTATUS(rank->status);
        report(self, code, "rank %d (pid %d) exited with status %d", first, rank->pid, code);
        return;
    }
    int number = WTERMSIG(rank->status);
    report(self, 128 + number, "rank %d (pid %d) was killed by signal %d (%s)%s", first, rank->pid,
           number, strsignal(number),
           rank->ended_at >= self->kill_at ? ", as it did not stop within --kill-after" : "");
}

/* A slow reader, such as a pager, gets all the time it wants unless the user asks to stop. */
static void await_output(keeper *self, const relay *output)
{
    double deadline = NEVER;
    do {
        if (self->asked_to_stop)
            deadline = fmin(deadline, clock_seconds() + OUTPUT_PATIENCE);
        if (self->control < 0 || clock_seconds() >= deadline) {
            self->status = self->status ? self->status : EXIT_FAILURE;
            return;
        }
    } while (!wait_for(self, relay_done_fd(output), -1, deadline));
}

static void finish_output(keeper *self)
{
    relay_finish(self->err, self->report);
    if (self->out != self->err) {
        relay_finish(self->out, "");
        await_output(self, self->out);
    }
    await_output(self, self->err);

    int error = relay_error(self->out) ? relay_error(self->out) : relay_error(self->err);
    if (!error || self->asked_to_stop || self->control < 0)
        return;
    cli_fail("some of the ranks' output was lost: %s", strerror(error));
    self->status = self->status ? self->status : EXIT_FAILURE;
}

static bool outputs_are_one_file(void)
{
    struct stat out, err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

static bool prepare(keeper *self)
{
    const launch_plan *plan = self->plan;
    sigemptyset(&self->sent);
    /* The name spares it from a `killall covey`, so that it can clean up after one. */
    os_become_reaper("job-keeper");
    if (setsid() < 0 || !ranks_init(&self->set, plan->size))
        return false;
    /* Two writers to one pipe would mix their long lines. */
    self->out = relay_create(STDOUT_FILENO, 2 * plan->size, plan->tagged);
    self->err =
        outputs_are_one_file() ? self->out : relay_create(STDERR_FILENO, plan->size, plan->tagged);
    return self->out && self->err;
}

static void start_rank(keeper *self, int rank)
{
    int out = relay_open_source(self->out, rank, isatty(STDOUT_FILENO));
    int err = out < 0 ? -1 : relay_open_source(self->err, rank, false);
    int status = err < 0 ? EXIT_FAILURE : ranks_start(&self->set, self->plan->argv, out, err);
    if (status == EXIT_FAILURE)
        report(self, status, "cannot start rank %d: %s", rank, strerror(errno));
    else if (status != 0)
        report(self, status, "cannot run '%s': %s", self->plan->argv[0], strerror(errno));
    if (out >= 0)
        close(out);
    if (err >= 0)
        close(err);
}

/* The relays start last, since a process with threads cannot safely fork. */
static int run_job(keeper *self)
{
    for (int rank = 0; rank < self->plan->size && self->status == 0; rank++)
        start_rank(self, rank);
    bool relaying = relay_start(self->out) && (self->err == self->out || relay_start(self->err));
    int cause = errno;
    bool began = relaying && self->status == 0;
    if (!began)
        self->kill_at = clock_seconds();

    bool all_ended = supervise(self);
    if (!relaying)
        return cli_fail("cannot start a thread: %s", strerror(cause));
    if (began && self->control >= 0)
        report_first_failure(self);
    if (!all_ended)
        report(self, EXIT_FAILURE, "some of the job's processes could not be killed");
    finish_output(self);
    return self->status;
}

void keeper_run(const launch_plan *plan, int control)
{
    keeper self = {.plan = plan,
                   .control = control,
                   .signalled_at = NEVER,
                   .terminate_at = NEVER,
                   .kill_at = NEVER};
    if (prepare(&self))
        _exit(run_job(&self));
    const char *advice = errno == EMFILE ? "; each needs 3, so raise `ulimit -n`" : "";
    _exit(cli_fail("cannot start %d ranks: %s%s", plan->size, strerror(errno), advice));
}
