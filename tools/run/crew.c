#include "run/crew.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/proxy.h"

static bool outputs_are_one_file(void)
{
    struct stat out, err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

bool crew_init(crew *self, const launch_plan *plan, const seat *seats)
{
    *self = (crew){.plan = plan, .seats = seats, .login_locks = -1};
    if (!ranks_init(&self->set, plan->size))
        return false;
    /* Two writers to one pipe would mix their long lines. */
    self->out = relay_create(STDOUT_FILENO, 2 * plan->size + 1, plan->tagged);
    self->err = outputs_are_one_file() ? self->out
                                       : relay_create(STDERR_FILENO, plan->size + 1, plan->tagged);
    self->outputs = malloc((size_t)plan->size * sizeof *self->outputs);
    if (!self->out || !self->err || !self->outputs)
        return false;
    for (int rank = 0; rank < plan->size; rank++)
        self->outputs[rank] = (crew_outputs){-1, -1};

    FILE *locks = plan->hosts ? tmpfile() : NULL;
    if (locks)
        fcntl(self->login_locks = fileno(locks), F_SETFD, FD_CLOEXEC);
    self->notes = relay_open_source(self->err, -1, false);
    return self->notes >= 0 && fcntl(self->notes, F_SETFL, O_NONBLOCK) == 0;
}

static bool export_number(const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return setenv(name, text, 1) == 0;
}

/* What this machine advertises is wrong for the others. */
static bool export_address(const host *where)
{
    char text[HOST_NAME_CAPACITY + 2];
    snprintf(text, sizeof text, strchr(where->address, ':') ? "[%s]" : "%s", where->address);
    return (text[0] ? setenv("COVEY_ADVERTISE", text, 1) : unsetenv("COVEY_ADVERTISE")) == 0;
}

static bool export_place(const crew *self, int rank, const char *members)
{
    const seat *at = &self->seats[rank];
    launch_forget_place();
    if ((self->plan->min_size && !export_number("COVEY_PORT", at->port)) ||
        (at->host && !export_address(at->host)))
        return false;
    if (members[0])
        return setenv("COVEY_JOIN", members, 1) == 0;
    return setenv("COVEY_SEED", self->seats[0].endpoint, 1) == 0 &&
           export_number("COVEY_SIZE", self->plan->size) && export_number("COVEY_RANK", rank);
}

int crew_start(crew *self, int rank, const char *members)
{
    crew_outputs *outputs = &self->outputs[rank];
    if (outputs->out < 0) {
        outputs->out = relay_open_source(self->out, rank, isatty(STDOUT_FILENO));
        outputs->err = outputs->out < 0 ? -1 : relay_open_source(self->err, rank, false);
    }
    if (outputs->err < 0 || !export_place(self, rank, members))
        return EXIT_FAILURE;

    bool is_elastic = self->plan->min_size > 0;
    proxy_plan proxy = {self->plan, &self->seats[rank], self->login_locks};
    rank_recipe recipe = {.argv = self->plan->argv,
                          .stand_in = self->plan->hosts ? proxy_run : NULL,
                          .context = &proxy,
                          .in = rank == 0 ? STDIN_FILENO : -1,
                          .out = outputs->out,
                          .err = outputs->err,
                          .takes_notes = is_elastic};
    int status = ranks_start(&self->set, rank, &recipe), cause = errno;
    if (!is_elastic) {
        close(outputs->out);
        close(outputs->err);
    }
    errno = cause;
    return status;
}

void crew_say(const crew *self, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(self->notes, "%s: %s\n", cli_program(), text);
}

crew_sentence crew_describe_end(const crew *self, int rank)
{
    const rank_process *process = &self->set.ranks[rank];
    const host *where = self->seats[rank].host;
    crew_sentence said;
    size_t capacity = sizeof said.text;
    int used = where ? snprintf(said.text, capacity, "rank %d (on %s)", rank, where->name)
                     : snprintf(said.text, capacity, "rank %d (pid %d)", rank, process->pid);
    if (WIFEXITED(process->status))
        snprintf(said.text + used, capacity - (size_t)used, " exited with status %d",
                 WEXITSTATUS(process->status));
    else
        snprintf(said.text + used, capacity - (size_t)used, " was killed by signal %d (%s)",
                 WTERMSIG(process->status), strsignal(WTERMSIG(process->status)));
    return said;
}
