/* The checks of one host. None changes anything on it, or sends anything. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "doctor/doctor.h"

#define MIB (1 << 20)

/* What a rank takes, as docs/limits.md says; and the least that leaves the program some. */
#define OWN_DESCRIPTORS 32
#define DESCRIPTORS_PER_PEER 3
#define FEW_DESCRIPTORS 1024

/* What the library asks for its QUIC socket. */
#define UDP_BUFFER (4 * MIB)

#define ENOUGH_LOCKED (256 * (rlim_t)MIB)
#define MOST_PORTS 64

const char *check_name(check which)
{
    static const char *const names[CHECKS] = {"key",          "descriptors", "socket buffers",
                                              "instructions", "RDMA",        "CUDA"};
    return names[which];
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void check_certificate(finding *out, const char *path)
{
    char expires[COVEY_FACT_CAPACITY];
    if (covey_certificate_get(path, "expires", expires, sizeof expires) == COVEY_OK)
        finding_set(out, VERDICT_OK, "", "the certificate %s, which expires %s", path, expires);
    else
        finding_set(out, VERDICT_PROBLEM,
                    "make one with `covey ca issue`, or unset COVEY_CERT_FILE", "%s",
                    covey_last_error());
}

static void check_key(finding *out)
{
    static const char cure[] = "make a key with `covey key new`, and take it to the other hosts "
                               "with `covey key show | ssh HOST covey key import`";
    char path[PATH_MAX] = "COVEY_KEY", key[COVEY_KEY_CAPACITY];
    const char *certificate = variable("COVEY_CERT_FILE");
    struct stat about;
    bool in_file = !variable("COVEY_KEY");
    if (certificate)
        check_certificate(out, certificate);
    else if (in_file && covey_key_path(NULL, path, sizeof path) != COVEY_OK)
        finding_set(out, VERDICT_PROBLEM, "set COVEY_KEY_FILE", "%s", covey_last_error());
    else if (in_file && !variable("COVEY_KEY_FILE") && stat(path, &about) != 0 && errno == ENOENT)
        finding_set(out, VERDICT_ABSENT, "", "none yet; the first job will make %s", path);
    else if (covey_key_read(NULL, key, sizeof key) != COVEY_OK)
        finding_set(out, VERDICT_PROBLEM, cure, "%s", covey_last_error());
    else if (in_file && stat(path, &about) == 0 && (about.st_mode & (S_IRWXG | S_IRWXO)))
        finding_set(out, VERDICT_WARNING, "run `chmod 600` on it", "other users have access to %s",
                    path);
    else
        finding_set(out, VERDICT_OK, "", "read from %s", path);
}

static void check_descriptors(finding *out, int size)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    long most = limit.rlim_cur < INT_MAX ? (long)limit.rlim_cur : INT_MAX;
    long needed = OWN_DESCRIPTORS + DESCRIPTORS_PER_PEER * (long)size;
    long mesh = most > OWN_DESCRIPTORS ? (most - OWN_DESCRIPTORS) / DESCRIPTORS_PER_PEER : 0;
    const char *cure = limit.rlim_max > limit.rlim_cur
                           ? "run `ulimit -n hard` before the job"
                           : "raise nofile in /etc/security/limits.conf, or the container's limit";
    if (most < needed)
        finding_set(out, VERDICT_PROBLEM, cure, "the limit is %ld, and this job may need %ld", most,
                    needed);
    else if (most < FEW_DESCRIPTORS)
        finding_set(out, VERDICT_WARNING, cure, "the limit is only %ld, enough for %ld ranks", most,
                    mesh);
    else
        finding_set(out, VERDICT_OK, "", "the limit is %ld, enough for a mesh of %ld ranks", most,
                    mesh);
}

/* What the system grants when it is asked for UDP_BUFFER. */
static int granted(int fd, int option)
{
    int bytes = UDP_BUFFER;
    socklen_t length = sizeof bytes;
    setsockopt(fd, SOL_SOCKET, option, &bytes, length);
    if (getsockopt(fd, SOL_SOCKET, option, &bytes, &length) != 0)
        return 0;
#ifdef __linux__
    bytes /= 2; /* it counts its own bookkeeping */
#endif
    return bytes;
}

