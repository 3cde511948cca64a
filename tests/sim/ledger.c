#include <inttypes.h>
#include <stdlib.h>

#include "sim/saga.h"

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

void sim_ledger_enter(sim_process *process, const char *what, uint64_t key, uint64_t value)
{
    sim_world *world = process->world;
    sim_saga *saga = world->saga;
    key = cv_hash_bytes(key, what, strlen(what));
    sim_trace(world, cv_hash_word(key, value));
    size_t at = saga->entry_count;
    while (at > 0 && saga->ledger[at - 1].key != key)
        at--;
    if (at == 0) {
        saga->ledger = realloc(saga->ledger, (saga->entry_count + 1) * sizeof *saga->ledger);
        saga->ledger[saga->entry_count] = (sim_entry){key, value, 0};
        at = ++saga->entry_count;
    }
    sim_entry *entry = &saga->ledger[at - 1];
    if (entry->value != value) {
        int holder = find_holder(world, entry);
        if (holder != COVEY_NO_PEER)
            sim_fail(world, "ranks %d and %d differ on %s", holder, process->rank, what);
        *entry = (sim_entry){key, value, 0};
    }
    entry->holders |= (uint64_t)1 << process->rank;
}

static sim_process *process_of(const cv_job *job)
{
    return CV_CONTAINER(job->engine.settings, sim_process, settings);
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
