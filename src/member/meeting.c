#include "member/meeting.h"

#include <stdlib.h>

#include "engine/history.h"
#include "member/chair.h"
#include "member/muster.h"
#include "member/news.h"
#include "member/suspicion.h"

#define RETRY_INTERVAL (200 * CV_MILLISECOND)

static cv_job *job_of(const cv_meeting *meeting)
{
    return cv_job_of(meeting->group->engine);
}

cv_meeting *cv_meeting_of(cv_group *group)
{
    if (group->meeting)
        return group->meeting;
    cv_meeting *meeting = calloc(1, sizeof *meeting);
    if (!meeting) {
        cv_engine_out_of_memory(group->engine);
        return NULL;
    }
    meeting->group = group;
    cv_list_append(&cv_job_of(group->engine)->meetings, &meeting->node);
    return group->meeting = meeting;
}

covey_status cv_scaffold_create(cv_group *successor, cv_group **created, cv_error *error)
{
    cv_group *scaffold = *created = calloc(1, sizeof *scaffold);
    if (!scaffold)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    CV_TRY(cv_group_init_child(scaffold, successor, error));
    scaffold->provisional = false;
    cv_group_list(scaffold, cv_scaffold_id(successor->id));
    return COVEY_OK;
}

/* ---- Attending ------------------------------------------------------------------------------- */

static void withdraw(cv_meeting *meeting)
{
    cv_job_discard_group(job_of(meeting), meeting->scaffold);
    cv_job_discard_group(job_of(meeting), meeting->successor);
    free(meeting->excluded);
    meeting->scaffold = meeting->successor = NULL;
    meeting->excluded = NULL;
    meeting->agenda = CV_AGENDA_NONE;
    meeting->concluded = false;
}

/* Listed now, because other ranks may use it before this one hears the outcome. It descends from
 * nothing, or late news of the abort that it cures would reach it. */
static covey_status list_successor(cv_meeting *meeting, cv_error *error)
{
    const cv_group *group = meeting->group;
    cv_group *successor = meeting->successor = calloc(1, sizeof *successor);
    if (!successor)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    CV_TRY(cv_group_init_root(successor, group->engine, error));
    cv_group_list(successor, cv_successor_id(group->id, group->meetings));
    successor->title = group->title ? successor->id : 0;
    return cv_scaffold_create(successor, &meeting->scaffold, error);
}

/* Adds to those of an earlier call that the meeting has outlasted. */
static covey_status list_excluded(cv_meeting *meeting, const cv_attendance *call, cv_error *error)
{
    const cv_group *group = meeting->group;
    cv_blob *earlier = meeting->excluded;
    bool *listed = calloc((size_t)group->size, sizeof *listed);
    cv_blob *merged = listed ? cv_blob_create(NULL, (size_t)group->size * sizeof(uint32_t)) : NULL;
    if (!merged) {
        free(listed);
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    }
    for (cv_reader reader =
             cv_reader_of(earlier ? earlier->bytes : NULL, earlier ? earlier->length : 0);
         reader.left > 0;)
        listed[cv_group_rank_of(group, cv_get_u32(&reader))] = true;
    for (int i = 0; i < call->excluded_count; i++)
        listed[call->excluded[i]] = true;

    cv_writer writer = cv_writer_of(merged->bytes, merged->length);
    for (int rank = 0; rank < group->size; rank++) {
        if (listed[rank])
            cv_put_u32(&writer, group->members[rank]);
    }
    merged->length = writer.used;
    meeting->excluded = merged;
    meeting->chair = CV_NO_INDEX;
    cv_job_stir(job_of(meeting));
    free(earlier);
    free(listed);
    return COVEY_OK;
}

static covey_status enrol(cv_meeting *meeting, const cv_attendance *call, cv_error *error)
{
    covey_status status = list_excluded(meeting, call, error);
    if (status == COVEY_OK && call->agenda != CV_AGENDA_AGREE)
        status = list_successor(meeting, error);
    if (status != COVEY_OK) {
        withdraw(meeting);
        return status;
    }
    meeting->agenda = call->agenda;
    meeting->flags = call->flags;
    meeting->missing = CV_NO_INDEX;
    meeting->since = 0;
    return COVEY_OK;
}

static int describe(const cv_request *request, cv_operation *operation)
{
    const cv_attendance *call = CV_CONTAINER(request, cv_attendance, request);
    const cv_meeting *meeting = call->meeting;
    const cv_engine *engine = request->engine;
    cv_operation_kind kind = call->agenda == CV_AGENDA_AGREE    ? CV_DID_AGREE
                             : call->agenda == CV_AGENDA_RESIZE ? CV_DID_RESIZE
                                                                : CV_DID_RECOVER;
    *operation =
        (cv_operation){.group = meeting ? meeting->group->title : 0, .kind = (uint8_t)kind};
    if (!meeting)
        return COVEY_NO_PEER;
    uint32_t awaited = meeting->missing != CV_NO_INDEX ? meeting->missing : meeting->chair;
    return awaited < engine->size && awaited != engine->self.member.index
               ? engine->roster[awaited].rank
               : COVEY_NO_PEER;
}

