/* covey devices: lists the RDMA ports, and says what keeps any from being used. */
#include <stdio.h>
#include <stdlib.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

#define MOST_PORTS 256

static void print_table(const covey_rdma_device *devices, size_t count)
{
    printf("%-16s %-4s  %-11s  %-12s  %s\n", "DEVICE", "PORT", "KIND", "STATE", "ADDRESS");
    for (const covey_rdma_device *device = devices; device < devices + count; device++) {
        printf("%-16s %-4d  %-11s  %-12s  %s\n", device->name, (int)device->port, device->kind,
               device->state, device->address[0] ? device->address : "-");
        if (device->problem[0])
            printf("    %s\n", device->problem);
    }
}

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

static json_t *as_json(const covey_rdma_device *devices, size_t count, const char *problem)
{
    json_t *rows = json_array();
    for (const covey_rdma_device *device = devices; device < devices + count; device++) {
        json_t *row =
            json_pack("{ss si ss ss ss? ss?}", "name", device->name, "port", (int)device->port,
                      "kind", device->kind, "state", device->state, "address",
                      or_null(device->address), "problem", or_null(device->problem));
        if (json_array_append_new(rows, row) != 0) {
            json_decref(rows);
            return NULL;
        }
    }
    return json_pack("{sb ss? so}", "available", !problem, "problem", problem, "devices", rows);
}

int cmd_devices(int argc, char **argv)
{
    const char *json = NULL;
    const cli_flag flags[] = {
        {0, "json", NULL, "Print JSON", &json},
        {0},
    };
    const cli_syntax syntax = {
        .command = "devices",
        .usage = "[--json]",
        .about = "Lists this machine's RDMA ports, with the cure for any that cannot be used.\n"
                 "Exits with 1 if none is ready.",
        .flags = flags,
    };
    cli_parse(&syntax, argc, argv);

    static covey_rdma_device devices[MOST_PORTS];
    size_t count = 0;
    bool ready = covey_devices(devices, MOST_PORTS, &count) == COVEY_OK && covey_rdma_available();
    const char *problem = ready ? NULL : covey_last_error();
    count = count < MOST_PORTS ? count : MOST_PORTS;
    if (json)
        return cli_print_json(as_json(devices, count, problem)) || !ready;
    if (count > 0)
        print_table(devices, count);
    fflush(stdout);
    return ready ? EXIT_SUCCESS : cli_fail("%s", count ? "no RDMA port is ready" : problem);
}
