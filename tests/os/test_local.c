/* What processes of one host share: memory, sockets and doorbells. */
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "os/doorbell.h"
#include "os/local_name.h"
#include "os/local_socket.h"
#include "os/platform.h"
#include "os/random.h"
#include "os/shared_memory.h"

#define BYTES 5000

static cv_address new_address(void)
{
    cv_address address = {.family = CV_FAMILY_LOCAL};
    cv_error error;
    assert_int_equal(cv_random(address.bytes, sizeof address.bytes, &error), COVEY_OK);
    return address;
}

static void connect_pair(int *caller, int *callee)
{
    cv_address address = new_address();
    int listener;
    cv_error error;
    assert_int_equal(cv_local_open(caller, &error), COVEY_OK);
    assert_int_equal(cv_local_connect(*caller, &address), ECONNREFUSED);
    assert_int_equal(cv_local_listen(&address, &listener, &error), COVEY_OK);
    assert_int_equal(cv_local_accept(listener, callee), EAGAIN);
    assert_int_equal(cv_local_connect(*caller, &address), 0);
    assert_int_equal(cv_local_accept(listener, callee), 0);
    assert_true(cv_local_is_same_user(*callee));
    cv_descriptor_close(listener);
}

static void memory_crosses_a_socket_and_cannot_be_resized(void **state)
{
    (void)state;
    int caller, callee, memory, passed;
    void *mine, *theirs;
    cv_error error;
    char text[3];
    connect_pair(&caller, &callee);
    assert_int_equal(cv_shared_create(BYTES, &memory, &mine, &error), COVEY_OK);
    assert_int_equal(cv_local_receive(callee, text, 3, &passed), EAGAIN);
    assert_int_equal(cv_local_send(caller, "hi", 3, memory), 0);
    assert_int_equal(cv_local_receive(callee, text, 3, &passed), 0);
    assert_string_equal(text, "hi");
    assert_int_equal(fcntl(passed, F_GETFD), FD_CLOEXEC);
    if (!CV_PORTABLE)
        assert_int_equal(ftruncate(passed, 0), -1);

    assert_int_equal(cv_shared_map(passed, BYTES + 1, &theirs, &error), COVEY_ERR_SYSTEM);
    assert_contains(error.text, "has 5000 bytes, not 5001");
    assert_int_equal(cv_shared_map(passed, BYTES, &theirs, &error), COVEY_OK);
    ((volatile char *)mine)[BYTES - 1] = 7;
    assert_int_equal(((volatile char *)theirs)[BYTES - 1], 7);

    cv_shared_unmap(mine, BYTES);
    cv_shared_unmap(theirs, BYTES);
    close(memory), close(passed), close(caller), close(callee);
}

static void unsealed_memory_is_refused(void **state)
{
    (void)state;
    if (CV_PORTABLE)
        skip();
    int memory = memfd_create("unsealed", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(memory, BYTES), 0);
    void *base;
    cv_error error;
    assert_int_equal(cv_shared_map(memory, BYTES, &base, &error), COVEY_ERR_SYSTEM);
    assert_contains(error.text, "not sealed");
    close(memory);
}

static void a_limit_on_file_size_is_an_error_and_not_a_signal(void **state)
{
    (void)state;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES - 1, before.rlim_max});
    int memory;
    void *base;
    cv_error error;
    covey_status status = cv_shared_create(BYTES, &memory, &base, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(status, COVEY_ERR_RESOURCE);
    assert_contains(error.text, "ulimit -f");
}

static void bad_messages_leak_no_descriptor(void **state)
{
    (void)state;
    int caller, callee, ends[2], passed;
    char text[3];
    connect_pair(&caller, &callee);
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);

    assert_int_equal(cv_local_send(caller, "hi", 3, ends[1]), 0);
    assert_int_not_equal(cv_local_receive(callee, text, 3, NULL), 0);
    assert_int_equal(cv_local_send(caller, "h", 1, ends[1]), 0);
    assert_int_equal(cv_local_receive(callee, text, 3, &passed), EPROTO);
    close(ends[1]);
    assert_int_equal(read(ends[0], text, 1), 0); /* so no copy of the other end is open */

    assert_true(cv_local_discard(callee, NULL));
    close(caller);
    assert_false(cv_local_discard(callee, NULL));
    assert_int_equal(cv_local_receive(callee, text, 3, &passed), ECONNRESET);
    assert_int_equal(cv_local_send(callee, "hi", 3, CV_NO_FD), EPIPE);
    close(ends[0]), close(callee);
}