static void end(cv_attendance *call, const cv_error *why)
{
    if (why && why->status == COVEY_LEFT)
        call->request.error = *why;
    else if (why)
        cv_error_set(&call->request.error, why->status, why->rank, "%s failed: %s", call->name,
                     why->text);
    if (call->meeting) {
        if (why)
            cv_group_entitle(call->meeting->group, &call->request.error);
        call->meeting->call = NULL;
    }
    describe(&call->request, cv_journal_next(&call->request.engine->journal));
    cv_history_close(&call->request, NULL, 0);
    cv_request_end(&call->request);
}

static void collect(cv_meeting *meeting)
{
    cv_attendance *call = meeting->call;
    bool succeeded = meeting->result.status == COVEY_OK;
    if (succeeded && meeting->successor && meeting->successor->state == CV_GROUP_OPEN) {
        call->successor = meeting->successor;
        call->scaffold = meeting->scaffold;
        call->successor->late_timeout = call->scaffold->late_timeout = meeting->group->late_timeout;
        meeting->successor = meeting->scaffold = NULL;
    }
    if (succeeded)
        call->flags = meeting->flags;
    withdraw(meeting);
    end(call, succeeded ? NULL : &meeting->result);
}

static bool has_successor(const cv_meeting *meeting)
{
    return meeting->concluded && meeting->successor && meeting->successor->state == CV_GROUP_OPEN;
}

/* Brings the attendance into line with the call. A recovery takes whatever communicator an earlier
 * call's meeting yields, and otherwise follows that meeting. */
static void pursue(cv_meeting *meeting)
{
    cv_attendance *call = meeting->call;
    const cv_job *job = job_of(meeting);
    bool recovering = call->agenda == CV_AGENDA_RECOVER;
    cv_error why;
    if (job->engine.fatal.status != COVEY_OK) {
        end(call, &job->engine.fatal);
    } else if (job->doom.status != COVEY_OK) {
        end(call, &job->doom);
    } else if (meeting->dismissed || job->engine.self.tenure != CV_TENURE_MEMBER) {
        cv_error_set(&why, COVEY_LEFT, COVEY_NO_PEER, "this rank has left the %s",
                     job->engine.self.tenure == CV_TENURE_MEMBER ? "communicator" : "job");
        end(call, &why);
    } else if (meeting->concluded &&
               (meeting->agenda == call->agenda || (recovering && has_successor(meeting)))) {
        collect(meeting);
    } else if (meeting->agenda == CV_AGENDA_NONE || (meeting->concluded && recovering)) {
        withdraw(meeting);
        if (enrol(meeting, call, &why) != COVEY_OK)
            end(call, &why);
    } else if (!recovering && meeting->agenda != call->agenda) {
        cv_error_set(&why, COVEY_ERR_ARGUMENT, COVEY_NO_PEER,
                     "another call on this communicator timed out, and must be made again first");
        end(call, &why);
    }
}

static void on_abort(cv_request *request, const cv_error *why)
{
    end(CV_CONTAINER(request, cv_attendance, request), why);
}

static void explain_timeout(const cv_attendance *call, cv_error *late)
{
    const cv_meeting *meeting = call->meeting;
    double waited = cv_request_seconds_waited(&call->request);
    if (meeting->missing == CV_NO_INDEX) {
        cv_error_set(late, COVEY_ERR_TIMEOUT, COVEY_NO_PEER, "the ranks did not agree in %.1f s",
                     waited);
        return;
    }
    const cv_card *card = &meeting->group->engine->roster[meeting->missing];
    cv_error_set(late, COVEY_ERR_TIMEOUT, card->rank,
                 "waited %.1f s for %s, which has not made this call", waited,
                 cv_card_name(card).text);
}

/* Its ranks may be waiting for this one to recover it, while this one waits for them here. */
static const cv_group *find_neglected_ancestor(const cv_group *group)
{
    for (size_t level = 0; level < group->depth; level++) {
        const cv_group *ancestor = cv_group_find(group->engine, group->ancestors[level]);
        if (ancestor && ancestor->aborted && cv_meeting_pending(ancestor) == CV_AGENDA_NONE &&
            !(ancestor->meeting && ancestor->meeting->replaced))
            return ancestor;
    }
    return NULL;
}

