/* Bad arguments to each public function. */
#include <limits.h>
#include <pthread.h>

#include "api/batch.h"
#include "api/reference.h"

#define assert_refused(call, part) assert_fails(call, COVEY_ERR_ARGUMENT, part)

/* A refused call must also clear the handle `request`. */
#define assert_not_started(call, part)                                                             \
    do {                                                                                           \
        covey_request *request = (covey_request *)&request;                                        \
        assert_refused(call, part);                                                                \
        assert_null(request);                                                                      \
    } while (0)

static void null_handles_are_refused(void **state)
{
    (void)state;
    char byte = 0;
    assert_not_started(covey_send(NULL, &byte, 1, 0, 0, &request), "comm is NULL");
    assert_not_started(covey_recv(NULL, &byte, 1, 0, 0, NULL, &request), "comm is NULL");
    assert_not_started(covey_allreduce(NULL, &byte, &byte, 1, COVEY_U8, COVEY_SUM, &request),
                       "comm is NULL");
    assert_not_started(covey_barrier(NULL, &request), "comm is NULL");
    assert_refused(covey_send(NULL, NULL, 0, COVEY_NO_PEER, 0, NULL), "comm is NULL");
    assert_refused(covey_wait(NULL), "request is NULL");
    assert_int_equal(covey_rank(NULL), -1);
    assert_int_equal(covey_size(NULL), -1);
    assert_null(covey_link_name(NULL, 0));
    assert_ok(covey_close(NULL));
}

static void init_refuses_bad_arguments(void **state)
{
    (void)state;
    covey_comm *worlds[1];
    assert_refused(covey_init(NULL, NULL), "world is NULL");
    assert_refused(covey_init_local(NULL, 1, NULL), "worlds is NULL");
    assert_refused(covey_init_local(NULL, 0, worlds), "size is 0");
    assert_refused(covey_init_local(NULL, -1, worlds), "size is -1");
    assert_refused(covey_init_local(NULL, INT_MAX, worlds), "size is 2147483647");
}

static void options_refuse_bad_arguments(void **state)
{
    (void)state;
    assert_refused(covey_options_create(NULL), "options is NULL");
    assert_refused(covey_options_set(NULL, "rank", "0"), "options is NULL");
    assert_refused(covey_options_set_allgather(NULL, NULL, NULL), "options is NULL");
    assert_refused(covey_options_set_log(NULL, NULL, NULL), "options is NULL");
    covey_options_destroy(NULL);

    covey_options *options = options_of("");
    assert_refused(covey_options_set(options, NULL, "0"), "name is NULL");
    assert_fails(covey_options_set(options, "timout", "1"), COVEY_ERR_CONFIG, "timout");
    assert_fails(covey_options_set(options, "size", "many"), COVEY_ERR_CONFIG, "many");
    covey_options_destroy(options);
}

static void keys_refuse_bad_arguments(void **state)
{
    (void)state;
    char text[COVEY_KEY_CAPACITY] = "untouched";
    covey_options *options = options_of("key=0123456789abcdef key_file=/nonexistent/key");
    assert_refused(covey_key_generate(NULL, sizeof text), "text is NULL");
    assert_refused(covey_key_read(options, NULL, sizeof text), "text is NULL");
    assert_refused(covey_key_path(options, NULL, sizeof text), "path is NULL");
    assert_refused(covey_key_write(options, NULL, 0), "text is NULL");
    assert_refused(covey_key_generate(text, 0), "capacity is 0");
    assert_refused(covey_key_read(options, text, 16), "17 bytes are needed");
    assert_refused(covey_key_path(options, text, 16), "17 bytes are needed");
    assert_fails(covey_key_write(options, "short", 0), COVEY_ERR_CONFIG, "cannot store this key");
    assert_string_equal(text, "untouched");
    assert_ok(covey_key_read(options, text, 17));
    assert_string_equal(text, "0123456789abcdef");
    covey_options_destroy(options);
}

static void transfers_refuse_bad_arguments(void **state)
{
    (void)state;
    static const int strangers[] = {-1, 2, -3, INT_MAX, INT_MIN};
    job team = job_open(&on_shm, 2, "");
    covey_comm *comm = team.ranks[0];
    char byte = 0;
    for (size_t i = 0; i < LENGTH(strangers); i++) {
        assert_not_started(covey_send(comm, &byte, 1, strangers[i], 0, &request), "peer is");
        if (strangers[i] != COVEY_ANY_PEER)
            assert_not_started(covey_recv(comm, &byte, 1, strangers[i], 0, NULL, &request),
                               "peer is");
        assert_null(covey_link_name(comm, strangers[i]));
    }
    assert_null(covey_link_name(comm, COVEY_NO_PEER));
    assert_not_started(covey_send(comm, NULL, 1, 1, 0, &request), "data is NULL");
    assert_not_started(covey_recv(comm, NULL, 1, 1, 0, NULL, &request), "data is NULL");
    assert_not_started(covey_send(comm, &byte, SIZE_MAX, 1, 0, &request), "bytes is");
    assert_not_started(covey_recv(comm, &byte, SIZE_MAX, 1, 0, NULL, &request), "capacity is");
    assert_not_started(covey_send(comm, &byte, 1, 1, COVEY_TAG_MAX + 1, &request), "reserved");
    assert_job_reduces(&team);
    job_close(&team);
}

