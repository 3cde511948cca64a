#include "sim/outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "reduce/reduce.h"
#include "sim/blocks.h"
#include "sim/values.h"

static _Noreturn void fail_call(const sim_world *world, const sim_call *call, const char *fault,
                                const char *detail)
{
    sim_fail(world, "item %" PRIu64 " on rank %d %s%s", call->item->id, call->rank, fault, detail);
}

static bool mentions(const cv_error *error, int rank)
{
    char name[24];
    snprintf(name, sizeof name, "rank %d ", rank);
    return strstr(error->text, name);
}

static bool blames_rightly(const sim_process *process, const cv_error *error)
{
    const sim_world *world = process->world;
    if (error->status == COVEY_ERR_ABORTED)
        return process->life == SIM_LEAVING;
    /* The two ranks that differ cannot tell which of them is wrong. */
    if (error->status == COVEY_ERR_MISMATCH)
        return mentions(error, world->culprit);
    /* A rank whose own formation failed has gone without a goodbye, and is lost in its turn. */
    if (error->rank >= 0 && world->processes[error->rank].gave_up)
        return true;
    return error->rank == world->culprit;
}

static void judge_failure(sim_process *process, sim_call *call, const cv_error *error)
{
    sim_world *world = process->world;
    world->counters[SIM_FAILED_CALLS]++;
    call->undelivered = strstr(error->text, "was not delivered");
    if (call->retried & SIM_MAY(error->status)) {
        if (error->rank != call->peer)
            fail_call(world, call, "does not blame its peer: ", error->text);
        process->retry = call;
    } else if (!(call->allowed & SIM_MAY(error->status))) {
        fail_call(world, call, "failed: ", error->text);
    } else if (!blames_rightly(process, error)) {
        fail_call(world, call, "blames the wrong rank: ", error->text);
    }
}

static void check_input_intact(sim_world *world, const sim_call *call, const uint8_t *in)
{
    size_t bytes = call->signature.count * cv_dtype_size(call->signature.dtype);
    if (call->in_place || bytes == 0 || sim_has_blocks(call))
        return;
    uint8_t *original = malloc(bytes);
    sim_fill_input(call, original);
    if (memcmp(original, in, bytes) != 0)
        fail_call(world, call, "changed its input", "");
    free(original);
}

static void count_algorithms(const sim_process *process)
{
    sim_world *world = process->world;
    if (world->forced[0] && process->job->world.board)
        world->counters[world->forced[0]]++;
    if (world->forced[1] && cv_job_spans_hosts(process->job))
        world->counters[world->forced[1]]++;
}

static void judge_result(sim_process *process, sim_call *call, const uint8_t *out)
{
    sim_world *world = process->world;
    const sim_item *item = call->item;
    if (sim_has_blocks(call)) {
        if (!sim_blocks_are_right(call, out))
            fail_call(world, call, "has a wrong result of ",
                      cv_collective_name(call->signature.kind));
        return;
    }
    size_t count = call->signature.count, wrong = sim_find_wrong(call, out);
    if (wrong < count)
        sim_fail(world, "item %" PRIu64 " on rank %d is wrong at element %zu of %zu", item->id,
                 call->rank, wrong, count);
    if (item->rounds) {
        call->digest = sim_digest(out, count * cv_dtype_size(call->signature.dtype));
        world->counters[SIM_ROUNDED]++;
    }
    for (const sim_call *other = item->calls; other < item->calls + item->call_count; other++) {
        if (!other->started)
            fail_call(world, call, "ended before every rank had started it", "");
        if (other->ended && other->status == COVEY_OK && other->digest != call->digest)
            fail_call(world, call, "has other bits than another rank", "");
    }
    if (count > 0)
        count_algorithms(process);
}

static void judge_reception(sim_world *world, sim_call *call, bool truncated, const uint8_t *out,
                            const covey_envelope *envelope)
{
    if (envelope->peer != call->peer || envelope->tag != call->item->tag ||
        truncated != (envelope->bytes > call->bytes))
        fail_call(world, call, "has a wrong envelope", "");
    for (size_t i = envelope->bytes; i < call->bytes; i++) {
        if (out[i] != SIM_UNTOUCHED)
            fail_call(world, call, "wrote past the end of its message", "");
    }
    call->received = envelope->bytes;
    call->digest = sim_digest(out, cv_min(call->received, call->bytes));
    world->counters[SIM_TRUNCATED] += truncated;
    world->counters[SIM_TO_SELF] += call->peer == call->rank;
}

