#include "link/shm/call.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/local_socket.h"
#include "os/shared_memory.h"
#include "os/socket.h"

/* Covers these two messages and the layout of a pipe's rings. */
#define VERSION 1

/* Version, kind, label, bytes and the caller's address. */
#define REQUEST_BYTES (1 + 1 + 8 + 8 + 16)

/* The reason for a denial, padded with zeros. A grant has none, and a descriptor. */
#define ANSWER_BYTES 256

/* Nothing announces that a full backlog has room again. */
#define REDIAL_PAUSE (5 * CV_MILLISECOND)

/* Linux bounds the descriptors that all of a user's processes have in flight, grants among them. */
#define MOST_INTRODUCED 2

/* ---- A call's life --------------------------------------------------------------------------- */

static void on_ready(cv_watch *watch, unsigned events);

static bool is_stranger(const cv_call *call)
{
    return !call->outcome && call->state == CV_CALL_AUTHENTICATING;
}

static void set_state(cv_call *call, cv_call_state state)
{
    call->board->strangers -= is_stranger(call);
    call->state = state;
    call->board->strangers += is_stranger(call);
}

static void set_due(cv_call *call, cv_time due)
{
    call->due = cv_min(due, call->deadline);
    call->board->due = cv_min(call->board->due, call->due);
}

/* Takes over `fd`, and closes it on failure. */
static covey_status create(cv_switchboard *board, int fd, cv_call **made, cv_error *error)
{
    cv_call *call = calloc(1, sizeof *call);
    if (!call) {
        cv_descriptor_close(fd);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for a local connection");
    }
    call->board = board;
    call->state = CV_CALL_CONNECTING;
    call->watch = (cv_watch){.fd = fd, .wanted = CV_READABLE, .ready = on_ready};
    call->deadline = cv_deadline(cv_clock_now(), board->config.handshake_limit);
    cv_list_append(&board->calls, &call->node);
    *made = call;
    return COVEY_OK;
}

int cv_call_take_socket(cv_call *call)
{
    int fd = call->watch.fd;
    if (fd != CV_NO_FD && call->state != CV_CALL_CONNECTING)
        cv_poller_remove(call->board->config.poller, &call->watch);
    call->watch.fd = CV_NO_FD;
    return fd;
}

void cv_call_hang_up(cv_call *call)
{
    int fd = cv_call_take_socket(call);
    if (fd != CV_NO_FD)
        cv_socket_end(fd);
    call->board->strangers -= is_stranger(call);
    cv_tls_deinit(&call->tls);
    cv_list_remove(&call->node);
    free(call);
}

static void fail(cv_call *call, cv_close_reason reason, const char *detail)
{
    const cv_link *link = call->board->link;
    if (call->outcome)
        call->outcome->failed(call, reason, detail);
    else if (reason == CV_CLOSE_WRONG_KEY)
        link->events->wrong_key(link->owner, &(cv_address){.family = CV_FAMILY_NONE});
    else
        cv_debug(call->board->config.log, "dropped a local caller: %s", detail);
    cv_call_hang_up(call);
}

static void fail_errno(cv_call *call, int code)
{
    cv_error error;
    cv_fail_errno(&error, code, "the local connection failed");
    fail(call, CV_CLOSE_BROKEN, error.text);
}

/* ---- The request and its answer -------------------------------------------------------------- */

static int send_request(const cv_switchboard *board, int fd, cv_call_request request)
{
    uint8_t bytes[REQUEST_BYTES];
    cv_writer writer = cv_writer_of(bytes, sizeof bytes);
    cv_put_u8(&writer, VERSION);
    cv_put_u8(&writer, (uint8_t)request.kind);
    cv_put_u64(&writer, request.label);
    cv_put_u64(&writer, request.bytes);
    cv_put_bytes(&writer, board->link->address.bytes, sizeof board->link->address.bytes);
    return cv_local_send(fd, bytes, sizeof bytes, CV_NO_FD);
}

