/* os.h on macOS. It compiles, and has not been run on a Mac. */
#include "os.h"

#include <errno.h>
#include <fcntl.h>
#include <libproc.h>
#include <mach-o/dyld.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/event.h>
#include <sys/sysctl.h>
#include <unistd.h>

int os_pipe(int ends[2])
{
    if (pipe(ends) != 0)
        return -1;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return 0;
}

int os_own_path(char *path, size_t capacity)
{
    if (_NSGetExecutablePath(path, &(uint32_t){(uint32_t)capacity}) == 0)
        return 0;
    errno = ENAMETOOLONG;
    return -1;
}

static int read_number(const char *name, int fallback)
{
    int number;
    size_t length = sizeof number;
    return sysctlbyname(name, &number, &length, NULL, 0) == 0 ? number : fallback;
}

void os_ephemeral_ports(int *first, int *last)
{
    *first = read_number("net.inet.ip.portrange.first", 49152);
    *last = read_number("net.inet.ip.portrange.last", 65535);
}

/* macOS has no such thing: orphans go to launchd, and are found by their session alone. */
void os_become_reaper(const char *name)
{
    (void)name;
}

/* Nor this: if the keeper is killed, it is for the launcher to end the ranks. */
void os_die_with_parent(void)
{
}

static int add_event(int queue, int source, int16_t filter, uint16_t flags, int id)
{
    struct kevent change;
    EV_SET(&change, source, filter, EV_ADD | flags, 0, 0, (void *)(intptr_t)id);
    return kevent(queue, &change, 1, NULL, 0, NULL);
}

static bool take_event(int queue, struct kevent *event)
{
    return kevent(queue, NULL, 0, event, 1, &(struct timespec){0}) == 1;
}

/* A child inherits no kqueue. */
int os_child_alarm(void)
{
    int queue = kqueue();
    if (queue < 0 || add_event(queue, SIGCHLD, EVFILT_SIGNAL, 0, 0) == 0)
        return queue;
    int cause = errno;
    close(queue);
    errno = cause;
    return -1;
}

void os_child_alarm_clear(int alarm)
{
    struct kevent event;
    take_event(alarm, &event);
}

void os_each_offspring(pid_t leader, os_visit_fn visit, void *context)
{
    int capacity = 2 * proc_listallpids(NULL, 0);
    pid_t *pids = capacity > 0 ? calloc((size_t)capacity, sizeof *pids) : NULL;
    int count = pids ? proc_listallpids(pids, capacity * (int)sizeof *pids) : 0;
    for (int i = 0; i < count; i++) {
        struct proc_bsdinfo facts;
        if (pids[i] > 0 && pids[i] != leader &&
            proc_pidinfo(pids[i], PROC_PIDTBSDINFO, 0, &facts, sizeof facts) == sizeof facts &&
            ((pid_t)facts.pbi_ppid == leader || getsid(pids[i]) == leader))
            visit(context, pids[i], (pid_t)facts.pbi_pgid);
    }
    free(pids);
}

/* A kqueue keeps its active events in the order of arrival. */
int os_hangups_create(void)
{
    return kqueue();
}

int os_hangups_watch(int queue, int fd, int id)
{
    return add_event(queue, fd, EVFILT_READ, EV_CLEAR, id);
}

int os_hangups_next(int queue)
{
    for (struct kevent event; take_event(queue, &event);)
        if (event.flags & EV_EOF)
            return (int)(intptr_t)event.udata;
    return -1;
}
