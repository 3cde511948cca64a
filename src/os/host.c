#include "os/host.h"

#include <errno.h>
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

/* Returns an errno. */
static int read_boot_id(char *id, size_t capacity)
{
#ifdef __APPLE__
    return sysctlbyname("kern.bootsessionuuid", id, &capacity, NULL, 0) == 0 ? 0 : errno;
#else
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file)
        return errno;
    int code = fgets(id, (int)capacity, file) ? 0 : ENODATA;
    fclose(file);
    return code;
#endif
}

/* Without /proc, the host's name stands in for the boot id. */
static covey_status identify_machine(cv_host *host, cv_error *error)
{
    char boot_id[64] = "";
    int code = read_boot_id(boot_id, sizeof boot_id - 1);
    host->machine = hash_text(0, code == 0 ? boot_id : host->name);
    return cv_ran_out(code) ? cv_fail_errno(error, code, "cannot read the boot id") : COVEY_OK;
}

/* Without /proc, the first own address stands in for the network namespace. */
static covey_status identify_network(cv_host *host, cv_error *error)
{
    host->network = hash_text(host->machine, host->name);
    struct stat space;
    if (stat("/proc/thread-self/ns/net", &space) == 0 || stat("/proc/self/ns/net", &space) == 0) {
        host->network = cv_hash_word(host->network, space.st_ino);
        return COVEY_OK;
    }

    cv_address first;
    size_t count;
    CV_TRY(cv_address_list_own(&first, 1, &count, error));
    if (count > 0)
        host->network = cv_hash_bytes(host->network, first.bytes, sizeof first.bytes);
    return COVEY_OK;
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

covey_status cv_host_describe(cv_host *host, cv_error *error)
{
    memset(host, 0, sizeof *host);
    if (gethostname(host->name, sizeof host->name - 1) != 0 && host->name[0] == '\0')
        snprintf(host->name, sizeof host->name, "unknown");
    host->pid = (uint32_t)getpid();
    host->user = geteuid();
    find_cores(host->cores);
    host->core_quota = cv_cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    CV_TRY(identify_machine(host, error));
    return identify_network(host, error);
}

char *const *cv_host_environment(void)
{
    static char *const empty[] = {NULL};
    return environ ? environ : empty; /* clearenv leaves it NULL */
}
