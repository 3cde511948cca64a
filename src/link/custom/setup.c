/* Sets a pipe up: the notes, the user's `connect`, and the proofs. */
#include <stdio.h>
#include <string.h>

#include "link/custom/state.h"
#include "link/tls/key.h"
#include "os/random.h"

/* These values cross the wire. No frame's type, and no note of RDMA's, starts with an offer's. */
enum {
    OFFER = 0xe0,
    ANSWER = 0xe1,
    REFUSAL = 0xe2
};

_Static_assert(sizeof(cv_custom_note) == 338, "a note's layout is part of the wire protocol");

static void say(cv_pipe *carrier)
{
    cv_custom_pipe *pipe = carrier->rider;
    struct iovec rest = {(uint8_t *)&pipe->ours + pipe->said, sizeof pipe->ours - pipe->said};
    if (!pipe->ours.type || rest.iov_len == 0)
        return;
    pipe->said += carrier->link->ops->write(carrier, &rest, 1);
    pipe->link->carriers_to_flush = true;
}

/* Opens the user's end for `offer`, and puts its address and proof in this end's note. */
static covey_status open_end(cv_custom_pipe *pipe, const cv_custom_note *offer, cv_error *error)
{
    const covey_link *transport = &pipe->link->transport;
    snprintf(pipe->ours.name, sizeof pipe->ours.name, "%s", transport->name);
    CV_TRY(cv_random(pipe->ours.proof, sizeof pipe->ours.proof, error));

    cv_address_text host = cv_address_format_host(&pipe->base.remote);
    covey_pipe_info info = {.struct_size = sizeof info,
                            .host = host.text,
                            .dials = pipe->dialled,
                            .urgent = offer->urgent != 0};
    memcpy(info.secret, offer->secret, sizeof info.secret);
    covey_why why = {""};
    covey_status status =
        transport->open(transport->context, &info, &pipe->end, &pipe->ours.address, &why);
    cv_wipe(&info, sizeof info);
    pipe->has_end = status == COVEY_OK;
    if (pipe->has_end)
        return COVEY_OK;
    cv_error_set(error, status, COVEY_NO_PEER, "%s: %.*s", transport->name, (int)sizeof why.text,
                 why.text[0] ? why.text : cv_status_name(status));
    cv_info(pipe->link->config.log, "cannot open a pipe to %s: %s", host.text, error->text);
    return status;
}

static void offer(cv_pipe *carrier)
{
    cv_custom_pipe *pipe = carrier->rider;
    cv_error error;
    pipe->base.remote = carrier->remote;
    pipe->ours.urgent = pipe->base.lane != CV_LANE_BULK;
    if (cv_random(pipe->ours.secret, sizeof pipe->ours.secret, &error) != COVEY_OK ||
        open_end(pipe, &pipe->ours, &error) != COVEY_OK) {
        cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, error.text);
        return;
    }
    pipe->ours.type = OFFER;
    say(carrier);
}

static covey_status take_offer(cv_custom_pipe *pipe, cv_error *error)
{
    const char *name = pipe->link->transport.name;
    if (strncmp(pipe->theirs.name, name, sizeof pipe->theirs.name) == 0)
        return open_end(pipe, &pipe->theirs, error);
    return cv_fail(error, COVEY_ERR_CONFIG, "the two ranks' links differ: \"%.*s\" and \"%s\"",
                   (int)sizeof pipe->theirs.name, pipe->theirs.name, name);
}

/* A refusal leaves the hang-up to the dialler: closing first could lose the reason. */
static void answer(cv_custom_pipe *pipe)
{
    cv_error error;
    bool taken = take_offer(pipe, &error) == COVEY_OK;
    if (!taken)
        snprintf(pipe->ours.refusal.text, sizeof pipe->ours.refusal.text, "%.255s", error.text);
    pipe->ours.type = taken ? ANSWER : REFUSAL;
    pipe->phase = taken ? CV_CUSTOM_CONNECTING : CV_CUSTOM_REFUSING;
    say(pipe->carrier);
}

static void take_answer(cv_custom_pipe *pipe)
{
    if (pipe->theirs.type == ANSWER) {
        pipe->phase = CV_CUSTOM_CONNECTING;
        return;
    }
    char *refusal = pipe->theirs.refusal.text;
    refusal[sizeof pipe->theirs.refusal.text - 1] = '\0';
    cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN,
                        pipe->theirs.type == REFUSAL ? refusal : "the peer has no custom link");
}