static void check_buffers(finding *out)
{
#ifdef __linux__
    static const char cure[] =
        "run `sysctl -w net.core.rmem_max=4194304 net.core.wmem_max=4194304`";
#else
    static const char cure[] = "run `sysctl -w kern.ipc.maxsockbuf=8388608`";
#endif
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0) {
        finding_set(out, VERDICT_WARNING, "allow UDP, or set COVEY_LINKS=shm,tcp",
                    "cannot open a UDP socket: %s", strerror(errno));
        return;
    }
    int in = granted(fd, SO_RCVBUF), outward = granted(fd, SO_SNDBUF);
    close(fd);
    if (in < UDP_BUFFER || outward < UDP_BUFFER)
        finding_set(out, VERDICT_WARNING, cure,
                    "UDP gets %d KiB to receive and %d KiB to send, which slows bulk data on QUIC",
                    in / 1024, outward / 1024);
    else
        finding_set(out, VERDICT_OK, "", "UDP gets %d MiB each way", UDP_BUFFER / MIB);
}

static void check_instructions(finding *out)
{
    const char *name = covey_instruction_set();
    if (strcmp(name, "scalar") == 0)
        finding_set(out, VERDICT_WARNING,
                    "in a virtual machine, pass the host's processor through, for AVX2 and F16C",
                    "no vector instructions, so reductions are slow");
    else
        finding_set(out, VERDICT_OK, "", "%s", name);
}

static void check_rdma(finding *out)
{
    static covey_rdma_device ports[MOST_PORTS];
    const covey_rdma_device *faulty = NULL;
    size_t count = 0, ready = 0;
    bool listed = covey_devices(ports, MOST_PORTS, &count) == COVEY_OK;
    for (size_t i = 0; listed && i < count && i < MOST_PORTS; i++) {
        ready += !ports[i].problem[0];
        faulty = faulty || !ports[i].problem[0] ? faulty : &ports[i];
    }
    struct rlimit locked = {0};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (!listed)
        finding_set(out, VERDICT_ABSENT, "", "%s", covey_last_error());
    else if (count == 0)
        finding_set(out, VERDICT_ABSENT, "", "this host has no RDMA port");
    else if (ready == 0 && faulty)
        finding_set(out, VERDICT_WARNING, "see `covey devices`", "no port is ready; %s: %s",
                    faulty->name, faulty->problem);
    else if (locked.rlim_cur < ENOUGH_LOCKED)
        finding_set(out, VERDICT_WARNING, "run `ulimit -l unlimited`, or raise memlock",
                    "a process may pin only %ld KiB", (long)(locked.rlim_cur / 1024));
    else
        finding_set(out, VERDICT_OK, "", "%zu of %zu ports are ready", ready, count);
}

/* On a job of its own, since a device on the real one would slow its trials. */
static void check_cuda(finding *out)
{
    covey_options *options = NULL;
    covey_comm *alone = NULL;
    bool attached = covey_options_create(&options) == COVEY_OK &&
                    covey_options_set(options, "log", "off") == COVEY_OK &&
                    covey_init_local(options, 1, &alone) == COVEY_OK &&
                    covey_attach_cuda(alone, 0) == COVEY_OK;
    if (attached)
        finding_set(out, VERDICT_OK, "", "device 0 can be attached");
    else if (access("/dev/nvidiactl", F_OK) == 0)
        finding_set(out, VERDICT_WARNING, "see that nvidia-smi works, and CUDA_VISIBLE_DEVICES",
                    "%s", covey_last_error());
    else
        finding_set(out, VERDICT_ABSENT, "", "%s", covey_last_error());
    covey_close(alone);
    covey_options_destroy(options);
}

void checkup_take(checkup *result, int size)
{
    memset(result, 0, sizeof *result);
    gethostname(result->host, sizeof result->host - 1);
    text_clean(result->host, sizeof result->host);
    check_key(&result->findings[CHECK_KEY]);
    check_descriptors(&result->findings[CHECK_DESCRIPTORS], size);
    check_buffers(&result->findings[CHECK_BUFFERS]);
    check_instructions(&result->findings[CHECK_INSTRUCTIONS]);
    check_rdma(&result->findings[CHECK_RDMA]);
    check_cuda(&result->findings[CHECK_CUDA]);
}
