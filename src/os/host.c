#include "os/host.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/address.h"
#include "os/cgroup.h"

/* The kernel refuses a mask that is shorter than its own, which has at most this many bits. */
#define MOST_CORES 8192

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return cv_hash_bytes(hash, text, strlen(text));
}

/* Without /proc, the host's name stands in for the boot id. */
static uint64_t identify_machine(const char *host_name)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return hash_text(0, host_name);
    char boot_id[64];
    uint64_t machine = hash_text(0, fgets(boot_id, sizeof boot_id, file) ? boot_id : host_name);
    fclose(file);
    return machine;
}

/* Without /proc, the first own address stands in for the network namespace. */
static uint64_t identify_network(uint64_t machine, const char *host_name)
{
    uint64_t hash = hash_text(machine, host_name);
    struct stat space;
    if (stat("/proc/thread-self/ns/net", &space) == 0 || stat("/proc/self/ns/net", &space) == 0)
        return cv_hash_word(hash, space.st_ino);

    cv_address first;
    if (cv_address_list_own(&first, 1) == 0)
        return hash;
    return cv_hash_bytes(hash, first.bytes, sizeof first.bytes);
}

static void find_cores(uint64_t cores[CV_CORE_WORDS])
{
    cpu_set_t mask[MOST_CORES / CPU_SETSIZE];
    bool known = sched_getaffinity(0, sizeof mask, mask) == 0;
    long online = known ? 0 : sysconf(_SC_NPROCESSORS_ONLN);
    for (int core = 0; core < MOST_CORES; core++)
        if (known ? CPU_ISSET_S(core, sizeof mask, mask) : core == 0 || core < online)
            cores[core / 64 % CV_CORE_WORDS] |= (uint64_t)1 << (core % 64);
}

void cv_host_describe(cv_host *host)
{
    memset(host, 0, sizeof *host);
    if (gethostname(host->name, sizeof host->name - 1) != 0 && host->name[0] == '\0')
        snprintf(host->name, sizeof host->name, "unknown");
    host->pid = (uint32_t)getpid();
    host->user = geteuid();
    host->machine = identify_machine(host->name);
    host->network = identify_network(host->machine, host->name);
    find_cores(host->cores);
    host->core_quota = cv_cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

char *const *cv_host_environment(void)
{
    static char *const empty[] = {NULL};
    return environ ? environ : empty; /* clearenv leaves it NULL */
}