static void receive_request(cv_call *call)
{
    uint8_t bytes[REQUEST_BYTES];
    int code = cv_local_receive(call->watch.fd, bytes, sizeof bytes, NULL);
    if (code != 0) {
        if (code != EAGAIN)
            fail_errno(call, code);
        return;
    }

    cv_reader reader = cv_reader_of(bytes, sizeof bytes);
    uint8_t version = cv_get_u8(&reader), kind = cv_get_u8(&reader);
    if (version != VERSION || (kind != CV_CALL_PIPE && kind != CV_CALL_FETCH)) {
        cv_call_deny(call, "it runs another version of Covey");
        cv_call_hang_up(call);
        return;
    }
    call->request.kind = (cv_call_kind)kind;
    call->request.label = cv_get_u64(&reader);
    call->request.bytes = cv_get_u64(&reader);
    call->peer.family = CV_FAMILY_LOCAL;
    cv_get_bytes(&reader, call->peer.bytes, sizeof call->peer.bytes);
    set_state(call, CV_CALL_HELD);
    call->board->requested(call);
}

static int send_answer(cv_call *call, const char *reason, int memory)
{
    uint8_t bytes[ANSWER_BYTES] = {0};
    cv_writer writer = cv_writer_of(bytes, sizeof bytes);
    cv_put_text(&writer, reason);
    return cv_local_send(call->watch.fd, bytes, sizeof bytes, memory);
}

void cv_call_deny(cv_call *call, const char *reason)
{
    send_answer(call, reason, CV_NO_FD);
}

bool cv_call_grant(cv_call *call, int memory)
{
    int code = send_answer(call, "", memory);
    if (code != 0) {
        cv_error error;
        cv_fail_errno(&error, code, "it cannot pass a descriptor");
        cv_call_deny(call, error.text);
    }
    return code == 0;
}

static void accept_grant(cv_call *call, int memory)
{
    void *base;
    cv_error error;
    covey_status status = cv_shared_map(memory, call->request.bytes, &base, &error);
    cv_descriptor_close(memory);
    if (status != COVEY_OK) {
        fail(call, CV_CLOSE_BROKEN, error.text);
        return;
    }
    call->outcome->granted(call, base);
    cv_call_hang_up(call);
}

/* The older connection may have ended before the callee took this one off it. */
static void start_afresh(cv_call *call)
{
    cv_error error;
    cv_socket_end(cv_call_take_socket(call));
    set_state(call, CV_CALL_CONNECTING);
    call->introduced = false;
    if (cv_local_open(&call->watch.fd, &error) == COVEY_OK)
        set_due(call, 0);
    else
        fail(call, CV_CLOSE_BROKEN, error.text);
}

static void receive_answer(cv_call *call)
{
    uint8_t bytes[ANSWER_BYTES];
    int memory;
    int code = cv_local_receive(call->watch.fd, bytes, sizeof bytes, &memory);
    if (code == ECONNRESET && call->introduced) {
        start_afresh(call);
    } else if (code != 0) {
        if (code != EAGAIN)
            fail_errno(call, code);
    } else if (memory != CV_NO_FD) {
        accept_grant(call, memory);
    } else {
        char reason[ANSWER_BYTES];
        cv_reader reader = cv_reader_of(bytes, sizeof bytes);
        cv_get_text(&reader, reason, sizeof reason);
        fail(call, CV_CLOSE_BROKEN, reason[0] ? reason : "it refused, and gave no reason");
    }
}

/* ---- Connecting and authenticating ----------------------------------------------------------- */

static void authenticate(cv_call *call)
{
    const char *detail = NULL;
    cv_tls_step step = cv_tls_handshake(&call->tls, call->watch.fd, &detail);
    if (step == CV_TLS_WRONG_KEY || step == CV_TLS_FAILED) {
        fail(call, step == CV_TLS_WRONG_KEY ? CV_CLOSE_WRONG_KEY : CV_CLOSE_BROKEN, detail);
        return;
    }
    cv_poller_want(call->board->config.poller, &call->watch,
                   step == CV_TLS_WANTS_WRITE ? CV_WRITABLE : CV_READABLE);
    if (step != CV_TLS_DONE)
        return;

    /* Only the kernel is between the two ends, so the rest needs no records. */
    cv_tls_deinit(&call->tls);
    set_state(call, call->outcome ? CV_CALL_AWAITING_ANSWER : CV_CALL_AWAITING_REQUEST);
    int code = call->outcome ? send_request(call->board, call->watch.fd, call->request) : 0;
    if (code != 0)
        fail_errno(call, code);
}

