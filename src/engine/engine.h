/*
 * One rank's state machine: its links, peers, requests and timers.
 *
 * The engine has no thread, lock, socket or clock. Its driver serialises every call, feeds it the
 * time with cv_engine_set_time, and turns it with cv_engine_poll; so the same code runs under real
 * threads and in the one-thread simulator. Every header in this folder assumes that driver.
 */
#ifndef CV_ENGINE_ENGINE_H
#define CV_ENGINE_ENGINE_H

#include "base/list.h"
#include "base/log.h"
#include "base/pool.h"
#include "engine/card.h"
#include "engine/journal.h"
#include "link/link.h"
#include "reduce/reduce.h"

typedef struct cv_arrival cv_arrival;
typedef struct cv_board cv_board;
typedef struct cv_conn cv_conn;
typedef struct cv_engine cv_engine;
typedef struct cv_group cv_group;
typedef struct cv_heap cv_heap;
typedef struct cv_peer cv_peer;
typedef struct cv_relay cv_relay;

/* How long something that is not urgent may wait for a tick. */
#define CV_TICK_DELAY (10 * CV_MILLISECOND)

#define CV_GROUP_BUCKETS 128

#define CV_NO_INDEX UINT32_MAX

/* Why this rank takes a peer for gone. */
typedef enum cv_doubt {
    CV_TRUSTED,
    CV_SILENT,
    CV_REFUSING, /* nothing listens where it did */
    CV_FAULTY    /* it takes no data, or breaks the protocol */
} cv_doubt;

/* What the engine leaves to the membership layer. */
typedef struct cv_engine_hooks {
    /* A connection opened with something other than HELLO. The hook takes it over or ends it. */
    void (*guest)(cv_engine *engine, cv_conn *conn, const cv_arrival *join);

    /* A frame about members or communicators. Returns whether it was well formed. */
    bool (*notice)(cv_engine *engine, cv_peer *peer, const cv_arrival *notice);

    /* `peer` seems to be gone. The hook suspects it or drops it; if it is faulty, drops it. */
    void (*unreachable)(cv_engine *engine, cv_peer *peer, cv_doubt doubt, const cv_error *why);

    void (*wrong_key)(cv_engine *engine, const cv_address *caller);
    void (*fetched)(cv_engine *engine, uint64_t label, cv_segment *segment, const char *detail);

    /* A message from `peer` was dropped, because this rank has closed the communicator `id`. */
    void (*stray)(cv_engine *engine, cv_peer *peer, uint64_t id);

    /* The end of every tick. */
    void (*tick)(cv_engine *engine);
} cv_engine_hooks;

/* Work that is polled for as long as it is listed. */
typedef struct cv_task {
    cv_list node;

    /* Does a bounded amount, and returns whether it did any. It may unlist its own task. */
    bool (*advance)(struct cv_task *task);

    /* Optional: arranges to be woken. Returns false if there is work already. */
    bool (*prepare_sleep)(struct cv_task *task);
} cv_task;

/* What the matching of users' messages keeps across peers. Each list is in order. */
typedef struct cv_mailbox {
    cv_list arrived;   /* every message that waits for a receive */
    cv_list wildcards; /* receives from any peer, without a message */
    cv_list probes;
    uint64_t postings; /* counts the receives that have had to wait */
} cv_mailbox;

struct cv_engine {
    const cv_settings *settings;
    const cv_log *log;
    const cv_engine_hooks *hooks;
    cv_link *links[CV_LINK_KINDS]; /* NULL where this rank has none */
    cv_pool pool;
    const cv_kernels *kernels;
    const struct cv_message *latest_message; /* NULL once it has ended */
    cv_mailbox mailbox;

    /* Optional: a message of CV_TRAFFIC_CALLS now waits for a receive. It must start no transfer.
     */
    void (*on_call)(void *context, cv_peer *peer);
    /* Optional: `peer`, long dropped, is about to be freed, because a joiner takes its slot. */
    void (*on_vacate)(void *context, cv_peer *peer);
    void *on_call_context;

    /* Set by formation, and changed by decrees. A member's index is its slot in the roster, which a
     * joiner may take after it has gone; its incarnation is its id, which none does. */
    cv_card self;
    cv_card *roster; /* NULL until the cards are in; it moves when it grows */
    uint32_t size;
    uint32_t *view; /* the members' indices in order, those of the world first */
    uint32_t view_size;
    uint32_t next_id;
    bool joining; /* it waits for a roster, which the members may have already */
    uint64_t job_id;
    bool placed; /* every card's `leader` is settled, so routes can be worked out */

