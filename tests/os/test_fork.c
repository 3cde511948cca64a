/* What a forked child has, and has not, of its parent's jobs. */
#include "support/test.h"

#include <covey.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "os/shared_memory.h"

#define MOST_DESCRIPTORS 256

/* In a child, where cmocka's assertions would go on to run the remaining tests. */
#define expect(condition)                                                                          \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static void in_child(void (*check)(void *), void *context)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(60);
        check(context);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void has_descriptors(void *count)
{
    expect(count_descriptors() == *(int *)count);
}

/* ---- The record ------------------------------------------------------------------------------ */

static void *churn(void *stop)
{
    while (!atomic_load((atomic_bool *)stop)) {
        int ends[2];
        if (cv_descriptor_socketpair(ends) == 0)
            cv_descriptor_close(ends[0]), cv_descriptor_close(ends[1]);
        cv_descriptor_close(cv_descriptor_socket(AF_INET, SOCK_STREAM));
    }
    return NULL;
}

static void nothing_slips_through_while_other_threads_open_and_close(void **state)
{
    (void)state;
    int before = count_descriptors();
    atomic_bool stop = false;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &stop), 0);
    for (int round = 0; round < 100; round++)
        in_child(has_descriptors, &before);
    atomic_store(&stop, true);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void a_number_that_the_program_has_reused_is_left_open(void **state)
{
    (void)state;
    int ends[2], fd = cv_descriptor_socket(AF_INET, SOCK_STREAM);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(dup2(ends[0], fd), fd);
    int count = count_descriptors();
    in_child(has_descriptors, &count);
    close(fd), close(ends[0]), close(ends[1]);
}

static void is_not_mapped(void *base)
{
    expect(access(base, F_OK) != 0); /* the kernel cannot read the path that is there */
}

