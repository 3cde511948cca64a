#include "member/formation.h"

#include "engine/board.h"
#include "engine/peer.h"
#include "engine/topology.h"
#include "link/tls/key.h"
#include "member/guest.h"
#include "member/job.h"
#include "member/joiner.h"
#include "member/liveness.h"
#include "member/roster.h"
#include "member/seed.h"
#include "member/suspicion.h"

/* How long a seed that has failed goes on telling its guests why. */
#define FAILURE_LINGER CV_SECOND

#define WRONG_KEYS_LOGGED 8

static void end(cv_formation *formation)
{
    formation->stage = CV_STAGE_OVER;
    formation->needs_driver = true;
    cv_list_remove(&formation->task.node);
    cv_request_end(&formation->request);
}

/* A leader that could not publish never answers a fetch. Those that ask must give up in time for
 * the next round, on which everyone else has begun to wait. */
static cv_time limit_of(cv_stage stage, const cv_settings *settings)
{
    if (stage == CV_STAGE_FAILING)
        return FAILURE_LINGER;
    return stage == CV_STAGE_MAPPING ? settings->timeout / 2 : settings->timeout;
}

static void enter(cv_formation *formation, cv_stage stage)
{
    formation->stage = stage;
    formation->request.waiting_since = 0;
    formation->request.limit = limit_of(stage, formation->request.engine->settings);
    cv_engine_tick_soon(formation->request.engine);
}

void cv_formation_fail(cv_formation *formation, const cv_error *why)
{
    if (formation->stage >= CV_STAGE_FAILING)
        return;
    formation->request.error = *why;
    enter(formation, CV_STAGE_FAILING);
    if (formation->seed)
        cv_seed_fail(formation->seed);
    if (formation->guest)
        cv_guest_hang_up(formation->guest);
}

void cv_formation_out_of_memory(cv_formation *formation)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_RESOURCE, COVEY_NO_PEER, "out of memory");
    cv_formation_fail(formation, &why);
}

void cv_formation_blame_key(const cv_formation *formation, int rank, const char *detail,
                            cv_error *why)
{
    if (strstr(detail, CV_KEYS_DIFFER))
        cv_error_set(why, COVEY_ERR_AUTH, rank,
                     CV_KEYS_DIFFER " (%s); to copy a key, pipe `covey key show` on one host into "
                                    "`covey key import --force` on the other",
                     formation->key_origin);
    else
        cv_error_set(why, COVEY_ERR_AUTH, rank, "%s (this rank's was %s)", detail,
                     formation->key_origin);
}

static void gather(cv_formation *formation, cv_stage stage)
{
    enter(formation, stage);
    if (formation->seed) {
        cv_seed_contribute(formation->seed);
    } else if (formation->guest) {
        cv_guest_contribute(formation->guest);
    } else {
        formation->needs_driver = true;
        formation->request.engine->signals++;
    }
}

static void gather_placement(cv_formation *formation)
{
    if (!formation->segment)
        formation->leader = formation->request.engine->self.member.index;
    memset(formation->part, 0, formation->part_bytes);
    cv_writer writer = cv_writer_of(formation->part, formation->part_bytes);
    cv_put_u32(&writer, formation->leader);
    cv_booking_make(formation->request.engine, &writer);
    gather(formation, CV_STAGE_PLACEMENT);
}

static void do_without_sharing(cv_formation *formation, const char *detail)
{
    cv_info(formation->request.engine->log, "not sharing memory with other ranks: %s", detail);
    gather_placement(formation);
}