    cv_peer **peer_at; /* by member index; NULL until there is something to say or hear */
    cv_list peers;
    cv_list conns, closed_conns;
    cv_list dials;
    cv_relay *relay;         /* NULL until a pipe has to go through other members */
    cv_heap *heap;           /* NULL until covey_alloc */
    cv_list borrowed;        /* other ranks' slabs: see loan.h */
    cv_board *watched_board; /* see deathwatch.h */
    cv_list flows_to_flush;
    bool links_to_flush;
    cv_list groups;
    cv_group *group_at[CV_GROUP_BUCKETS]; /* the same, in chains by id */
    cv_list tasks;
    cv_list requests;
    size_t request_count;
    uint64_t strides; /* counts progress on data, as opposed to heartbeats and the like */
    uint64_t signals; /* counts the events that a waiting thread may care about */

    /* Where ranks outnumber cores, the driver says which core it is on (else 0), and a wait says if
     * it needs only ranks on other cores: then giving this one up would gain nothing. */
    uint32_t core;
    bool awaits_other_cores;

    /* `now` leaves out the time for which this process was frozen, so that it does not wake up and
     * blame others for its own absence. It may be stale between ticks: timers start in a tick. */
    cv_time now;
    cv_time frozen_for;
    cv_time next_tick;
    cv_time asleep_until; /* the next tick as of the last sleep; 0 once the time has been read */

    bool leaving;   /* nothing new may start, and the leave keeps the only deadline */
    bool left;      /* the goodbyes are over, so it must meet nobody who would expect one */
    bool starved;   /* memory ran out; the next tick makes that fatal */
    cv_error fatal; /* why this rank can do nothing more, or COVEY_OK */

    cv_journal journal;
};

/* Takes the links over, and destroys them in the end. The rest must outlive the engine. */
void cv_engine_init(cv_engine *engine, const cv_settings *settings, const cv_log *log,
                    cv_link *const links[CV_LINK_KINDS], const cv_engine_hooks *hooks, cv_time now);

/* No request or group may be left. */
void cv_engine_destroy(cv_engine *engine);

/* Takes over `roster`, an allocated array of `size` cards, even if it fails. All are in the view,
 * in that order. */
CV_MUST_USE covey_status cv_engine_set_roster(cv_engine *engine, cv_card *roster, uint32_t size,
                                              uint64_t job_id, cv_error *error);

/* Puts `card` in its slot, which is that of a member long gone, or else the next. */
CV_MUST_USE covey_status cv_engine_enrol(cv_engine *engine, const cv_card *card, cv_error *error);

/* The index of the member with that id, even one that has gone, or CV_NO_INDEX. */
uint32_t cv_engine_find(const cv_engine *engine, uint64_t id);

/* Three depths of one turn, each of which includes the next and returns whether anything moved:
 * read from the links, advance the tasks, write what is queued. */
bool cv_engine_poll(cv_engine *engine);
bool cv_engine_advance(cv_engine *engine);
bool cv_engine_flush(cv_engine *engine);

/* For a turn that has read neither the sockets nor the clock, when only shared memory has news. */
bool cv_engine_poll_shared(cv_engine *engine);

/* Gives the driver's time, freshly read, and runs a tick if one is due. Returns whether it did. */
bool cv_engine_set_time(cv_engine *engine, cv_time time);

/* Asks to be woken for new work, and returns the driver's time by which the engine must be turned
 * again: 0 if it has work now. */
cv_time cv_engine_prepare_sleep(cv_engine *engine);

/* Ends this rank's part in the job: every peer is dropped and every request fails with `why`. */
void cv_engine_fail(cv_engine *engine, const cv_error *why);

/* The same, for when a frame that must be sent or kept finds no memory. It takes effect in the
 * next tick, so it is safe anywhere. */
void cv_engine_out_of_memory(cv_engine *engine);

/* A tick forgets all such wishes, so whoever still has a timer renews it in each tick. */
static inline void cv_engine_tick_at(cv_engine *engine, cv_time when)
{
    engine->next_tick = cv_min(engine->next_tick, when);
}

static inline void cv_engine_tick_soon(cv_engine *engine)
{
    cv_engine_tick_at(engine, engine->now + CV_TICK_DELAY);
}

/* For use in a tick: whether `deadline` has passed. If not, a tick will come when it does. */
static inline bool cv_engine_due(cv_engine *engine, cv_time deadline)
{
    if (engine->now >= deadline)
        return true;
    cv_engine_tick_at(engine, deadline);
    return false;
}

/* Whether a tick is wanted at once, or a connection is being set up, which takes the poller. */
static inline bool cv_engine_is_pressed(const cv_engine *engine)
{
    return engine->next_tick <= engine->now || !cv_list_empty(&engine->dials);
}

static inline void cv_task_list(cv_engine *engine, cv_task *task)
{
    if (cv_list_empty(&task->node))
        cv_list_append(&engine->tasks, &task->node);
}

#endif
