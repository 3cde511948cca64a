/* The TLS handshake on a socket pair: who gets in, what each end learns, what it leaves unread. */
#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link/tls/session.h"
#include "support/test.h"

typedef struct side {
    cv_tls_context context;
    cv_tls tls;
    int fd;
    cv_tls_step step;
    const char *detail;
} side;

static const cv_key key = {.secret = "thirty-two bytes for these tests"};
static const cv_key other_key = {.secret = "thirty-two bytes for these testz"};
static const cv_tls_mode socket_modes[] = {CV_TLS_STREAM, CV_TLS_LOCAL};

static void side_init(side *end, cv_tls_role role, cv_tls_mode mode, const cv_key *secret, int fd)
{
    cv_error error;
    *end = (side){.fd = fd, .step = CV_TLS_WANTS_READ};
    assert_int_equal(cv_tls_context_init(&end->context, mode, secret, &error), COVEY_OK);
    assert_int_equal(cv_tls_init(&end->tls, &end->context, role, &error), COVEY_OK);
}

static void side_deinit(side *end)
{
    cv_tls_deinit(&end->tls);
    cv_tls_context_deinit(&end->context);
    close(end->fd);
}

static void pair_init(side *client, cv_tls_mode client_mode, const cv_key *client_key, side *server,
                      cv_tls_mode server_mode)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    side_init(client, CV_TLS_CLIENT, client_mode, client_key, fds[0]);
    side_init(server, CV_TLS_SERVER, server_mode, &key, fds[1]);
}

static void advance(side *end)
{
    if (end->step == CV_TLS_WANTS_READ)
        end->step = cv_tls_handshake(&end->tls, end->fd, &end->detail);
}

static void the_handshake_leaves_the_socket_raw(void **state)
{
    (void)state;
    for (size_t i = 0; i < CV_COUNT_OF(socket_modes); i++) {
        side client, server;
        pair_init(&client, socket_modes[i], &key, &server, socket_modes[i]);
        advance(&client);
        advance(&server);
        advance(&client);
        assert_int_equal(client.step, CV_TLS_DONE);
        assert_int_equal(write(client.fd, "raw", 3), 3);
        advance(&server);
        assert_int_equal(server.step, CV_TLS_DONE);

        char bytes[8];
        assert_int_equal(read(server.fd, bytes, sizeof bytes), 3);
        assert_memory_equal(bytes, "raw", 3);
        assert_int_equal(read(client.fd, bytes, sizeof bytes), -1);
        side_deinit(&client);
        side_deinit(&server);
    }
}

static void both_ends_learn_of_a_wrong_key(void **state)
{
    (void)state;
    for (size_t i = 0; i < CV_COUNT_OF(socket_modes); i++) {
        side client, server;
        pair_init(&client, socket_modes[i], &other_key, &server, socket_modes[i]);
        advance(&client);
        advance(&server);
        advance(&client);
        assert_int_equal(client.step, CV_TLS_WRONG_KEY);
        assert_int_equal(server.step, CV_TLS_WRONG_KEY);
        side_deinit(&client);
        side_deinit(&server);
    }
}

static void a_stream_insists_on_a_key_exchange(void **state)
{
    (void)state;
    side client, server;
    pair_init(&client, CV_TLS_LOCAL, &key, &server, CV_TLS_STREAM);
    advance(&client);
    advance(&server);
    advance(&client);
    assert_int_equal(client.step, CV_TLS_FAILED);
    assert_int_equal(server.step, CV_TLS_FAILED);
    side_deinit(&client);
    side_deinit(&server);
}

static void a_peer_that_has_gone_raises_no_signal(void **state)
{
    (void)state;
    side client, server;
    pair_init(&client, CV_TLS_STREAM, &key, &server, CV_TLS_STREAM);
    side_deinit(&server);
    advance(&client);
    assert_int_equal(client.step, CV_TLS_FAILED);
    assert_contains(client.detail, "connection ended");
    side_deinit(&client);
}

static struct {
    size_t blocks, with_key;
} freed;

/* A test double for GnuTLS's `free`. */
static void inspect_and_free(void *block)
{
    freed.blocks++;
    if (block && memmem(block, malloc_usable_size(block), key.secret, CV_KEY_BYTES))
        freed.with_key++;
    free(block);
}

static void the_key_is_not_left_in_freed_memory(void **state)
{
    (void)state;
    gnutls_free_function usual = gnutls_free;
    gnutls_free = inspect_and_free;
    for (size_t i = 0; i < CV_COUNT_OF(socket_modes); i++) {
        side client, server;
        pair_init(&client, socket_modes[i], &key, &server, socket_modes[i]);
        for (int flight = 0; flight < 4; flight++)
            advance(flight % 2 ? &server : &client);
        assert_int_equal(server.step, CV_TLS_DONE);
        side_deinit(&client);
        side_deinit(&server);
    }
    gnutls_free = usual;
    assert_true(freed.blocks > 0);
    assert_int_equal(freed.with_key, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_handshake_leaves_the_socket_raw),
        cmocka_unit_test(both_ends_learn_of_a_wrong_key),
        cmocka_unit_test(a_stream_insists_on_a_key_exchange),
        cmocka_unit_test(a_peer_that_has_gone_raises_no_signal),
        cmocka_unit_test(the_key_is_not_left_in_freed_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
