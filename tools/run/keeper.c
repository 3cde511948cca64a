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
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"
#include "run/crew.h"
#include "run/elastic.h"

#define NEVER ((double)INFINITY)

/* Seconds for a stalled reader, once the user has asked to stop. */
#define OUTPUT_PATIENCE 2.0

typedef struct keeper {
    const launch_plan *plan;
    int control; /* -1 once the launcher has died */
    crew crew;
    elastic elastic; /* if the plan is */
    bool is_ending;  /* it has failed or is over, so no rank starts again */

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
    ranks_signal(&self->crew.set, number);
    ranks_signal(&self->crew.set, SIGCONT); /* a stopped process would not act on it */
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
        ranks_signal(&self->crew.set, number);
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
        ranks_signal(&self->crew.set, SIGKILL);
        return now + RANKS_KILL_INTERVAL;
    }
    /* After the user's own signal, a rank that ends quickly must not hurry the others. */
    if (self->is_ending && (self->crew.set.running == 0 || !self->asked_to_stop))
        self->terminate_at = fmin(self->terminate_at, now + self->plan->grace);
    if (now < self->terminate_at)
        return fmin(self->terminate_at, self->kill_at);
    signal_to_stop(self, SIGTERM);
    return self->kill_at;
}

static bool start_rank(keeper *self, int rank, const char *members)
{
    if (self->plan->min_size)
        elastic_note_start(&self->elastic, rank, members[0] == '\0', clock_seconds());
    int status = crew_start(&self->crew, rank, members);
    if (status == EXIT_FAILURE)
        report(self, status, "cannot start rank %d: %s", rank, strerror(errno));
    else if (status != 0)
        report(self, status, "cannot run '%s': %s", self->plan->argv[0], strerror(errno));
    if (status != 0)
        self->kill_at = clock_seconds();
    return status == 0;
}

/* Starts again what is due, and returns when the next will be. */
static double replace_failures(keeper *self, double now)
{
    char fate[64];
    int rank;
    while ((rank = elastic_next_failure(&self->elastic, now, fate, sizeof fate)) >= 0) {
        if (!self->is_ending)
            ranks_signal_remains(&self->crew.set, rank, SIGTERM);
        bool is_too_late = self->elastic.seats[rank].restart_at && elastic_is_over(&self->elastic);
        if (!self->is_ending && !is_too_late)
            crew_say(&self->crew, "%s; %s", crew_describe_end(&self->crew, rank).text, fate);
    }
    double due = NEVER;
    while (!(self->is_ending |= elastic_is_over(&self->elastic)) &&
           (rank = elastic_next_restart(&self->elastic, &due)) >= 0 && due <= now) {
        /* A program that has outlived its wrapper would hold the port that the next one needs. */
        ranks_signal_remains(&self->crew.set, rank, SIGKILL);
        char members[JOIN_CAPACITY];
        elastic_list_members(&self->elastic, self->crew.seats, members, sizeof members);
        self->is_ending = !start_rank(self, rank, members);
    }
    return self->is_ending || rank < 0 ? NEVER : due;
}

/* Returns false if some process could not be ended. */
static bool supervise(keeper *self)
{
    for (;;) {
        bool has_children = ranks_reap(&self->crew.set);
        if (self->plan->hosts) /* on one host, the ranks see for themselves */
            ranks_announce_failures(&self->crew.set);
        double now = clock_seconds(), restart_at = NEVER;
        self->is_ending |= self->kill_at != NEVER;
        if (self->plan->min_size)
            restart_at = replace_failures(self, now);
        else
            self->is_ending |= self->crew.set.running == 0 || self->crew.set.failed > 0;
        if (self->is_ending && !has_children && self->crew.set.running == 0)
            return true;
        if (now > self->kill_at + RANKS_KILL_PATIENCE)
            return false;
        double deadline = fmin(escalate(self, now), restart_at);
        wait_for(self, self->crew.set.child_alarm, self->crew.set.hangups, deadline);
    }
}

static void report_first_failure(keeper *self)
{
    int first = ranks_first_failure(&self->crew.set, self->signalled_at);
    if (first < 0 || (self->plan->min_size && elastic_has_succeeded(&self->elastic)))
        return;
    const rank_process *rank = &self->crew.set.ranks[first];
    bool exited = WIFEXITED(rank->status);
    int status = exited ? WEXITSTATUS(rank->status) : 128 + WTERMSIG(rank->status);
    if (self->plan->min_size && !self->asked_to_stop)
        report(self, status, "too few ranks are left for the job to go on");
    report(self, status, "%s%s", crew_describe_end(&self->crew, first).text,
           !exited && rank->ended_at >= self->kill_at ? ", as it did not stop within --kill-after"
                                                      : "");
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
    relay_finish(self->crew.err, self->report);
    if (self->crew.out != self->crew.err) {
        relay_finish(self->crew.out, "");
        await_output(self, self->crew.out);
    }
    await_output(self, self->crew.err);

    int error =
        relay_error(self->crew.out) ? relay_error(self->crew.out) : relay_error(self->crew.err);
    if (!error || self->asked_to_stop || self->control < 0)
        return;
    cli_fail("some of the ranks' output was lost: %s", strerror(error));
    self->status = self->status ? self->status : EXIT_FAILURE;
}

static bool prepare(keeper *self, const seat *seats)
{
    sigemptyset(&self->sent);
    /* The name spares it from a `killall covey`, so that it can clean up after one. */
    os_become_reaper("job-keeper");
    return setsid() >= 0 && crew_init(&self->crew, self->plan, seats) &&
           (!self->plan->min_size || elastic_init(&self->elastic, self->plan, &self->crew.set));
}

/* The relays start last, since they take no new source once they run. */
static int run_job(keeper *self)
{
    for (int rank = 0; rank < self->plan->size && self->status == 0; rank++)
        start_rank(self, rank, "");
    bool relaying = relay_start(self->crew.out) &&
                    (self->crew.err == self->crew.out || relay_start(self->crew.err));
    int cause = errno;
    if (!relaying)
        self->kill_at = clock_seconds();

    bool all_ended = supervise(self);
    if (!relaying)
        return cli_fail("cannot start a thread: %s", strerror(cause));
    if (self->status == 0 && self->control >= 0)
        report_first_failure(self);
    if (!all_ended)
        report(self, EXIT_FAILURE, "some of the job's processes could not be killed");
    finish_output(self);
    return self->status;
}

void keeper_run(const launch_plan *plan, const seat *seats, int control)
{
    keeper self = {.plan = plan,
                   .control = control,
                   .signalled_at = NEVER,
                   .terminate_at = NEVER,
                   .kill_at = NEVER};
    if (prepare(&self, seats))
        _exit(run_job(&self));
    const char *advice =
        errno == EMFILE ? "; each needs 3, or 6 if elastic, so raise `ulimit -n`" : "";
    _exit(cli_fail("cannot start %d ranks: %s%s", plan->size, strerror(errno), advice));
}