static void on_tick(cv_request *request)
{
    cv_attendance *call = CV_CONTAINER(request, cv_attendance, request);
    cv_job *job = cv_job_of(request->engine);
    bool overdue = cv_request_overdue(request);
    /* An agreement is failed by the chair, so that it ends alike on all. */
    const cv_group *neglected =
        call->agenda == CV_AGENDA_RECOVER ? find_neglected_ancestor(call->meeting->group) : NULL;
    cv_error late;
    /* Each try waits a little, so that a caller who tries again at once does not spin. */
    if (job->suspicion.stranded.status != COVEY_OK &&
        (overdue ||
         cv_engine_due(request->engine, request->waiting_since + cv_suspicion_grace(job)))) {
        end(call, &job->suspicion.stranded);
    } else if (neglected && cv_engine_due(request->engine,
                                          request->waiting_since + 2 * cv_suspicion_grace(job))) {
        end(call, &neglected->abort_cause);
    } else if (overdue) {
        explain_timeout(call, &late);
        end(call, &late);
    }
}

static void revoke(cv_group *group, const char *name)
{
    const cv_card *self = &group->engine->self;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, self->rank, "%s called covey_%s", cv_card_name(self).text,
                 name);
    cv_job_revoke_group(cv_job_of(group->engine), group, &why);
}

void cv_meeting_attend(cv_attendance *call, cv_group *group)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort, .describe = describe};
    cv_request_start(&call->request, group->engine, &ops, group->late_timeout);
    cv_history_open(&call->request);
    call->successor = call->scaffold = NULL;
    call->meeting = NULL;
    cv_meeting *meeting = cv_meeting_of(group);
    cv_error why;
    if (!meeting || meeting->call) {
        cv_error_set(&why, meeting ? COVEY_ERR_ARGUMENT : COVEY_ERR_RESOURCE, COVEY_NO_PEER, "%s",
                     meeting ? "another thread is in such a call already" : "out of memory");
        end(call, &why);
        return;
    }
    call->meeting = meeting;
    meeting->call = call;
    if (call->agenda == CV_AGENDA_RECOVER)
        revoke(group, call->name);
    if (call->agenda != CV_AGENDA_RECOVER && group->aborted && meeting->agenda != call->agenda)
        end(call, &group->abort_cause);
    else if (call->excluded_count > 0 && meeting->agenda == CV_AGENDA_RECOVER &&
             list_excluded(meeting, call, &why) != COVEY_OK)
        end(call, &why);
    else
        pursue(meeting);
}

void cv_meeting_recover_later(cv_group *group)
{
    cv_meeting *meeting = cv_meeting_of(group);
    if (!meeting || meeting->automatic)
        return;
    meeting->automatic = true;
    revoke(group, "recover");
    cv_job_stir(job_of(meeting));
}

void cv_meeting_interrupt(cv_group *group, const cv_error *why)
{
    if (group->meeting && group->meeting->call)
        end(group->meeting->call, why);
}

void cv_meeting_forget(cv_group *group)
{
    cv_meeting *meeting = group->meeting;
    if (!meeting)
        return;
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the communicator was closed");
    cv_meeting_interrupt(group, &why);
    withdraw(meeting);
    cv_chair_destroy(meeting);
    cv_list_remove(&meeting->node);
    group->meeting = NULL;
    free(meeting);
}

/* ---- Outcomes -------------------------------------------------------------------------------- */

static bool omits(const cv_decree *decree, uint32_t index)
{
    for (uint32_t i = 0; i < decree->omitted_count; i++) {
        if (decree->omitted[i] == index)
            return true;
    }
    return false;
}

static covey_status seat_successor(cv_meeting *meeting, const cv_decree *decree, bool new_world,
                                   cv_error *error)
{
    const cv_group *group = meeting->group;
    const cv_engine *engine = group->engine;
    const uint32_t *candidates = new_world ? engine->view : group->members;
    uint32_t count = new_world ? engine->view_size : (uint32_t)group->size;
    CV_TRY(cv_group_make_room(meeting->successor, error));
    for (uint32_t i = 0; i < count; i++) {
        const cv_card *card = &engine->roster[candidates[i]];
        if (new_world ? card->in_world
                      : card->tenure == CV_TENURE_MEMBER && !omits(decree, candidates[i]))
            cv_group_add(meeting->successor, candidates[i]);
    }
    cv_job_open_group(meeting->successor);
    return COVEY_OK;
}

/* Whether it fails only other kinds of call, so that this one goes on to the next meeting. */
static bool spares(cv_outcome outcome, cv_agenda agenda)
{
    return (outcome >= CV_OUTCOME_BROKEN && agenda == CV_AGENDA_RECOVER) ||
           (outcome == CV_OUTCOME_BROKEN && agenda == CV_AGENDA_AGREE);
}