static void map_segment(cv_formation *formation)
{
    cv_engine *engine = formation->request.engine;
    int seats;
    formation->leader = cv_roster_neighbourhood(engine, &seats);
    if (seats == 1) {
        gather_placement(formation);
        return;
    }
    enter(formation, CV_STAGE_MAPPING);
    cv_link *link = engine->links[CV_LINK_SHM];
    const cv_sharing_ops *sharing = link->ops->sharing;
    size_t bytes = cv_board_bytes(engine->settings, seats);
    bool leading = formation->leader == engine->self.member.index;
    cv_error error;
    covey_status status =
        leading ? sharing->publish(link, engine->job_id, bytes, &formation->segment, &error)
                : sharing->fetch(link, &engine->roster[formation->leader].local, engine->job_id,
                                 bytes, &error);
    if (status != COVEY_OK) {
        formation->segment = NULL;
        do_without_sharing(formation, error.text);
    } else if (leading) {
        gather_placement(formation);
    }
}

static void release_segment(cv_formation *formation)
{
    cv_link *link = formation->request.engine->links[CV_LINK_SHM];
    if (formation->segment)
        link->ops->sharing->release(link, formation->segment);
    formation->segment = NULL;
}

void cv_formation_on_fetched(cv_engine *engine, cv_segment *segment, const char *detail)
{
    cv_formation *formation = &cv_job_of(engine)->formation;
    formation->segment = segment;
    if (formation->stage != CV_STAGE_MAPPING)
        release_segment(formation);
    else if (segment)
        gather_placement(formation);
    else
        do_without_sharing(formation, detail);
}

static covey_status take_cards(cv_formation *formation, const uint8_t *cards, cv_error *error)
{
    cv_engine *engine = formation->request.engine;
    CV_TRY(cv_roster_install(engine, cards, error));
    formation->part_bytes = sizeof formation->leader + cv_booking_room(engine);
    if (formation->guest)
        cv_card_offer_first(&engine->roster[0], cv_guest_seed_address(formation->guest));
    CV_TRY(cv_group_init_world(formation->world, engine, error));
    cv_job_of(engine)->world_id = formation->world->id;
    map_segment(formation);
    return COVEY_OK;
}

static bool has_company(const cv_engine *engine, uint32_t leader)
{
    for (uint32_t index = leader + 1; index < engine->size; index++) {
        if (engine->roster[index].leader == leader)
            return true;
    }
    return false;
}

static void confirm_bookings(const cv_formation *formation, const uint8_t *parts)
{
    cv_engine *engine = formation->request.engine;
    size_t room = formation->part_bytes - sizeof formation->leader;
    for (uint32_t index = 0; room > 0 && index < engine->size; index++) {
        const uint8_t *entries = parts + index * formation->part_bytes + sizeof formation->leader;
        cv_booking_confirm(engine, index, cv_reader_of(entries, room));
    }
}

static covey_status take_placement(cv_formation *formation, const uint8_t *parts, cv_error *error)
{
    cv_engine *engine = formation->request.engine;
    CV_TRY(cv_roster_place(engine, parts, formation->part_bytes, error));
    if (engine->roster[engine->self.member.index].leader != formation->leader)
        return cv_fail(error, COVEY_ERR_SYSTEM, "this rank's placement came back changed");

    if (formation->segment && has_company(engine, formation->leader)) {
        cv_link *link = engine->links[CV_LINK_SHM];
        if (formation->leader == engine->self.member.index)
            link->ops->sharing->retract(link, formation->segment);
        CV_TRY(cv_board_create(formation->world, formation->segment, error));
        formation->segment = NULL;
    }
    release_segment(formation);
    confirm_bookings(formation, parts);
    if (formation->guest)
        cv_guest_take_leave(formation->guest);
    if (formation->founding.founder)
        cv_engine_tick_at(engine, engine->now);
    cv_formation_connect(formation);
    return COVEY_OK;
}

void cv_formation_connect(cv_formation *formation)
{
    cv_error error;
    enter(formation, CV_STAGE_CONNECTING);
    if (cv_liveness_start(cv_job_of(formation->request.engine), &error) != COVEY_OK)
        cv_formation_fail(formation, &error);
}

