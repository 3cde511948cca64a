/*
 * Sets a pipe up. The dialler makes an offer; each end builds its rails and describes them; each
 * connects, and sends probes down every cable; each says which it heard. The pipe opens on the
 * rails that worked both ways, so a dead or misplaced cable is found before it can lose data.
 *
 * Where the two have a booking, its rails are connected already, and the probes follow the offer.
 */
#include "link/rdma/state.h"
#include "os/clock.h"

#define VERSION 2

/* For probes that the peer has already sent. */
#define HARKING_TIME (500 * CV_MILLISECOND)
#define UNRELIABLE_PROBES 3
#define WARNING_INTERVAL (10 * CV_SECOND)

/* Says why, and leaves the hang-up to the peer: closing first could lose the reason. Once the two
 * have told each other what they heard, the peer finds the reason itself, and from its own side. */
static void refuse(cv_rdma_pipe *pipe, const char *why)
{
    if (pipe->dialled) {
        cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "%s", why);
        return;
    }
    uint8_t body[sizeof pipe->detail + 2];
    cv_writer writer = cv_writer_of(body, sizeof body);
    cv_put_text(&writer, why);
    CV_EACH_RAIL (rail, pipe)
        cv_rail_halt(rail);
    bool is_news = pipe->phase != CV_PHASE_HEARD;
    pipe->phase = CV_PHASE_REFUSING;
    if (is_news)
        cv_rdma_say(pipe, CV_NOTE_REFUSAL, body, writer.used);
}

void cv_rdma_offer(cv_rdma_pipe *pipe)
{
    uint8_t body[32];
    cv_writer writer = cv_writer_of(body, sizeof body);
    cv_put_u8(&writer, VERSION);
    cv_put_u8(&writer, pipe->link->thunderbolt);
    cv_put_u8(&writer, (uint8_t)pipe->lane);
    cv_put_u64(&writer, pipe->token);
    cv_rdma_put_identity(pipe->link, &writer);
    pipe->phase = CV_PHASE_OFFERED;
    cv_rdma_say(pipe, CV_NOTE_OFFER, body, writer.used);
}

/* Returns false if it has refused. */
static bool build_rails(cv_rdma_pipe *pipe, int most)
{
    cv_port *ports[CV_MAX_CABLES];
    int count = cv_rdma_ports_to(pipe->link, pipe->peer_rank, ports);
    count = count < most ? count : most;
    cv_error grudge;
    if (count == 0 || cv_rdma_check_grudge(pipe, &grudge) != COVEY_OK) {
        refuse(pipe, count ? grudge.text : "the device file has no cable between the two");
        return false;
    }
    if (cv_rdma_build_rails(pipe, ports, count))
        return true;
    refuse(pipe, "out of memory");
    return false;
}

static int live_rails(const cv_rdma_pipe *pipe)
{
    int mask = 0;
    for (int i = 0; i < pipe->rail_count; i++)
        mask |= pipe->rails[i].live << i;
    return mask;
}

static void warn_of_dead_rails(cv_rdma_pipe *pipe, const char *outcome)
{
    cv_time now = cv_clock_now();
    CV_EACH_RAIL (rail, pipe) {
        cv_port *port = rail->port;
        if (rail->live || (port->warned_at && now - port->warned_at < WARNING_INTERVAL))
            continue;
        port->warned_at = now;
        cv_warn(pipe->link->config.log, "RDMA to rank %d %s: %s", pipe->peer_rank, outcome,
                rail->fault);
    }
}

/* Returns false if it has refused. */
static bool check_live(cv_rdma_pipe *pipe)
{
    if (live_rails(pipe))
        return true;
    warn_of_dead_rails(pipe, "cannot be set up");
    refuse(pipe, pipe->rails[pipe->rail_count - 1].fault);
    return false;
}

