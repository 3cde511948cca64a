/*
 * What a small allreduce in shared memory costs the rank that arrives last, counted and not timed.
 *
 * One thread plays both ranks, and the peer has always posted first, so nothing spins. The
 * background threads are held in their naps, so the chores that they call for every few
 * milliseconds are left out. The kernels are AVX2's on every processor.
 *
 * Any build must make no allocation and no system call. The other counts are judged only with the
 * compiler and options that they were recorded with; elsewhere they are printed.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/job.h"
#include "cost/meter.h"
#include "os/clock.h"
#include "os/thread.h"
#include "reduce/kernels.h"

/* Debian's GCC 12, which adds no hardening of its own, as ./dev test calls it. */
#if defined(USUAL_OPTIONS) && !defined(__clang__) && __GNUC__ == 12 && !defined(__CET__) &&        \
    !defined(__SSP_STRONG__) && !defined(_FORTIFY_SOURCE)
#define AS_RECORDED true
#else
#define AS_RECORDED false
#endif

enum {
    WARM_UPS = 256,
    CALLS = 16,
    MOST_ELEMENTS = 256,
    /* Either way, so that a gain gets recorded, and 10% more can never pass. */
    TOLERANCE_PERCENT = 4
};

typedef struct budget {
    size_t bytes;
    bool blocking;
    long instructions, library_calls; /* in one call */
} budget;

/* When a change moves these on purpose, copy the new figures from the test's output. */
static const budget blocking_8_bytes = {8, true, 1140, 3};
static const budget blocking_1_kib = {KIB, true, 1474, 3};
static const budget request_8_bytes = {8, false, 1302, 5};

/* ---- Doubles, which the linker puts in place --------------------------------------------------
 */

const cv_kernels *real_kernels(void) __asm__("__real_cv_kernels_best");
const cv_kernels *fixed_kernels(void) __asm__("__wrap_cv_kernels_best");
void real_wait(pthread_cond_t *cond, pthread_mutex_t *lock,
               cv_time deadline) __asm__("__real_cv_cond_wait_until");
void held_wait(pthread_cond_t *cond, pthread_mutex_t *lock,
               cv_time deadline) __asm__("__wrap_cv_cond_wait_until");

static pthread_t main_thread;
static pthread_mutex_t hold = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool holding;
static atomic_int held;

const cv_kernels *fixed_kernels(void)
{
#if defined(__x86_64__)
    if (cv_kernels_avx2.supported())
        return &cv_kernels_avx2;
#endif
    return real_kernels();
}

void held_wait(pthread_cond_t *cond, pthread_mutex_t *lock, cv_time deadline)
{
    if (!holding || pthread_equal(pthread_self(), main_thread)) {
        real_wait(cond, lock, deadline);
        return;
    }
    pthread_mutex_unlock(lock);
    held++;
    pthread_mutex_lock(&hold);
    pthread_mutex_unlock(&hold);
    pthread_mutex_lock(lock);
}

/* ---- The calls ------------------------------------------------------------------------------- */

typedef struct call {
    covey_comm *comm;
    bool blocking;
    size_t count;
    covey_status status;
    _Alignas(64) float send[MOST_ELEMENTS], recv[MOST_ELEMENTS];
} call;

static void allreduce(void *context)
{
    call *c = context;
    covey_request *request = NULL;
    c->status = covey_allreduce(c->comm, c->send, c->recv, c->count, COVEY_F32, COVEY_SUM,
                                c->blocking ? NULL : &request);
    if (c->status == COVEY_OK && !c->blocking)
        c->status = covey_wait(request);
}