static void shared_memory_is_not_inherited(void **state)
{
    (void)state;
    int fd;
    void *base;
    cv_error error;
    assert_int_equal(cv_shared_create(4096, &fd, &base, &error), COVEY_OK);
    memcpy(base, "/", 2);
    assert_int_equal(access(base, F_OK), 0);
    in_child(is_not_mapped, base);
    cv_descriptor_close(fd);
    cv_shared_unmap(base, 4096);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

typedef struct family {
    covey_comm *ranks[2];
    covey_request *pending;
    void *pooled;
    int descriptors; /* before the job */
} family;

static bool start_job(covey_comm *ranks[2])
{
    covey_options *options;
    if (covey_options_create(&options) != COVEY_OK)
        return false;
    covey_status status = covey_init_local(options, 2, ranks);
    covey_options_destroy(options);
    return status == COVEY_OK;
}

static bool sums(covey_comm *ranks[2])
{
    int32_t values[] = {3, 4};
    covey_request *requests[2] = {NULL};
    for (int i = 0; i < 2; i++)
        covey_allreduce(ranks[i], &values[i], &values[i], 1, COVEY_I32, COVEY_SUM, &requests[i]);
    return covey_wait_all(requests, 2) == COVEY_OK && values[0] == 7 && values[1] == 7;
}

static void ignore_ending(void *context, covey_status status)
{
    (void)context, (void)status;
}

static bool refused(covey_status status)
{
    return status == COVEY_ERR_ARGUMENT && strstr(covey_last_error(), "was forked from");
}

static void use_what_was_inherited(void *context)
{
    family *parent = context;
    covey_comm *comm = parent->ranks[0], *child;
    int number = 0;
    size_t index;
    covey_remote region = {.member = 0};
    has_descriptors(&parent->descriptors);

    expect(refused(covey_barrier(comm, NULL)));
    expect(refused(covey_allreduce(comm, &number, &number, 1, COVEY_I32, COVEY_SUM, NULL)));
    expect(refused(covey_broadcast(comm, &number, 1, COVEY_I32, 99, NULL)));
    expect(refused(covey_send(comm, &number, 1, 1, 0, NULL)));
    expect(refused(covey_recv(comm, &number, 1, 1, 0, NULL, NULL)));
    expect(refused(covey_sendrecv(comm, "", 1, 1, 0, &number, 1, 1, 0, NULL, NULL)));
    expect(refused(covey_split(comm, 0, 0, &child)));
    expect(refused(covey_split(comm, 0, 0, NULL)));
    expect(refused(covey_subgroup(comm, &number, 1, &child)));
    expect(refused(covey_rpc(comm, 1, 0, NULL, 0, NULL, 0, NULL, 0, NULL)));
    expect(refused(covey_set_handler(comm, 0, NULL, NULL, 0)));
    expect(refused(covey_unexpose(comm, &region)));
    expect(refused(covey_abort(comm)));
    expect(refused(covey_set_late_timeout(comm, 1)));
    expect(refused(covey_event_fd(comm, &number)));
    expect(refused(covey_event_clear(comm)));
    expect(refused(covey_test(parent->pending, &number)));
    expect(refused(covey_cancel(parent->pending)));
    expect(refused(covey_when_done(parent->pending, ignore_ending, NULL)));
    expect(refused(covey_wait_any(&parent->pending, 1, &index)));
    expect(refused(covey_wait(parent->pending)));
    expect(covey_link_name(comm, 1) == NULL);
    expect(covey_rank(comm) == 0 && covey_size(comm) == 2);
    covey_release(parent->pooled);
    expect(covey_close(comm) == COVEY_OK && covey_close(parent->ranks[1]) == COVEY_OK);
}

static void run_own_job(void *context)
{
    family *parent = context;
    covey_comm *own[2];
    expect(start_job(own) && sums(own));
    /* The new job has taken the numbers of the old one's descriptors. */
    expect(covey_close(parent->ranks[0]) == COVEY_OK && covey_close(parent->ranks[1]) == COVEY_OK);
    expect(sums(own));
    expect(covey_close(own[0]) == COVEY_OK && covey_close(own[1]) == COVEY_OK);
}

static void *await_message(void *comm)
{
    char byte;
    return covey_recv(comm, &byte, 1, 1, 2, NULL, NULL) == COVEY_OK ? comm : NULL;
}

/* A thread is inside the job at the fork, and for a while it holds the lock as it spins. */
static void check_beside_a_job(void (*check)(void *))
{
    family parent = {.descriptors = count_descriptors()};
    assert_true(start_job(parent.ranks) && sums(parent.ranks));
    covey_comm *first = parent.ranks[0], *second = parent.ranks[1];
    int fd;
    char byte = 0;
    assert_int_equal(covey_event_fd(first, &fd), COVEY_OK);
    assert_int_equal(covey_send(second, "p", 1, 0, 3, NULL), COVEY_OK);
    assert_int_equal(covey_recv_pooled(first, &parent.pooled, 1, 1, 3, NULL, NULL), COVEY_OK);
    assert_int_equal(covey_recv(first, &byte, 1, 1, 1, NULL, &parent.pending), COVEY_OK);
    pthread_t waiter;
    assert_int_equal(pthread_create(&waiter, NULL, await_message, first), 0);

    in_child(check, &parent);

    for (uint64_t tag = 1; tag <= 2; tag++)
        assert_int_equal(covey_send(second, "x", 1, 0, tag, NULL), COVEY_OK);
    void *received;
    pthread_join(waiter, &received);
    assert_non_null(received);
    assert_int_equal(covey_wait(parent.pending), COVEY_OK);
    assert_int_equal(byte, 'x');
    assert_true(sums(parent.ranks));
    covey_release(parent.pooled);
    assert_int_equal(covey_close(first), COVEY_OK);
    assert_int_equal(covey_close(second), COVEY_OK);
}

static void an_inherited_job_refuses_calls_and_the_parent_goes_on(void **state)
{
    (void)state;
    check_beside_a_job(use_what_was_inherited);
}

static void a_child_runs_a_job_of_its_own(void **state)
{
    (void)state;
    if (SANITIZED) /* whose runtimes may not work in the child of a process with threads */
        skip();
    check_beside_a_job(run_own_job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_slips_through_while_other_threads_open_and_close),
        cmocka_unit_test(a_number_that_the_program_has_reused_is_left_open),
        cmocka_unit_test(shared_memory_is_not_inherited),
        cmocka_unit_test(an_inherited_job_refuses_calls_and_the_parent_goes_on),
        cmocka_unit_test(a_child_runs_a_job_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