void cv_formation_gathered(cv_formation *formation, const uint8_t *parts)
{
    cv_error error;
    covey_status status = COVEY_OK;
    formation->needs_driver = formation->request.done;
    if (formation->stage == CV_STAGE_CARDS)
        status = take_cards(formation, parts, &error);
    else if (formation->stage == CV_STAGE_PLACEMENT)
        status = take_placement(formation, parts, &error);
    if (status != COVEY_OK)
        cv_formation_fail(formation, &error);
}

/* Returns whether every monitor is connected. One that is gone before that ends formation; but once
 * the seeds have recorded the job, others may be at work in it, so that takes half of them. */
static bool check_monitors(cv_formation *formation)
{
    cv_engine *engine = formation->request.engine;
    const cv_peer *gone = NULL;
    int monitors = 0, pending = 0, lost = 0;
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        monitors += peer->monitored;
        /* After a decree, such as a joiner's, the job runs, and this rank meets a loss as any does.
         */
        if (!peer->monitored || peer->connected ||
            (cv_job_votes(cv_job_of(engine)) && cv_job_of(engine)->epoch > 0 &&
             cv_peer_absent(peer)))
            continue;
        if (peer->state == CV_PEER_PRESENT) {
            pending++;
        } else {
            lost++;
            /* A neighbour's loss may be all that hides the ranks behind it. */
            if (!gone || cv_topology_joins(engine, peer->card->member.index))
                gone = peer;
        }
    }
    if (!gone || (cv_founding_wants_rank(&formation->founding) && 2 * lost <= monitors))
        return pending == 0;
    cv_error why = gone->fate;
    cv_error_set(&why, why.status, why.rank, "the job failed to form: %s", why.text);
    cv_formation_fail(formation, &why);
    return false;
}

static bool advance(cv_task *task)
{
    cv_formation *formation = CV_CONTAINER(task, cv_formation, task);
    cv_stage stage = formation->stage;
    if (stage < CV_STAGE_CONNECTING)
        return false;
    if (stage == CV_STAGE_CONNECTING && !check_monitors(formation))
        return formation->stage != stage;

    /* Rank 0 may close as soon as it returns, so its last words must have been heard by then. */
    if ((formation->seed && cv_seed_has_guests(formation->seed)) ||
        (stage == CV_STAGE_FAILING && cv_conns_refusing(formation->request.engine)))
        return false;
    if (stage == CV_STAGE_CONNECTING)
        cv_booking_claim(formation->request.engine);
    end(formation);
    return true;
}

static void on_abort(cv_request *request, const cv_error *why)
{
    cv_formation *formation = CV_CONTAINER(request, cv_formation, request);
    cv_formation_fail(formation, why);
    end(formation);
}

static void on_request_tick(cv_request *request)
{
    cv_formation *formation = CV_CONTAINER(request, cv_formation, request);
    cv_stage stage = formation->stage;
    if (stage == CV_STAGE_MAPPING && cv_request_overdue(request))
        do_without_sharing(formation, "the segment did not come in time");
    /* Founding, a dial to a monitor and a caller's all-gather each keep their own deadline. */
    bool at_seed = (formation->seed || formation->guest) &&
                   (stage == CV_STAGE_PLACEMENT ||
                    (stage == CV_STAGE_CARDS && !cv_founding_wants_rank(&formation->founding)));
    if ((!at_seed && stage != CV_STAGE_FAILING) || !cv_request_overdue(request))
        return;
    if (stage == CV_STAGE_FAILING) {
        end(formation);
        return;
    }
    cv_error why;
    double waited = cv_request_seconds_waited(request);
    if (formation->seed)
        cv_seed_explain_timeout(formation->seed, waited, &why);
    else
        cv_guest_explain_timeout(formation->guest, waited, &why);
    cv_formation_fail(formation, &why);
}

void cv_formation_host(cv_formation *formation)
{
    formation->seed = cv_seed_create(formation, cv_founding_wants_rank(&formation->founding));
    if (formation->seed)
        gather(formation, CV_STAGE_CARDS);
    else
        cv_formation_out_of_memory(formation);
}

