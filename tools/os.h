/* What the tool needs beyond POSIX. A port to another system replaces os_linux.c. */
#ifndef TOOLS_OS_H
#define TOOLS_OS_H

#include <stdbool.h>
#include <sys/types.h>

/* Functions that return an int return -1 and set errno when they fail. */

/* A pipe whose ends are close-on-exec. */
int os_pipe(int ends[2]);

/* Closes every descriptor above standard error's but these. */
void os_close_all_but(const int *kept, size_t count);

/* The process's "NAME=value" strings, then NULL. */
char *const *os_environment(void);

/* The path of this program. */
int os_own_path(char *path, size_t capacity);

/* The ports that the system gives to sockets which ask for none. */
void os_ephemeral_ports(int *first, int *last);

/* Makes this process the parent of its orphaned descendants, and shows it under `name`. */
void os_become_reaper(const char *name);

/* Asks for SIGKILL when the parent dies. It lasts across exec. */
void os_die_with_parent(void);

/* A descriptor that is readable after a child has ended. SIGCHLD must be blocked. */
int os_child_alarm(void);
void os_child_alarm_clear(int alarm);

/* Visits the children of `leader` and the other members of its session. */
typedef void (*os_visit_fn)(void *context, pid_t pid, pid_t group);
void os_each_offspring(pid_t leader, os_visit_fn visit, void *context);

/*
 * A queue that tells in which order sockets lost their other end, however late it is read. The
 * queue is a descriptor, readable when os_hangups_next has an id to return in place of -1.
 */
int os_hangups_create(void);
int os_hangups_watch(int queue, int fd, int id);
int os_hangups_next(int queue);

#endif
