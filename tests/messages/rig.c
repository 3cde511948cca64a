#include "messages/rig.h"

#include <stdlib.h>

void check_status(covey_status got, covey_status expected, const char *part, int line)
{
    const char *text = got == COVEY_OK ? "" : covey_last_error();
    if (got != expected || !strstr(text, part))
        fail_msg("line %d: expected %s \"%s\", got %s \"%s\"", line, covey_status_name(expected),
                 part, covey_status_name(got), text);
}

job job_open(const char *link, int size)
{
    const char *const settings[][2] = {{"links", link},
                                       {"segment", "64K"},
                                       {"timeout", "60"},
                                       {"late_timeout", "60"},
                                       {"dead_after", "60"}};
    job team = {.link = link};
    covey_options *options;
    assert_ok(covey_options_create(&options));
    for (size_t i = 0; i < CV_COUNT_OF(settings); i++)
        assert_ok(covey_options_set(options, settings[i][0], settings[i][1]));
    assert_ok(covey_init_local(options, size, team.ranks));
    covey_options_destroy(options);
    assert_string_equal(covey_link_name(team.ranks[0], 1), link);
    return team;
}

void job_close_rank(job *team, int rank)
{
    assert_ok(covey_close(team->ranks[rank]));
    team->ranks[rank] = NULL;
}

void job_close(job *team)
{
    for (int rank = 0; rank < RANKS; rank++)
        job_close_rank(team, rank);
}

static job shared_job;

static int open_shared_job(void **state)
{
    shared_job = job_open(shared_job.link, RANKS);
    *state = &shared_job;
    return 0;
}

static int close_shared_job(void **state)
{
    job_close(*state);
    return 0;
}

int run_on_each_link(const struct CMUnitTest *tests, size_t count)
{
    static const char *const links[] = {"shm", "tcp", "quic"};
    int failed = 0;
    for (size_t i = 0; i < CV_COUNT_OF(links) - !CV_HAVE_QUIC; i++) {
        shared_job.link = links[i];
        print_message("On %s:\n", links[i]);
        failed +=
            _cmocka_run_group_tests(links[i], tests, count, open_shared_job, close_shared_job);
    }
    return failed;
}

uint8_t *noise(size_t bytes, uint64_t seed)
{
    size_t count = bytes / 8 + 1;
    uint64_t *words = malloc(count * 8);
    if (!words)
        abort();
    uint64_t first = rng_next(&(rng){.seed = seed});
    for (size_t i = 0; i < count; i++)
        words[i] = first + i * 0x9e3779b97f4a7c15;
    return (uint8_t *)words;
}

bool is_noise(const void *data, size_t bytes, uint64_t seed)
{
    uint8_t *expected = noise(bytes, seed);
    bool same = memcmp(data, expected, bytes) == 0;
    free(expected);
    return same;
}

sent send_noise(covey_comm *comm, size_t bytes, uint64_t seed, int peer, uint64_t tag)
{
    sent message = {.data = noise(bytes, seed)};
    assert_ok(covey_send(comm, message.data, bytes, peer, tag, &message.request));
    return message;
}

covey_status sent_wait(sent message)
{
    covey_status status = covey_wait(message.request);
    free(message.data);
    return status;
}

covey_envelope expect_noise(covey_comm *comm, size_t bytes, uint64_t seed, int peer, uint64_t tag)
{
    covey_envelope got;
    uint8_t *data = noise(bytes, ~seed);
    assert_ok(covey_recv(comm, data, bytes, peer, tag, &got, NULL));
    assert_int_equal(got.bytes, bytes);
    assert_true(is_noise(data, bytes, seed));
    free(data);
    return got;
}
