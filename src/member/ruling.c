/* How the chair words the outcome of a meeting that every remaining rank has attended. */
#include <stdlib.h>

#include "member/chair.h"
#include "member/suspicion.h"

#define RECOVER (1U << CV_AGENDA_RECOVER)
#define RESIZE (1U << CV_AGENDA_RESIZE)
#define AGREE (1U << CV_AGENDA_AGREE)

bool cv_chair_must_fail(const cv_meeting *meeting)
{
    const cv_group *group = meeting->group;
    /* A rank that has come to recover has aborted the group. */
    if (meeting->agendas == RECOVER)
        return false;
    return group->aborted || (meeting->agendas != AGREE && meeting->agendas != RESIZE) ||
           (meeting->agendas == RESIZE && group->broken_from != CV_UNBROKEN);
}

void cv_chair_measure(const cv_meeting *meeting, size_t *removals, size_t *omitted, size_t *joiners)
{
    const cv_group *group = meeting->group;
    for (int rank = 0; rank < group->size; rank++) {
        const cv_wish *wish = cv_chair_wish(meeting, rank);
        *joiners = cv_min(*joiners + (wish ? wish->joiner_count : 0), CV_DECREE_JOINERS);
        *removals += meeting->seats[group->members[rank]].excluded || (wish && wish->leaving);
    }
    *omitted += (size_t)group->size;
}

static void fail(const cv_meeting *meeting, cv_decree *decree)
{
    const cv_group *group = meeting->group;
    decree->outcome = CV_OUTCOME_ABORTED;
    if (group->aborted) {
        decree->failure = group->abort_cause;
    } else if (group->broken_from != CV_UNBROKEN) {
        decree->outcome = CV_OUTCOME_BROKEN;
        decree->failure = group->cause;
    } else {
        cv_error_set(&decree->failure, COVEY_ERR_MISMATCH, COVEY_NO_PEER,
                     "some ranks called covey_agree, and others covey_resize");
    }
}

static void agree(const cv_meeting *meeting, cv_decree *decree)
{
    decree->outcome = CV_OUTCOME_AGREED;
    decree->flags = UINT64_MAX;
    for (int rank = 0; rank < meeting->group->size; rank++) {
        const cv_wish *wish = cv_chair_wish(meeting, rank);
        decree->flags &= wish ? wish->flags : UINT64_MAX;
    }
}

/* ---- Joiners --------------------------------------------------------------------------------- */

/* A joiner may have knocked at two members. */
static bool is_listed(const cv_engine *engine, const cv_decree *decree, const cv_card *joiner)
{
    for (uint32_t i = 0; i < decree->joiner_count; i++) {
        if (decree->joiners[i].nonce == joiner->nonce)
            return true;
    }
    for (uint32_t place = 0; place < engine->view_size; place++) {
        if (engine->roster[engine->view[place]].nonce == joiner->nonce)
            return true;
    }
    return false;
}

static void list_joiners(const cv_meeting *meeting, cv_decree *decree)
{
    for (int rank = 0; rank < meeting->group->size; rank++) {
        const cv_wish *wish = cv_chair_wish(meeting, rank);
        for (uint32_t i = 0; wish && i < wish->joiner_count; i++) {
            if (decree->joiner_count < CV_DECREE_JOINERS &&
                !is_listed(meeting->group->engine, decree, &wish->joiners[i]))
                decree->joiners[decree->joiner_count++] = wish->joiners[i];
        }
    }
}

/* Every member that stays must have said that it no longer needs the slot. */
static bool is_free(const cv_meeting *meeting, uint32_t slot)
{
    const cv_engine *engine = meeting->group->engine;
    if (engine->roster[slot].tenure == CV_TENURE_MEMBER)
        return false;
    for (uint32_t place = 0; place < engine->view_size; place++) {
        int rank = cv_group_rank_of(meeting->group, engine->view[place]);
        const cv_wish *wish = rank == COVEY_NO_PEER ? NULL : cv_chair_wish(meeting, rank);
        if (wish ? slot / 8 >= wish->free_bytes || !(wish->free_slots[slot / 8] >> slot % 8 & 1)
                 : !cv_peer_absent(engine->peer_at[engine->view[place]]))
            return false;
    }
    return true;
}

