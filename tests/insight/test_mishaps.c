/* A stalled disk may cost a trace, and a lack of memory an inspection, but neither costs a rank. */
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/comm.h"
#include "api/job.h"
#include "api/trace_file.h"

/* ---- Test doubles ---------------------------------------------------------------------------- */

static sem_t disk_is_back, file_is_closed;

/* Which reallocation fails while a member receives an inspector, from 1; and whether one did. */
static atomic_long failing_point;
static atomic_bool has_failed;
static _Thread_local long countdown;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void __real_cv_trace_file_open(cv_trace_file *file), __wrap_cv_trace_file_open(cv_trace_file *file);
void __real_cv_trace_file_close(cv_trace_file *file);
void __wrap_cv_trace_file_close(cv_trace_file *file);
void __real_cv_survey_on_inspect(cv_job *member, cv_conn *conn, const cv_arrival *inspect);
void __wrap_cv_survey_on_inspect(cv_job *member, cv_conn *conn, const cv_arrival *inspect);
void *__real_realloc(void *block, size_t bytes), *__wrap_realloc(void *block, size_t bytes);

void __wrap_cv_trace_file_open(cv_trace_file *file)
{
    sem_wait(&disk_is_back);
    __real_cv_trace_file_open(file);
}

void __wrap_cv_trace_file_close(cv_trace_file *file)
{
    __real_cv_trace_file_close(file);
    sem_post(&file_is_closed);
}

void __wrap_cv_survey_on_inspect(cv_job *member, cv_conn *conn, const cv_arrival *inspect)
{
    countdown = failing_point;
    __real_cv_survey_on_inspect(member, conn, inspect);
    countdown = 0;
}

void *__wrap_realloc(void *block, size_t bytes)
{
    if (countdown == 0 || --countdown > 0)
        return __real_realloc(block, bytes);
    has_failed = true;
    return NULL;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* ---- Tests ----------------------------------------------------------------------------------- */

static void keep_line(void *context, covey_log_level level, const char *line)
{
    (void)level;
    snprintf(context, KIB, "%s", line);
}

/* The folder is gone when the disk is back, so the thread has a failure that it must not log. */
static void a_stalled_disk_holds_up_no_call_for_good(void **state)
{
    (void)state;
    char folder[] = "/tmp/covey-trace-XXXXXX", line[KIB] = "";
    assert_non_null(mkdtemp(folder));
    covey_options *options = options_of("rank=0 size=1 timeout=1s log=warn");
    assert_ok(covey_options_set(options, "trace", folder));
    assert_ok(covey_options_set_log(options, keep_line, line));
    covey_comm *comm;
    assert_ok(covey_init(options, &comm));
    covey_options_destroy(options);
    assert_int_equal(rmdir(folder), 0);
    assert_non_null(strstr(line, "not waiting any longer for /tmp/covey-trace-"));
    assert_ok(covey_barrier(comm, NULL));
    assert_ok(covey_close(comm));

    sem_post(&disk_is_back);
    sem_wait(&file_is_closed);
    assert_non_null(strstr(line, "close waited 1.0 s for /tmp/covey-trace-"));
}

static void a_member_without_memory_for_an_inspector_lives_on(void **state)
{
    (void)state;
    static const char key[] = "key=0123456789abcdef0123456789abcdef";
    job team = job_form(&(recipe){.place = &on_tcp, .size = 2, .settings = key});
    job_barrier(&team);
    covey_options *options = options_of(key);
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", team.ranks[0]->group->engine->self.port);

    int dropped = 0;
    covey_status status;
    do {
        failing_point++;
        covey_inspection *inspection;
        status = covey_inspect(options, address, 20, &inspection);
        covey_inspection_destroy(inspection);
        dropped += status != COVEY_OK;
        job_barrier(&team);
    } while (atomic_exchange(&has_failed, false));
    assert_true(failing_point > 1 && dropped > 0);
    covey_options_destroy(options);
    job_close(&team);
}

int main(void)
{
    forget_environment();
    sem_init(&disk_is_back, 0, 0);
    sem_init(&file_is_closed, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stalled_disk_holds_up_no_call_for_good),
        cmocka_unit_test(a_member_without_memory_for_an_inspector_lives_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
