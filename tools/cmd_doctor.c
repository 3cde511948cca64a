/* covey doctor: checks this host, and as the ranks of a job, every host and every pair. */
#include <math.h>
#include <stdlib.h>

#include "commands.h"
#include "doctor/doctor.h"

#define LARGEST_TRANSFER ((size_t)1 << 30)

static const char about[] =
    "Checks this host: its key, limits on descriptors and socket buffers, instruction set, RDMA\n"
    "and CUDA. Started as the ranks of a job, by any launcher, it checks every host, and prints\n"
    "the link, latency and bandwidth of every pair. Each problem comes with a cure, and makes the\n"
    "exit status 1.";

static const char *cure_for(covey_status status)
{
    switch (status) {
    case COVEY_ERR_CONFIG:
        return "`covey settings` checks the environment, which has to agree between the ranks";
    case COVEY_ERR_AUTH:
        return "give every host the same key: `covey key show | ssh HOST covey key import`";
    case COVEY_ERR_RESOURCE:
        return "raise that limit, or start fewer ranks on the host";
    default:
        return "see that the rank runs, and that a firewall lets its port through: COVEY_PORT "
               "fixes the port, and COVEY_INTERFACE the network";
    }
}

static void blame_job(diagnosis *all, covey_status status)
{
    finding_set(&all->job, VERDICT_PROBLEM, cure_for(status), "%s", covey_last_error());
}

static double sane(double value)
{
    return isfinite(value) && value > 0 ? value : 0;
}

static void clean(diagnosis *all)
{
    size_t size = (size_t)all->size;
    for (checkup *host = all->checkups; host < all->checkups + size; host++) {
        text_clean(host->host, sizeof host->host);
        for (check which = 0; which < CHECKS; which++)
            finding_clean(&host->findings[which]);
    }
    for (size_t i = 0; all->trials && i < size * size; i++) {
        trial *one = &all->trials[i];
        text_clean(one->link, sizeof one->link);
        one->latency = sane(one->latency);
        one->bandwidth = sane(one->bandwidth);
    }
}

/* `everyone` has its arrays on rank 0 only. Returns what may be reported: after a failure, that is
 * no more than was gathered. */
static diagnosis examine(covey_comm *world, size_t bytes, bool shows_progress, checkup *own,
                         trial *row, diagnosis everyone)
{
    diagnosis known = {.size = 1, .checkups = own};
    covey_status status =
        covey_gather(world, own, everyone.checkups, sizeof *own, COVEY_U8, 0, NULL);
    if (status == COVEY_OK && everyone.checkups)
        known = (diagnosis){.size = everyone.size, .checkups = everyone.checkups};
    if (status == COVEY_OK)
        status = trials_run(world, bytes, shows_progress, row);
    if (status == COVEY_OK)
        status = covey_gather(world, row, everyone.trials, (size_t)everyone.size * sizeof *row,
                              COVEY_U8, 0, NULL);
    if (status == COVEY_OK)
        known.trials = everyone.trials;
    else
        blame_job(&known, status);
    clean(&known);
    return known;
}

static int treat_job(covey_comm *world, size_t bytes, bool as_json, checkup *own)
{
    size_t size = (size_t)covey_size(world);
    bool reports = covey_rank(world) == 0;
    trial *row = calloc(size, sizeof *row);
    diagnosis everyone = {.size = (int)size,
                          .checkups = reports ? calloc(size, sizeof(checkup)) : NULL,
                          .trials = reports ? calloc(size * size, sizeof(trial)) : NULL};
    int status = EXIT_SUCCESS;
    if (!row || (reports && (!everyone.checkups || !everyone.trials))) {
        status = cli_fail("out of memory");
    } else {
        diagnosis known = examine(world, bytes, reports && !as_json, own, row, everyone);
        if (reports)
            status = diagnosis_print(&known, as_json);
        else if (known.job.verdict != VERDICT_OK)
            status = cli_fail("%s", known.job.text);
    }
    free(everyone.trials);
    free(everyone.checkups);
    free(row);
    return status;
}

int cmd_doctor(int argc, char **argv)
{
    const char *bytes = "4M", *json = NULL;
    const cli_flag flags[] = {
        {0, "bytes", "SIZE", "The transfer by which bandwidth is measured (4M)", &bytes},
        {0, "json", NULL, "Print JSON", &json},
        {0},
    };
    const cli_syntax syntax = {
        .command = "doctor", .usage = "[FLAG...]", .about = about, .flags = flags};
    cli_parse(&syntax, argc, argv);
    size_t transfer = cli_size("bytes", bytes);
    if (transfer == 0 || transfer > LARGEST_TRANSFER)
        cli_usage_error("--bytes takes a size from 1 to 1G, not '%s'", bytes);

    checkup own;
    diagnosis alone = {.size = 1, .checkups = &own};
    covey_comm *world;
    covey_status formed = covey_init(NULL, &world);
    if (formed != COVEY_OK)
        blame_job(&alone, formed);
    int size = formed == COVEY_OK ? covey_size(world) : 1;
    checkup_take(&own, size);
    int status = size > 1 ? treat_job(world, transfer, json != NULL, &own)
                          : diagnosis_print(&alone, json != NULL);
    covey_close(world);
    return status;
}
