#include "os/host.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/address.h"
#include "os/cgroup.h"

#ifdef __APPLE__
#include <crt_externs.h>
#include <sys/sysctl.h>
#define environ (*_NSGetEnviron())
#endif

/* The kernel refuses a mask that is shorter than its own, which has at most this many bits. */
#define MOST_CORES 8192

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return cv_hash_bytes(hash, text, strlen(text));
}

/* Without /proc, the host's name stands in for the boot id. */
static uint64_t identify_machine(const char *host_name)
{
#ifdef __APPLE__
    char boot_id[64] = "";
    size_t length = sizeof boot_id - 1;
    bool known = sysctlbyname("kern.bootsessionuuid", boot_id, &length, NULL, 0) == 0;
    return hash_text(0, known ? boot_id : host_name);
#else
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return hash_text(0, host_name);
    char boot_id[64];
    uint64_t machine = hash_text(0, fgets(boot_id, sizeof boot_id, file) ? boot_id : host_name);
    fclose(file);
    return machine;
#endif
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

static void add_core(uint64_t cores[CV_CORE_WORDS], long core)
{
    cores[core / 64 % CV_CORE_WORDS] |= (uint64_t)1 << (core % 64);
}

static void find_cores(uint64_t cores[CV_CORE_WORDS])
{
#ifdef __linux__
    cpu_set_t mask[MOST_CORES / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) == 0) {
        for (int core = 0; core < MOST_CORES; core++)
            if (CPU_ISSET_S(core, sizeof mask, mask))
                add_core(cores, core);
        return;
    }
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    for (long core = 0; core == 0 || core < online; core++)
        add_core(cores, core);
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