static void give_slots(const cv_meeting *meeting, cv_decree *decree)
{
    const cv_engine *engine = meeting->group->engine;
    uint32_t slot = 0;
    for (uint32_t i = 0; i < decree->joiner_count; i++, slot++) {
        while (slot < engine->size && !is_free(meeting, slot))
            slot++;
        if (slot == CV_MAX_RANKS) {
            decree->joiner_count = i;
            return;
        }
        cv_card *joiner = &decree->joiners[i];
        joiner->terms = engine->self.terms;
        joiner->terms.size = (uint32_t)cv_max(engine->size, slot + 1);
        joiner->member = (cv_member){.index = slot};
    }
}

/* ---- A new communicator ---------------------------------------------------------------------- */

static bool stays(const cv_meeting *meeting, int rank)
{
    return cv_chair_wish(meeting, rank) && !meeting->seats[meeting->group->members[rank]].excluded;
}

static int by_index(const void *left, const void *right)
{
    uint32_t a = ((const cv_removal *)left)->index, b = ((const cv_removal *)right)->index;
    return (a > b) - (a < b);
}

/* Lets the last `leavers` go who want to, and all who are excluded or have closed it. */
static void leave_out(const cv_meeting *meeting, bool from_job, uint32_t leavers, cv_decree *decree)
{
    const cv_group *group = meeting->group;
    for (int rank = group->size; rank-- > 0;) {
        uint32_t index = group->members[rank];
        const cv_wish *wish = cv_chair_wish(meeting, rank);
        if (cv_group_card(group, rank)->tenure != CV_TENURE_MEMBER ||
            cv_peer_absent(group->engine->peer_at[index]))
            continue;
        bool goes = wish && wish->leaving && leavers > 0;
        leavers -= goes;
        if (from_job && (goes || meeting->seats[index].excluded))
            decree->removals[decree->removal_count++] = (cv_removal){index, CV_EXIT_DISMISSED, {0}};
        else if (!stays(meeting, rank))
            decree->omitted[decree->omitted_count++] = index;
    }
    qsort(decree->removals, decree->removal_count, sizeof *decree->removals, by_index);
}

static void form_world(const cv_meeting *meeting, cv_decree *decree)
{
    const cv_group *group = meeting->group;
    const cv_terms *terms = &group->engine->self.terms;
    bool resizing = meeting->agendas == RESIZE;
    uint32_t size = 0, leavers = 0;
    for (int rank = 0; rank < group->size; rank++) {
        size += stays(meeting, rank);
        leavers += resizing && stays(meeting, rank) && cv_chair_wish(meeting, rank)->leaving;
    }
    if (size > 0 && (resizing || size < terms->min_size)) {
        list_joiners(meeting, decree);
        give_slots(meeting, decree);
    }
    uint32_t most = size + decree->joiner_count;
    if (most < terms->min_size || size == 0) {
        decree->outcome = CV_OUTCOME_TOO_FEW;
        cv_error_set(&decree->failure, COVEY_ERR_NO_QUORUM, COVEY_NO_PEER,
                     "%u ranks remain and %u wait to join, but min_size is %u", size,
                     decree->joiner_count, terms->min_size);
        decree->joiner_count = 0;
        return;
    }
    /* One rank stays, to hand the state on. */
    leavers = (uint32_t)cv_min(leavers, cv_min(most - terms->min_size, size - 1));
    size -= leavers;
    decree->joiner_count =
        (uint32_t)cv_min(decree->joiner_count, cv_max(terms->max_size, size) - size);
    if (resizing && size == (uint32_t)group->size && decree->joiner_count == 0)
        decree->outcome = CV_OUTCOME_UNCHANGED;
    else
        leave_out(meeting, true, leavers, decree);
}

/* A resize is a collective, so a loss fails it. */
static bool blame_a_loss(const cv_group *group, cv_decree *decree)
{
    for (uint32_t i = 0; i < decree->removal_count; i++) {
        const cv_removal *removal = &decree->removals[i];
        if (removal->exit == CV_EXIT_LOST &&
            cv_group_rank_of(group, removal->index) != COVEY_NO_PEER) {
            decree->outcome = CV_OUTCOME_BROKEN;
            decree->failure = removal->why;
            return true;
        }
    }
    return false;
}

void cv_chair_rule(const cv_meeting *meeting, cv_decree *decree)
{
    cv_group *group = meeting->group;
    decree->group = group->id;
    decree->outcome = CV_OUTCOME_FORMED;
    if (cv_chair_must_fail(meeting))
        fail(meeting, decree);
    else if (meeting->agendas == AGREE)
        agree(meeting, decree);
    else if (group->id != cv_job_of(group->engine)->world_id)
        leave_out(meeting, false, 0, decree);
    else if (meeting->agendas == RECOVER || !blame_a_loss(group, decree))
        form_world(meeting, decree);
}
