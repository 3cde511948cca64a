/* The fake shared-memory link's segments and nudges. */
#include <stdlib.h>

#include "os/tripwire.h"
#include "sim/fake_link.h"

#define LONGEST_DELAY (200 * CV_MICROSECOND)

struct fake_memory {
    uint64_t label;
    int holders;
    cv_segment segment;
};

/* One process's view, freed on its own so that the sanitizer sees a use after release. */
typedef struct mapping {
    cv_segment segment;
    fake_memory *memory;
} mapping;

static cv_time soon(sim_world *world)
{
    return world->now + sim_up_to(world, LONGEST_DELAY);
}

static void let_go(fake_memory *memory)
{
    if (memory && --memory->holders == 0) {
        free(memory->segment.base);
        free(memory);
    }
}

static cv_segment *map(sim_world *world, fake_memory *memory)
{
    mapping *view = malloc(sizeof *view);
    *view = (mapping){memory->segment, memory};
    world->mappings++;
    return &view->segment;
}

static void answer(fake_link *fetcher, fake_memory *memory)
{
    if (memory && memory->label == fetcher->fetch.label &&
        memory->segment.bytes == fetcher->fetch.bytes) {
        memory->holders++;
        fetcher->fetch.granted = memory;
    }
    fetcher->fetch.owner = NULL;
    fetcher->fetch.ends_at = soon(fetcher->process->world);
    sim_wake(fetcher->process, fetcher->fetch.ends_at);
}

static void answer_all(fake_link *owner, fake_memory *memory)
{
    sim_world *world = owner->process->world;
    for (int rank = 0; rank < world->size; rank++) {
        cv_link *link = world->processes[rank].links[CV_LINK_SHM];
        if (link && fake_link_of(link)->fetch.owner == owner)
            answer(fake_link_of(link), memory);
    }
}

static covey_status publish(cv_link *visible, uint64_t label, size_t bytes, cv_segment **segment,
                            cv_error *error)
{
    fake_link *link = fake_link_of(visible);
    sim_world *world = link->process->world;
    if (link->process->cannot_map) {
        world->counters[SIM_UNMAPPED]++;
        /* A link has no way to tell those who fetch, so they may wait out their limit. */
        sim_stir(world, fake_handshake_deadline(world));
        return cv_fail(error, COVEY_ERR_RESOURCE, "no room for a segment");
    }
    fake_memory *memory = malloc(sizeof *memory);
    *memory = (fake_memory){.label = label, .holders = 1, .segment.bytes = bytes};
    if (!(memory->segment.base = aligned_alloc(CV_CACHE_LINE, bytes)))
        sim_fail(world, "no memory for a segment");
    memset(memory->segment.base, 0, bytes);
    link->published = memory;
    *segment = map(world, memory);
    answer_all(link, memory);
    return COVEY_OK;
}

static void retract(cv_link *visible, cv_segment *segment)
{
    fake_link *link = fake_link_of(visible);
    if (link->published == CV_CONTAINER(segment, mapping, segment)->memory)
        link->published = NULL;
}

static covey_status fetch(cv_link *visible, const cv_address *address, uint64_t label, size_t bytes,
                          cv_error *error)
{
    fake_link *link = fake_link_of(visible), *owner = fake_link_find(link, address);
    sim_world *world = link->process->world;
    bool cannot_map = link->process->cannot_map;
    world->counters[SIM_UNMAPPED] += cannot_map;
    if (cannot_map && sim_one_in(world, 2))
        return cv_fail(error, COVEY_ERR_RESOURCE, "no descriptor for a segment");

    link->fetch.owner = owner;
    link->fetch.label = label;
    link->fetch.bytes = bytes;
    link->fetch.ends_at = fake_handshake_deadline(world);
    if (!owner || cannot_map)
        answer(link, NULL);
    else if (owner->published)
        answer(link, owner->published);
    return COVEY_OK;
}

static void release(cv_link *link, cv_segment *segment)
{
    mapping *view = CV_CONTAINER(segment, mapping, segment);
    retract(link, segment);
    let_go(view->memory);
    free(view);
    fake_link_of(link)->process->world->mappings--;
}

static void nudge(cv_link *link, const cv_address *address)
{
    fake_link *sleeper = fake_link_find(fake_link_of(link), address);
    if (!sleeper)
        return;
    sim_process *process = sleeper->process;
    process->world->counters[SIM_NUDGES]++;
    process->nudged = true;
    sleeper->nudge_at = cv_min(sleeper->nudge_at, soon(process->world));
    sim_wake(process, sleeper->nudge_at);
}

/* A process that has gone unties only because the simulator tidies up after it. Its tripwire is
 * tripped, unless its system has none. */
static void tie(cv_link *visible, _Atomic uint32_t *word)
{
    fake_link *link = fake_link_of(visible);
    sim_world *world = link->process->world;
    if (link->tripwire && link->process->life == SIM_GONE && !sim_one_in(world, 3)) {
        *link->tripwire = CV_TRIPPED;
        world->counters[SIM_TRIPPED_WIRES]++;
    }
    link->tripwire = word;
}

const cv_sharing_ops fake_sharing_ops = {.publish = publish,
                                         .retract = retract,
                                         .fetch = fetch,
                                         .release = release,
                                         .nudge = nudge,
                                         .tie = tie};

bool fake_sharing_poll(fake_link *link)
{
    sim_world *world = link->process->world;
    bool nudged = link->nudge_at <= world->now;
    if (nudged)
        link->nudge_at = CV_NEVER;
    if (link->fetch.ends_at > world->now)
        return nudged;

    cv_segment *segment = link->fetch.granted ? map(world, link->fetch.granted) : NULL;
    link->fetch.owner = NULL;
    link->fetch.granted = NULL;
    link->fetch.ends_at = CV_NEVER;
    link->link.events->fetched(link->link.owner, link->fetch.label, segment,
                               segment ? "" : "the segment did not come");
    return true;
}

void fake_sharing_destroy(fake_link *link)
{
    answer_all(link, NULL);
    let_go(link->fetch.granted);
}
