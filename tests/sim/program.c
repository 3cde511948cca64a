#include "sim/program.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/transfer.h"
#include "reduce/reduce.h"

#define MOST_LAG 6
#define TAGS 3

/* Doubles an array whenever its length reaches a power of two. */
static void *with_room(void *array, size_t length, size_t element)
{
    return length & (length - 1) ? array : realloc(array, cv_max(1, 2 * length) * element);
}

static void add(sim_program *program, int rank, sim_action action)
{
    sim_process *process = &program->world->processes[rank];
    process->actions = with_room(process->actions, process->action_count, sizeof action);
    action.order = process->action_count;
    process->actions[process->action_count++] = action;
}

void sim_program_add(sim_program *program, int rank, sim_action_kind kind, uint64_t amount)
{
    add(program, rank, (sim_action){.place = program->place, .kind = kind, .amount = amount});
}

void sim_program_add_anywhere(sim_program *program, int rank, sim_action_kind kind, uint64_t amount)
{
    uint64_t place = 1 + sim_below(program->world, program->place + MOST_LAG);
    add(program, rank, (sim_action){.place = place, .kind = kind, .amount = amount});
}

void sim_program_begin(sim_program *program, sim_world *world)
{
    *program = (sim_program){.world = world, .longest_pause = 300 * CV_MILLISECOND};
    for (int rank = 0; rank < world->size; rank++) {
        for (size_t i = 0; i < sizeof program->lag[rank]; i++)
            program->lag[rank][i] = (uint8_t)sim_below(world, MOST_LAG + 1);
    }
}

static sim_item *create_item(sim_world *world, int call_count)
{
    sim_item *item = calloc(1, sizeof *item + (size_t)call_count * sizeof(sim_call));
    item->id = world->item_count;
    item->call_count = call_count;
    world->items = with_room(world->items, world->item_count, sizeof(sim_item *));
    return world->items[world->item_count++] = item;
}

static void add_call(sim_program *program, sim_item *item, sim_call *call)
{
    size_t stream = call->kind == SIM_COLLECTIVE
                        ? 0
                        : 1 + item->tag % TAGS + (call->kind == SIM_RECEIVE ? TAGS : 0);
    call->item = item;
    call->allowed = SIM_MAY(COVEY_OK);
    uint64_t place = program->place + program->lag[call->rank][stream];
    add(program, call->rank, (sim_action){.place = place, .kind = SIM_START, .call = call});
    if (sim_one_in(program->world, 3)) {
        place = program->place + MOST_LAG + 1 + sim_below(program->world, MOST_LAG);
        add(program, call->rank, (sim_action){.place = place, .kind = SIM_WAIT, .call = call});
    }
}

static sim_item *add_collective(sim_program *program, cv_signature signature)
{
    sim_world *world = program->world;
    sim_item *item = create_item(world, world->size);
    for (int rank = 0; rank < world->size; rank++) {
        item->calls[rank] =
            (sim_call){.kind = SIM_COLLECTIVE,
                       .rank = rank,
                       .signature = signature,
                       .in_place = signature.kind == CV_ALLREDUCE && sim_one_in(world, 2)};
        add_call(program, item, &item->calls[rank]);
    }
    program->place++;
    return item;
}

/* One either side of where eager frames, segments, slots and slices end. */
static size_t near_boundary(sim_world *world, size_t element)
{
    size_t segment = world->settings.segment, size = (size_t)world->size;
    const size_t boundaries[] = {32,          segment / 8, segment / 2,        segment,
                                 2 * segment, 4 * segment, size * segment / 2, size * segment};
    return SIM_PICK(world, boundaries) / element + sim_below(world, 3) - 1;
}

static size_t pick_count(sim_world *world, size_t element)
{
    static const size_t primes[] = {2, 3, 7, 13, 31, 67, 127, 251};
    size_t segments = world->size > 9 || world->settings.segment > 4096 ? 6 : 40;
    switch (sim_below(world, 8)) {
    case 0:
        return sim_below(world, 2);
    case 1:
        return sim_below(world, (uint64_t)world->size);
    case 2:
        return SIM_PICK(world, primes);
    case 3:
        return sim_below(world, segments * world->settings.segment / element);
    default:
        return near_boundary(world, element);
    }
}

sim_item *sim_program_add_allreduce(sim_program *program)
{
    static const covey_dtype dtypes[] = {COVEY_U8,  COVEY_I16, COVEY_I32, COVEY_U32,
                                         COVEY_I64, COVEY_F32, COVEY_F32, COVEY_F64};
    static const covey_op ops[] = {COVEY_SUM, COVEY_SUM,  COVEY_MIN, COVEY_MAX,
                                   COVEY_AVG, COVEY_PROD, COVEY_BXOR};
    sim_world *world = program->world;
    cv_signature signature = {.kind = CV_ALLREDUCE, .dtype = (uint8_t)SIM_PICK(world, dtypes)};
    bool floats = signature.dtype >= COVEY_F32;
    signature.op = (uint8_t)ops[sim_below(world, CV_COUNT_OF(ops) - (floats ? 2 : 0))];
    signature.count = pick_count(world, cv_dtype_size(signature.dtype));
    sim_item *item = add_collective(program, signature);
    item->rounds = floats && signature.op == COVEY_SUM && sim_one_in(world, 2);
    return item;
}

