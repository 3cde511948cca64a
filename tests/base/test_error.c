/* Errors, and the last error of each thread. */
#include <errno.h>
#include <pthread.h>

#include "api/last_error.h"
#include "support/test.h"

static void text_can_be_prefixed_and_is_cut_to_fit(void **state)
{
    (void)state;
    cv_error error;
    assert_int_equal(cv_blame(&error, COVEY_ERR_TIMEOUT, 3, "rank %d is late", 3),
                     COVEY_ERR_TIMEOUT);
    assert_int_equal(error.rank, 3);
    cv_error_set(&error, COVEY_ERR_ABORTED, COVEY_NO_PEER, "barrier: %s", error.text);
    assert_string_equal(error.text, "barrier: rank 3 is late");
    assert_int_equal(error.status, COVEY_ERR_ABORTED);

    cv_error_set(&error, COVEY_ERR_SYSTEM, 0, "%2000d", 1);
    assert_int_equal(strlen(error.text), CV_ERROR_CAPACITY - 1);
}

static void text_from_outside_stays_one_harmless_line(void **state)
{
    (void)state;
    cv_error error;
    cv_error_set(&error, COVEY_ERR_CONFIG, 0, "near '%s'", "\x1b[2J\n\xff\xc2\x9b \xc3\xa9");
    assert_string_equal(error.text, "near '?[2J???? \xc3\xa9'");
}

static void errno_tells_shortage_from_failure(void **state)
{
    (void)state;
    cv_error error;
    assert_int_equal(cv_fail_errno(&error, EMFILE, "no socket"), COVEY_ERR_RESOURCE);
    assert_int_equal(cv_fail_errno(&error, EACCES, "cannot open %s", "x"), COVEY_ERR_SYSTEM);
    assert_contains(error.text, "cannot open x: ");
    assert_contains(error.text, strerror(EACCES));
}

static void every_status_has_a_name(void **state)
{
    (void)state;
    for (covey_status status = COVEY_ERR_ARGUMENT; status <= COVEY_ERR_REMOTE; status++)
        assert_contains(covey_status_name(status), "COVEY_ERR_");
    assert_string_equal(covey_status_name(COVEY_OK), "COVEY_OK");
    assert_string_equal(covey_status_name(COVEY_ERR_PEER_LOST), "COVEY_ERR_PEER_LOST");
    assert_string_equal(covey_status_name(COVEY_LEFT), "COVEY_LEFT");
    assert_string_equal(covey_status_name(COVEY_LEFT + 1), "unknown status");
}

static void *fail_elsewhere(void *was_clean)
{
    *(int *)was_clean = covey_last_error()[0] == '\0' && covey_last_error_rank() == COVEY_NO_PEER;
    cv_error_set(cv_last_error(), COVEY_ERR_AUTH, 1, "there");
    return NULL;
}

static void each_thread_has_its_own_last_error(void **state)
{
    (void)state;
    cv_error_set(cv_last_error(), COVEY_ERR_PEER_LOST, 2, "here");
    pthread_t thread;
    int was_clean = 0;
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, &was_clean), 0);
    pthread_join(thread, NULL);
    assert_true(was_clean);
    assert_string_equal(covey_last_error(), "here");
    assert_int_equal(covey_last_error_rank(), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_can_be_prefixed_and_is_cut_to_fit),
        cmocka_unit_test(text_from_outside_stays_one_harmless_line),
        cmocka_unit_test(errno_tells_shortage_from_failure),
        cmocka_unit_test(every_status_has_a_name),
        cmocka_unit_test(each_thread_has_its_own_last_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
