#include "engine/cables.h"

#include <stdio.h>

void cv_cables_name(const cv_cables *cables, int self, cv_error *error)
{
    char lead[40];
    int peer = error->rank;
    if (self < 0)
        snprintf(lead, sizeof lead, "; this rank's RDMA");
    else
        snprintf(lead, sizeof lead, "; rank %d's RDMA", self);
    if (!cables->all[0] || strstr(error->text, lead))
        return;
    if (peer == COVEY_NO_PEER || peer == self)
        cv_error_set(error, error->status, peer, "%s%s is on %s", error->text, lead, cables->all);
    else if (cables->to_peer[0])
        cv_error_set(error, error->status, peer, "%s%s to rank %d is on %s", error->text, lead,
                     peer, cables->to_peer);
    else
        cv_error_set(error, error->status, peer, "%s%s is on %s, with no cable to rank %d",
                     error->text, lead, cables->all, peer);
}

static void name_row(const cv_engine *engine, int row, cv_error *error)
{
    cv_link *rdma = engine->links[CV_LINK_RDMA];
    if (!rdma || !rdma->ops->name_cables)
        return;
    cv_cables cables;
    rdma->ops->name_cables(rdma, row, cables.to_peer, sizeof cables.to_peer);
    rdma->ops->name_cables(rdma, -1, cables.all, sizeof cables.all);
    cv_cables_name(&cables, engine->log->rank, error);
}

void cv_cables_name_to(const cv_engine *engine, const cv_card *peer, cv_error *error)
{
    /* That is this rank too, when it waits for its GPU. */
    bool shares_memory = peer->leader == engine->roster[engine->self.member.index].leader;
    if (!shares_memory)
        name_row(engine, (int)peer->position, error);
}

/* A member that is gone keeps its last rank, which a recovery may have given to another. */
static const cv_card *find_blamed(const cv_engine *engine, const cv_error *error)
{
    const cv_card *blamed = NULL;
    int best = -1;
    for (const cv_card *card = engine->roster; card < engine->roster + engine->size; card++) {
        if (card->rank != error->rank)
            continue;
        int fit = 2 * (strstr(error->text, cv_card_name(card).text) != NULL) + card->in_world;
        if (fit > best) {
            best = fit;
            blamed = card;
        }
    }
    return blamed;
}

void cv_cables_explain(const cv_engine *engine, cv_error *error)
{
    covey_status status = error->status;
    if (!engine->links[CV_LINK_RDMA] ||
        (status != COVEY_ERR_TIMEOUT && status != COVEY_ERR_PEER_LOST &&
         status != COVEY_ERR_NO_QUORUM))
        return;
    const cv_card *blamed = engine->roster ? find_blamed(engine, error) : NULL;
    if (blamed)
        cv_cables_name_to(engine, blamed, error);
    else
        name_row(engine, error->rank, error);
}