/* With no `total`, the call is not metered. */
static void sum(const job *pair, const budget *kind, int round, cost *total)
{
    size_t count = kind->bytes / sizeof(float);
    call last = {.comm = pair->ranks[0], .blocking = kind->blocking, .count = count};
    float send[MOST_ELEMENTS], recv[MOST_ELEMENTS];
    for (size_t i = 0; i < count; i++) {
        last.send[i] = (float)round;
        send[i] = (float)i;
    }
    covey_request *first;
    assert_ok(covey_allreduce(pair->ranks[1], send, recv, count, COVEY_F32, COVEY_SUM, &first));
    if (total)
        meter_run(allreduce, &last, total);
    else
        allreduce(&last);
    assert_ok(last.status);
    assert_ok(covey_wait(first));
    for (size_t i = 0; i < count; i++)
        assert_true(last.recv[i] == (float)round + (float)i && recv[i] == last.recv[i]);
}

/* A background thread takes its nap once it finds that calls come quickly. */
static void hold_background_threads(const job *pair)
{
    pthread_mutex_lock(&hold);
    held = 0;
    holding = true;
    cv_time deadline = cv_clock_now() + 60 * CV_SECOND;
    while (held < pair->size) {
        sum(pair, &blocking_8_bytes, 0, NULL);
        assert_true(cv_clock_now() < deadline);
    }
}

static cost measure(const budget *kind)
{
    job pair = job_open(&on_shm, 2, "");
    job_barrier(&pair);
    hold_background_threads(&pair);
    cost total = {0};
    for (int round = 0; round < WARM_UPS + CALLS; round++)
        sum(&pair, kind, round, round < WARM_UPS ? NULL : &total);
    holding = false;
    pthread_mutex_unlock(&hold);
    job_close(&pair);
    return total;
}

/* ---- Tests ----------------------------------------------------------------------------------- */

static void keep_to(const budget *kind)
{
    if (!meter_works())
        skip();
    cost total = measure(kind);
    long instructions = total.instructions / CALLS, library_calls = total.library_calls / CALLS;
    bool judged = AS_RECORDED && strcmp(cv_kernels_name(fixed_kernels()), "avx2") == 0;
    print_message("%ld instructions and %ld library calls; the record is %ld and %ld%s\n",
                  instructions, library_calls, kind->instructions, kind->library_calls,
                  judged ? "" : ", which is for another build or processor");
    if (total.allocations > 0 || total.system_calls > 0)
        fail_msg("%d calls made %ld allocations and %ld system calls", CALLS, total.allocations,
                 total.system_calls);
    if (!judged)
        return;
    long slack = kind->instructions * TOLERANCE_PERCENT / 100;
    if (instructions > kind->instructions + slack || library_calls > kind->library_calls)
        fail_msg("the call costs more than the record in %s", __FILE__);
    if (instructions < kind->instructions - slack || library_calls < kind->library_calls)
        fail_msg("the call has become cheaper: lower the record in %s", __FILE__);
}

static void a_blocking_call_of_8_bytes(void **state)
{
    (void)state;
    keep_to(&blocking_8_bytes);
}

static void a_blocking_call_of_1_kib(void **state)
{
    (void)state;
    keep_to(&blocking_1_kib);
}

static void a_request_of_8_bytes(void **state)
{
    (void)state;
    keep_to(&request_8_bytes);
}

static void waste(void *context)
{
    void *volatile *memory = context;
    *memory = malloc(1);
    getppid();
    __asm__ volatile(".rept 1000\nnop\n.endr");
}

static void the_meter_sees_each_kind_of_waste(void **state)
{
    (void)state;
    if (!meter_works())
        skip();
    /* So that malloc has a block at hand, and need not ask the kernel. */
    void *memory;
    waste((void *)&memory);
    free(memory);

    cost seen = {0};
    meter_run(waste, (void *)&memory, &seen);
    free(memory);
    assert_int_equal(seen.allocations, 1);
    assert_int_equal(seen.system_calls, 1);
    assert_int_equal(seen.library_calls, 2);
    assert_in_range(seen.instructions, 1000, 1050);
}

int main(void)
{
    main_thread = pthread_self();
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_meter_sees_each_kind_of_waste),
        cmocka_unit_test(a_blocking_call_of_8_bytes),
        cmocka_unit_test(a_blocking_call_of_1_kib),
        cmocka_unit_test(a_request_of_8_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
