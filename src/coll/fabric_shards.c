/*
 * The part within a host. The fabric only moves bytes, and the adapter's kernels reduce them, so
 * every type and operation gives the bits that the host's arithmetic would.
 */
#include "coll/fabric_shards.h"

#include <stdlib.h>

#define SLICE_SEGMENTS 32
#define LONGEST_SLICE (8 * CV_MIB)

/* A slice's box, and its inbox, which holds under twice as much. */
#define SLICES_PER_BERTH 3

#define EVERY_SEAT (-1)
#define NO_SEAT (-2)

size_t cv_fabric_slice_bytes(const cv_layout *layout)
{
    return cv_min(SLICE_SEGMENTS * layout->segment, LONGEST_SLICE);
}

size_t cv_fabric_memory_bytes(const cv_layout *layout)
{
    return (size_t)CV_FABRIC_WINDOW * SLICES_PER_BERTH * cv_fabric_slice_bytes(layout);
}

/* ---- Where things are ------------------------------------------------------------------------ */

static size_t bytes_of(const cv_shards *slice, size_t count)
{
    return count * slice->plan->element;
}

static covey_piece in_box(const cv_shards *slice, int shard)
{
    cv_range range = cv_shard_range(slice, shard);
    return (covey_piece){slice->box + bytes_of(slice, range.first), bytes_of(slice, range.count)};
}

static uint8_t *in_inbox(const cv_shards *slice, int shard, int from)
{
    const cv_layout *layout = slice->layout;
    int index = shard / layout->seats * (layout->seats - 1) + from - (from > layout->seat);
    return slice->inbox + (size_t)index * slice->stride;
}

/* The slice's part of block `index`; there is only block 0 in a buffer that has no others. */
static uint8_t *in_buffer(const cv_shards *slice, const cv_buffer *buffer, int index)
{
    size_t before = (size_t)index * slice->call->signature.count;
    return cv_buffer_at(buffer, bytes_of(slice, before + slice->part.first));
}

static uint8_t *block_in(const cv_shards *slice, uint8_t *shard, int host)
{
    return shard + bytes_of(slice, (size_t)host * slice->part.count);
}

/* ---- Steps ----------------------------------------------------------------------------------- */

/* Of the slice's part of one buffer or block. */
static void copy_part(const cv_shards *slice, covey_queue queue, void *to, const void *from)
{
    cv_plan_device_copy(slice->plan, queue, to, from, bytes_of(slice, slice->part.count));
    cv_plan_settle(slice->plan);
}

static void copy_buffer(const cv_shards *slice, const cv_buffer *buffer, cv_way way)
{
    const cv_layout *layout = slice->layout;
    for (int rank = 0; rank < (slice->blocks ? layout->size : 1); rank++) {
        uint8_t *outside = in_buffer(slice, buffer, rank);
        uint8_t *inside =
            block_in(slice, in_box(slice, layout->seat_of[rank]).data, layout->host_of[rank]);
        cv_plan_device_copy(slice->plan, COVEY_QUEUE_WITHIN, way == CV_INWARD ? inside : outside,
                            way == CV_INWARD ? outside : inside,
                            bytes_of(slice, slice->part.count));
    }
    cv_plan_settle(slice->plan);
}

/* Between each shard's carrier and the seat `only`, or every seat, except the seat `but`. */
static void exchange(const cv_shards *slice, cv_way way, int only, int but)
{
    const cv_layout *layout = slice->layout;
    cv_order *order = slice->orders[way];
    order->count = 0;
    for (int shard = 0; shard < layout->most_seats; shard++) {
        int carrier = shard % layout->seats;
        covey_piece piece = in_box(slice, shard);
        for (int seat = 0; seat < layout->seats && piece.bytes > 0; seat++) {
            if (seat == carrier || seat == but || (only != EVERY_SEAT && seat != only))
                continue;
            covey_move move = {piece.data, piece.bytes, carrier, way == CV_INWARD};
            if (carrier == layout->seat) {
                move = (covey_move){piece.data, piece.bytes, seat, way == CV_OUTWARD};
                if (way == CV_INWARD && only == EVERY_SEAT)
                    move.data = in_inbox(slice, shard, seat);
            }
            if (carrier == layout->seat || seat == layout->seat)
                order->moves[order->count++] = move;
        }
    }
    cv_plan_exchange(slice->plan, way, order);
}

static void reduce_on_host(const cv_shards *slice)
{
    const cv_layout *layout = slice->layout;
    copy_buffer(slice, &slice->call->send, CV_INWARD);
    exchange(slice, CV_INWARD, EVERY_SEAT, NO_SEAT);
    for (int shard = layout->seat; shard < layout->most_seats; shard += layout->seats) {
        void *total = in_box(slice, shard).data;
        size_t count = cv_shard_range(slice, shard).count;
        for (int seat = 0; seat < layout->seats; seat++) {
            if (seat != layout->seat)
                cv_plan_device_reduce(slice->plan, total, in_inbox(slice, shard, seat), count);
        }
        if (layout->hosts == 1 && slice->call->signature.op == COVEY_AVG)
            cv_plan_device_divide(slice->plan, total, count);
    }
    cv_plan_settle(slice->plan);
}

static void copy_carried(const cv_shards *slice, covey_queue queue)
{
    for (int shard = slice->layout->seat; shard < slice->layout->most_seats;
         shard += slice->layout->seats) {
        covey_piece piece = in_box(slice, shard);
        void *mirror = cv_shard_in_room(slice, shard);
        bool down = queue == COVEY_QUEUE_TO_HOST;
        cv_plan_device_copy(slice->plan, queue, down ? mirror : piece.data,
                            down ? piece.data : mirror, piece.bytes);
    }
    cv_plan_settle(slice->plan);
}

