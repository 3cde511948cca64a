/*
 * A test double of every kind of link, in virtual time. It does all that link.h lets a link do to
 * its user, as often as the world's weather says, and checks that the user keeps its side.
 */
#ifndef TESTS_SIM_FAKE_LINK_H
#define TESTS_SIM_FAKE_LINK_H

#include "sim/world.h"

typedef struct fake_memory fake_memory;

typedef struct fake_link {
    cv_link link;
    sim_process *process;
    cv_list ends;

    /* Sharing. A rank publishes or fetches one segment at a time. */
    fake_memory *published;
    struct {
        struct fake_link *owner; /* while it waits for that one to publish */
        uint64_t label;
        size_t bytes;
        fake_memory *granted;
        cv_time ends_at;
    } fetch;
    cv_time nudge_at;
    _Atomic uint32_t *tripwire;
} fake_link;

cv_link *fake_link_create(sim_process *process, cv_link_kind kind);

cv_address fake_host_address(int host, uint16_t port);

/* On every host, it leads to that host itself. */
cv_address fake_bridge_address(uint16_t port);

/* The link that `address` leads to from `caller`, or NULL. */
fake_link *fake_link_find(const fake_link *caller, const cv_address *address);

/* fake_sharing.c */
extern const cv_sharing_ops fake_sharing_ops;
bool fake_sharing_poll(fake_link *link);
void fake_sharing_destroy(fake_link *link);

/* When a handshake that starts now is given up, as in covey_init's links. */
static inline cv_time fake_handshake_deadline(const sim_world *world)
{
    return world->now + cv_min(world->settings.timeout, 10 * CV_SECOND);
}

static inline fake_link *fake_link_of(cv_link *link)
{
    return CV_CONTAINER(link, fake_link, link);
}

#endif