void cv_formation_attend(cv_formation *formation, const cv_routes *routes)
{
    formation->guest =
        cv_guest_create(formation, routes, cv_founding_wants_rank(&formation->founding));
    if (formation->guest)
        gather(formation, CV_STAGE_CARDS);
    else
        cv_formation_out_of_memory(formation);
}

void cv_formation_join(cv_formation *formation, const cv_address *members, int count)
{
    cv_joiner_start(cv_job_of(formation->request.engine), members, count);
}

static void meet_at_seed(cv_formation *formation, const cv_job_config *config)
{
    cv_engine *engine = formation->request.engine;
    if (engine->self.member.index == 0) {
        cv_formation_host(formation);
        return;
    }
    cv_routes routes = {0};
    for (int i = 0; i < config->seed_count; i++)
        cv_seed_add_routes(&routes, engine, &config->seeds[i]);
    cv_formation_attend(formation, &routes);
}

void cv_formation_start(cv_formation *formation, cv_engine *engine, cv_group *world,
                        const cv_job_config *config)
{
    static const cv_request_ops ops = {.tick = on_request_tick, .abort = on_abort};
    *formation =
        (cv_formation){.task.advance = advance, .world = world, .key_origin = config->key_origin};
    cv_request_start(&formation->request, engine, &ops, engine->settings->timeout);
    cv_list_append(&engine->tasks, &formation->task.node);
    cv_card_encode(&engine->self, formation->part);
    formation->part_bytes = CV_CARD_BYTES;
    cv_founding_start(&formation->founding, formation, config->founder);
    if (formation->stage == CV_STAGE_FAILING || cv_founding_wants_rank(&formation->founding))
        return;

    if (engine->settings->join.count > 0) {
        cv_formation_join(formation, config->seeds, config->seed_count);
    } else if (config->has_seed) {
        meet_at_seed(formation, config);
    } else if (engine->self.terms.size > 1) {
        gather(formation, CV_STAGE_CARDS);
    } else {
        /* A group of one has all the parts of both rounds. */
        cv_formation_gathered(formation, formation->part);
        cv_formation_gathered(formation, formation->part);
    }
}

void cv_formation_destroy(cv_formation *formation)
{
    cv_seed_destroy(formation->seed);
    cv_guest_destroy(formation->guest);
    cv_founding_destroy(&formation->founding);
    release_segment(formation);
}

void cv_formation_tick(cv_formation *formation)
{
    if (formation->seed)
        cv_seed_tick(formation->seed);
    if (formation->guest)
        cv_guest_tick(formation->guest);
    cv_founding_tick(&formation->founding);
}

void cv_formation_on_guest(cv_engine *engine, cv_conn *conn, const cv_arrival *join)
{
    cv_formation *formation = &cv_job_of(engine)->formation;
    cv_error why;
    if (join->frame.type == CV_FRAME_ASK) {
        cv_founding_on_ask(&formation->founding, conn, join);
    } else if (join->frame.type != CV_FRAME_JOIN) {
        cv_conn_close(conn);
    } else if (formation->seed) {
        cv_seed_admit(formation->seed, conn, join);
    } else {
        cv_join_refuse(engine, join, &why);
        cv_conn_refuse(conn, &why);
    }
}

void cv_log_wrong_key(const cv_log *log, const cv_address *caller, unsigned *logged)
{
    if (*logged == WRONG_KEYS_LOGGED)
        return;
    ++*logged;
    cv_warn(log, "refused a connection from %s: its key differs", cv_address_format(caller).text);
}

void cv_formation_on_wrong_key(cv_engine *engine, const cv_address *caller)
{
    cv_formation *formation = &cv_job_of(engine)->formation;
    cv_log_wrong_key(engine->log, caller, &formation->wrong_keys);
    if (formation->seed)
        cv_seed_note_wrong_key(formation->seed, caller);
}
