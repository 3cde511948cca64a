/*
 * The input is another launcher's environment, with its host lists; then a zero; then what MLX's
 * files hold, or what a PMI server answers. The input chooses no path and no descriptor.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "launch/gatherer.h"
#include "launch/launchers.h"

#define GATHERED_RANKS 4
#define GATHERED_BYTES 3

static void redirect_files(char **environment, const char *path)
{
    static const char *const names[] = {"MLX_HOSTFILE=", "MLX_IBV_DEVICES=", "JACCL_IBV_DEVICES="};
    for (char **entry = environment; *entry; entry++) {
        for (size_t i = 0; i < CV_COUNT_OF(names); i++) {
            if (strncmp(*entry, names[i], strlen(names[i])) != 0)
                continue;
            free(*entry);
            REQUIRE(asprintf(entry, "%s%s", names[i], path) > 0);
        }
    }
}

static void gather_by_pmi(cv_launch *place, const uint8_t *answers, size_t size)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(send(ends[1], answers, size, MSG_DONTWAIT) >= 0 && shutdown(ends[1], SHUT_WR) == 0);
    place->pmi_fd = ends[0];

    cv_gatherer *gatherer = NULL;
    cv_error error;
    covey_status status = cv_gatherer_open(place, CV_SECOND, &gatherer, &error);
    if (status == COVEY_OK) {
        uint8_t mine[GATHERED_BYTES] = {0}, all[GATHERED_RANKS * GATHERED_BYTES];
        if (cv_gatherer_call(gatherer, mine, all, sizeof mine) != 0)
            status = cv_fail(&error, COVEY_ERR_SYSTEM, "the all-gather failed");
    }
    fuzz_succeeded(cv_gatherer_close(gatherer, status, &error), &error);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t variables = strnlen((const char *)data, size), rest = cv_min(variables + 1, size);
    char **environment = fuzz_environment(data, variables);
    redirect_files(environment, fuzz_file(data + rest, size - rest));

    cv_settings settings;
    cv_launch place;
    cv_error error;
    cv_settings_init(&settings);
    if (fuzz_succeeded(cv_launchers_place(&settings, environment, &place, &error), &error)) {
        REQUIRE(settings.size >= 1 && settings.size <= CV_MAX_RANKS);
        REQUIRE(settings.rank >= 0 && settings.rank < CV_MAX_RANKS);
        REQUIRE(cv_span_printable(cv_span_of(settings.job)));
        if (place.venue == CV_MEET_BY_PMI && place.size <= GATHERED_RANKS)
            gather_by_pmi(&place, data + rest, size - rest);
    }
    fuzz_environment_free(environment);
    return 0;
}
