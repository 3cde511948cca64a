/* The launcher's process: it prepares what the ranks inherit, and stands in for them. */
#include "run/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include <covey.h>

#include "cli.h"
#include "os.h"
#include "run/keeper.h"

/* Otherwise a pipe could get the number of a standard stream that was closed. */
static bool open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

/* Job control does not reach the ranks, so it cannot keep them from taking the shell's input. */
static bool give_up_input_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground < 0 || foreground == getpgrp())
        return true;
    close(STDIN_FILENO);
    return open_standard_streams();
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

void launch_forget_place(void)
{
    static const char *const names[] = {"COVEY_SEED", "COVEY_SIZE", "COVEY_RANK",
                                        "COVEY_JOIN", "COVEY_PORT", "_COVEY_LIFELINE"};
    for (size_t i = 0; i < CLI_COUNT_OF(names); i++)
        unsetenv(names[i]);
}

bool launch_export(const char *entry)
{
    const char *equals = strchr(entry, '=');
    char *name = equals ? strndup(entry, (size_t)(equals - entry)) : NULL;
    bool done = name && setenv(name, equals + 1, 1) == 0;
    free(name);
    return done;
}

/* Other hosts get the key itself, since they may lack its file. */
static int export_key(const launch_plan *plan)
{
    char key[COVEY_KEY_CAPACITY];
    bool is_given = is_set("COVEY_KEY") || is_set("COVEY_KEY_FILE");
    if (is_given && !plan->hosts)
        return EXIT_SUCCESS;
    if ((is_given ? covey_key_read(NULL, key, sizeof key) : covey_key_generate(key, sizeof key)))
        return cli_fail("%s", covey_last_error());
    if (setenv("COVEY_KEY", key, 1) || unsetenv("COVEY_KEY_FILE"))
        return cli_fail("cannot set the ranks' environment: %s", strerror(errno));
    return EXIT_SUCCESS;
}

/* What is the same for every rank. Python would hold back what it prints to a pipe. */
static int export_settings(const launch_plan *plan, uint64_t id)
{
    char job[32], least[32], most[32];
    snprintf(job, sizeof job, "run-%016" PRIx64, id);
    snprintf(least, sizeof least, "COVEY_MIN_SIZE=%d", plan->min_size);
    snprintf(most, sizeof most, "COVEY_MAX_SIZE=%d", plan->max_size);
    bool done = !plan->min_size || (launch_export(least) && launch_export(most));
    for (int i = 0; plan->hosts && i < plan->hosts->variable_count; i++)
        done &= launch_export(plan->hosts->variables[i]);
    launch_forget_place();
    if (!done || setenv("COVEY_JOB", job, !is_set("COVEY_JOB")) ||
        setenv("PYTHONUNBUFFERED", "1", 0))
        return cli_fail("cannot set the ranks' environment: %s", strerror(errno));
    return export_key(plan);
}

/* Both processes keep these blocked. The ranks inherit their default actions. */
static void take_signals(sigset_t *taken)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCHLD, SIGPIPE};
    sigemptyset(taken);
    for (size_t i = 0; i < CLI_COUNT_OF(numbers); i++)
        sigaddset(taken, numbers[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(taken, SIGHUP); /* under nohup */

    sigprocmask(SIG_BLOCK, taken, NULL);
    for (size_t i = 0; i < CLI_COUNT_OF(numbers); i++)
        if (sigismember(taken, numbers[i]))
            signal(numbers[i], SIG_DFL);
}

static void forward(int control, int number)
{
    unsigned char byte = (unsigned char)number;
    if (write(control, &byte, 1) < 0 && errno != EPIPE)
        cli_fail("cannot forward signal %d: %s", number, strerror(errno));
}

/* Ctrl-Z: stops the ranks and this process, and continues them when the shell continues it. */
static void suspend(int control)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    forward(control, SIGSTOP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    forward(control, SIGCONT);
}

/* Leaves the keeper a zombie, so that its number goes on naming the job's session. */
static siginfo_t forward_signals_until_end(pid_t keeper, int control, const sigset_t *taken)
{
    for (;;) {
        int number = SIGCHLD;
        sigwait(taken, &number);
        if (number == SIGTSTP)
            suspend(control);
        else if (number != SIGCHLD && number != SIGPIPE)
            forward(control, number);

        siginfo_t end = {0};
        if (waitid(P_PID, (id_t)keeper, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid)
            return end;
    }
}

static void kill_member(void *context, pid_t pid, pid_t group)
{
    (void)context;
    kill(-group, SIGKILL); /* this also reaches a child that is being born */
    kill(pid, SIGKILL);
}

static int run_keeper(const launch_plan *plan, const seat *seats)
{
    sigset_t taken;
    take_signals(&taken);
    int control[2];
    if (os_pipe(control) != 0)
        return cli_fail("cannot make a pipe: %s", strerror(errno));
    pid_t keeper = fork();
    if (keeper < 0)
        return cli_fail("cannot start a process: %s", strerror(errno));
    if (keeper == 0) {
        close(control[1]);
        keeper_run(plan, seats, control[0]);
    }
    close(control[0]);

    siginfo_t end = forward_signals_until_end(keeper, control[1], &taken);
    if (end.si_code != CLD_EXITED)
        os_each_offspring(keeper, kill_member, NULL);
    waitpid(keeper, NULL, 0);
    if (end.si_code == CLD_EXITED)
        return end.si_status;
    cli_fail("the process that kept the ranks was killed by signal %d", end.si_status);
    return 128 + end.si_status;
}

int launch(const launch_plan *plan)
{
    if (!open_standard_streams() || !give_up_input_in_background())
        return cli_fail("cannot open /dev/null: %s", strerror(errno));
    uint64_t id;
    if (getentropy(&id, sizeof id) != 0)
        return cli_fail("cannot get random bytes: %s", strerror(errno));
    if (export_settings(plan, id) != EXIT_SUCCESS)
        return EXIT_FAILURE;

    /* Both of these concern the ssh that asks a host for its ports. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    seat *seats = seats_find(plan, id);
    int status = seats ? run_keeper(plan, seats) : EXIT_FAILURE;
    free(seats);
    return status;
}
