/* Forming a job: its settings, the group of one, the all-gather callback and the log. */
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/batch.h"

#define KEY "key=the-key-that-most-ranks-hold"
#define OTHER_KEY "key=the-key-of-the-odd-one-out"

/* Each test gets an empty folder for the per-user key file, and must leave it empty. */
static int set_up(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *folder = allocate(KIB);
    snprintf(folder, KIB, "%s/covey-test-XXXXXX", parent ? parent : "/tmp");
    *state = folder;
    forget_environment();
    return mkdtemp(folder) ? setenv("XDG_CONFIG_HOME", folder, 1) : -1;
}

static int tear_down(void **state)
{
    int result = rmdir(*state);
    free(*state);
    return result;
}

static void assert_init_fails(const char *settings, const char *words)
{
    covey_options *options = options_of(settings);
    covey_comm *world = (covey_comm *)&world;
    covey_status status = covey_init(options, &world);
    covey_options_destroy(options);
    assert_fails(status, COVEY_ERR_CONFIG, words);
    assert_null(world);
}

static void missing_and_bad_settings_are_named(void **state)
{
    (void)state;
    assert_init_fails("rank=1", "COVEY_SIZE");
    assert_init_fails("seed=127.0.0.1:1 rank=0", "COVEY_SIZE");
    assert_init_fails("seed=127.0.0.1:1 size=2:4 rank=0", "size is a range");
    assert_init_fails("size=2 rank=1", "COVEY_SEED");
    assert_init_fails("seed=127.0.0.1:1 size=2 rank=2", "rank is 2, but size is 2");
    assert_init_fails("size=1 rank=1", "rank is 1, but size is 1");
    assert_init_fails("algorithm=ring", "\"ring\" for the setting algorithm");
    assert_init_fails("algorithm=allreduce:ring,allreduce:tree", "allreduce:tree");
    assert_init_fails("seed=127.0.0.1:1 size=2 rank=1 key_file=/nonexistent/key",
                      "/nonexistent/key");
    setenv("COVEY_SEGMENT", "huge", 1);
    assert_init_fails("", "COVEY_SEGMENT");
}

static void a_failed_local_job_leaves_no_handles(void **state)
{
    (void)state;
    covey_options *options = options_of("algorithm=allreduce:tree");
    covey_comm *worlds[3];
    memset(worlds, 0xFF, sizeof worlds);
    assert_fails(covey_init_local(options, 3, worlds), COVEY_ERR_CONFIG, "allreduce:tree");
    for (size_t rank = 0; rank < LENGTH(worlds); rank++)
        assert_null(worlds[rank]);
    covey_options_destroy(options);
}

static void an_empty_environment_gives_a_group_of_one(void **state)
{
    (void)state;
    job team = {.place = &on_shm, .size = 1};
    assert_ok(covey_init(NULL, &team.ranks[0]));
    assert_job_reduces(&team);
    assert_ok(covey_barrier(team.ranks[0], NULL));
    int sent = 7, got = 0;
    assert_ok(covey_send(team.ranks[0], &sent, sizeof sent, 0, 0, NULL));
    assert_ok(covey_recv(team.ranks[0], &got, sizeof got, 0, 0, NULL, NULL));
    assert_int_equal(got, sent);
    job_close(&team);
}

static void assert_local_job_forms(void)
{
    job team = {.place = &on_shm, .size = 2};
    assert_ok(covey_init_local(NULL, team.size, team.ranks));
    job_barrier(&team);
    job_close(&team);
}

static void a_local_job_ignores_the_settings_that_place_a_rank(void **state)
{
    (void)state;
    setenv("COVEY_DEAD_AFTER", "60s", 1);
    setenv("COVEY_SEED", "127.0.0.1:1", 1);
    setenv("COVEY_SIZE", "40", 1);
    setenv("COVEY_RANK", "39", 1);
    setenv("COVEY_PORT", "1", 1);
    setenv("COVEY_ADVERTISE", "127.0.0.1:1", 1);
    assert_local_job_forms();

    static const char *const variables[] = {"COVEY_SEED", "COVEY_SIZE", "COVEY_RANK", "COVEY_PORT",
                                            "COVEY_ADVERTISE"};
    for (size_t i = 0; i < LENGTH(variables); i++)
        setenv(variables[i], "not: valid", 1);
    assert_local_job_forms();
}

/* ---- The all-gather callback ----------------------------------------------------------------- */

static void assert_forms(recipe how)
{
    job team = job_form(&how);
    assert_job_reduces(&team);
    job_close(&team);
}

static void assert_all_fail(recipe how, covey_status status, const char *words, int blamed)
{
    job team;
    outcome outcomes[MOST_RANKS];
    job_try_form(&how, &team, outcomes);
    for (int rank = 0; rank < how.size; rank++) {
        assert_outcome(outcomes[rank], status, words);
        assert_null(team.ranks[rank]);
        if (outcomes[rank].blamed != COVEY_NO_PEER || !how.own_settings[rank])
            assert_int_equal(outcomes[rank].blamed, blamed);
    }
}

