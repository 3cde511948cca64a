#include "engine/engine.h"

#include <stdlib.h>

#include "engine/conn.h"
#include "engine/deathwatch.h"
#include "engine/dial.h"
#include "engine/group.h"
#include "engine/heap.h"
#include "engine/peer.h"
#include "engine/relay.h"
#include "engine/request.h"

void cv_engine_init(cv_engine *engine, const cv_settings *settings, const cv_log *log,
                    cv_link *const links[CV_LINK_KINDS], const cv_engine_hooks *hooks, cv_time now)
{
    *engine = (cv_engine){
        .settings = settings, .log = log, .hooks = hooks, .now = now, .next_tick = CV_NEVER};
    engine->kernels = cv_kernels_best();
    cv_list_init(&engine->mailbox.arrived);
    cv_list_init(&engine->mailbox.wildcards);
    cv_list_init(&engine->mailbox.probes);
    cv_list_init(&engine->peers);
    cv_list_init(&engine->conns);
    cv_list_init(&engine->closed_conns);
    cv_list_init(&engine->dials);
    cv_list_init(&engine->flows_to_flush);
    cv_list_init(&engine->borrowed);
    cv_list_init(&engine->groups);
    cv_list_init(&engine->tasks);
    cv_list_init(&engine->requests);
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        engine->links[kind] = links[kind];
        if (links[kind]) {
            links[kind]->events = &cv_conn_link_events;
            links[kind]->owner = engine;
        }
    }
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        if (links[kind] && links[kind]->ops->mount)
            links[kind]->ops->mount(links[kind]);
    }
}

void cv_engine_destroy(cv_engine *engine)
{
    cv_relay_destroy(engine);
    for (cv_list *node; (node = cv_list_pop(&engine->peers));)
        cv_peer_destroy(CV_CONTAINER(node, cv_peer, node));
    CV_LIST_EACH (node, &engine->conns)
        cv_conn_close(CV_CONTAINER(node, cv_conn, node));
    cv_conns_sweep(engine);
    cv_heap_destroy(engine);
    for (int kind = CV_LINK_KINDS; kind-- > 0;) {
        if (engine->links[kind])
            engine->links[kind]->ops->destroy(engine->links[kind]);
    }
    cv_pool_drain(&engine->pool);
    free(engine->peer_at);
    free(engine->view);
    free(engine->roster);
}

covey_status cv_engine_set_roster(cv_engine *engine, cv_card *roster, uint32_t size,
                                  uint64_t job_id, cv_error *error)
{
    engine->peer_at = calloc(size, sizeof(cv_peer *));
    engine->view = calloc(size, sizeof *engine->view);
    if (!engine->peer_at || !engine->view) {
        free(roster);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the table of peers");
    }
    for (uint32_t index = 0; index < size; index++) {
        engine->view[index] = roster[index].place = index;
        roster[index].in_world |= !engine->joining;
    }
    engine->self.place = engine->self.member.index;
    engine->roster = roster;
    engine->size = engine->view_size = engine->next_id = size;
    engine->job_id = job_id;
    return COVEY_OK;
}

static bool grow_roster(cv_engine *engine)
{
    size_t size = (size_t)engine->size + 1;
    cv_peer **peer_at = realloc(engine->peer_at, size * sizeof(cv_peer *));
    if (!peer_at)
        return false;
    engine->peer_at = peer_at;
    uint32_t *view = realloc(engine->view, size * sizeof *view);
    if (!view)
        return false;
    engine->view = view;
    cv_card *roster = realloc(engine->roster, size * sizeof *roster);
    if (!roster)
        return false;
    engine->roster = roster;

    for (uint32_t index = 0; index < engine->size; index++) {
        if (peer_at[index])
            peer_at[index]->card = &roster[index];
    }
    peer_at[engine->size++] = NULL;
    return true;
}

static void vacate(cv_peer *peer)
{
    cv_engine *engine = peer->engine;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, peer->card->rank, "%s has left the job",
                 cv_card_name(peer->card).text);
    cv_peer_drop(peer, CV_PEER_LEFT, &why);
    if (engine->on_vacate)
        engine->on_vacate(engine->on_call_context, peer);
    engine->peer_at[peer->card->member.index] = NULL;
    cv_list_remove(&peer->node);
    cv_peer_destroy(peer);
}

covey_status cv_engine_enrol(cv_engine *engine, const cv_card *card, cv_error *error)
{
    uint32_t index = card->member.index;
    if (index == engine->size && !grow_roster(engine))
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory for the roster");
    if (engine->peer_at[index])
        vacate(engine->peer_at[index]);
    engine->roster[index] = *card;
    return COVEY_OK;
}

uint32_t cv_engine_find(const cv_engine *engine, uint64_t id)
{
    if (id < engine->size && engine->roster[id].member.incarnation == id)
        return (uint32_t)id;
    for (uint32_t index = 0; index < engine->size; index++) {
        if (engine->roster[index].member.incarnation == id)
            return index;
    }
    return CV_NO_INDEX;
}

