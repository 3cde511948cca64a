/* The machines of a job, from --hosts or a host file. */
#ifndef TOOLS_RUN_HOSTS_H
#define TOOLS_RUN_HOSTS_H

#include <stdbool.h>
#include <stddef.h>

#define HOST_NAME_CAPACITY 320

typedef struct host {
    char name[HOST_NAME_CAPACITY];    /* for ssh: "node-a", "me@node-a", "fd00::1" */
    char address[HOST_NAME_CAPACITY]; /* for the other ranks; "" unless the file gives one */
    int slots;                        /* 0 unless stated */
} host;

/* A machine may appear more than once. A list lasts as long as the process. */
typedef struct host_list {
    host *at;
    int count;
    char **variables; /* "NAME=value", that the file wants in each rank's environment */
    int variable_count;
} host_list;

/* These report a mistake. The first then exits. */
void hosts_from_flag(const char *text, host_list *hosts);
bool hosts_from_file(const char *path, host_list *hosts);

/* Whether any host states its slots; and their sum, with one for each host that does not. */
bool hosts_state_slots(const host_list *hosts);
int hosts_slots(const host_list *hosts);

/* Hosts fill up in order. If none states its slots, they take equal runs of ranks. */
int hosts_index_of_rank(const host_list *hosts, int size, int rank);

/* Whether it names this machine, which then needs no ssh. */
bool host_is_local(const host *which);

/* ---- For the readers. Each returns NULL, or the cause of a failure as a clause. ----------------
 */

const char *hosts_add(host_list *hosts, const char *name, int slots);
const char *hosts_add_line(host_list *hosts, char *line);

/* Checks a name or an address, and copies it without brackets. */
const char *host_copy_name(const char *text, char name[HOST_NAME_CAPACITY]);

#endif
