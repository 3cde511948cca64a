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
#include "run/port.h"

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

static int export_settings(int size, int port, uint64_t id)
{
    char seed[32], count[16], job[32], key[COVEY_KEY_CAPACITY];
    snprintf(seed, sizeof seed, "127.0.0.1:%d", port);
    snprintf(count, sizeof count, "%d", size);
    snprintf(job, sizeof job, "run-%016" PRIx64, id);
    bool needs_key = !is_set("COVEY_KEY") && !is_set("COVEY_KEY_FILE");
    if (needs_key && covey_key_generate(key, sizeof key) != COVEY_OK)
        return cli_fail("%s", covey_last_error());

    /* Ranks of one machine cannot share a port. Python would hold back what it prints to a pipe. */
    if (setenv("COVEY_SEED", seed, 1) || setenv("COVEY_SIZE", count, 1) || unsetenv("COVEY_PORT") ||
        setenv("COVEY_JOB", job, !is_set("COVEY_JOB")) || setenv("PYTHONUNBUFFERED", "1", 0) ||
        (needs_key && setenv("COVEY_KEY", key, 1)))
        return cli_fail("cannot set the ranks' environment: %s", strerror(errno));
    return EXIT_SUCCESS;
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

static int run_keeper(const launch_plan *plan)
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
        keeper_run(plan, control[0]);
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
    int reservation;
    int port = port_reserve(id, &reservation);
    if (port < 0)
        return cli_fail("cannot find a free port: %s", strerror(errno));

    int status = export_settings(plan->size, port, id);
    if (status == EXIT_SUCCESS)
        status = run_keeper(plan);
    close(reservation);
    return status;
}
