/* The frames that a flow keeps until they are acknowledged, and what its three files share. */
#ifndef CV_ENGINE_PARCEL_H
#define CV_ENGINE_PARCEL_H

#include "engine/peer.h"
#include "engine/transfer.h"

typedef struct cv_flow_parcel {
    cv_list node;
    cv_transfer *owner;      /* the send that DATA belongs to */
    const uint8_t *borrowed; /* NULL if the payload follows the header */
    size_t copied;
    cv_frame frame;
    uint8_t payload[];
} cv_flow_parcel;

static inline cv_flow_parcel *cv_parcel_at(cv_list *node)
{
    return CV_CONTAINER(node, cv_flow_parcel, node);
}

static inline size_t cv_parcel_size(size_t copied)
{
    return sizeof(cv_flow_parcel) + copied;
}

static inline void cv_parcel_free(cv_flow *flow, cv_flow_parcel *item)
{
    cv_pool_put(&flow->peer->engine->pool, item, cv_parcel_size(item->copied));
}

static inline void cv_flow_flush_soon(cv_flow *flow)
{
    if (cv_list_empty(&flow->flush_node))
        cv_list_append(&flow->peer->engine->flows_to_flush, &flow->flush_node);
}

static inline cv_flow *cv_flow_bulk(const cv_flow *flow)
{
    return &flow->peer->flows[CV_LANE_BULK];
}

static inline cv_flow_parcel *cv_parcel_make(cv_flow *flow, size_t copied)
{
    cv_flow_parcel *item = cv_pool_get(&flow->peer->engine->pool, cv_parcel_size(copied));
    if (!item)
        return NULL;
    item->owner = NULL;
    item->borrowed = NULL;
    item->copied = copied;
    return item;
}

static inline void cv_parcel_queue(cv_flow *flow, cv_flow_parcel *item)
{
    item->frame.serial = ++flow->serial;
    cv_list_append(&flow->parcels, &item->node);
    if (flow->cursor == &flow->parcels)
        flow->cursor = &item->node;
    cv_engine_tick_soon(flow->peer->engine);
}

/* Frees what is acknowledged, up to any frame that is half written. */
void cv_flow_release(cv_flow *flow);
void cv_flow_on_ack(cv_flow *flow, uint64_t ack);

/* Queues the next frame of the stream whose turn it is. Returns whether a flow had room for it. */
bool cv_flow_cut_data(cv_flow *bulk);

/* Frees acknowledged DATA, and ends its send if that was the last. */
void cv_flow_release_data(cv_flow *flow, cv_flow_parcel *item);

/* Empties the frames of `send`. Returns whether one of them was half written. */
bool cv_flow_void_data(cv_flow *flow, const cv_transfer *send);

#endif