static bool has_rung(const cv_doorbell *bell)
{
    return poll(&(struct pollfd){.fd = bell->fd, .events = POLLIN}, 1, 0) == 1;
}

static cv_address open_bell(cv_doorbell *bell)
{
    cv_address address = new_address();
    cv_error error;
    assert_int_equal(cv_doorbell_open(bell, &address, &error), COVEY_OK);
    return address;
}

static void a_bell_rings_until_answered(void **state)
{
    (void)state;
    cv_doorbell mine, theirs;
    open_bell(&mine);
    cv_address address = open_bell(&theirs);
    assert_false(has_rung(&theirs));
    for (int i = 0; i < 3; i++)
        assert_int_equal(cv_doorbell_ring(&mine, &address), 0);
    assert_true(has_rung(&theirs));
    cv_doorbell_answer(&theirs);
    assert_false(has_rung(&theirs));

    cv_doorbell_close(&theirs);
    assert_int_equal(cv_doorbell_ring(&mine, &address), 0);
    cv_doorbell_close(&mine);
}

/* A few rings for each of many bells fill the sender's buffer, and many for one fill its queue. */
static void unanswered_bells_silence_no_other(void **state)
{
    (void)state;
    cv_doorbell mine, frozen[200];
    open_bell(&mine);
    for (size_t i = 0; i < CV_COUNT_OF(frozen); i++) {
        cv_address address = open_bell(&frozen[i]);
        for (int rings = i + 1 < CV_COUNT_OF(frozen) ? 8 : 2000; rings > 0; rings--) {
            assert_int_equal(cv_doorbell_ring(&mine, &address), 0);
            assert_true(has_rung(&frozen[i]));
        }
    }
    for (size_t i = 0; i < CV_COUNT_OF(frozen); i++)
        cv_doorbell_close(&frozen[i]);
    cv_doorbell_close(&mine);
}

static void age(const struct sockaddr_un *name)
{
    assert_int_equal(utimensat(AT_FDCWD, name->sun_path, (struct timespec[2]){{1, 0}, {1, 0}}, 0),
                     0);
}

static void names_go_with_their_socket_or_after_their_process(void **state)
{
    (void)state;
    if (!CV_PORTABLE)
        skip();
    cv_doorbell living, dead, newcomer;
    cv_address living_at = open_bell(&living), dead_at = open_bell(&dead);
    int listener;
    cv_error error;
    assert_int_equal(cv_local_listen(&dead_at, &listener, &error), COVEY_OK);
    struct sockaddr_un kept, dead_bell, dead_link;
    cv_local_name(&living_at, CV_LOCAL_BELL, &kept);
    cv_local_name(&dead_at, CV_LOCAL_BELL, &dead_bell);
    cv_local_name(&dead_at, CV_LOCAL_LINK, &dead_link);
    close(listener), close(dead.fd), close(dead.sender); /* as a kill would */
    assert_int_equal(access(dead_bell.sun_path, F_OK) | access(dead_link.sun_path, F_OK), 0);
    age(&kept), age(&dead_bell);

    open_bell(&newcomer);
    assert_int_equal(access(dead_bell.sun_path, F_OK), -1);
    assert_int_equal(access(dead_link.sun_path, F_OK), -1);
    assert_int_equal(access(kept.sun_path, F_OK), 0);
    cv_doorbell_close(&living);
    assert_int_equal(access(kept.sun_path, F_OK), -1);
    cv_doorbell_close(&newcomer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_crosses_a_socket_and_cannot_be_resized),
        cmocka_unit_test(unsealed_memory_is_refused),
        cmocka_unit_test(a_limit_on_file_size_is_an_error_and_not_a_signal),
        cmocka_unit_test(bad_messages_leak_no_descriptor),
        cmocka_unit_test(a_bell_rings_until_answered),
        cmocka_unit_test(unanswered_bells_silence_no_other),
        cmocka_unit_test(names_go_with_their_socket_or_after_their_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
