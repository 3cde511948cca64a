/* The table of commands, and the choice among them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

typedef struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} command;

static const command commands[] = {
    {"run", cmd_run, "Start the ranks of a job, here or over ssh"},
    {"bench", cmd_bench, "Time and check an operation over a sweep of sizes"},
    {"seed", cmd_seed, "Introduce the processes of a job to each other"},
    {"status", cmd_status, "Show what each rank of a running job is doing"},
    {"doctor", cmd_doctor, "Check this host, and under a launcher every pair of ranks"},
    {"devices", cmd_devices, "List the RDMA ports, and what keeps any from use"},
    {"key", cmd_key, "Make, show or import the key that ranks share"},
    {"ca", cmd_ca, "Make a CA and its members' certificates, in place of a key"},
    {"settings", cmd_settings, "List the settings, and check those in the environment"},
    {"help", cmd_help, "Explain a command"},
};

static const command *find_command(const char *name)
{
    const char *names[CLI_COUNT_OF(commands)];
    for (size_t i = 0; i < CLI_COUNT_OF(commands); i++)
        names[i] = commands[i].name;
    return &commands[cli_choose("command", name, names, CLI_COUNT_OF(commands))];
}

static void describe(char *text, size_t capacity, const char *lead)
{
    snprintf(text, capacity, "%s\n\nCommands:", lead);
    for (size_t i = 0; i < CLI_COUNT_OF(commands); i++) {
        size_t used = strlen(text);
        snprintf(text + used, capacity - used, "\n  %-10s %s", commands[i].name,
                 commands[i].summary);
    }
}

static int dispatch(int argc, char **argv)
{
    char about[2048];
    describe(about, sizeof about, "Collectives and messages between processes.");
    const char *version = NULL;
    const cli_flag flags[] = {
        {0, "version", NULL, "Show the version", &version},
        {0},
    };
    const cli_syntax syntax = {
        .usage = "COMMAND [ARGUMENT...]", .about = about, .flags = flags, .takes_program = true};
    int words = cli_parse(&syntax, argc, argv);

    if (version) {
        printf("covey %s\n", covey_version());
        return EXIT_SUCCESS;
    }
    if (words == 0)
        cli_usage_error("no command given");
    return find_command(argv[0])->run(words, argv);
}

int cmd_help(int argc, char **argv)
{
    char about[2048];
    describe(about, sizeof about, "Lists the commands, or explains one.");
    const cli_flag flags[] = {{0}};
    const cli_syntax syntax = {
        .usage = "help [COMMAND]", .about = about, .flags = flags, .max_operands = 1};
    if (cli_parse(&syntax, argc, argv) == 0)
        return dispatch(2, (char *[]){"covey", "--help", NULL});
    return find_command(argv[0])->run(2, (char *[]){argv[0], "--help", NULL});
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "--complete") == 0) {
        cli_start_completing();
        argc--, argv++;
        /* The shell matches the last word. Here it must not act as a flag. */
        argv[argc - 1] = argv[argc - 1][0] == '-' ? "-" : "";
    }
    return cli_finish(dispatch(argc, argv));
}
