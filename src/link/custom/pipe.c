/* The life of a pipe, and the checks on what the user's functions return. */
#include <stdlib.h>

#include "link/custom/state.h"
#include "link/tls/key.h"
#include "os/clock.h"

cv_custom_pipe *cv_custom_pipe_create(cv_custom_link *link, cv_pipe *carrier)
{
    cv_custom_pipe *pipe = calloc(1, sizeof *pipe);
    if (!pipe) {
        carrier->link->ops->close(carrier);
        return NULL;
    }
    pipe->base = (cv_pipe){.link = &link->base, .remote = carrier->remote};
    pipe->link = link;
    pipe->carrier = carrier;
    pipe->deadline = cv_deadline(cv_clock_now(), link->config.handshake_limit);
    carrier->rider = pipe;
    cv_list_append(&link->pipes, &pipe->node);
    return pipe;
}

void cv_custom_pipe_close(cv_custom_pipe *pipe)
{
    cv_custom_link *link = pipe->link;
    if (pipe->watched)
        cv_poller_remove(link->config.poller, &pipe->watch);
    if (pipe->has_end)
        link->transport.close(pipe->end);
    if (pipe->carrier)
        pipe->carrier->link->ops->close(pipe->carrier);
    link->carriers_to_flush = true;
    pipe->watched = pipe->has_end = false;
    pipe->carrier = NULL;
    pipe->phase = CV_CUSTOM_CLOSED;
}

void cv_custom_pipe_free(cv_custom_pipe *pipe)
{
    cv_list_remove(&pipe->node);
    cv_wipe(pipe, sizeof *pipe);
    free(pipe);
}

void cv_custom_pipe_fail(cv_custom_pipe *pipe, cv_close_reason reason, const char *detail)
{
    if (pipe->phase >= CV_CUSTOM_FAILED)
        return;
    bool has_user = pipe->dialled || pipe->phase == CV_CUSTOM_OPEN;
    cv_error_set(&pipe->failure, COVEY_ERR_SYSTEM, COVEY_NO_PEER, "%s", detail);
    pipe->reason = reason;
    cv_custom_pipe_close(pipe);
    if (has_user)
        pipe->phase = CV_CUSTOM_FAILED;
}

bool cv_custom_check(cv_custom_pipe *pipe, covey_status status, covey_why *why)
{
    if (status == COVEY_OK)
        return true;
    cv_error said;
    cv_error_set(&said, status, COVEY_NO_PEER, "%s: %.*s", pipe->link->transport.name,
                 (int)sizeof why->text, why->text[0] ? why->text : cv_status_name(status));
    cv_info(pipe->link->config.log, "a pipe to %s failed: %s",
            cv_address_format(&pipe->base.remote).text, said.text);
    cv_custom_pipe_fail(pipe, CV_CLOSE_BROKEN, said.text);
    return false;
}

static size_t checked(cv_custom_pipe *pipe, covey_status status, covey_why *why, size_t moved,
                      size_t most)
{
    if (status == COVEY_OK && moved > most) {
        *why = (covey_why){"it claims to have moved more bytes than it was asked to"};
        status = COVEY_ERR_SYSTEM;
    }
    return cv_custom_check(pipe, status, why) ? moved : 0;
}

size_t cv_custom_write(cv_custom_pipe *pipe, const struct iovec *pieces, int count)
{
    if (!pipe->has_end)
        return 0;
    covey_piece offered[CV_WRITE_PIECES];
    size_t total = 0, taken = 0;
    for (int i = 0; i < count; i++) {
        offered[i] = (covey_piece){pieces[i].iov_base, pieces[i].iov_len};
        total += pieces[i].iov_len;
    }
    covey_why why = {""};
    covey_status status =
        pipe->link->transport.write(pipe->end, offered, (size_t)count, &taken, &why);
    taken = checked(pipe, status, &why, taken, total);
    pipe->blocked |= taken < total;
    return taken;
}

size_t cv_custom_read(cv_custom_pipe *pipe, void *data, size_t capacity)
{
    if (!pipe->has_end)
        return 0;
    covey_why why = {""};
    size_t given = 0;
    covey_status status = pipe->link->transport.read(pipe->end, data, capacity, &given, &why);
    return checked(pipe, status, &why, given, capacity);
}