static void describe_rails(cv_rdma_pipe *pipe)
{
    uint8_t body[CV_NOTE_BYTES - 8];
    cv_writer writer = cv_writer_of(body, sizeof body);
    cv_rdma_put_endpoints(pipe, &writer);
    cv_rdma_say(pipe, CV_NOTE_ENDPOINTS, body, writer.used);
}

/* A probe fills a frame, so that it also finds a path whose MTU is too small. */
static void probe(cv_rdma_pipe *pipe)
{
    CV_EACH_RAIL (rail, pipe) {
        for (int i = pipe->link->thunderbolt ? UNRELIABLE_PROBES : 1; i > 0 && rail->live; i--)
            cv_rail_send_chit(rail, CV_RDMA_FRAME);
    }
    cv_rdma_say(pipe, CV_NOTE_PROBED, NULL, 0);
}

static void grant_claim(cv_rdma_pipe *pipe, cv_rdma_pipe *booking)
{
    cv_rdma_claim(pipe, booking);
    uint8_t body[CV_IDENTITY_BYTES];
    cv_writer writer = cv_writer_of(body, sizeof body);
    cv_rdma_put_identity(pipe->link, &writer);
    pipe->phase = CV_PHASE_PAIRED;
    cv_rdma_say(pipe, CV_NOTE_BOOKED, body, writer.used);
    probe(pipe);
}

static void answer_offer(cv_rdma_pipe *pipe)
{
    cv_rdma_pipe *booking = cv_rdma_find_booking(pipe);
    if (cv_rdma_is_early(pipe)) {
        pipe->phase = CV_PHASE_EARLY;
    } else if (booking) {
        grant_claim(pipe, booking);
    } else if (build_rails(pipe, CV_MAX_CABLES) && check_live(pipe)) {
        pipe->phase = CV_PHASE_ANSWERED;
        describe_rails(pipe);
    }
}

static bool on_offer(cv_rdma_pipe *pipe, cv_reader *body)
{
    if (cv_get_u8(body) != VERSION) {
        refuse(pipe, "it runs another version of Covey");
        return true;
    }
    bool thunderbolt = cv_get_u8(body);
    pipe->lane = cv_get_u8(body);
    pipe->token = cv_get_u64(body);
    cv_rdma_get_identity(pipe, body);
    if (body->failed || pipe->lane >= CV_LANES || pipe->token == 0)
        return false;
    if (thunderbolt != pipe->link->thunderbolt)
        refuse(pipe, "only one of the two has a device file");
    else
        answer_offer(pipe);
    return true;
}

static bool on_booked(cv_rdma_pipe *pipe, cv_reader *body)
{
    cv_rdma_get_identity(pipe, body);
    if (body->failed)
        return false;
    cv_rdma_pipe *booking = cv_rdma_find_booking(pipe);
    if (!booking || booking->phase != CV_PHASE_CONFIRMED) {
        cv_rdma_fail_setup(pipe, CV_CLOSE_BROKEN, "this rank's booking lapsed");
        return true;
    }
    cv_rdma_claim(pipe, booking);
    pipe->phase = CV_PHASE_PAIRED;
    return true;
}

static bool on_endpoints(cv_rdma_pipe *pipe, cv_reader *body)
{
    cv_endpoint far[CV_MAX_CABLES];
    int count = cv_rdma_get_endpoints(pipe, body, far);
    if (count == 0 || (!pipe->dialled && count > pipe->rail_count))
        return false;
    if (pipe->dialled && !build_rails(pipe, count))
        return true;
    cv_rdma_connect_rails(pipe, far, count);
    if (!check_live(pipe))
        return true;
    pipe->phase = CV_PHASE_PAIRED;
    if (pipe->dialled)
        describe_rails(pipe);
    else
        probe(pipe);
    return true;
}