void sim_judge_call(sim_process *process, sim_call *call, const cv_error *error, const uint8_t *in,
                    const uint8_t *out, const covey_envelope *envelope)
{
    sim_world *world = process->world;
    bool truncated = call->kind == SIM_RECEIVE && error->status == COVEY_ERR_TRUNCATED;
    call->ended = true;
    call->status = truncated ? COVEY_OK : error->status;
    sim_note(process, "item %" PRIu64 " ends: %s", call->item->id,
             error->status == COVEY_OK ? "ok" : error->text);
    if (call->kind == SIM_COLLECTIVE)
        check_input_intact(world, call, in);

    if (call->status != COVEY_OK)
        judge_failure(process, call, error);
    else if (!(call->allowed & SIM_MAY(COVEY_OK)))
        fail_call(world, call, "succeeded, but had to fail", "");
    else if (call->kind == SIM_COLLECTIVE)
        judge_result(process, call, out);
    else if (call->kind == SIM_RECEIVE)
        judge_reception(world, call, truncated, out, envelope);
    sim_trace(world, cv_hash_word(call->digest, error->status));
}

void sim_judge_formation(sim_process *process, const cv_error *error)
{
    sim_world *world = process->world;
    sim_note(process, "formation ends: %s", error->status == COVEY_OK ? "ok" : error->text);
    if (error->status == COVEY_OK)
        return;
    world->counters[SIM_FAILED_FORMATIONS]++;
    if (!world->may_not_form)
        sim_fail(world, "rank %d did not form: %s", process->rank, error->text);
    if (world->culprit >= 0 && process->rank != world->culprit && !blames_rightly(process, error))
        sim_fail(world, "rank %d blames the wrong rank: %s", process->rank, error->text);
}

void sim_judge_leave(sim_process *process, const cv_error *error)
{
    if (error->status != COVEY_OK && !blames_rightly(process, error))
        sim_fail(process->world, "rank %d could not leave: %s", process->rank, error->text);
}

/* ---- Deliveries ------------------------------------------------------------------------------ */

static bool same_stream(const sim_item *a, const sim_item *b)
{
    return !sim_is_collective(b) && a->tag == b->tag && a->calls[0].rank == b->calls[0].rank &&
           a->calls[0].peer == b->calls[0].peer;
}

static bool succeeded(const sim_call *call)
{
    return call->ended && call->status == COVEY_OK;
}

static bool got(const sim_call *receive, const sim_call *send)
{
    size_t bytes = cv_min(send->bytes, receive->bytes);
    if (!send->started || receive->received != send->bytes || (send->undelivered && bytes > 0))
        return false;
    uint8_t *sent = malloc(bytes + 1);
    sim_fill_message(send->item, sent, bytes);
    bool same = sim_digest(sent, bytes) == receive->digest;
    free(sent);
    return same;
}

/* Whether a send that succeeded binds the job to deliver it. */
static bool is_owed(const sim_world *world, const sim_call *send)
{
    return succeeded(send) && send->peer != world->culprit && !world->may_not_form &&
           !(world->culprit_is_lost && send->rank == world->culprit);
}

/* A send that failed may have been withdrawn, and a receive that failed may have used one up. */
static void check_stream(sim_world *world, sim_item **items, size_t count)
{
    size_t next = 0, failed_receives = 0;
    for (size_t i = 0; i < count; i++) {
        const sim_call *receive = &items[i]->calls[1];
        if (!succeeded(receive)) {
            failed_receives++;
            continue;
        }
        for (; next < count && !got(receive, &items[next]->calls[0]); next++) {
            const sim_call *send = &items[next]->calls[0];
            if (succeeded(send) && (is_owed(world, send) || failed_receives-- == 0))
                fail_call(world, receive, "did not get the next message", "");
        }
        if (next++ == count)
            fail_call(world, receive, "got a message that was not delivered to it", "");
    }
    for (; next < count; next++) {
        if (is_owed(world, &items[next]->calls[0]))
            fail_call(world, &items[next]->calls[0], "was sent, but never received", "");
    }
}

void sim_check_deliveries(sim_world *world)
{
    sim_item **stream = calloc(world->item_count + 1, sizeof(sim_item *));
    bool *checked = calloc(world->item_count + 1, sizeof *checked);
    for (size_t first = 0; first < world->item_count; first++) {
        if (checked[first] || sim_is_collective(world->items[first]))
            continue;
        size_t count = 0;
        for (size_t i = first; i < world->item_count; i++) {
            if (same_stream(world->items[first], world->items[i])) {
                checked[i] = true;
                stream[count++] = world->items[i];
            }
        }
        check_stream(world, stream, count);
    }
    free(checked);
    free(stream);
}
