/* The input is `host:port` as a user writes it, or a list. What is accepted must read back. */
#include "base/parse.h"
#include "fuzz/fuzz.h"

static void try(cv_span text, bool needs_port)
{
    cv_host_port first, again;
    cv_error error;
    if (!fuzz_succeeded(cv_parse_host_port(text, needs_port, &first, &error), &error))
        return;
    REQUIRE(first.host[0] && (first.port != 0 || !needs_port));

    char written[CV_HOST_CAPACITY + 16];
    int length =
        snprintf(written, sizeof written, strchr(first.host, ':') ? "[%s]" : "%s", first.host);
    if (first.port != 0)
        snprintf(written + length, sizeof written - (size_t)length, ":%u", first.port);
    REQUIRE(cv_parse_host_port(cv_span_of(written), needs_port, &again, &error) == COVEY_OK);
    REQUIRE(again.port == first.port && strcmp(again.host, first.host) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cv_span text = cv_span_trim((cv_span){(const char *)data, strnlen((const char *)data, size)});
    try(text, true);
    try(text, false);

    cv_host_list list;
    cv_error error;
    if (fuzz_succeeded(cv_parse_host_list(text, &list, &error), &error)) {
        REQUIRE(list.count >= 1 && list.count <= CV_LIST_HOSTS);
        for (int i = 0; i < list.count; i++)
            REQUIRE(list.at[i].host[0] && list.at[i].port != 0);
    }
    return 0;
}