static covey_status attend_again(cv_meeting *meeting, cv_error *error)
{
    cv_job_discard_group(job_of(meeting), meeting->scaffold);
    cv_job_discard_group(job_of(meeting), meeting->successor);
    meeting->scaffold = meeting->successor = NULL;
    meeting->chair = meeting->missing = CV_NO_INDEX;
    return meeting->agenda == CV_AGENDA_AGREE ? COVEY_OK : list_successor(meeting, error);
}

covey_status cv_meeting_conclude(cv_job *job, const cv_decree *decree, bool new_world,
                                 cv_error *error)
{
    const cv_engine *engine = &job->engine;
    cv_outcome outcome = decree->outcome;
    cv_group *group = outcome == CV_OUTCOME_NONE ? NULL : cv_group_find(engine, decree->group);
    cv_meeting *meeting = group ? cv_meeting_of(group) : NULL;
    if (!meeting)
        return COVEY_OK;
    group->meetings++;
    cv_chair_adjourn(meeting);
    meeting->replaced |= outcome == CV_OUTCOME_FORMED;
    meeting->was_short = outcome == CV_OUTCOME_TOO_FEW;
    if (outcome == CV_OUTCOME_ABORTED)
        cv_job_revoke_group(job, group, &decree->failure);
    if (outcome == CV_OUTCOME_BROKEN)
        cv_group_break(group, 0, &decree->failure);

    meeting->dismissed |=
        outcome == CV_OUTCOME_FORMED &&
        (engine->self.tenure != CV_TENURE_MEMBER || omits(decree, engine->self.member.index));
    if (meeting->dismissed) {
        withdraw(meeting);
    } else if (!meeting->concluded && spares(outcome, meeting->agenda)) {
        CV_TRY(attend_again(meeting, error));
    } else if (meeting->agenda != CV_AGENDA_NONE && !meeting->concluded) {
        if (outcome == CV_OUTCOME_FORMED && meeting->successor)
            CV_TRY(seat_successor(meeting, decree, new_world, error));
        meeting->concluded = true;
        meeting->flags = decree->flags;
        meeting->result = decree->failure;
    }
    if (meeting->call)
        pursue(meeting);
    if (meeting->automatic && new_world && has_successor(meeting))
        cv_job_report_successor(job, group);
    meeting->automatic &= !new_world;
    return COVEY_OK;
}

bool cv_meeting_on_absent(cv_job *job, const cv_arrival *note)
{
    const cv_frame *frame = &note->frame;
    const cv_group *group = cv_group_find(&job->engine, frame->group);
    if (group && group->meeting && group->meetings == frame->offset &&
        frame->tag < job->engine.size)
        group->meeting->missing = (uint32_t)frame->tag;
    return true;
}

/* ---- Ticks ----------------------------------------------------------------------------------- */

static void keep_recovering(cv_meeting *meeting)
{
    static const cv_attendance recovery = {.agenda = CV_AGENDA_RECOVER};
    cv_engine *engine = meeting->group->engine;
    if (meeting->call || (meeting->agenda != CV_AGENDA_NONE && !meeting->concluded))
        return;
    withdraw(meeting);
    cv_error error;
    if (enrol(meeting, &recovery, &error) != COVEY_OK)
        cv_engine_out_of_memory(engine);
}

static bool pauses(cv_meeting *meeting)
{
    cv_engine *engine = meeting->group->engine;
    if (meeting->since == 0)
        meeting->since = engine->now;
    if (meeting->was_short && cv_engine_due(engine, meeting->since + RETRY_INTERVAL))
        meeting->was_short = false;
    return meeting->was_short;
}

static bool has_lost_a_rank(const cv_group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        if (cv_group_card(group, rank)->tenure == CV_TENURE_LOST)
            return true;
    }
    return false;
}

void cv_meetings_tick(cv_job *job)
{
    bool live = cv_job_votes(job) && job->doom.status == COVEY_OK;
    cv_group *world = cv_job_world(job);
    if (live && job->engine.self.terms.on_loss == CV_ON_LOSS_RECOVER && world &&
        has_lost_a_rank(world))
        cv_meeting_recover_later(world);

    /* A step may discard a successor and so unlist its meeting, but never its own. */
    for (cv_list *node = job->meetings.next; node != &job->meetings; node = node->next) {
        cv_meeting *meeting = CV_CONTAINER(node, cv_meeting, node);
        meeting->ripe = false;
        if (meeting->call)
            pursue(meeting);
        if (!live || meeting->group->state != CV_GROUP_OPEN)
            continue;
        if (meeting->automatic && !meeting->dismissed)
            keep_recovering(meeting);
        if (meeting->agenda != CV_AGENDA_NONE && !meeting->concluded && !pauses(meeting))
            cv_chair_visit(meeting);
        cv_chair_tick(meeting);
    }
}