static void cross(const cv_shards *slice, bool fetch, bool store)
{
    if (slice->layout->hosts == 1)
        return;
    if (fetch)
        copy_carried(slice, COVEY_QUEUE_TO_HOST);
    cv_shards_cross(slice);
    if (store)
        copy_carried(slice, COVEY_QUEUE_TO_DEVICE);
}

/* ---- The collectives ------------------------------------------------------------------------- */

/* The root's seat, if it is on this host. */
static int seat_of_root(const cv_shards *slice)
{
    const cv_layout *layout = slice->layout;
    int root = cv_signature_root(&slice->call->signature);
    return layout->host_of[root] == layout->host ? layout->seat_of[root] : NO_SEAT;
}

static void plan_reduce(const cv_shards *slice, int to)
{
    reduce_on_host(slice);
    cross(slice, true, to != NO_SEAT);
    exchange(slice, CV_OUTWARD, to, NO_SEAT);
    if (to == EVERY_SEAT || to == slice->layout->seat)
        copy_buffer(slice, &slice->call->recv, CV_OUTWARD);
}

static void plan_broadcast(const cv_shards *slice)
{
    int root = seat_of_root(slice);
    if (root == slice->layout->seat)
        copy_buffer(slice, &slice->call->recv, CV_INWARD);
    exchange(slice, CV_INWARD, root, NO_SEAT);
    cross(slice, root != NO_SEAT, root == NO_SEAT);
    exchange(slice, CV_OUTWARD, EVERY_SEAT, root);
    if (root != slice->layout->seat)
        copy_buffer(slice, &slice->call->recv, CV_OUTWARD);
}

static void plan_reduce_scatter(const cv_shards *slice)
{
    const cv_layout *layout = slice->layout;
    uint8_t *result = in_buffer(slice, &slice->call->recv, 0);
    reduce_on_host(slice);
    cross(slice, true, false);
    exchange(slice, CV_OUTWARD, NO_SEAT, NO_SEAT);
    if (layout->hosts == 1)
        copy_part(slice, COVEY_QUEUE_WITHIN, result, in_box(slice, layout->seat).data);
    else
        copy_part(slice, COVEY_QUEUE_TO_DEVICE, result, block_in(slice, slice->room, layout->host));
}

static void plan_allgather(const cv_shards *slice)
{
    const cv_layout *layout = slice->layout;
    const uint8_t *own = in_buffer(slice, &slice->call->send, 0);
    exchange(slice, CV_INWARD, NO_SEAT, NO_SEAT);
    if (layout->hosts == 1)
        copy_part(slice, COVEY_QUEUE_WITHIN, in_box(slice, layout->seat).data, own);
    else
        copy_part(slice, COVEY_QUEUE_TO_HOST, block_in(slice, slice->room, layout->host), own);
    cross(slice, false, true);
    exchange(slice, CV_OUTWARD, EVERY_SEAT, NO_SEAT);
    copy_buffer(slice, &slice->call->recv, CV_OUTWARD);
}

static bool has_blocks(const cv_collective *call)
{
    return call->signature.kind == CV_REDUCE_SCATTER || call->signature.kind == CV_ALLGATHER;
}

static void plan_slice(cv_plan *plan, const cv_strategy *strategy, const cv_collective *call,
                       cv_range part)
{
    const cv_layout *layout = strategy->layout;
    cv_fabric *fabric = call->device->pipeline->fabric;
    size_t berth = part.first / strategy->slice % CV_FABRIC_WINDOW;
    size_t bytes = cv_fabric_slice_bytes(layout);
    uint8_t *box = cv_fabric_memory(fabric) + berth * SLICES_PER_BERTH * bytes;
    cv_shards slice = {
        plan, layout, call, part, has_blocks(call), .box = box, .inbox = box + bytes};
    slice.stride = bytes_of(&slice, cv_shard_range(&slice, layout->most_seats - 1).count);
    slice.orders[CV_INWARD] = cv_fabric_order(fabric, 2 * berth);
    slice.orders[CV_OUTWARD] = cv_fabric_order(fabric, 2 * berth + 1);
    size_t carried = (size_t)(layout->most_seats - 1 - layout->seat) / (size_t)layout->seats + 1;
    slice.room =
        cv_plan_take_room(plan, call->device, part, layout->hosts > 1 ? carried * slice.stride : 0);
    if (!slice.room)
        return;

    unsigned kind = call->signature.kind;
    if (kind == CV_BROADCAST)
        plan_broadcast(&slice);
    else if (kind == CV_REDUCE_SCATTER)
        plan_reduce_scatter(&slice);
    else if (kind == CV_ALLGATHER)
        plan_allgather(&slice);
    else
        plan_reduce(&slice, kind == CV_REDUCE ? seat_of_root(&slice) : EVERY_SEAT);
    cv_plan_vacate(plan);
}

bool cv_fabric_schedule_shards(cv_device_call *own)
{
    static const cv_recipe recipe = {.plan = plan_slice};
    const cv_collective *call = own->pipeline->call;
    const cv_layout *layout = &own->pipeline->site.layout;
    size_t element = cv_collective_element(call), shards = (size_t)layout->most_seats;
    size_t shard = cv_fabric_slice_bytes(layout) / shards / element;
    cv_strategy strategy = {.layout = layout,
                            .extent = call->signature.count,
                            .slice =
                                has_blocks(call) ? shard / (size_t)layout->hosts : shard * shards,
                            .window = CV_FABRIC_WINDOW};
    own->schedule = cv_schedule_of(&recipe, strategy, element);
    own->team = malloc((size_t)layout->hosts * sizeof *own->team);
    return own->team != NULL;
}
