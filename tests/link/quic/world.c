#include "link/quic/world.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/clock.h"

quic_world world;

bool chance(unsigned percent)
{
    return rng_below(&world.generator, 100) < percent;
}

cv_time cv_clock_now(void)
{
    return world.now;
}

void cv_clock_sleep(cv_time duration)
{
    world.now += duration;
}

static int fail_with(int code)
{
    errno = code;
    return -1;
}

int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    if (level == IPPROTO_UDP && world.kernel.lacks_offload)
        return fail_with(ENOPROTOOPT);
    return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    bool is_run = message->msg_iov->iov_len > CV_QUIC_PACKET_BYTES;
    world.kernel.runs += is_run;
    world.now += world.kernel.byte_time * message->msg_iov->iov_len;
    if (fd == world.kernel.muted)
        return (ssize_t)message->msg_iov->iov_len;
    if (is_run && world.kernel.refuses_runs)
        return fail_with(EIO);
    if (chance(world.kernel.blockage)) {
        world.kernel.blocks++;
        return fail_with(EAGAIN);
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}

static void send_more(cv_pipe *pipe)
{
    end *self = pipe->user;
    while (self->sent < self->to_send) {
        size_t at = self->sent % PATTERN_BYTES;
        size_t length = 1 + rng_below(&world.generator, PATTERN_BYTES - at);
        struct iovec piece = {world.pattern + at, cv_min(length, self->to_send - self->sent)};
        size_t taken = pipe->link->ops->write(pipe, &piece, 1);
        self->sent += taken;
        if (taken < piece.iov_len)
            return;
    }
}

static end *new_end(cv_pipe *pipe, size_t to_send)
{
    assert_true(world.end_count < CV_COUNT_OF(world.ends));
    end *self = &world.ends[world.end_count++];
    *self = (end){.pipe = pipe, .to_send = to_send};
    pipe->user = self;
    return self;
}

static void on_opened(void *owner, cv_pipe *pipe)
{
    node *host = owner;
    if (!pipe->user)
        host->accepted = new_end(pipe, host->answer);
    ((end *)pipe->user)->opened = true;
    send_more(pipe);
}

static void on_received(cv_pipe *pipe, const void *bytes, size_t length)
{
    end *self = pipe->user;
    assert_false(self->closed);
    for (size_t done = 0, part; done < length; done += part, self->received += part) {
        size_t at = self->received % PATTERN_BYTES;
        part = cv_min(length - done, PATTERN_BYTES - at);
        assert_true(memcmp((const uint8_t *)bytes + done, world.pattern + at, part) == 0);
    }
}

static void on_closed(cv_pipe *pipe, cv_close_reason reason, const char *detail)
{
    end *self = pipe->user;
    assert_false(self->closed);
    assert_true(strlen(detail) > 0);
    self->closed = true;
    self->reason = reason;
}

static void on_wrong_key(void *owner, const cv_address *caller)
{
    (void)owner;
    fail_msg("%s was taken for a caller with another key", cv_address_format(caller).text);
}

covey_status try_start(node *host, uint16_t port, cv_error *error)
{
    static const cv_key key = {.secret = "thirty-two bytes for these tests"};
    static const cv_log log = {0};
    static const cv_link_events events = {.opened = on_opened,
                                          .received = on_received,
                                          .writable = send_more,
                                          .closed = on_closed,
                                          .wrong_key = on_wrong_key};
    if (!host->poller)
        CV_TRY(cv_poller_create(&host->poller, error));
    cv_link_config config = {host->poller, &key, &log, port, HANDSHAKE_LIMIT};
    CV_TRY(cv_quic_create(&config, &host->link, error));
    host->link->events = &events;
    host->link->owner = host;
    return COVEY_OK;
}

void start(node *host)
{
    cv_error error;
    if (try_start(host, 0, &error) != COVEY_OK)
        fail_msg("%s", error.text);
}

void destroy(node *host)
{
    if (host->link)
        host->link->ops->destroy(host->link);
    host->link = NULL;
}

cv_quic_link *inside(const node *host)
{
    return CV_CONTAINER(host->link, cv_quic_link, link);
}

cv_quic_connection *only_connection(const node *host)
{
    return CV_CONTAINER(inside(host)->connections.next, cv_quic_connection, in_link);
}

void vanish(node *host)
{
    world.kernel.muted = inside(host)->udp.fd;
    destroy(host);
    world.kernel.muted = 0;
}

cv_address address_of(const node *host)
{
    return cv_address_loopback(CV_FAMILY_IPV4, host->link->address.port);
}

void step(void)
{
    node *hosts[] = {&world.a, &world.b, &world.c};
    cv_time due = world.now + 100 * CV_MILLISECOND;
    bool worked = false;
    for (size_t i = 0; i < CV_COUNT_OF(hosts); i++) {
        cv_link *link = hosts[i]->link;
        if (!link || hosts[i]->stopped)
            continue;
        worked |= cv_poller_dispatch(hosts[i]->poller);
        worked |= link->ops->poll(link, world.now);
        link->ops->flush(link);
        due = cv_min(due, link->ops->prepare_sleep(link));
    }
    worked |= udp_relay_step(&world.relay);
    world.now = cv_max(world.now + 50 * CV_MICROSECOND, worked ? 0 : due) + world.lag;
}

void run_for(cv_time duration)
{
    for (cv_time stop = world.now + duration; world.now < stop;)
        step();
}

end *dial(node *host, cv_address address, cv_lane lane, size_t to_send)
{
    cv_pipe *pipe;
    cv_error error;
    assert_int_equal(host->link->ops->dial(host->link, &address, lane, &pipe, &error), COVEY_OK);
    return new_end(pipe, to_send);
}

void say(end *self, size_t bytes)
{
    assert_false(self->closed);
    self->to_send += bytes;
    send_more(self->pipe);
}

void hang_up(end *self)
{
    self->pipe->link->ops->close(self->pipe);
    self->closed = true;
}

end *open_pipe(cv_address address, cv_lane lane, end **far)
{
    world.b.accepted = NULL;
    end *near = dial(&world.a, address, lane, 1);
    run_until(world.b.accepted, HANDSHAKE_LIMIT);
    *far = world.b.accepted;
    run_for(200 * CV_MILLISECOND);
    return near;
}

void exchange(cv_address address, size_t bytes)
{
    size_t first = world.end_count;
    world.b.answer = bytes;
    for (int lane = 0; lane < CV_LANES; lane++)
        dial(&world.a, address, (cv_lane)lane, bytes);
    for (size_t i = first; i < first + (size_t)2 * CV_LANES; i++) {
        run_until(world.ends[i].received >= bytes || world.ends[i].closed, 600 * CV_SECOND);
        assert_int_equal(world.ends[i].received, bytes);
    }
    world.b.answer = 0;
}

int set_up(void **state)
{
    (void)state;
    memset(&world, 0, sizeof world);
    world.now = CV_SECOND;
    world.generator.seed = 1;
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        world.pattern[i] = (uint8_t)rng_next(&world.generator);
    start(&world.a);
    start(&world.b);
    udp_relay_start(&world.relay, address_of(&world.b));
    return 0;
}

int tear_down(void **state)
{
    (void)state;
    node *hosts[] = {&world.a, &world.b, &world.c};
    for (size_t i = 0; i < CV_COUNT_OF(hosts); i++) {
        destroy(hosts[i]);
        if (hosts[i]->poller)
            cv_poller_destroy(hosts[i]->poller);
    }
    udp_relay_stop(&world.relay);
    return 0;
}
