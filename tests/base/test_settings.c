/* The settings table: defaults, precedence, errors and warnings, and the public calls on it. */
#include <ctype.h>
#include <stdlib.h>

#include "api/options.h"
#include "recorded_log.h"
#include "support/test.h"

#define KEY "0123456789abcdef"

static cv_settings settings;
static cv_error error;
static recorded_log recorded;

static int start_afresh(void **state)
{
    (void)state;
    cv_settings_init(&settings);
    recorded = (recorded_log){0};
    return 0;
}

static covey_status load_from(char *const *environment)
{
    cv_log log = {.sink = record_line, .context = &recorded};
    return cv_settings_load(&settings, environment, &log, &error);
}

#define load(...) load_from((char *[]){__VA_ARGS__, NULL})

static void set(const char *name, const char *value)
{
    assert_int_equal(cv_settings_set(&settings, name, value, &error), COVEY_OK);
}

static void defaults(void **state)
{
    (void)state;
    assert_int_equal(load_from(NULL), COVEY_OK);
    assert_int_equal(load("COVEY_SIZE=", "COVEY_KEY= \n", "COVEY_OTHER=", "SIZE=2"), COVEY_OK);
    assert_int_equal(settings.size, 1);
    assert_int_equal(settings.rank, 0);
    assert_int_equal(settings.seed.count, 0);
    assert_string_equal(settings.job, "default");
    assert_int_equal(settings.links, CV_PRIVATE_LINKS);
    assert_true(settings.encrypt);
    assert_int_equal(settings.timeout, 30 * CV_SECOND);
    assert_int_equal(settings.late_timeout, 1800 * CV_SECOND);
    assert_int_equal(settings.dead_after, 5 * CV_SECOND);
    assert_string_equal(settings.algorithm, "");
    assert_int_equal(settings.segment, 256 * CV_KIB);
    assert_int_equal(settings.max_unread, 0);
    assert_int_equal(settings.log, COVEY_LOG_WARN);
    for (cv_setting_id id = 0; id < CV_SETTINGS; id++)
        assert_false(cv_settings_has(&settings, id));
    assert_int_equal(recorded.lines, 0);
}

static void every_row_is_complete(void **state)
{
    (void)state;
    for (size_t i = 0; i < CV_SETTINGS; i++) {
        const covey_setting *row = covey_setting_at(i);
        assert_true(row->kind[0] && row->fallback[0] && row->meaning[0]);
        assert_int_equal(row->secret != 0, i == CV_SETTING_KEY);
        char variable[64] = "COVEY_";
        for (size_t at = 0; row->name[at]; at++)
            variable[strlen("COVEY_") + at] = (char)toupper(row->name[at]);
        assert_string_equal(row->variable, variable);
    }
    assert_null(covey_setting_at(CV_SETTINGS));
}

static void options_beat_the_environment_even_a_bad_one(void **state)
{
    (void)state;
    set("size", "4");
    set("log", "info");
    set("rank", "1");
    set("rank", NULL);
    assert_int_equal(load("COVEY_SIZE=many", "COVEY_LOG=?", "COVEY_RANK= 3 "), COVEY_OK);
    assert_int_equal(settings.size, 4);
    assert_int_equal(settings.rank, 3);
    assert_int_equal(settings.origin[CV_SETTING_SIZE], CV_FROM_OPTIONS);
    assert_int_equal(settings.origin[CV_SETTING_RANK], CV_FROM_ENVIRONMENT);
}

static void either_key_option_beats_both_variables(void **state)
{
    set("key_file", "mine");
    assert_int_equal(load("COVEY_KEY=short", "COVEY_KEY_FILE=theirs"), COVEY_OK);
    assert_false(cv_settings_has(&settings, CV_SETTING_KEY));
    assert_string_equal(settings.key_file, "mine");

    start_afresh(state);
    set("key", KEY);
    assert_int_equal(load("COVEY_KEY_FILE=theirs"), COVEY_OK);
    assert_false(cv_settings_has(&settings, CV_SETTING_KEY_FILE));
}

static void late_timeout_follows_a_timeout_that_was_set(void **state)
{
    (void)state;
    assert_int_equal(load("COVEY_TIMEOUT=30"), COVEY_OK);
    assert_int_equal(settings.late_timeout, 30 * CV_SECOND);
    set("timeout", "2");
    assert_int_equal(load("A=1"), COVEY_OK);
    assert_int_equal(settings.late_timeout, 2 * CV_SECOND);
    assert_int_equal(load("COVEY_LATE_TIMEOUT=0"), COVEY_OK);
    assert_int_equal(settings.late_timeout, 0);
}