static void on_ready(cv_watch *watch, unsigned events)
{
    (void)events;
    cv_call *call = CV_CONTAINER(watch, cv_call, watch);
    if (call->state == CV_CALL_AUTHENTICATING)
        authenticate(call);
    else if (call->state == CV_CALL_AWAITING_REQUEST)
        receive_request(call);
    else if (call->state == CV_CALL_AWAITING_ANSWER)
        receive_answer(call);
    else
        fail(call, CV_CLOSE_BROKEN, "it stopped waiting for its answer");
}

/* Only now may the socket be watched: before it is connected, it reports a hang-up. */
static void on_connected(cv_call *call)
{
    cv_tls_role role = call->outcome ? CV_TLS_CLIENT : CV_TLS_SERVER;
    cv_error error;
    if (!cv_local_is_same_user(call->watch.fd)) {
        fail(call, CV_CLOSE_BROKEN, "it runs as another user");
    } else if (cv_tls_init(&call->tls, &call->board->tls, role, &error) != COVEY_OK ||
               cv_poller_add(call->board->config.poller, &call->watch, &error) != COVEY_OK) {
        fail(call, CV_CLOSE_BROKEN, error.text);
    } else {
        set_state(call, CV_CALL_AUTHENTICATING);
        set_due(call, call->deadline);
        authenticate(call);
    }
}

static void try_to_connect(cv_call *call, cv_time now)
{
    if (call->peer.family != CV_FAMILY_LOCAL) {
        fail(call, CV_CLOSE_UNREACHABLE, "that is not an address within this host");
        return;
    }
    int code = cv_local_connect(call->watch.fd, &call->peer);
    if (code == 0)
        on_connected(call);
    else if (code == EAGAIN)
        set_due(call, now + REDIAL_PAUSE);
    else if (code == ECONNREFUSED)
        fail(call, CV_CLOSE_REFUSED, "nothing listens there");
    else
        fail_errno(call, code);
}

static bool may_introduce(cv_switchboard *board)
{
    int introduced = 0;
    CV_LIST_EACH (node, &board->calls)
        introduced += CV_CONTAINER(node, cv_call, node)->introduced;
    return introduced < MOST_INTRODUCED;
}

/* Returns this end of a new connection that holds the request, or CV_NO_FD. */
static int introduce(cv_switchboard *board, int trusted, cv_call_request request)
{
    int ends[2];
    if (trusted == CV_NO_FD || !may_introduce(board) || cv_descriptor_socketpair(ends) != 0)
        return CV_NO_FD;
    bool passed =
        send_request(board, ends[0], request) == 0 && cv_local_send(trusted, "", 1, ends[1]) == 0;
    cv_descriptor_close(ends[1]);
    if (!passed)
        cv_descriptor_close(ends[0]);
    return passed ? ends[0] : CV_NO_FD;
}

/* Hangs up on failure. */
static covey_status skip_proofs(cv_call *call, cv_call_state state, cv_error *error)
{
    covey_status status = cv_poller_add(call->board->config.poller, &call->watch, error);
    if (status != COVEY_OK) {
        cv_call_hang_up(call);
        return status;
    }
    set_state(call, state);
    set_due(call, call->deadline);
    return COVEY_OK;
}

covey_status cv_call_place(cv_switchboard *board, const cv_address *callee, int trusted,
                           cv_call_request request, const cv_call_outcome *outcome, cv_call **call,
                           cv_error *error)
{
    int fd = introduce(board, trusted, request);
    bool introduced = fd != CV_NO_FD;
    if (!introduced)
        CV_TRY(cv_local_open(&fd, error));
    CV_TRY(create(board, fd, call, error));
    (*call)->peer = *callee;
    (*call)->request = request;
    (*call)->outcome = outcome;
    (*call)->introduced = introduced;
    if (introduced)
        return skip_proofs(*call, CV_CALL_AWAITING_ANSWER, error);
    set_due(*call, 0);
    return COVEY_OK;
}

