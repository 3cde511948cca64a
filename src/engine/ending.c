#include "engine/ending.h"

#include "engine/request.h"

void cv_group_end_all(cv_group *group, const cv_error *why)
{
    /* They are set apart first, because ending one may end another. */
    cv_list doomed;
    cv_list_init(&doomed);
    CV_LIST_EACH (node, &group->engine->requests) {
        if (CV_CONTAINER(node, cv_request, node)->group == group) {
            cv_list_remove(node);
            cv_list_append(&doomed, node);
        }
    }
    while (!cv_list_empty(&doomed)) {
        cv_request *request = CV_CONTAINER(doomed.next, cv_request, node);
        request->ops->abort(request, why);
    }
    CV_LIST_EACH (node, &group->engine->peers)
        cv_receives_purge(CV_CONTAINER(node, cv_peer, node), group);
}

/* A send whose last frame is out may have arrived: the news can overtake its acknowledgement. */
static bool may_have_arrived(const cv_transfer *send)
{
    return send->state == CV_TRANSFER_MOVING && send->moved == send->wanted;
}

void cv_transfer_end_deserted(cv_transfer *transfer, const cv_peer *peer)
{
    cv_error why;
    cv_group_blame_departure(transfer->group, peer->card->member.index, &why);
    cv_transfer_end(transfer, &why);
}

static void fail_deserted(cv_list *transfers, bool sending, const cv_peer *peer)
{
    CV_LIST_EACH (node, transfers) {
        cv_transfer *transfer = cv_transfer_at(node);
        if (transfer->peer != peer || !cv_transfer_deserted(transfer, peer) ||
            (sending && may_have_arrived(transfer)))
            continue;
        if (sending)
            cv_send_cancel(transfer);
        else
            cv_receive_cancel(transfer);
        cv_transfer_end_deserted(transfer, peer);
    }
}

void cv_group_depart(cv_group *group, cv_peer *peer, cv_presence presence)
{
    if (peer->card->member.index >= group->slots)
        return;
    group->standings[peer->card->member.index].presence = presence;
    group->departures++;

    cv_exchange *messages = &peer->exchanges[CV_TRAFFIC_MESSAGES];
    fail_deserted(&messages->waiting, true, peer);
    fail_deserted(&peer->sending, true, peer);
    fail_deserted(&messages->posted, false, peer);
    fail_deserted(&peer->receiving, false, peer);
    fail_deserted(&group->engine->mailbox.probes, false, peer);
}
