/* The input is an environment. Each line is also set as an option, by its name in lower case. */
#include <ctype.h>

#include "base/parse.h"
#include "coll/select.h"
#include "fuzz/fuzz.h"

static void check(const cv_settings *settings)
{
    REQUIRE(settings->size >= 1 && settings->size <= CV_MAX_RANKS);
    REQUIRE(settings->rank >= 0 && settings->rank < CV_MAX_RANKS);
    REQUIRE(settings->port >= 0 && settings->port <= UINT16_MAX);
    REQUIRE(settings->segment >= CV_SEGMENT_MIN && settings->segment <= CV_SEGMENT_MAX);
    REQUIRE(settings->segment % 8 == 0 && settings->links != 0 && settings->dead_after > 0);
    REQUIRE(settings->job[0] && cv_span_printable(cv_span_of(settings->job)));
    REQUIRE(!settings->key[0] || strlen(settings->key) >= CV_KEY_MIN_LENGTH);

    cv_forced forced[CV_COLLECTIVE_KINDS];
    cv_error error;
    fuzz_succeeded(cv_select_parse(settings->algorithm, forced, &error), &error);
}

static void set_as_option(cv_settings *settings, char *entry)
{
    char *value = strchr(entry, '=');
    if (value)
        *value++ = '\0';
    for (char *at = entry; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    cv_span name = cv_span_of(entry);
    cv_span_take(&name, "covey_");
    cv_error error;
    fuzz_succeeded(cv_settings_set(settings, name.at, value, &error), &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char **environment = fuzz_environment(data, size);
    cv_log log = fuzz_log(-1);
    cv_settings settings;
    cv_error error;
    cv_settings_init(&settings);
    fuzz_succeeded(cv_settings_load(&settings, environment, &log, &error), &error);
    check(&settings);

    cv_settings_init(&settings);
    for (char **entry = environment; *entry; entry++)
        set_as_option(&settings, *entry);
    check(&settings);
    fuzz_environment_free(environment);
    return 0;
}
