#include "fuzz/fuzz.h"

#include <unistd.h>

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    REQUIRE(text);
    return text;
}

char **fuzz_environment(const uint8_t *data, size_t size)
{
    char **environment = calloc(size + 1, sizeof *environment);
    REQUIRE(environment);
    for (size_t at = 0, count = 0; at < size;) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        environment[count++] = fuzz_text(data + at, length);
        at += length + 1;
    }
    return environment;
}

void fuzz_environment_free(char **environment)
{
    for (char **entry = environment; *entry; entry++)
        free(*entry);
    free(environment);
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    static FILE *file;
    static char path[32];
    if (!file)
        file = tmpfile();
    REQUIRE(file && ftruncate(fileno(file), 0) == 0);
    REQUIRE(pwrite(fileno(file), data, size, 0) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    return path;
}

uint8_t fuzz_pick_byte(rng *random)
{
    static const uint8_t edges[] = {0, 0, 1, 2, 3, 4, 0x7f, 0x80, 0xff, 0xff};
    return rng_below(random, 3) ? edges[rng_below(random, sizeof edges)]
                                : (uint8_t)rng_next(random);
}

static void check_words(const char *text)
{
    REQUIRE(text[0]);
    for (const char *at = text; *at; at++)
        REQUIRE((unsigned char)*at >= ' ');
}

static void on_log(void *context, covey_log_level level, const char *line)
{
    (void)level;
    check_words(line);
    if (context)
        fprintf(stderr, "%s\n", line);
}

cv_log fuzz_log(int rank)
{
    return (cv_log){COVEY_LOG_DEBUG, rank, on_log, getenv("FUZZ_VERBOSE")};
}

bool fuzz_succeeded(covey_status status, const cv_error *error)
{
    if (status == COVEY_OK)
        return true;
    REQUIRE(error->status == status);
    on_log(getenv("FUZZ_VERBOSE"), COVEY_LOG_WARN, error->text);
    return false;
}
