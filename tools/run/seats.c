#include "run/seats.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "clock.h"
#include "run/port.h"
#include "run/ssh.h"

#define LOOPBACK "127.0.0.1"

/* One host's run of seats, and what its agent says of them. */
typedef struct survey {
    seat *seats;
    int ports;
    ssh_session session;
    char address[HOST_NAME_CAPACITY]; /* at which ssh reached it */
    char caller[HOST_NAME_CAPACITY];  /* and whence, as it sees that */
} survey;

static void set_endpoint(seat *at, const char *address)
{
    snprintf(at->endpoint, sizeof at->endpoint, strchr(address, ':') ? "[%s]:%d" : "%s:%d", address,
             at->port);
}

/* The reservations last as long as this process. */
static bool find_here(const launch_plan *plan, seat *seats, uint64_t random)
{
    for (int rank = 0; rank < (plan->min_size ? plan->size : 1); rank++) {
        int reservation;
        if ((seats[rank].port = port_reserve(random + (uint64_t)rank, &reservation)) < 0) {
            cli_fail("cannot find a free port: %s", strerror(errno));
            return false;
        }
        set_endpoint(&seats[rank], LOOPBACK);
    }
    return true;
}

static bool read_answer(survey *self, const launch_plan *plan)
{
    tunnel *wire = &self->session.tunnel;
    tunnel_frame frame;
    double deadline = clock_seconds() + plan->host_timeout;
    bool answered;
    while (!(answered = tunnel_next(wire, &frame)) && wire->in >= 0 && clock_seconds() < deadline)
        tunnel_wait(wire, NULL, 0, deadline);

    const char *connection = answered && frame.type == TUNNEL_SURVEY ? tunnel_take(&frame) : NULL;
    bool ok = connection;
    if (ok)
        sscanf(connection, "%63s %*s %63s", self->caller, self->address);
    for (int i = 0; ok && i < self->ports; i++) {
        double port = tunnel_take_number(&frame);
        if ((ok = port >= 1 && port <= UINT16_MAX))
            self->seats[i].port = (int)port;
    }
    if (!ok)
        cli_fail("%s did not name a free port", self->session.host->name);
    return ok;
}

static bool ask_together(survey *surveys, int count, const launch_plan *plan)
{
    int opened = 0;
    for (; opened < count; opened++) {
        survey *next = &surveys[opened];
        if (!ssh_open(&next->session, plan, next->seats->host))
            break;
        tunnel_put_number(&next->session.tunnel, next->ports);
        tunnel_send(&next->session.tunnel, TUNNEL_SURVEY);
    }
    bool ok = opened == count;
    for (survey *each = surveys; each < surveys + opened; each++) {
        ok = ok && ssh_await_agent(&each->session, plan) && read_answer(each, plan);
        ssh_close(&each->session, false);
    }
    return ok;
}

static bool is_routable(const char *address)
{
    return address[0] && strncmp(address, "127.", 4) != 0 && strcmp(address, "::1") != 0 &&
           !strchr(address, '%');
}

/* A name for ssh may be an alias, or resolve differently on each host; so it comes last. */
static const char *address_of(const survey *asked, const survey *all, int count, int host_count)
{
    const host *which = asked->seats->host;
    if (which->address[0])
        return which->address;
    if (host_count == 1)
        return LOOPBACK;
    if (host_is_local(which)) {
        for (int i = 0; i < count; i++)
            if (!host_is_local(all[i].seats->host) && is_routable(all[i].caller))
                return all[i].caller;
        return LOOPBACK;
    }
    const char *user_end = strchr(which->name, '@');
    return is_routable(asked->address) ? asked->address : user_end ? user_end + 1 : which->name;
}

/* Rank 0's host, or every host of an elastic job; and one that can tell this machine's address. */
static int plan_surveys(const launch_plan *plan, seat *seats, survey *surveys)
{
    int count = 0;
    bool has_remote = false;
    for (int rank = 0; rank < plan->size; rank++) {
        bool is_new = rank == 0 || seats[rank].host != seats[rank - 1].host;
        bool needs_port = rank == 0 || plan->min_size;
        bool is_remote = !host_is_local(seats[rank].host);
        if (is_new && (needs_port || (is_remote && !has_remote)))
            surveys[count++].seats = &seats[rank];
        if (needs_port)
            surveys[count - 1].ports++;
        has_remote |= is_remote;
    }
    return count;
}

static void assign_hosts(const launch_plan *plan, seat *seats)
{
    for (int rank = 0; rank < plan->size; rank++) {
        const host *which = &plan->hosts->at[hosts_index_of_rank(plan->hosts, plan->size, rank)];
        int first = 0, earlier = 0;
        while (strcmp(plan->hosts->at[first].name, which->name) != 0)
            first++;
        for (int other = 0; other < rank; other++)
            earlier += seats[other].login_lane / SSH_LOGINS_AT_ONCE == first;
        seats[rank].host = which;
        seats[rank].login_lane = first * SSH_LOGINS_AT_ONCE + earlier % SSH_LOGINS_AT_ONCE;
    }
}

static bool find_on_hosts(const launch_plan *plan, seat *seats)
{
    survey *surveys = calloc((size_t)plan->hosts->count, sizeof *surveys);
    if (!surveys)
        return !cli_fail("out of memory");
    assign_hosts(plan, seats);
    int count = plan_surveys(plan, seats, surveys);
    bool ok = true;
    for (int done = 0; ok && done < count; done += SSH_LOGINS_AT_ONCE)
        ok = ask_together(surveys + done,
                          count - done < SSH_LOGINS_AT_ONCE ? count - done : SSH_LOGINS_AT_ONCE,
                          plan);
    for (const survey *each = surveys; ok && each < surveys + count; each++)
        for (int i = 0; i < each->ports; i++)
            set_endpoint(&each->seats[i], address_of(each, surveys, count, plan->hosts->count));
    free(surveys);
    return ok;
}

seat *seats_find(const launch_plan *plan, uint64_t random)
{
    seat *seats = calloc((size_t)plan->size, sizeof *seats);
    if (!seats)
        cli_fail("out of memory");
    else if (plan->hosts ? find_on_hosts(plan, seats) : find_here(plan, seats, random))
        return seats;
    free(seats);
    return NULL;
}
