/* Whether another process of this host has ended. */
#include "os/host.h"

#include <errno.h>
#include <signal.h>

static bool is_absent(pid_t pid)
{
    return pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH);
}

#ifdef __APPLE__

#include <sys/proc.h>
#include <sys/sysctl.h>

static bool is_ending(pid_t pid)
{
    int name[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID, pid};
    struct kinfo_proc facts;
    size_t length = sizeof facts;
    return sysctl(name, 4, &facts, &length, NULL, 0) == 0 && length == sizeof facts &&
           (facts.kp_proc.p_stat == SZOMB || (facts.kp_proc.p_flag & P_WEXIT));
}

#else

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel sets this on a thread before it lets go of its descriptors. */
#define PF_EXITING 4

/* The /proc of another pid namespace would describe the wrong processes. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

static bool thread_is_ending(pid_t pid, long thread)
{
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%ld/stat", pid, thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    bool vanished = length < 0 && (errno == ENOENT || errno == ESRCH);
    if (fd >= 0)
        close(fd);

    /* "ID (NAME) STATE PARENT GROUP SESSION TERMINAL FOREGROUND FLAGS"; NAME may hold anything. */
    char *field = strrchr(text, ')');
    if (!field || strlen(field) < strlen(") S "))
        return vanished;
    char state = field[2];
    field += strlen(") S ");
    long long flags = 0;
    for (int i = 0; i < 6; i++)
        flags = strtoll(field, &field, 10);
    return state == 'Z' || state == 'X' || (flags & PF_EXITING);
}

static bool all_threads_are_ending(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return false;
    bool ending = true;
    for (struct dirent *entry; ending && (entry = readdir(threads));)
        ending = entry->d_name[0] == '.' || thread_is_ending(pid, strtol(entry->d_name, NULL, 10));
    closedir(threads);
    return ending;
}

/* A listing can miss a thread while others come and go, so a second one has to agree. */
static bool is_ending(pid_t pid)
{
    bool ending = proc_is_ours();
    for (int listing = 0; ending && listing < 2; listing++)
        ending = all_threads_are_ending(pid);
    return ending;
}

#endif

/* In this order, since a process that is reaped in between is then found absent. */
bool cv_host_process_exited(uint32_t pid)
{
    return is_ending((pid_t)pid) || is_absent((pid_t)pid);
}
