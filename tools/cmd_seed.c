/* covey seed: a stand-alone seed, until a signal ends it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

static const char about[] =
    "Introduces the processes that have this host and port in their setting `seed`, with or "
    "without\n"
    "a rank, and sends latecomers on to the members. It serves one job name with one key, through\n"
    "any number of foundings, and may be stopped once the job has formed. It reads the same\n"
    "environment as a rank, and runs until SIGINT or SIGTERM.";

static void set(covey_options *options, const char *name, const char *value)
{
    if (value && covey_options_set(options, name, value) != COVEY_OK)
        cli_usage_error("%s", covey_last_error());
}

static int announce(const covey_seed *seed, bool as_json)
{
    int status = EXIT_SUCCESS;
    if (as_json)
        status = cli_print_json(json_pack("{s:i}", "port", covey_seed_port(seed)));
    else
        printf("listening on port %d\n", covey_seed_port(seed));
    fflush(stdout);
    return status;
}

int cmd_seed(int argc, char **argv)
{
    const char *port = NULL, *job = NULL, *json = NULL;
    const cli_flag flags[] = {
        {'p', "port", "PORT", "Where to listen (COVEY_PORT, else the port in COVEY_SEED)", &port},
        {0, "job", "NAME", "The job's name (COVEY_JOB, else default)", &job},
        {0, "json", NULL, "Say as JSON that it listens", &json},
        {0},
    };
    const cli_syntax syntax = {
        .command = "seed", .usage = "[FLAG...]", .about = about, .flags = flags};
    cli_parse(&syntax, argc, argv);

    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);

    covey_options *options;
    covey_seed *seed;
    if (covey_options_create(&options) != COVEY_OK)
        return cli_fail("%s", covey_last_error());
    set(options, "port", port);
    set(options, "job", job);
    covey_status opened = covey_seed_open(options, &seed);
    covey_options_destroy(options);
    if (opened != COVEY_OK)
        return cli_fail("%s", covey_last_error());

    int status = announce(seed, json != NULL), signal_number;
    if (status == EXIT_SUCCESS)
        sigwait(&stops, &signal_number);
    covey_seed_close(seed);
    return status;
}
