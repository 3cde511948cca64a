/* The input is a host file of `covey run`. Its --hosts flag reads each entry as such a line. */
#include <stdarg.h>

#include "base/span.h"
#include "cli.h"
#include "fuzz/fuzz.h"
#include "run/hosts.h"

static char complaint[1024];

/* Doubles for the tool's own, which print and exit. */
int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

void cli_usage_error(const char *format, ...)
{
    (void)format;
    abort();
}

static void check_hosts(const host_list *hosts)
{
    REQUIRE(hosts->count > 0 && hosts_slots(hosts) >= hosts->count);
    for (int i = 0; i < hosts->count; i++) {
        const char *name = hosts->at[i].name;
        REQUIRE(name[0] && name[0] != '-'); /* ssh would take it for an option */
        REQUIRE(cv_span_printable(cv_span_of(name)) && !strchr(name, ' '));
    }
    int size = hosts_slots(hosts);
    REQUIRE(hosts_index_of_rank(hosts, size, 0) == 0);
    REQUIRE(hosts_index_of_rank(hosts, size, size - 1) == hosts->count - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    host_list hosts = {0};
    const char *path = fuzz_file(data, size);
    complaint[0] = '\0';
    if (hosts_from_file(path, &hosts))
        check_hosts(&hosts);
    else
        REQUIRE(strstr(complaint, path));
    for (int i = 0; i < hosts.variable_count; i++)
        free(hosts.variables[i]);
    free(hosts.variables);
    free(hosts.at);
    return 0;
}