static bool hear(cv_pipe *carrier, const uint8_t *bytes, size_t length)
{
    cv_custom_pipe *pipe = carrier->rider;
    if (!pipe->dialled && pipe->heard == 0 && bytes[0] != OFFER) {
        pipe->carrier = NULL;
        cv_custom_pipe_close(pipe);
        return false;
    }
    if (length > sizeof pipe->theirs - pipe->heard) {
        cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, "the peer sent a malformed note");
        return true;
    }
    memcpy((uint8_t *)&pipe->theirs + pipe->heard, bytes, length);
    pipe->heard += length;
    if (pipe->heard == sizeof pipe->theirs)
        (pipe->dialled ? take_answer : answer)(pipe);
    return true;
}

static void on_called(cv_link *rider, cv_pipe *carrier)
{
    cv_custom_pipe_create(CV_CONTAINER(rider, cv_custom_link, base), carrier);
}

/* An open pipe is left to the next poll, which first delivers what came ahead of the close. */
static void on_closed(cv_pipe *carrier, cv_close_reason reason, const char *detail)
{
    cv_custom_pipe *pipe = carrier->rider;
    pipe->carrier = NULL;
    if (pipe->phase != CV_CUSTOM_OPEN)
        cv_custom_pipe_fail(pipe, reason, detail);
}

const cv_rider_ops cv_custom_rider_ops = {
    .called = on_called, .opened = offer, .received = hear, .writable = say, .closed = on_closed};

/* ---- Through the user's ends ----------------------------------------------------------------- */

static bool connect_end(cv_custom_pipe *pipe)
{
    covey_why why = {""};
    int done = 0;
    covey_status status =
        pipe->link->transport.connect(pipe->end, &pipe->theirs.address, &done, &why);
    if (cv_custom_check(pipe, status, &why) && done)
        pipe->phase = CV_CUSTOM_PROVING;
    return pipe->phase != CV_CUSTOM_CONNECTING;
}

static void on_ready(cv_watch *watch, unsigned events)
{
    cv_custom_pipe *pipe = CV_CONTAINER(watch, cv_custom_pipe, watch);
    if (events & (CV_READABLE | CV_FAILED))
        pipe->seen |= COVEY_PIPE_READABLE;
    if (events & CV_WRITABLE)
        pipe->seen |= COVEY_PIPE_WRITABLE;
}

static void hand_over(cv_custom_pipe *pipe)
{
    cv_custom_link *link = pipe->link;
    if (link->transport.descriptor) {
        cv_error error;
        pipe->watch = (cv_watch){link->transport.descriptor(pipe->end), CV_READABLE, on_ready};
        if (cv_poller_add(link->config.poller, &pipe->watch, &error) != COVEY_OK) {
            cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, error.text);
            return;
        }
        pipe->watched = true;
    }
    pipe->phase = CV_CUSTOM_OPEN;
    pipe->blocked = false;
    link->base.events->opened(link->base.owner, &pipe->base);
}

static bool prove(cv_custom_pipe *pipe)
{
    size_t before = pipe->proved + pipe->convinced;
    struct iovec rest = {pipe->ours.proof + pipe->proved, CV_PROOF_BYTES - pipe->proved};
    if (rest.iov_len > 0)
        pipe->proved += cv_custom_write(pipe, &rest, 1);
    if (pipe->convinced < CV_PROOF_BYTES) {
        pipe->convinced +=
            cv_custom_read(pipe, pipe->proof + pipe->convinced, CV_PROOF_BYTES - pipe->convinced);
    }
    if (pipe->proved + pipe->convinced < (size_t)2 * CV_PROOF_BYTES)
        return pipe->proved + pipe->convinced > before;

    if (memcmp(pipe->proof, pipe->theirs.proof, CV_PROOF_BYTES) == 0) {
        hand_over(pipe);
    } else {
        covey_why why = {"the first bytes through the pipe are not the peer's"};
        cv_custom_check(pipe, COVEY_ERR_AUTH, &why);
    }
    return true;
}

bool cv_custom_advance_setup(cv_custom_pipe *pipe, cv_time now)
{
    bool moved = pipe->phase == CV_CUSTOM_CONNECTING && connect_end(pipe);
    if (pipe->phase == CV_CUSTOM_PROVING)
        moved |= prove(pipe);
    if (pipe->phase < CV_CUSTOM_OPEN && now >= pipe->deadline) {
        cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, "the custom link did not connect in time");
        return true;
    }
    return moved;
}
