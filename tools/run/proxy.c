#include "run/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli.h"
#include "clock.h"
#include "os.h"
#include "run/ranks.h"
#include "run/ssh.h"

#define BEATS_PER_TIMEOUT 5

typedef struct proxy {
    const launch_plan *job;
    ssh_session session;
    int lifeline;
    bool has_ended;
    int status, signal;
} proxy;

static bool is_listed(const char *entry, size_t name_length, const char *names)
{
    for (; names && *names; names += strspn(names, ", ")) {
        size_t length = strcspn(names, ", ");
        if (length == name_length && strncmp(names, entry, length) == 0)
            return true;
        names += length;
    }
    return false;
}

static bool is_sent(const launch_plan *job, const char *entry)
{
    size_t length = strcspn(entry, "=");
    for (int i = 0; i < job->hosts->variable_count; i++)
        if (strncmp(job->hosts->variables[i], entry, length + 1) == 0)
            return true;
    return strncmp(entry, "COVEY_", strlen("COVEY_")) == 0 ||
           is_listed(entry, length, "PYTHONUNBUFFERED") || is_listed(entry, length, job->exports);
}

static void send_start(tunnel *wire, const launch_plan *job)
{
    char *folder = getcwd(NULL, 0);
    tunnel_put(wire, folder ? folder : ".");
    free(folder);
    tunnel_put_number(wire, job->grace);
    tunnel_put_number(wire, job->kill_after);
    tunnel_put_number(wire, job->host_timeout);
    for (char *const *entry = os_environment(); *entry; entry++)
        if (is_sent(job, *entry))
            tunnel_put(wire, *entry);
    tunnel_put(wire, "");
    for (char *const *word = job->argv; *word; word++)
        tunnel_put(wire, *word);
    tunnel_send(wire, TUNNEL_START);
}

static void forward_signal(tunnel *wire, int caught)
{
    unsigned char number;
    if (read(caught, &number, 1) != 1)
        return;
    int index = 0;
    while (tunnel_signals[index] != number)
        index++;
    tunnel_put_number(wire, index);
    tunnel_send(wire, TUNNEL_SIGNAL);
}

static void forward_note(proxy *self)
{
    char note[RANKS_NOTE_BYTES + 1] = "";
    if (read(self->lifeline, note, RANKS_NOTE_BYTES) <= 0)
        _exit(EXIT_FAILURE); /* the keeper has died */
    tunnel_put(&self->session.tunnel, note);
    tunnel_send(&self->session.tunnel, TUNNEL_NOTE);
}

static void obey(proxy *self, tunnel_frame *frame)
{
    if (frame->type == TUNNEL_NOTE)
        ranks_pass_note(self->lifeline, tunnel_take(frame));
    if (frame->type != TUNNEL_EXIT || self->has_ended)
        return;
    self->has_ended = true;
    self->status = (int)tunnel_take_number(frame);
    self->signal = (int)tunnel_take_number(frame);
    if (self->job->min_size)
        return;            /* a last note may follow */
    close(self->lifeline); /* the keeper takes this for the moment of the rank's end */
    self->lifeline = -1;
}

/* ssh's own probes end the connection if the other side goes silent. */
static void serve(proxy *self, int caught)
{
    tunnel *wire = &self->session.tunnel;
    wire->source = STDIN_FILENO;
    wire->sink = STDOUT_FILENO;
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
    for (double beat_at = 0; wire->in >= 0 || wire->arrived.length > 0;) {
        if (clock_seconds() >= beat_at) {
            if (wire->sending.length == 0)
                tunnel_send(wire, TUNNEL_HEARTBEAT);
            beat_at = clock_seconds() + self->job->host_timeout / BEATS_PER_TIMEOUT;
        }
        struct pollfd extra[] = {{.fd = caught}, {.fd = self->lifeline}};
        tunnel_wait(wire, extra, CLI_COUNT_OF(extra), beat_at);
        if (extra[0].revents)
            forward_signal(wire, caught);
        if (extra[1].revents)
            forward_note(self);
        for (tunnel_frame frame; tunnel_next(wire, &frame);)
            obey(self, &frame);
    }
}

static void lock_lane(const proxy_plan *plan, short type)
{
    struct flock lane = {.l_type = type, .l_start = plan->seat->login_lane, .l_len = 1};
    fcntl(plan->login_locks, F_SETLKW, &lane);
}

_Noreturn static void end_like_rank(const proxy *self)
{
    if (self->signal) {
        sigset_t none;
        sigemptyset(&none);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(self->signal, SIG_DFL);
        sigprocmask(SIG_SETMASK, &none, NULL);
        raise(self->signal);
    }
    _exit(self->signal ? 128 + self->signal : self->status);
}

/* Until the agent has greeted, signals have their default actions, and ssh dies with this. */
void proxy_run(const void *context, int lifeline)
{
    const proxy_plan *plan = context;
    proxy self = {.job = plan->job, .lifeline = lifeline};
    os_close_all_but((int[]){lifeline, plan->login_locks}, 2);
    sigset_t pipes;
    sigemptyset(&pipes);
    sigaddset(&pipes, SIGPIPE);
    sigprocmask(SIG_SETMASK, &pipes, NULL);

    lock_lane(plan, F_WRLCK);
    if (!ssh_open(&self.session, self.job, plan->seat->host))
        _exit(EXIT_FAILURE);
    if (!ssh_await_agent(&self.session, self.job)) {
        ssh_close(&self.session, false);
        _exit(SSH_FAILED);
    }
    lock_lane(plan, F_UNLCK);

    int caught = tunnel_catch_signals(tunnel_signals);
    if (caught < 0)
        _exit(cli_fail("cannot make a pipe: %s", strerror(errno)));
    send_start(&self.session.tunnel, self.job);
    serve(&self, caught);
    ssh_close(&self.session, true);
    if (self.has_ended)
        end_like_rank(&self);
    cli_fail("lost the connection to %s", plan->seat->host->name);
    _exit(SSH_FAILED);
}
