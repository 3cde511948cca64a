#include <inttypes.h>
#include <stdlib.h>

#include "sim/saga.h"

#define A_WORLD "a world"

static bool runs(const sim_process *process)
{
    return process->job && process->life != SIM_LEAVING &&
           process->job->engine.fatal.status == COVEY_OK;
}

/* What only the dead have known binds nobody: a quorum of everyone else cannot learn of it. */
static int find_holder(const sim_world *world, const sim_entry *entry)
{
    for (int rank = 0; rank < world->size; rank++) {
        if ((entry->holders >> rank & 1) &&
            (runs(&world->processes[rank]) || (world->saga->finished >> rank & 1)))
            return rank;
    }
    return COVEY_NO_PEER;
}

static sim_entry *find_entry(const sim_saga *saga, uint64_t key)
{
    for (size_t at = saga->entry_count; at-- > 0;) {
        if (saga->ledger[at].key == key)
            return &saga->ledger[at];
    }
    return NULL;
}

void sim_ledger_enter(sim_process *process, const char *what, uint64_t key, uint64_t value)
{
    sim_world *world = process->world;
    sim_saga *saga = world->saga;
    key = cv_hash_bytes(key, what, strlen(what));
    sim_trace(world, cv_hash_word(key, value));
    sim_entry *entry = find_entry(saga, key);
    if (!entry) {
        saga->ledger = realloc(saga->ledger, (saga->entry_count + 1) * sizeof *saga->ledger);
        entry = &saga->ledger[saga->entry_count++];
        *entry = (sim_entry){key, value, 0, world->now};
    }
    if (entry->value != value) {
        int holder = find_holder(world, entry);
        if (holder != COVEY_NO_PEER)
            sim_fail(world, "ranks %d and %d differ on %s", holder, process->rank, what);
        *entry = (sim_entry){key, value, 0, world->now};
    }
    entry->holders |= (uint64_t)1 << process->rank;
}

static sim_process *process_of(const cv_job *job)
{
    return CV_CONTAINER(job->engine.settings, sim_process, settings);
}

void sim_ledger_note_world(sim_process *process, uint64_t world_id)
{
    sim_ledger_enter(process, A_WORLD, world_id, 0);
}

void sim_ledger_note_view(cv_job *job)
{
    const cv_engine *engine = &job->engine;
    sim_process *process = process_of(job);
    uint64_t members = 0;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        const cv_card *card = &engine->roster[engine->view[place]];
        members += cv_hash_word(card->nonce, card->member.incarnation);
        process->world->counters[SIM_REUSED_SLOTS] += card->member.incarnation > card->member.index;
    }
    sim_note(process, "epoch %" PRIu64 " has %u members", job->epoch, engine->view_size);
    sim_ledger_enter(process, "the members of an epoch", job->epoch, members);
    sim_ledger_note_world(process, job->world_id);
}

void sim_ledger_check_failure(const sim_process *process, uint64_t world_id, const cv_error *why)
{
    const sim_saga *saga = process->world->saga;
    const sim_entry *entry = find_entry(saga, cv_hash_bytes(world_id, A_WORLD, strlen(A_WORLD)));
    bool is_loss = why->status == COVEY_ERR_PEER_LOST || why->status == COVEY_ERR_EVICTED;
    if (saga->kinds == SIM_WITH_BLACKOUT && saga->troubled && is_loss && entry &&
        entry->entered_at >= saga->quiet_at)
        sim_fail(process->world, "rank %d has a world from after the blackout, yet: %s",
                 process->rank, why->text);
}

void sim_ledger_check_stranded(const sim_process *process, const cv_error *why)
{
    const sim_world *world = process->world;
    const cv_engine *engine = &process->job->engine;
    uint32_t running = 0, in_world = 0;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        const cv_card *card = &engine->roster[engine->view[place]];
        const sim_process *member = &world->processes[card->host.pid - SIM_FIRST_PID];
        /* One that has missed the decree which admitted this process cannot be told by it. */
        bool counts = runs(member) && member->frozen_until <= world->now &&
                      member->job->engine.next_id > engine->self.member.incarnation;
        running += counts;
        in_world += counts && card->in_world;
    }
    bool is_quorum = 2 * running > engine->view_size || engine->self.terms.quorum == CV_QUORUM_ANY;
    /* On a sparse topology, the dead may have been the only way between the living. */
    bool connected =
        world->settings.topology.shape == CV_SHAPE_MESH || running + 1 >= engine->view_size;
    if (is_quorum && connected && in_world >= engine->self.terms.min_size)
        sim_fail(world, "rank %d makes no progress, though %u of %u members run: %s", process->rank,
                 running, engine->view_size, why->text);
}
