#include "os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

static bool read_text(const char *path, char *text, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, capacity - 1);
    close(fd);
    if (length <= 0)
        return false;
    text[length] = '\0';
    return true;
}

static int read_link(const char *path, char *target, size_t capacity)
{
    ssize_t length = readlink(path, target, capacity);
    if (length < 0)
        return -1;
    if ((size_t)length == capacity) {
        errno = ENAMETOOLONG;
        return -1;
    }
    target[length] = '\0';
    return 0;
}

int os_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC);
}

int os_own_path(char *path, size_t capacity)
{
    return read_link("/proc/self/exe", path, capacity);
}

void os_ephemeral_ports(int *first, int *last)
{
    char text[32], *rest;
    if (!read_text("/proc/sys/net/ipv4/ip_local_port_range", text, sizeof text))
        snprintf(text, sizeof text, "32768 60999");
    *first = (int)strtol(text, &rest, 10);
    *last = (int)strtol(rest, NULL, 10);
}

void os_become_reaper(const char *name)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    prctl(PR_SET_NAME, name);
}

void os_die_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
}

int os_child_alarm(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    return signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
}

void os_child_alarm_clear(int alarm)
{
    struct signalfd_siginfo info;
    while (read(alarm, &info, sizeof info) > 0)
        continue;
}

static void visit_if_offspring(pid_t pid, pid_t leader, os_visit_fn visit, void *context)
{
    /* "PID (NAME) STATE PARENT GROUP SESSION ...", where NAME may hold anything. */
    char path[32], text[256];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char *field = read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!field || strlen(field) < strlen(") S "))
        return;
    long parent = strtol(field + strlen(") S "), &field, 10);
    long group = strtol(field, &field, 10);
    long session = strtol(field, NULL, 10);
    if (parent == leader || session == leader)
        visit(context, pid, (pid_t)group);
}

void os_each_offspring(pid_t leader, os_visit_fn visit, void *context)
{
    /* The /proc of another PID namespace would name the wrong processes. */
    char self[16];
    if (read_link("/proc/self", self, sizeof self) != 0 || strtol(self, NULL, 10) != getpid())
        return;
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != leader)
            visit_if_offspring(pid, leader, visit, context);
    }
    closedir(processes);
}

/* epoll keeps its ready list in the order of arrival. */
int os_hangups_create(void)
{
    return epoll_create1(EPOLL_CLOEXEC);
}

int os_hangups_watch(int queue, int fd, int id)
{
    struct epoll_event event = {.events = EPOLLHUP | EPOLLONESHOT, .data.u32 = (uint32_t)id};
    return epoll_ctl(queue, EPOLL_CTL_ADD, fd, &event);
}

int os_hangups_next(int queue)
{
    struct epoll_event event;
    return epoll_wait(queue, &event, 1, 0) == 1 ? (int)event.data.u32 : -1;
}