bool cv_rdma_on_setup_note(cv_rdma_pipe *pipe, cv_note type, cv_reader *body)
{
    cv_phase phase = pipe->phase;
    char why[sizeof pipe->detail];
    switch (type) {
    case CV_NOTE_OFFER:
        return phase == CV_PHASE_LISTENING && on_offer(pipe, body);
    case CV_NOTE_ENDPOINTS:
        return (phase == CV_PHASE_OFFERED || phase == CV_PHASE_ANSWERED) &&
               on_endpoints(pipe, body);
    case CV_NOTE_BOOKED:
        return phase == CV_PHASE_OFFERED && on_booked(pipe, body);
    case CV_NOTE_PROBED:
        if (phase != CV_PHASE_PAIRED)
            return false;
        pipe->phase = CV_PHASE_HARKING;
        pipe->harking_until = cv_clock_now() + HARKING_TIME;
        if (pipe->dialled)
            probe(pipe);
        return true;
    case CV_NOTE_HEARD:
        pipe->peer_heard = cv_get_u8(body);
        return !body->failed && (phase == CV_PHASE_HARKING || phase == CV_PHASE_HEARD);
    case CV_NOTE_REFUSAL:
        cv_get_text(body, why, sizeof why);
        cv_rdma_pipe_fail(pipe, CV_CLOSE_BROKEN, "it answered: %s", why);
        return true;
    default:
        return false;
    }
}

/* It does without the booking rather than let the dialler run out of time. */
static bool stop_being_early(cv_rdma_pipe *pipe)
{
    if (cv_rdma_is_early(pipe)) {
        if (pipe->link->now < pipe->made_at + pipe->link->config.handshake_limit / 2)
            return false;
        cv_rdma_pipe_close(cv_rdma_find_booking(pipe));
    }
    answer_offer(pipe);
    return true;
}

static void drop_silent(cv_rail *rail)
{
    cv_rail_drop(rail, "nothing gets through between %s here and %s on rank %d: check that %s",
                 rail->port->name.text, rail->far_name.text, rail->pipe->peer_rank,
                 rail->pipe->link->thunderbolt ? "a cable joins just these two"
                                               : "they are on one network");
}

static bool stop_harking(cv_rdma_pipe *pipe)
{
    CV_EACH_RAIL (rail, pipe) {
        if (rail->live && !rail->heard && pipe->link->now < pipe->harking_until)
            return false;
    }
    CV_EACH_RAIL (rail, pipe) {
        if (rail->live && !rail->heard)
            drop_silent(rail);
    }
    uint8_t heard = (uint8_t)live_rails(pipe);
    /* Already now, since a dialler that learns of it hangs up at once. */
    if (!heard)
        warn_of_dead_rails(pipe, "cannot be set up");
    pipe->phase = CV_PHASE_HEARD;
    cv_rdma_say(pipe, CV_NOTE_HEARD, &heard, sizeof heard);
    return true;
}

static void open_pipe(cv_rdma_pipe *pipe)
{
    for (int i = 0; i < pipe->rail_count; i++) {
        if (pipe->rails[i].live && !(pipe->peer_heard >> i & 1))
            drop_silent(&pipe->rails[i]);
    }
    if (!check_live(pipe))
        return;
    warn_of_dead_rails(pipe, "does without a cable");
    pipe->phase = CV_PHASE_OPEN;
    cv_link *link = &pipe->link->base;
    link->events->opened(link->owner, &pipe->base);
}

bool cv_rdma_advance_setup(cv_rdma_pipe *pipe)
{
    if (pipe->phase == CV_PHASE_EARLY && stop_being_early(pipe))
        return true;
    if (pipe->phase == CV_PHASE_HARKING && stop_harking(pipe))
        return true;
    if (pipe->phase == CV_PHASE_HEARD && pipe->peer_heard >= 0) {
        open_pipe(pipe);
        return true;
    }
    if (pipe->link->now < pipe->deadline)
        return false;
    cv_rdma_fail_setup(pipe, CV_CLOSE_BROKEN, "no answer");
    return true;
}