static void refuse_reductions(covey_comm *comm)
{
    int32_t data[8] = {0};
    const struct {
        const void *send;
        void *recv;
        size_t count;
        int dtype, op;
        const char *words;
    } cases[] = {
        {NULL, data, 1, COVEY_I32, COVEY_SUM, "send is NULL"},
        {data, NULL, 1, COVEY_I32, COVEY_SUM, "recv is NULL"},
        {NULL, NULL, 1, COVEY_I32, COVEY_SUM, "is NULL"},
        {data, data, 1, COVEY_C64 + 1, COVEY_SUM, "dtype 14 is not a type"},
        {data, data, 0, -1, COVEY_SUM, "dtype -1 is not a type"},
        {data, data, 1, 256 + COVEY_I32, COVEY_SUM, "is not a type"},
        {data, data, 1, COVEY_I32, COVEY_BXOR + 1, "op 8 is not an operation"},
        {data, data, 1, COVEY_I32, -1, "op -1 is not an operation"},
        {data, data, SIZE_MAX / 4 + 2, COVEY_I32, COVEY_SUM, "more than any buffer holds"},
        {data, data, SIZE_MAX, COVEY_U8, COVEY_SUM, "more than any buffer holds"},
        {data, data + 3, 4, COVEY_I32, COVEY_SUM, "overlap"},
        {data + 3, data, 4, COVEY_I32, COVEY_SUM, "overlap"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_not_started(covey_allreduce(comm, cases[i].send, cases[i].recv, cases[i].count,
                                           cases[i].dtype, cases[i].op, &request),
                           cases[i].words);
    for (covey_dtype dtype = COVEY_BOOL; dtype <= COVEY_C64; dtype++) {
        for (covey_op op = COVEY_SUM; op <= COVEY_BXOR; op++) {
            if (!reference_applies(dtype, op))
                assert_refused(covey_allreduce(comm, data, data, 1, dtype, op, NULL), "not apply");
        }
    }
}

static void allreduce_refuses_bad_arguments(void **state)
{
    (void)state;
    for (int size = 1; size <= 2; size++) {
        job team = job_open(&on_shm, size, "");
        for (int rank = 0; rank < size; rank++)
            refuse_reductions(team.ranks[rank]);
        assert_job_reduces(&team);
        job_close(&team);
    }
}

static void allreduce_takes_what_is_only_just_right(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 1, "");
    int32_t data[4] = {1, 2};
    assert_ok(covey_allreduce(team.ranks[0], NULL, NULL, 0, COVEY_I32, COVEY_SUM, NULL));
    assert_ok(covey_allreduce(team.ranks[0], data, data + 2, 2, COVEY_I32, COVEY_SUM, NULL));
    assert_memory_equal(data + 2, data, 2 * sizeof *data);
    job_close(&team);
}

static void lookups_know_where_their_tables_end(void **state)
{
    (void)state;
    static const int strangers[] = {-1, 14, INT_MAX};
    for (size_t i = 0; i < LENGTH(strangers); i++) {
        assert_int_equal(covey_dtype_size(strangers[i]), 0);
        assert_null(covey_dtype_name(strangers[i]));
        assert_null(covey_op_name(strangers[i]));
        assert_non_null(covey_status_name(strangers[i]));
    }
    assert_string_equal(covey_status_name(COVEY_ERR_SYSTEM), "COVEY_ERR_SYSTEM");
    assert_non_null(covey_setting_at(0));
    assert_null(covey_setting_at(SIZE_MAX));
    assert_string_equal(covey_version(), COVEY_VERSION);
}

static void *fail_elsewhere(void *argument)
{
    outcome *seen = argument;
    seen[0] = outcome_of(COVEY_ERR_SYSTEM);
    seen[1] = outcome_of(covey_options_create(NULL));
    return NULL;
}

static void the_last_error_is_per_thread_and_survives_success(void **state)
{
    (void)state;
    assert_refused(covey_wait(NULL), "covey_wait");
    pthread_t thread;
    outcome seen[2];
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, seen), 0);
    pthread_join(thread, NULL);
    assert_string_equal(seen[0].text, "");
    assert_int_equal(seen[0].blamed, COVEY_NO_PEER);
    assert_contains(seen[1].text, "covey_options_create");

    job team = job_open(&on_tcp, 2, "");
    assert_job_reduces(&team);
    job_close(&team);
    assert_contains(covey_last_error(), "covey_wait");
    assert_int_equal(covey_last_error_rank(), COVEY_NO_PEER);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_handles_are_refused),
        cmocka_unit_test(init_refuses_bad_arguments),
        cmocka_unit_test(options_refuse_bad_arguments),
        cmocka_unit_test(keys_refuse_bad_arguments),
        cmocka_unit_test(transfers_refuse_bad_arguments),
        cmocka_unit_test(allreduce_refuses_bad_arguments),
        cmocka_unit_test(allreduce_takes_what_is_only_just_right),
        cmocka_unit_test(lookups_know_where_their_tables_end),
        cmocka_unit_test(the_last_error_is_per_thread_and_survives_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
