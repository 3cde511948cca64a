/* covey status: asks a running job what its ranks are doing, once or again and again. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "commands.h"
#include "status/status.h"

#define ADDRESS_CAPACITY 4096

static const char about[] =
    "Shows each rank of a running job: its state, its current or last collective, its links and\n"
    "traffic, and who holds up whom. ADDRESS is the host:port of any member, or a list of them,\n"
    "and by default COVEY_SEED. The key or certificate is found as a rank finds it. For a job of\n"
    "covey run, which makes up a port and a key, give --pid.";

typedef struct question {
    covey_options *options;
    char address[ADDRESS_CAPACITY];
    double timeout;
    int (*print)(const covey_inspection *inspection);
} question;

/* Returns false if `entry` is the variable of a setting that it needs, with a bad value. */
static bool take_variable(question *ask, int pid, const char *entry)
{
    static const char *const needed[] = {"seed",      "join",          "key",    "key_file",
                                         "cert_file", "cert_key_file", "ca_file"};
    const covey_setting *setting;
    for (size_t row = 0; (setting = covey_setting_at(row)); row++) {
        size_t length = strlen(setting->variable);
        if (strncmp(entry, setting->variable, length) != 0 || entry[length] != '=')
            continue;
        const char *value = entry + length + 1;
        for (size_t i = 0; *value && i < CLI_COUNT_OF(needed); i++) {
            if (strcmp(setting->name, needed[i]) != 0)
                continue;
            if (i < 2)
                snprintf(ask->address, sizeof ask->address, "%s", value);
            /* From the rank's directory. One that is cut short is still refused as too long. */
            char path[2 * PATH_MAX];
            if (strcmp(setting->kind, "path") == 0 && value[0] != '/') {
                snprintf(path, sizeof path, "/proc/%d/cwd/%s", pid, value);
                value = path;
            }
            return covey_options_set(ask->options, setting->name, value) == COVEY_OK;
        }
    }
    return true;
}

/* The system shows a process's environment only to its own user. */
static int learn_from_process(question *ask, int64_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/environ", (int)pid);
    FILE *file = fopen(path, "r");
    if (!file)
        return cli_fail("cannot read %s: %s", path, strerror(errno));
    char *entry = NULL;
    size_t capacity = 0;
    bool good = true;
    while (good && getdelim(&entry, &capacity, '\0', file) > 0)
        good = take_variable(ask, (int)pid, entry);
    free(entry);
    fclose(file);
    return good ? EXIT_SUCCESS : cli_fail("process %d has a %s", (int)pid, covey_last_error());
}

static covey_status show(const question *ask, bool clears, int *exit_status)
{
    covey_inspection *inspection;
    covey_status status = covey_inspect(ask->options, ask->address, ask->timeout, &inspection);
    if (status == COVEY_ERR_ARGUMENT)
        cli_usage_error("%s", covey_last_error());
    if (status == COVEY_OK && clears)
        fputs("\033[H\033[2J", stdout);
    *exit_status = status == COVEY_OK ? ask->print(inspection) : cli_fail("%s", covey_last_error());
    covey_inspection_destroy(inspection);
    return status;
}

/* Until the member is gone. One that is only slow is asked again. */
static int watch(const question *ask, double interval)
{
    bool is_table = ask->print == status_print_table, clears = is_table && isatty(STDOUT_FILENO);
    for (;;) {
        double next = clock_seconds() + interval;
        int exit_status;
        covey_status status = show(ask, clears, &exit_status);
        if (is_table && !clears)
            putchar('\n');
        if (fflush(stdout) != 0 || (exit_status != EXIT_SUCCESS && status != COVEY_ERR_TIMEOUT))
            return exit_status;
        for (double left; (left = next - clock_seconds()) > 0;)
            poll(NULL, 0, left < 60 ? (int)(left * 1000) + 1 : 60000);
    }
}

int cmd_status(int argc, char **argv)
{
    const char *pid = NULL, *watching = NULL, *interval = "1s", *timeout = "800ms", *json = NULL,
               *metrics = NULL;
    const cli_flag flags[] = {
        {'p', "pid", "PID", "Take the address and key from this rank's environment (Linux)", &pid},
        {'w', "watch", NULL, "Ask again and again, until the member is gone", &watching},
        {0, "interval", "DURATION", "From one asking to the next (1s)", &interval},
        {0, "timeout", "DURATION", "How long the ranks have to answer (800ms)", &timeout},
        {0, "json", NULL, "Print JSON", &json},
        {0, "prometheus", NULL, "Print metrics in Prometheus's text format", &metrics},
        {0},
    };
    const cli_syntax syntax = {.command = "status",
                               .usage = "[FLAG...] [ADDRESS]",
                               .about = about,
                               .flags = flags,
                               .max_operands = 1};
    int operands = cli_parse(&syntax, argc, argv);
    if (json && metrics)
        cli_usage_error("--json and --prometheus exclude each other");
    question ask = {.timeout = cli_seconds("timeout", timeout),
                    .print = json      ? status_print_json
                             : metrics ? status_print_metrics
                                       : status_print_table};
    double pause = cli_seconds("interval", interval);
    int64_t process = pid ? cli_integer("pid", pid, 1, INT_MAX) : 0;
    if (covey_options_create(&ask.options) != COVEY_OK)
        return cli_fail("%s", covey_last_error());

    int status = pid ? learn_from_process(&ask, process) : EXIT_SUCCESS;
    const char *address = operands ? argv[0] : pid ? NULL : getenv("COVEY_SEED");
    if (address)
        snprintf(ask.address, sizeof ask.address, "%s", address);
    if (status == EXIT_SUCCESS && !ask.address[0])
        cli_usage_error("no address given%s", pid ? ", and that process has no COVEY_SEED" : "");
    if (status == EXIT_SUCCESS && watching)
        status = watch(&ask, pause);
    else if (status == EXIT_SUCCESS)
        show(&ask, false, &status);
    covey_options_destroy(ask.options);
    return status;
}
