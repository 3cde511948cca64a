/* The log: its levels, its callback and its lines on stderr. */
#include <unistd.h>

#include "base/log.h"
#include "recorded_log.h"
#include "support/test.h"

static void the_level_picks_the_lines(void **state)
{
    (void)state;
    for (covey_log_level level = COVEY_LOG_OFF; level <= COVEY_LOG_DEBUG; level++) {
        recorded_log recorded = {0};
        cv_log log = {.level = level, .sink = record_line, .context = &recorded};
        cv_log_write(&log, COVEY_LOG_ERROR, "e");
        cv_warn(&log, "w");
        cv_info(&log, "i");
        cv_debug(&log, "d");
        assert_int_equal(recorded.lines, level);
        assert_int_equal(recorded.last_level, level);
    }
}

static void a_long_line_is_cut(void **state)
{
    (void)state;
    recorded_log recorded = {0};
    cv_log log = {.level = COVEY_LOG_WARN, .sink = record_line, .context = &recorded};
    cv_warn(&log, "%5000d", 1);
    assert_int_equal(strlen(recorded.last), 1023);
}

static void stderr_lines_name_the_rank_once_it_is_known(void **state)
{
    (void)state;
    int ends[2], saved = dup(STDERR_FILENO);
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    cv_log log = {.level = COVEY_LOG_INFO, .rank = -1};
    cv_warn(&log, "before");
    log.rank = 3;
    cv_info(&log, "after %d", 1);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);

    char text[128] = "";
    assert_true(read(ends[0], text, sizeof text - 1) > 0);
    close(ends[0]);
    assert_string_equal(text, "covey: warning: before\ncovey: rank 3: info: after 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_level_picks_the_lines),
        cmocka_unit_test(a_long_line_is_cut),
        cmocka_unit_test(stderr_lines_name_the_rank_once_it_is_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
