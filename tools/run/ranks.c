/*
 * A dying process closes its sockets before its parent hears of it, so the ranks that fail because
 * of it are often reaped first. To learn the true order, each rank inherits one end of a
 * socket, its lifeline, under a high number: the kernel releases descriptors from the highest down,
 * so the lifeline hangs up before any peer can notice.
 */
#include "run/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "os.h"

#define LIFELINE_FD 1023
#define DESCRIPTORS_PER_RANK 3
#define SPARE_DESCRIPTORS 32

/* A rank that outlives its lifeline by so many seconds closed it on purpose. */
#define LONGEST_EXIT 1.0

/* The seconds by which news of a kill may trail the failures that it caused. */
#define KILL_HEAD_START 0.25

bool ranks_init(rank_set *set, int size)
{
    *set = (rank_set){.size = size};
    if (getrlimit(RLIMIT_NOFILE, &set->descriptors) != 0)
        return false;
    struct rlimit raised = {set->descriptors.rlim_max, set->descriptors.rlim_max};
    rlim_t limit = setrlimit(RLIMIT_NOFILE, &raised) ? set->descriptors.rlim_cur : raised.rlim_cur;
    if (limit < (rlim_t)size * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS) {
        errno = EMFILE;
        return false;
    }
    set->hangups = os_hangups_create();
    set->child_alarm = os_child_alarm();
    set->ranks = calloc((size_t)size, sizeof *set->ranks);
    for (int i = 0; set->ranks && i < size; i++)
        set->ranks[i].lifeline = -1;
    return set->hangups >= 0 && set->child_alarm >= 0 && set->ranks;
}

/* execvp also says EACCES when the program is nowhere and a folder in PATH is closed to us. */
static bool is_missing(const char *program)
{
    const char *folders = getenv("PATH");
    if (!folders || strchr(program, '/'))
        return false;
    do {
        char path[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folders, length ? "/" : "", program);
        if (access(path, F_OK) == 0)
            return false;
        folders += length;
    } while (*folders++ == ':');
    return true;
}

typedef struct inheritance {
    const rank_recipe *recipe;
    pid_t keeper;
    int lifeline;
} inheritance;

/* With its inode, so that the library can tell if a wrapper has closed it. */
static bool name_lifeline(int fd)
{
    struct stat about;
    char text[48];
    if (fstat(fd, &about) != 0)
        return false;
    snprintf(text, sizeof text, "%d %llu", fd, (unsigned long long)about.st_ino);
    return setenv("_COVEY_LIFELINE", text, 1) == 0;
}

static bool take_streams(const rank_recipe *recipe)
{
    if (dup2(recipe->out, STDOUT_FILENO) < 0 || dup2(recipe->err, STDERR_FILENO) < 0)
        return false;
    if (recipe->in >= 0)
        return dup2(recipe->in, STDIN_FILENO) >= 0;
    return close(STDIN_FILENO) == 0 && open("/dev/null", O_RDONLY) >= 0;
}

/* In the child. Returns only if it fails. */
static void become_rank(const rank_set *set, const inheritance *from)
{
    const rank_recipe *recipe = from->recipe;
    os_die_with_parent();
    if (getppid() != from->keeper || setpgid(0, 0) != 0 || !take_streams(recipe))
        return;
    if (recipe->stand_in)
        recipe->stand_in(recipe->context, from->lifeline);

    int lifeline = fcntl(from->lifeline, F_DUPFD, LIFELINE_FD);
    if (lifeline < 0)
        fcntl(lifeline = from->lifeline, F_SETFD, 0);
    if ((recipe->takes_notes && !name_lifeline(lifeline)) ||
        setrlimit(RLIMIT_NOFILE, &set->descriptors) != 0)
        return;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(recipe->argv[0], recipe->argv);
    if (errno == EACCES)
        errno = is_missing(recipe->argv[0]) ? ENOENT : EACCES;
}

/* Waits for the exec, which closes a pipe that otherwise carries its errno. */
static int spawn(const rank_set *set, const inheritance *from, pid_t *pid)
{
    int report[2];
    if (os_pipe(report) != 0)
        return EXIT_FAILURE;
    *pid = fork();
    if (*pid == 0) {
        become_rank(set, from);
        int cause = errno;
        _exit(write(report[1], &cause, sizeof cause) < 0 ? EXIT_FAILURE : 126);
    }
    int cause = errno;
    close(report[1]);
    bool failed = *pid < 0 || read(report[0], &cause, sizeof cause) > 0;
    close(report[0]);
    errno = cause;
    if (*pid < 0)
        return EXIT_FAILURE;
    return !failed ? 0 : cause == ENOENT || cause == ENOTDIR ? 127 : 126;
}

int ranks_start(rank_set *set, int rank, const rank_recipe *recipe)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return EXIT_FAILURE;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    rank_process *process = &set->ranks[rank];
    if (process->lifeline >= 0)
        close(process->lifeline);
    *process = (rank_process){.lifeline = ends[0], .is_stand_in = recipe->stand_in};

    int status = EXIT_FAILURE;
    if (os_hangups_watch(set->hangups, ends[0], rank) == 0)
        status = spawn(set, &(inheritance){recipe, getpid(), ends[1]}, &process->pid);
    int cause = errno;
    close(ends[1]);
    errno = cause;
    process->running = status == 0;
    set->running += process->running;
    return status;
}

