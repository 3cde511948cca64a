/* covey run: its command line. The work is in run/. */
#include "cli.h"
#include "commands.h"
#include "run/launch.h"

static const char about[] =
    "Starts N copies of PROGRAM on this machine, as the ranks of one job. Their output comes in\n"
    "whole lines, tagged by rank, and stdin goes to rank 0. Signals are forwarded. When a rank\n"
    "fails, the others are stopped, and its exit status becomes this command's.";

int cmd_run(int argc, char **argv)
{
    const char *ranks = NULL, *no_tag = NULL, *grace = NULL, *kill_after = NULL;
    const cli_flag flags[] = {
        {'n', "ranks", "N", "How many ranks to start", &ranks},
        {0, "no-tag", NULL, "Do not put \"[RANK] \" before each line", &no_tag},
        {0, "grace", "DURATION", "From a failure until the others get SIGTERM (2s)", &grace},
        {0, "kill-after", "DURATION", "From a signal to stop until SIGKILL (5s)", &kill_after},
        {0},
    };
    const cli_syntax syntax = {.command = "run",
                               .usage = "-n N [FLAG...] [--] PROGRAM [ARGUMENT...]",
                               .about = about,
                               .flags = flags,
                               .takes_program = true};
    int words = cli_parse(&syntax, argc, argv);
    if (!ranks)
        cli_usage_error("say how many ranks to start, with -n N");
    int size = (int)cli_integer("ranks", ranks, 1, LAUNCH_MAX_RANKS);
    if (words == 0)
        cli_usage_error("no program given");

    launch_plan plan = launch_defaults(size, argv);
    plan.tagged = !no_tag;
    if (grace)
        plan.grace = cli_seconds("grace", grace);
    if (kill_after)
        plan.kill_after = cli_seconds("kill-after", kill_after);
    return launch(&plan);
}
