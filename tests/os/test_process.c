#include "support/test.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/host.h"

typedef struct child {
    pid_t pid;
    int line; /* gives a byte once the child is ready, and ends when its descriptors close */
} child;

static int child_line;
static pthread_t main_thread;

static void *report_and_rest(void *unused)
{
    alarm(60);
    if (write(child_line, "", 1) == 1)
        pause();
    return unused;
}

static void *outlive_main_thread(void *unused)
{
    pthread_join(main_thread, NULL);
    return report_and_rest(unused);
}

static child start_child(bool main_thread_exits)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        child_line = ends[1];
        main_thread = pthread_self();
        pthread_t other;
        pthread_create(&other, NULL, main_thread_exits ? outlive_main_thread : report_and_rest,
                       NULL);
        if (main_thread_exits)
            pthread_exit(NULL);
        pause();
        _exit(1);
    }
    close(ends[1]);
    char byte;
    assert_int_equal(read(ends[0], &byte, 1), 1);
    return (child){pid, ends[0]};
}

static void follow_to_its_end(child it)
{
    assert_false(cv_host_process_exited((uint32_t)it.pid));
    kill(it.pid, SIGKILL);
    char byte;
    assert_int_equal(read(it.line, &byte, 1), 0);
    assert_true(cv_host_process_exited((uint32_t)it.pid));

    siginfo_t zombie;
    assert_int_equal(waitid(P_PID, (id_t)it.pid, &zombie, WEXITED | WNOWAIT), 0);
    assert_true(cv_host_process_exited((uint32_t)it.pid));
    assert_int_equal(waitpid(it.pid, NULL, 0), it.pid);
    assert_true(cv_host_process_exited((uint32_t)it.pid));
    close(it.line);
}

static void a_process_has_exited_as_soon_as_its_descriptors_close(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++)
        follow_to_its_end(start_child(false));
}

static void a_process_outlives_its_main_thread(void **state)
{
    (void)state;
#if CV_TSAN
    skip(); /* ThreadSanitizer cannot join the main thread */
#endif
    follow_to_its_end(start_child(true));
}

static void a_number_that_is_no_pid_names_no_group(void **state)
{
    (void)state;
    assert_false(cv_host_process_exited((uint32_t)getpid()));
    assert_true(cv_host_process_exited(0));
    assert_true(cv_host_process_exited(UINT32_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_has_exited_as_soon_as_its_descriptors_close),
        cmocka_unit_test(a_process_outlives_its_main_thread),
        cmocka_unit_test(a_number_that_is_no_pid_names_no_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