static sim_item *add_blocks(sim_program *program, unsigned kind, size_t count, uint64_t root)
{
    bool rooted = kind == CV_BROADCAST || kind == CV_REDUCE || kind >= CV_GATHER;
    return add_collective(program, (cv_signature){.kind = (uint8_t)kind,
                                                  .count = count,
                                                  .root = rooted ? (uint32_t)root : 0,
                                                  .dtype = COVEY_U32,
                                                  .op = COVEY_SUM});
}

sim_item *sim_program_add_blocks(sim_program *program)
{
    sim_world *world = program->world;
    uint64_t size = (uint64_t)world->size;
    unsigned kind = CV_BROADCAST + (unsigned)sim_below(world, CV_SCATTER - CV_BROADCAST + 1);
    size_t count = pick_count(world, sizeof(uint32_t));
    if (kind >= CV_REDUCE_SCATTER)
        count = (count + size - 1) / size;
    return add_blocks(program, kind, count, sim_below(world, size));
}

sim_item *sim_program_add_barrier(sim_program *program)
{
    return add_collective(program, (cv_signature){.kind = CV_BARRIER});
}

static sim_item *add_message(sim_program *program, int from, int to, uint64_t tag, size_t bytes)
{
    sim_item *item = create_item(program->world, 2);
    item->tag = tag;
    item->calls[0] = (sim_call){.kind = SIM_SEND, .rank = from, .peer = to, .bytes = bytes};
    item->calls[1] = (sim_call){.kind = SIM_RECEIVE, .rank = to, .peer = from, .bytes = bytes};
    add_call(program, item, &item->calls[0]);
    add_call(program, item, &item->calls[1]);
    return item;
}

sim_item *sim_program_add_message(sim_program *program, int from, int to, uint64_t tag,
                                  size_t bytes)
{
    sim_item *item = add_message(program, from, to, tag, bytes);
    program->place++;
    return item;
}

static int any_rank(sim_world *world)
{
    return (int)sim_below(world, (uint64_t)world->size);
}

static void add_conversation(sim_program *program)
{
    sim_world *world = program->world;
    int from = any_rank(world), to = any_rank(world);
    for (uint64_t left = sim_up_to(world, 8); left > 0; left--) {
        uint64_t tag = sim_below(world, TAGS);
        size_t bytes = pick_count(world, 1);
        sim_call *receive = &add_message(program, from, to, tag, bytes)->calls[1];
        if (sim_one_in(world, 4))
            receive->bytes = sim_one_in(world, 4) ? 0 : sim_below(world, 2 * bytes + 1);
    }
    program->place++;
}

void sim_program_add_mix(sim_program *program, int count)
{
    sim_world *world = program->world;
    for (int i = 0; i < count; i++) {
        uint64_t choice = sim_below(world, 10);
        if (choice < 2)
            sim_program_add_allreduce(program);
        else if (choice < 4 || choice == 9)
            sim_program_add_blocks(program);
        else if (choice < 5)
            sim_program_add_barrier(program);
        else
            add_conversation(program);
        if (sim_one_in(world, 3)) {
            cv_time pause = sim_up_to(world, program->longest_pause / 1000) * 1000;
            sim_program_add(program, any_rank(world), SIM_PAUSE, pause);
        }
    }
}

void sim_program_add_fence(sim_program *program)
{
    program->place += 2 * MOST_LAG + 1;
    for (int rank = 0; rank < program->world->size; rank++)
        sim_program_add(program, rank, SIM_WAIT_FOR_ALL, 0);
}

void sim_program_add_flood(sim_program *program)
{
    sim_world *world = program->world;
    int from = any_rank(world), to = any_rank(world);
    size_t longest = cv_min(world->settings.segment, 256);
    size_t count = cv_credit_window(CV_TRAFFIC_MESSAGES) / CV_MESSAGE_COST + 50;
    sim_program_add_fence(program);
    sim_program_add(program, to, SIM_PAUSE, CV_SECOND);
    for (size_t i = 0; i < count; i++)
        add_message(program, from, to, 0, sim_up_to(world, longest) - 1);
    sim_program_add_fence(program);
}

void sim_program_add_stampede(sim_program *program)
{
    static const unsigned kinds[] = {CV_BROADCAST, CV_REDUCE, CV_SCAN, CV_GATHER, CV_SCATTER};
    sim_world *world = program->world;
    unsigned kind = SIM_PICK(world, kinds);
    uint64_t root = (uint64_t)any_rank(world), most = sim_up_to(world, 16);
    sim_program_add(program, any_rank(world), SIM_PAUSE, CV_SECOND);
    for (int i = 0; i < CV_FEED_ROUNDS + 50; i++)
        add_blocks(program, kind, sim_up_to(world, most), root);
}

static int compare_actions(const void *left, const void *right)
{
    const sim_action *a = left, *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void sim_program_end(sim_program *program)
{
    sim_program_add_fence(program);
    for (int rank = 0; rank < program->world->size; rank++) {
        sim_process *process = &program->world->processes[rank];
        qsort(process->actions, process->action_count, sizeof(sim_action), compare_actions);
    }
}

void sim_program_free(sim_world *world)
{
    for (size_t i = 0; i < world->item_count; i++) {
        free(world->items[i]->expected);
        free(world->items[i]);
    }
    free(world->items);
    for (int rank = 0; rank < world->size; rank++)
        free(world->processes[rank].actions);
}