static void ranks_form_with_no_key_or_with_one_key(void **state)
{
    (void)state;
    for (const placement *const *place = placements; *place; place++) {
        assert_forms((recipe){.place = *place, .size = 3});
        assert_forms((recipe){.place = *place, .size = 3, .settings = KEY});
    }
    assert_forms((recipe){.size = 1});
}

static void ranks_with_differing_keys_all_fail(void **state)
{
    (void)state;
    assert_all_fail((recipe){.size = 3, .settings = KEY, .own_settings[1] = OTHER_KEY},
                    COVEY_ERR_AUTH, "the key of rank 1 differs", 1);
    assert_all_fail((recipe){.size = 3, .own_settings = {KEY, KEY}}, COVEY_ERR_CONFIG,
                    "rank 2 sets neither", 2);
}

static void ranks_with_differing_settings_all_fail(void **state)
{
    (void)state;
    assert_all_fail((recipe){.size = 3, .own_settings[2] = "segment=4KiB"}, COVEY_ERR_CONFIG,
                    "disagree on `segment`", 2);
    assert_all_fail((recipe){.size = 3, .own_settings[1] = "algorithm=allreduce:ring"},
                    COVEY_ERR_CONFIG, "disagree on `algorithm`", 1);
    assert_all_fail((recipe){.size = 3, .own_settings[1] = "job=another"}, COVEY_ERR_CONFIG,
                    "disagree on `job`", 1);
    assert_all_fail((recipe){.size = 2, .own_settings = {"links=tcp", "links=shm"}},
                    COVEY_ERR_CONFIG, "no network link", 1);
}

static void a_callback_may_fail_in_any_round(void **state)
{
    (void)state;
    recipe how = {.size = 3};
    job team;
    outcome outcomes[MOST_RANKS];
    int rounds = job_try_form(&how, &team, outcomes);
    assert_outcome(outcomes[0], COVEY_OK, "");
    job_close(&team);
    assert_true(rounds > 0);
    for (how.failing_round = 1; how.failing_round <= rounds; how.failing_round++)
        assert_all_fail(how, COVEY_ERR_SYSTEM, "callback failed with 42", COVEY_NO_PEER);
}

static void a_port_in_use_on_one_rank_fails_all(void **state)
{
    (void)state;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int squatter = socket(AF_INET, SOCK_STREAM, 0);
    if (squatter < 0 || bind(squatter, (struct sockaddr *)&address, length) != 0 ||
        listen(squatter, 1) != 0 || getsockname(squatter, (struct sockaddr *)&address, &length))
        fail_msg("cannot take a port");

    char setting[32], words[32];
    snprintf(setting, sizeof setting, "port=%d", ntohs(address.sin_port));
    snprintf(words, sizeof words, "port %d is in use", ntohs(address.sin_port));
    assert_all_fail((recipe){.size = 3, .own_settings[1] = setting}, COVEY_ERR_CONFIG, words, 1);
    close(squatter);
}

/* ---- The log --------------------------------------------------------------------------------- */

typedef struct tally {
    atomic_int lines[COVEY_LOG_DEBUG + 1];
    atomic_int about_the_typo, with_newline, with_key;
} tally;

static void count_line(void *context, covey_log_level level, const char *line)
{
    tally *counts = context;
    counts->lines[level]++;
    counts->about_the_typo += strstr(line, "COVEY_TIMOUT") != NULL;
    counts->with_newline += strchr(line, '\n') != NULL;
    counts->with_key += strstr(line, strchr(KEY, '=') + 1) != NULL;
}

static void the_callback_gets_the_log_down_to_its_level(void **state)
{
    (void)state;
    static const char *const settings[] = {KEY " log=off", KEY, KEY " log=debug"};
    setenv("COVEY_TIMOUT", "1", 1);
    for (size_t i = 0; i < LENGTH(settings); i++) {
        tally counts = {0};
        assert_forms((recipe){.place = &on_tcp,
                              .size = 2,
                              .settings = settings[i],
                              .log = count_line,
                              .log_context = &counts});
        assert_int_equal(counts.about_the_typo, i == 0 ? 0 : 2);
        assert_int_equal(counts.lines[COVEY_LOG_WARN], counts.about_the_typo);
        assert_int_equal(counts.lines[COVEY_LOG_DEBUG] > 0, i == 2);
        assert_int_equal(counts.with_newline, 0);
        assert_int_equal(counts.with_key, 0);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(missing_and_bad_settings_are_named),
        TEST(a_failed_local_job_leaves_no_handles),
        TEST(an_empty_environment_gives_a_group_of_one),
        TEST(a_local_job_ignores_the_settings_that_place_a_rank),
        TEST(ranks_form_with_no_key_or_with_one_key),
        TEST(ranks_with_differing_keys_all_fail),
        TEST(ranks_with_differing_settings_all_fail),
        TEST(a_callback_may_fail_in_any_round),
        TEST(a_port_in_use_on_one_rank_fails_all),
        TEST(the_callback_gets_the_log_down_to_its_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
