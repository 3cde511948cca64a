/* What can be wrong with a pair, and the cure. */
#include <stdlib.h>
#include <string.h>

#include "doctor/doctor.h"

/* A pair is an outlier if it is this many times worse than is typical of its link. */
#define OUTLIER 4

/* In seconds: less than this is scheduling, however many times the typical latency it is. */
#define NOTABLE_DELAY 100e-6

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

bool trials_typical(const diagnosis *all, const char *link, trial *typical)
{
    size_t total = (size_t)all->size * (size_t)all->size, count = 0;
    double *latencies = calloc(2 * total, sizeof *latencies);
    if (!latencies)
        return false;
    double *bandwidths = latencies + total;
    for (const trial *one = all->trials; one < all->trials + total; one++) {
        if (strcmp(one->link, link) == 0) {
            latencies[count] = one->latency;
            bandwidths[count++] = one->bandwidth;
        }
    }
    typical->latency = median(latencies, count);
    typical->bandwidth = median(bandwidths, count);
    free(latencies);
    return true;
}

/* By the environment, which is all that this tool's ranks go by. */
static bool setting_has(const char *variable, const char *word)
{
    const char *value = getenv(variable);
    return !value || !*value || strstr(value, word);
}

static bool has_rdma(const checkup *host)
{
    return host->findings[CHECK_RDMA].verdict == VERDICT_OK;
}

void trial_judge(const diagnosis *all, int from, int to, const trial *typical, finding *out)
{
    const trial *one = diagnosis_trial(all, from, to);
    const checkup *here = &all->checkups[from], *there = &all->checkups[to];
    bool is_mesh = setting_has("COVEY_TOPOLOGY", "mesh");
    bool is_relayed = strcmp(one->link, "relay") == 0, is_quic = strcmp(one->link, "quic") == 0;
    bool by_socket = is_quic || strcmp(one->link, "tcp") == 0;
    out->verdict = VERDICT_OK;
    if (diagnosis_trial(all, to, from)->damaged) {
        finding_set(out, VERDICT_PROBLEM,
                    "test both hosts' memory and adapters, and leave the setting encrypt on",
                    "data arrived damaged");
    } else if (is_relayed && is_mesh) {
        finding_set(out, VERDICT_WARNING,
                    "set COVEY_PORT and open that port in the firewall; behind NAT or in a "
                    "container, set COVEY_ADVERTISE",
                    "no direct path, so other ranks relay");
    } else if (is_quic && setting_has("COVEY_LINKS", "tcp")) {
        finding_set(out, VERDICT_WARNING, "set COVEY_PORT and open that port for TCP as for UDP",
                    "TCP does not get through, so bulk data takes QUIC");
    } else if (by_socket && strcmp(here->host, there->host) == 0 &&
               setting_has("COVEY_LINKS", "shm")) {
        finding_set(out, VERDICT_WARNING,
                    "run them as one user and in one network namespace (--network=host); "
                    "COVEY_LOG=info gives the cause",
                    "one host name, but no shared memory");
    } else if (by_socket && has_rdma(here) && has_rdma(there)) {
        finding_set(out, VERDICT_WARNING,
                    "if the network is trusted, set COVEY_LINKS=shm,rdma,tcp,quic; RDMA is not "
                    "encrypted",
                    "both have RDMA, but do not use it");
    } else if (!is_relayed && one->bandwidth * OUTLIER < typical->bandwidth) {
        finding_set(out, VERDICT_WARNING,
                    "check the hosts' load, cables, link speed and MTU; COVEY_INTERFACE picks "
                    "the network",
                    "under a quarter of the bandwidth that is typical on %s", one->link);
    } else if (!is_relayed && one->latency > OUTLIER * typical->latency + NOTABLE_DELAY) {
        finding_set(out, VERDICT_WARNING,
                    "check the hosts' load and the route between them; COVEY_INTERFACE picks "
                    "the network",
                    "over four times the latency that is typical on %s", one->link);
    }
}
