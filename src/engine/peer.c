#include "engine/peer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/cables.h"
#include "engine/relay.h"
#include "engine/transfer.h"

/* How long a wait lasts before the rank that it waits for is asked how it is. */
#define PATIENCE (50 * CV_MILLISECOND)

cv_peer *cv_peer_create(cv_engine *engine, uint32_t index)
{
    cv_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->engine = engine;
    peer->card = &engine->roster[index];
    for (int lane = 0; lane < CV_FLOWS; lane++)
        cv_flow_init(&peer->flows[lane], peer, lane);
    for (int traffic = 0; traffic < CV_TRAFFICS; traffic++) {
        cv_list_init(&peer->exchanges[traffic].waiting);
        cv_list_init(&peer->exchanges[traffic].posted);
        cv_list_init(&peer->exchanges[traffic].unexpected);
    }
    cv_list_init(&peer->sending);
    cv_list_init(&peer->receiving);
    cv_list_init(&peer->offers);
    if (engine->fatal.status != COVEY_OK) {
        peer->state = CV_PEER_LOST;
        peer->fate = engine->fatal;
    }
    cv_list_append(&engine->peers, &peer->node);
    engine->peer_at[index] = peer;
    return peer;
}

void cv_peer_destroy(cv_peer *peer)
{
    for (int lane = 0; lane < CV_FLOWS; lane++) {
        cv_flow_disconnect(&peer->flows[lane]);
        cv_flow_abandon(&peer->flows[lane], 0);
    }
    cv_receives_forget(peer);
    free(peer);
}

void cv_peer_drop(cv_peer *peer, cv_peer_state state, const cv_error *why)
{
    if (peer->state >= state)
        return;
    peer->state = state;
    peer->fate = *why;
    for (int lane = 0; lane < CV_FLOWS; lane++) {
        /* One that leaves keeps its connections, to hear that its goodbye has arrived. */
        if (state == CV_PEER_LOST)
            cv_flow_disconnect(&peer->flows[lane]);
        cv_flow_abandon(&peer->flows[lane], 0);
    }
    cv_sends_fail(peer);
    cv_receives_fail(peer);
    /* A collective that waits for it on the board has no transfer, and finds out in a tick. */
    cv_engine_tick_at(peer->engine, peer->engine->now);
}

/* If this rank could not even dial, it is the one that fails. */
static bool take_the_blame(cv_peer *peer)
{
    cv_engine *engine = peer->engine;
    for (int lane = 0; lane < CV_FLOWS; lane++) {
        const cv_flow *flow = &peer->flows[lane];
        if (flow->conn || !flow->dial || !flow->dial->starved)
            continue;
        cv_error why;
        cv_error_set(&why, COVEY_ERR_RESOURCE, engine->self.rank,
                     "%s cannot open a connection to rank %d (%s)",
                     cv_card_name(&engine->self).text, peer->card->rank, flow->dial->detail);
        cv_engine_fail(engine, &why);
        return true;
    }
    return false;
}

void cv_peer_doubt(cv_peer *peer, cv_doubt doubt, const char *format, ...)
{
    if (peer->state != CV_PEER_PRESENT || take_the_blame(peer))
        return;
    char text[CV_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    cv_error why;
    cv_error_set(&why, COVEY_ERR_PEER_LOST, peer->card->rank, "%s %s",
                 cv_card_name(peer->card).text, text);
    cv_cables_name_to(peer->engine, peer->card, &why);
    peer->engine->hooks->unreachable(peer->engine, peer, doubt, &why);
}

static bool dispatch(cv_peer *peer, cv_arrival *arrival)
{
    switch (arrival->frame.type) {
    case CV_FRAME_EAGER:
    case CV_FRAME_ANNOUNCE:
        return cv_receive_on_message(peer, arrival);
    case CV_FRAME_DATA:
        return cv_receive_on_data(peer, arrival);
    case CV_FRAME_WITHDRAW:
        cv_receive_on_withdraw(peer, &arrival->frame);
        return true;
    case CV_FRAME_ACCEPT:
        return cv_send_on_accept(peer, arrival);
    case CV_FRAME_CREDIT:
        return cv_send_on_credit(peer, &arrival->frame);
    case CV_FRAME_VOID:
        return true;
    case CV_FRAME_RELAY_OPEN:
    case CV_FRAME_RELAY_BYTES:
    case CV_FRAME_RELAY_ROOM:
    case CV_FRAME_RELAY_CUT:
    case CV_FRAME_RELAY_NOTICE:
        return cv_relay_on_frame(peer, arrival);
    default:
        return peer->engine->hooks->notice(peer->engine, peer, arrival);
    }
}

void cv_peer_deliver(cv_peer *peer, cv_arrival *arrival)
{
    if (peer->state == CV_PEER_PRESENT && !dispatch(peer, arrival))
        cv_peer_unreachable(peer, "sent a malformed frame of type %u", arrival->frame.type);
}

void cv_peer_await(cv_peer *peer, cv_time since)
{
    if (!cv_peer_is_self(peer) && cv_engine_due(peer->engine, since + PATIENCE))
        peer->awaited = true;
}

void cv_peer_describe_health(const cv_peer *peer, char *text, size_t capacity)
{
    const cv_engine *engine = peer->engine;
    cv_time silence = peer->silent_since && !peer->heard ? engine->now - peer->silent_since : 0;
    if (silence > cv_min(engine->settings->dead_after / 2, CV_SECOND / 2))
        snprintf(text, capacity, "which has been silent for %.1f s", cv_seconds(silence));
    else
        snprintf(text, capacity, "which is alive");
}

void cv_peer_tick(cv_peer *peer)
{
    for (int lane = 0; lane < CV_FLOWS; lane++)
        cv_flow_tick(&peer->flows[lane]);
}