CV_APART static bool flush(cv_engine *engine)
{
    bool moved = !cv_list_empty(&engine->flows_to_flush);
    if (moved) {
        /* A flow with more to write lists itself again, behind this mark, for the next round. */
        cv_list mark;
        cv_list_append(&engine->flows_to_flush, &mark);
        for (cv_list *node; (node = cv_list_pop(&engine->flows_to_flush)) != &mark;)
            cv_flow_flush(CV_CONTAINER(node, cv_flow, flush_node));
    }
    if (engine->links_to_flush) {
        engine->links_to_flush = false;
        for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
            cv_link *link = engine->links[kind];
            if (link && link->ops->flush)
                link->ops->flush(link);
        }
    }
    return moved;
}

bool cv_engine_flush(cv_engine *engine)
{
    return (engine->links_to_flush || !cv_list_empty(&engine->flows_to_flush)) && flush(engine);
}

bool cv_engine_poll(cv_engine *engine)
{
    bool moved = false;
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        cv_link *link = engine->links[kind];
        if (link)
            moved |= link->ops->poll(link, engine->now + engine->frozen_for);
    }
    moved |= cv_engine_advance(engine);
    if (engine->watched_board)
        moved |= cv_deathwatch_poll(engine);
    if (CV_UNLIKELY(!cv_list_empty(&engine->closed_conns)))
        cv_conns_sweep(engine);
    return moved;
}

bool cv_engine_poll_shared(cv_engine *engine)
{
    cv_link *link = engine->links[CV_LINK_SHM];
    bool moved = link && link->ops->poll(link, engine->now + engine->frozen_for);
    return cv_engine_advance(engine) || moved;
}

bool cv_engine_advance(cv_engine *engine)
{
    bool moved = false;
    CV_LIST_EACH (node, &engine->tasks) {
        cv_task *task = CV_CONTAINER(node, cv_task, node);
        moved |= task->advance(task);
    }
    engine->strides += moved;
    return cv_engine_flush(engine) || moved;
}

static void tick(cv_engine *engine)
{
    engine->next_tick = CV_NEVER;
    if (engine->starved && engine->fatal.status == COVEY_OK) {
        cv_error why;
        cv_error_set(&why, COVEY_ERR_RESOURCE, engine->self.rank, "%s ran out of memory",
                     cv_card_name(&engine->self).text);
        cv_engine_fail(engine, &why);
    }
    cv_conns_tick(engine);
    cv_dials_tick(engine);
    CV_LIST_EACH (node, &engine->peers)
        cv_peer_tick(CV_CONTAINER(node, cv_peer, node));
    cv_relay_tick(engine);
    cv_requests_tick(engine);
    engine->hooks->tick(engine);
}

bool cv_engine_set_time(cv_engine *engine, cv_time time)
{
    cv_time now = time - engine->frozen_for;
    /* What ends a sleep asks for ticks by the stale `now`, so they look overdue but are not. */
    cv_time expected = cv_max(cv_max(engine->next_tick, engine->asleep_until), engine->now);
    cv_time latest = cv_deadline(expected, engine->settings->dead_after / 4);
    engine->asleep_until = 0;
    if (now > latest) {
        engine->frozen_for += now - latest;
        now = latest;
    }
    engine->now = now;
    if (now < engine->next_tick)
        return false;
    tick(engine);
    return true;
}

cv_time cv_engine_prepare_sleep(cv_engine *engine)
{
    if (!cv_list_empty(&engine->flows_to_flush) || engine->links_to_flush)
        return 0;
    CV_LIST_EACH (node, &engine->tasks) {
        cv_task *task = CV_CONTAINER(node, cv_task, node);
        if (task->prepare_sleep && !task->prepare_sleep(task))
            return 0;
    }
    cv_time deadline = engine->asleep_until = engine->next_tick;
    if (deadline != CV_NEVER)
        deadline += engine->frozen_for;
    for (int kind = 0; kind < CV_LINK_KINDS; kind++) {
        cv_link *link = engine->links[kind];
        if (link)
            deadline = cv_min(deadline, link->ops->prepare_sleep(link));
    }
    return deadline;
}

void cv_engine_fail(cv_engine *engine, const cv_error *why)
{
    if (engine->fatal.status != COVEY_OK)
        return;
    engine->fatal = *why;
    cv_log_write(engine->log, COVEY_LOG_ERROR, "%s", why->text);
    /* News of a break that blames this rank can travel ahead of its eviction. */
    CV_LIST_EACH (node, &engine->groups) {
        cv_group_break(cv_group_at(node), 0, why);
        cv_group_at(node)->cause = cv_group_at(node)->abort_cause = *why;
    }
    CV_LIST_EACH (node, &engine->peers)
        cv_peer_drop(CV_CONTAINER(node, cv_peer, node), CV_PEER_LOST, why);
    cv_engine_tick_at(engine, engine->now);
}

void cv_engine_out_of_memory(cv_engine *engine)
{
    engine->starved = true;
    cv_engine_tick_at(engine, engine->now);
}