/* If it is dropped, the caller dials. */
void cv_call_adopt(cv_switchboard *board, int fd)
{
    cv_call *call;
    cv_error error;
    if (create(board, fd, &call, &error) != COVEY_OK ||
        skip_proofs(call, CV_CALL_AWAITING_REQUEST, &error) != COVEY_OK)
        cv_debug(board->config.log, "dropped a local caller: %s", error.text);
}

/* ---- The switchboard ------------------------------------------------------------------------- */

static int accept_call(cv_listener *listener)
{
    cv_switchboard *board = CV_CONTAINER(listener, cv_switchboard, listener);
    if (board->strangers >= CV_MOST_STRANGERS) {
        cv_listener_pause(listener);
        return EAGAIN;
    }
    int fd;
    int code = cv_local_accept(listener->watch.fd, &fd);
    if (code != 0)
        return code;

    cv_call *call;
    cv_error error;
    if (create(board, fd, &call, &error) != COVEY_OK)
        return ENOMEM;
    on_connected(call);
    return 0;
}

covey_status cv_switchboard_open(cv_switchboard *board, cv_link *link, const cv_link_config *config,
                                 void (*requested)(cv_call *call), cv_error *error)
{
    *board =
        (cv_switchboard){.link = link, .config = *config, .requested = requested, .due = CV_NEVER};
    cv_list_init(&board->calls);
    CV_TRY(cv_tls_context_init(&board->tls, CV_TLS_LOCAL, config->key, error));
    int fd;
    CV_TRY(cv_local_listen(&link->address, &fd, error));
    return cv_listener_start(&board->listener, fd, accept_call, config->poller, config->log, error);
}

void cv_switchboard_close(cv_switchboard *board)
{
    for (cv_list *node; (node = cv_list_pop(&board->calls));)
        cv_call_hang_up(CV_CONTAINER(node, cv_call, node));
    cv_listener_stop(&board->listener);
    cv_tls_context_deinit(&board->tls);
}

static void time_out(cv_call *call)
{
    bool asked = call->request.kind == CV_CALL_FETCH &&
                 (call->state == CV_CALL_AWAITING_ANSWER || call->state == CV_CALL_HELD);
    char detail[96];
    snprintf(detail, sizeof detail, "it did not %s within %.1f s",
             asked ? "publish the segment" : "finish the handshake",
             cv_seconds(call->board->config.handshake_limit));
    if (call->state == CV_CALL_HELD)
        cv_call_deny(call, detail);
    fail(call, CV_CLOSE_BROKEN, detail);
}

/* An outcome may end any other call, so those that are due wait their turn in a list apart. */
static void run_due_calls(cv_switchboard *board, cv_time now)
{
    cv_list due;
    cv_list_init(&due);
    board->due = CV_NEVER;
    CV_LIST_EACH (node, &board->calls) {
        const cv_call *call = CV_CONTAINER(node, cv_call, node);
        if (now < call->due) {
            board->due = cv_min(board->due, call->due);
        } else {
            cv_list_remove(node);
            cv_list_append(&due, node);
        }
    }

    for (cv_list *node; (node = cv_list_pop(&due));) {
        cv_call *call = CV_CONTAINER(node, cv_call, node);
        cv_list_append(&board->calls, node);
        if (now < call->deadline)
            try_to_connect(call, now);
        else
            time_out(call);
    }
}

bool cv_switchboard_poll(cv_switchboard *board, cv_time now)
{
    bool resumed = cv_listener_poll(&board->listener, now);
    if (now < board->due || cv_list_empty(&board->calls))
        return resumed;
    run_due_calls(board, now);
    return true;
}

cv_time cv_switchboard_due(const cv_switchboard *board)
{
    return cv_min(board->listener.resume_at, cv_list_empty(&board->calls) ? CV_NEVER : board->due);
}
