#include "os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "os/platform.h"

/* The file's identity is kept too, so that a number which was closed behind the record's back and
 * then reused is not taken from the child. */
typedef struct entry {
    bool open, owns_path;
    dev_t device;
    ino_t inode;
} entry;

static pthread_once_t installation = PTHREAD_ONCE_INIT;
static int installation_error;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries; /* by descriptor */
static size_t capacity;

unsigned cv_fork_depth;

/* ---- Forks ----------------------------------------------------------------------------------- */

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

void cv_fork_release(void)
{
    int code = errno;
    pthread_mutex_unlock(&lock);
    errno = code;
}

static bool is_recorded(int fd)
{
    struct stat facts;
    return fd >= 0 && (size_t)fd < capacity && entries[fd].open && fstat(fd, &facts) == 0 &&
           facts.st_dev == entries[fd].device && facts.st_ino == entries[fd].inode;
}

/* Nothing but close: a shutdown, or a change to an epoll set, would reach the parent's too. */
static void after_fork_in_child(void)
{
    int code = errno;
    for (size_t fd = 0; fd < capacity; fd++) {
        if (is_recorded((int)fd))
            close((int)fd);
        entries[fd].open = false;
    }
    cv_fork_depth++;
    pthread_mutex_unlock(&lock);
    errno = code;
}

static void install(void)
{
    /* A child that was forked during the first attempt makes another; the handlers may have run. */
    if (cv_fork_depth == 0)
        installation_error = pthread_atfork(before_fork, cv_fork_release, after_fork_in_child);
}

unsigned cv_fork_stamp(void)
{
    pthread_once(&installation, install);
    return cv_fork_depth;
}

void cv_fork_hold(void)
{
    int code = errno;
    pthread_once(&installation, install);
    pthread_mutex_lock(&lock);
    errno = code;
}

/* ---- The record ------------------------------------------------------------------------------ */

static int discard(int fd, int code)
{
    close(fd);
    errno = code;
    return -1;
}

static bool make_room(size_t fd)
{
    if (fd < capacity)
        return true;
    size_t larger = 2 * fd + 64;
    entry *grown = realloc(entries, larger * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + capacity, 0, (larger - capacity) * sizeof *grown);
    entries = grown;
    capacity = larger;
    return true;
}

int cv_descriptor_record(int fd)
{
    if (fd < 0)
        return -1;
    if (installation_error != 0 || !make_room((size_t)fd))
        return discard(fd, ENOMEM);
    struct stat facts;
    if (fstat(fd, &facts) != 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
        return discard(fd, errno);
    entries[fd] = (entry){.open = true, .device = facts.st_dev, .inode = facts.st_ino};
    return fd;
}

void cv_descriptor_own_path(int fd)
{
    cv_fork_hold();
    if (is_recorded(fd))
        entries[fd].owns_path = true;
    cv_fork_release();
}

static void remove_path(int fd)
{
    struct sockaddr_un name = {0};
    socklen_t length = sizeof name - 1;
    if (is_recorded(fd) && getsockname(fd, (struct sockaddr *)&name, &length) == 0)
        unlink(name.sun_path);
}

void cv_descriptor_close(int fd)
{
    if (fd < 0)
        return;
    int code = errno;
    cv_fork_hold();
    if ((size_t)fd < capacity) {
        if (entries[fd].owns_path)
            remove_path(fd);
        entries[fd].open = false;
    }
    close(fd);
    cv_fork_release();
    errno = code;
}

/* ---- Sockets --------------------------------------------------------------------------------- */

#if CV_PORTABLE

#define SOCKET_FLAGS 0
#define accept4(listener, caller, length, flags) accept(listener, caller, length)

static int record_socket(int fd)
{
    if (fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
        return discard(fd, errno);
#ifdef SO_NOSIGPIPE
    /* It fails only on an accepted socket that is already reset, which has its listener's. */
    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
#endif
    return cv_descriptor_record(fd);
}

#else

/* From the start, since posix_spawn and vfork do not wait for the lock. */
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define record_socket cv_descriptor_record

#endif

int cv_descriptor_socket(int family, int type)
{
    cv_fork_hold();
    int fd = record_socket(socket(family, type | SOCKET_FLAGS, 0));
    cv_fork_release();
    return fd;
}

int cv_descriptor_accept(int listener, struct sockaddr *caller, socklen_t *length)
{
    cv_fork_hold();
    int fd = record_socket(accept4(listener, caller, length, SOCKET_FLAGS));
    cv_fork_release();
    return fd;
}

int cv_descriptor_socketpair(int ends[2])
{
    int made[2] = {-1, -1};
    cv_fork_hold();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, made) == 0) {
        made[0] = record_socket(made[0]);
        made[1] = record_socket(made[1]);
    }
    cv_fork_release();
    if (made[0] < 0 || made[1] < 0) {
        cv_descriptor_close(made[0]);
        cv_descriptor_close(made[1]);
        return -1;
    }
    memcpy(ends, made, sizeof made);
    return 0;
}