bool ranks_is_member(rank_process *rank)
{
    while (rank->lifeline >= 0 && !rank->is_gone) {
        char note[sizeof rank->note] = "";
        ssize_t got = recv(rank->lifeline, note, RANKS_NOTE_BYTES, MSG_DONTWAIT);
        if (got <= 0) {
            rank->is_gone = !rank->is_stand_in && (got == 0 || errno == ECONNRESET);
            break;
        }
        rank->is_gone = strcmp(note, RANKS_NOTE_GONE) == 0;
        if (!rank->is_gone && !rank->note[0] && strlen(note) == RANKS_NOTE_BYTES)
            memcpy(rank->note, note, sizeof note);
    }
    return rank->note[0];
}

void ranks_pass_note(int lifeline, const char *note)
{
    if (note && strlen(note) == RANKS_NOTE_BYTES)
        send(lifeline, note, RANKS_NOTE_BYTES, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void ranks_announce_failures(rank_set *set)
{
    for (rank_process *ended = set->ranks; ended < set->ranks + set->size; ended++) {
        if (ended->running || ended->status == 0 || ended->is_announced)
            continue;
        ended->is_announced = true;
        for (int i = 0; i < set->size && ranks_is_member(ended) && ended->is_gone; i++)
            if (set->ranks[i].running)
                ranks_pass_note(set->ranks[i].lifeline, ended->note);
    }
}

static rank_process *find_running(const rank_set *set, pid_t pid)
{
    for (int i = 0; i < set->size; i++)
        if (set->ranks[i].running && set->ranks[i].pid == pid)
            return &set->ranks[i];
    return NULL;
}

typedef struct delivery {
    const rank_set *set;
    int number;
} delivery;

/* A stand-in passes signals on itself. Its ssh must not get them, and it must go on beating. */
static void signal_rank(const rank_process *rank, int number)
{
    if (rank->is_stand_in && number != SIGKILL)
        kill(rank->pid, number == SIGSTOP ? SIGTSTP : number);
    else
        kill(-rank->pid, number);
}

static void signal_stray(void *context, pid_t pid, pid_t group)
{
    const delivery *what = context;
    if (!find_running(what->set, group))
        kill(pid, what->number);
}

void ranks_signal(const rank_set *set, int number)
{
    os_each_offspring(getpid(), signal_stray, &(delivery){set, number});
    for (int i = 0; i < set->size; i++)
        if (set->ranks[i].running)
            signal_rank(&set->ranks[i], number);
}

typedef struct remains {
    pid_t group;
    int number;
} remains;

static void signal_if_in_group(void *context, pid_t pid, pid_t group)
{
    const remains *what = context;
    if (group == what->group)
        kill(pid, what->number);
}

/* One by one, since the number of a group that has emptied may be a stranger's by now. */
void ranks_signal_remains(const rank_set *set, int rank, int number)
{
    pid_t group = set->ranks[rank].pid;
    /* Going through a host's processes takes milliseconds from the ranks that are recovering. */
    bool is_empty = kill(-group, 0) != 0 && errno == ESRCH;
    if (!is_empty && !set->ranks[rank].is_stand_in && !find_running(set, group))
        os_each_offspring(getpid(), signal_if_in_group, &(remains){group, number});
}

/* The time, but always later than the last stamp, so that stamps keep their order. */
static double stamp(rank_set *set)
{
    double now = clock_seconds();
    set->last_stamp = now > set->last_stamp ? now : set->last_stamp + 1e-6;
    return set->last_stamp;
}

static void stamp_hangups(rank_set *set)
{
    for (int rank; (rank = os_hangups_next(set->hangups)) >= 0;)
        if (set->ranks[rank].running)
            set->ranks[rank].ended_at = stamp(set);
}

bool ranks_reap(rank_set *set)
{
    os_child_alarm_clear(set->child_alarm);
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        stamp_hangups(set);
        if (pid <= 0)
            return pid == 0;
        rank_process *rank = find_running(set, pid);
        if (!rank)
            continue;
        rank->running = false;
        rank->status = status;
        if (rank->ended_at == 0 || clock_seconds() - rank->ended_at > LONGEST_EXIT)
            rank->ended_at = stamp(set);
        set->running--;
        set->failed += status != 0;
    }
}

/*
 * Whether a rank's end was hardly caused by another's, and may have been seen late: it was killed
 * from outside, or it is a shell whose child died of a signal. SIGABRT and SIGPIPE are how programs
 * react to a lost peer.
 */
static bool was_struck(int status)
{
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM;
    int number = WEXITSTATUS(status) - 128;
    return number > 0 && number < 32 && number != SIGABRT && number != SIGPIPE;
}

int ranks_first_failure(const rank_set *set, double signalled_at)
{
    int first = -1;
    double first_at = 0;
    for (int i = 0; i < set->size; i++) {
        const rank_process *rank = &set->ranks[i];
        if (rank->running || rank->status == 0)
            continue;
        bool struck = rank->ended_at < signalled_at && was_struck(rank->status);
        double at = rank->ended_at - (struck ? KILL_HEAD_START : 0);
        if (first < 0 || at < first_at) {
            first = i;
            first_at = at;
        }
    }
    return first;
}
