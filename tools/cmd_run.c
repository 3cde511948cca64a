/* covey run: its command line. The work is in run/. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "commands.h"
#include "run/agent.h"
#include "run/launch.h"
#include "run/tunnel.h"

static const char about[] =
    "Starts copies of PROGRAM as the ranks of one job, on this machine or over ssh. Their output\n"
    "comes in whole lines, tagged by rank, and stdin goes to rank 0. Signals are forwarded. When\n"
    "a rank fails, the others are stopped, and its exit status becomes this command's; with\n"
    "--elastic they go on, and it is started again to join them.";

typedef struct run_flags {
    const char *ranks, *hosts, *host_file, *elastic, *max_restarts, *dry_run;
    const char *no_tag, *grace, *kill_after, *host_timeout;
} run_flags;

static void read_range(const char *text, launch_plan *plan)
{
    char least[32];
    const char *colon = strchr(text, ':');
    if (!colon)
        cli_usage_error("--elastic takes MIN:MAX, such as 2:8, not '%s'", text);
    snprintf(least, sizeof least, "%.*s", (int)(colon - text), text);
    plan->min_size = (int)cli_integer("elastic", least, 1, LAUNCH_MAX_RANKS);
    plan->max_size = (int)cli_integer("elastic", colon + 1, plan->min_size, LAUNCH_MAX_RANKS);
}

static int default_size(const launch_plan *plan)
{
    if (!plan->hosts && !plan->min_size)
        cli_usage_error("say how many ranks to start, with -n N");
    int size = plan->hosts ? hosts_slots(plan->hosts) : plan->max_size;
    if (plan->min_size)
        return size < plan->min_size   ? plan->min_size
               : size > plan->max_size ? plan->max_size
                                       : size;
    if (size > LAUNCH_MAX_RANKS)
        cli_usage_error("the hosts have %d slots; take up to %d with -n", size, LAUNCH_MAX_RANKS);
    return size;
}

static void settle_size(const run_flags *given, launch_plan *plan)
{
    if (given->elastic)
        read_range(given->elastic, plan);
    plan->size = given->ranks ? (int)cli_integer("ranks", given->ranks, 1, LAUNCH_MAX_RANKS)
                              : default_size(plan);
    if (plan->min_size && (plan->size < plan->min_size || plan->size > plan->max_size))
        cli_usage_error("-n %d is outside --elastic %s", plan->size, given->elastic);
    if (plan->hosts && hosts_state_slots(plan->hosts) && plan->size > hosts_slots(plan->hosts))
        cli_usage_error("%d ranks do not fit in the hosts' %d slots", plan->size,
                        hosts_slots(plan->hosts));
}

static void settle_limits(const run_flags *given, launch_plan *plan)
{
    if (given->max_restarts && !given->elastic)
        cli_usage_error("--max-restarts goes with --elastic");
    if (given->max_restarts)
        plan->max_restarts = (int)cli_integer("max-restarts", given->max_restarts, 0, 1000000);
    if (given->grace)
        plan->grace = cli_seconds("grace", given->grace);
    if (given->kill_after)
        plan->kill_after = cli_seconds("kill-after", given->kill_after);
    if (given->host_timeout)
        plan->host_timeout = cli_seconds("host-timeout", given->host_timeout);
    if (plan->host_timeout < 1)
        cli_usage_error("--host-timeout is at least 1s");
}

static int show_places(const launch_plan *plan)
{
    static const host here = {.name = "localhost"};
    for (int rank = 0; rank < plan->size; rank++) {
        const host *where =
            plan->hosts ? &plan->hosts->at[hosts_index_of_rank(plan->hosts, plan->size, rank)]
                        : &here;
        printf("%d %s%s%s\n", rank, where->name, where->address[0] ? " " : "", where->address);
    }
    return EXIT_SUCCESS;
}

int cmd_run(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], TUNNEL_AGENT_FLAG) == 0)
        agent_run();

    static host_list hosts;
    run_flags given = {0};
    launch_plan plan = launch_defaults(0, argv);
    const cli_flag flags[] = {
        {'n', "ranks", "N", "How many ranks to start (one for each slot of the hosts)",
         &given.ranks},
        {0, "hosts", "LIST", "Start them over ssh, as in a,b or a:4,me@b:2", &given.hosts},
        {0, "hostfile", "FILE", "The same from MPI's \"HOST slots=N\" or MLX's JSON",
         &given.host_file},
        {0, "elastic", "MIN:MAX", "Let ranks die, and start them again as joiners", &given.elastic},
        {0, "max-restarts", "N", "Of one rank that keeps failing early (10)", &given.max_restarts},
        {0, "no-tag", NULL, "Do not put \"[RANK] \" before each line", &given.no_tag},
        {0, "grace", "DURATION", "From a failure until the others get SIGTERM (2s)", &given.grace},
        {0, "kill-after", "DURATION", "From a signal to stop until SIGKILL (5s)",
         &given.kill_after},
        {0, "export", "NAMES", "Variables to send to the hosts, beside COVEY_*", &plan.exports},
        {0, "ssh", "COMMAND", "Such as \"ssh -p 2222\" (ssh)", &plan.ssh},
        {0, "remote-covey", "PATH", "Where the hosts have this program", &plan.remote_covey},
        {0, "host-timeout", "DURATION", "The silence that ends a connection (15s)",
         &given.host_timeout},
        {0, "dry-run", NULL, "Print each rank's host, and start nothing", &given.dry_run},
        {0},
    };
    const cli_syntax syntax = {.command = "run",
                               .usage = "-n N [FLAG...] [--] PROGRAM [ARGUMENT...]",
                               .about = about,
                               .flags = flags,
                               .takes_program = true};
    int words = cli_parse(&syntax, argc, argv);
    if (given.hosts && given.host_file)
        cli_usage_error("give --hosts or --hostfile, not both");
    if (given.hosts)
        hosts_from_flag(given.hosts, &hosts);
    if (given.host_file && !hosts_from_file(given.host_file, &hosts))
        return CLI_EXIT_USAGE;
    plan.hosts = hosts.count > 0 ? &hosts : NULL;
    plan.tagged = !given.no_tag;
    settle_size(&given, &plan);
    settle_limits(&given, &plan);
    if (given.dry_run)
        return show_places(&plan);
    if (words == 0)
        cli_usage_error("no program given");
    return launch(&plan);
}