static void errors_name_the_source_and_show_any_value_but_the_key(void **state)
{
    (void)state;
    assert_int_equal(load("COVEY_SIZE=many"), COVEY_ERR_CONFIG);
    assert_string_equal(error.text,
                        "bad value \"many\" for the setting size (from COVEY_SIZE): "
                        "expected a whole number from 1 to 65536, or a range of them such as 2:8");
    assert_int_equal(load("COVEY_KEY=hunter2"), COVEY_ERR_CONFIG);
    assert_contains(error.text, "COVEY_KEY");
    assert_null(strstr(error.text, "hunter2"));
}

static void unknown_names_suggest_the_nearest(void **state)
{
    (void)state;
    assert_int_equal(cv_settings_set(&settings, "dead-after", "1", &error), COVEY_ERR_CONFIG);
    assert_contains(error.text, "\"dead-after\"; the nearest is \"dead_after\"");
    assert_int_equal(cv_settings_set(&settings, "COVEY_SEED", NULL, &error), COVEY_ERR_CONFIG);
    assert_contains(error.text, "\"seed\"");

    assert_int_equal(load("COVEY_KEYFILE=hunter2", "COVEY_SIZE=2", "COVEY_SIZE"), COVEY_OK);
    assert_int_equal(recorded.lines, 1);
    assert_string_equal(
        recorded.last,
        "COVEY_KEYFILE is not a setting and is ignored; the nearest is COVEY_KEY_FILE");
    assert_int_equal(load("COVEY_KEYFILE=x", "COVEY_LOG=error"), COVEY_OK);
    assert_int_equal(recorded.lines, 1);
}

static void resolving_completes_a_copy_of_the_options(void **state)
{
    (void)state;
    covey_options *options, resolved;
    assert_int_equal(covey_options_create(&options), COVEY_OK);
    assert_int_equal(covey_options_set(options, "size", "3"), COVEY_OK);
    assert_int_equal(covey_options_set(options, "size", "0"), COVEY_ERR_CONFIG);
    assert_contains(covey_last_error(), "size");
    assert_int_equal(covey_options_set(options, "log", "info"), COVEY_OK);
    assert_int_equal(covey_options_set_log(options, record_line, &recorded), COVEY_OK);
    assert_int_equal(covey_options_set_allgather(options, NULL, &settings), COVEY_OK);
    setenv("COVEY_JOB", "outside", 1);
    setenv("COVEY_JOBS", "2", 1);

    assert_int_equal(cv_options_resolve(options, &resolved, &error), COVEY_OK);
    assert_int_equal(resolved.settings.size, 3);
    assert_string_equal(resolved.settings.job, "outside");
    assert_string_equal(options->settings.job, "default");
    assert_int_equal(resolved.log.level, COVEY_LOG_INFO);
    assert_ptr_equal(resolved.allgather_context, &settings);
    assert_true(recorded.lines > 0);
    covey_options_destroy(options);

    unsetenv("COVEY_JOBS");
    assert_int_equal(cv_options_resolve(NULL, &resolved, &error), COVEY_OK);
    assert_string_equal(resolved.settings.job, "outside");
    assert_true(resolved.log.rank < 0 && !resolved.log.sink && !resolved.allgather);
}

static void null_arguments_are_refused(void **state)
{
    (void)state;
    covey_options options = {0};
    assert_int_equal(covey_options_create(NULL), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_options_set(NULL, "size", "1"), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_options_set(&options, NULL, "1"), COVEY_ERR_ARGUMENT);
    assert_contains(covey_last_error(), "name is NULL");
    assert_int_equal(covey_options_set_log(NULL, NULL, NULL), COVEY_ERR_ARGUMENT);
    assert_int_equal(covey_options_set_allgather(NULL, NULL, NULL), COVEY_ERR_ARGUMENT);
    covey_options_destroy(NULL);
}

#define TEST(name) cmocka_unit_test_setup(name, start_afresh)

int main(void)
{
    for (size_t i = 0; i < CV_SETTINGS; i++)
        unsetenv(covey_setting_at(i)->variable);
    const struct CMUnitTest tests[] = {
        TEST(defaults),
        TEST(every_row_is_complete),
        TEST(options_beat_the_environment_even_a_bad_one),
        TEST(either_key_option_beats_both_variables),
        TEST(late_timeout_follows_a_timeout_that_was_set),
        TEST(errors_name_the_source_and_show_any_value_but_the_key),
        TEST(unknown_names_suggest_the_nearest),
        TEST(resolving_completes_a_copy_of_the_options),
        TEST(null_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
