#include "fuzz/small_job.h"

#include "base/span.h"
#include "coll/runner.h"
#include "engine/message.h"
#include "fuzz/fuzz.h"
#include "member/findings.h"
#include "member/inspector.h"
#include "member/meeting.h"
#include "member/news.h"
#include "rpc/callee.h"
#include "rpc/question.h"
#include "rpc/region.h"
#include "support/errands.h"

#define FOUNDERS 3

/* Bytes: one goes eagerly, and the other in several frames. */
#define SMALL 8
#define LARGE 200

/* A false frame may leave ranks waiting on each other. The step is then cut short. */
#define STEP_TURNS 400
#define STEP_TIME (3 * CV_SECOND)

#define HANDLER 1

typedef struct rank {
    cv_settings settings;
    cv_log log;
    cv_founder founder;
    cv_job job;
    cv_runner *runner;
    cv_rpc rpc;
    bool alive, serving;

    /* Each is a block of its own, so that the sanitizer sees a write past it. */
    uint8_t *in, *out, *exposed;
    uint64_t region;
    cv_collective collective;
    cv_message send, receive;
    cv_question question;
    cv_attendance attendance;
    cv_request *awaited[2];

    cv_group *successors[2]; /* from the recovery, and from the resize */
} rank;

typedef struct small_job {
    fake_wire *wire;
    rank *ranks[WIRE_RANKS];
    cv_inspector *inspector; /* NULL but in its step */
    cv_time now;
    bool assigned, went_well;
} small_job;

// NOLINTBEGIN(bugprone-macro-parentheses): `self` is a name that it declares
#define EACH_RANK(self, job)                                                                       \
    for (rank **at = (job)->ranks, *self; at < (job)->ranks + WIRE_RANKS; at++)                    \
        if ((self = *at) && self->alive)
// NOLINTEND(bugprone-macro-parentheses)

static void set(cv_settings *settings, const char *name, int number, const char *prefix)
{
    char value[32];
    cv_error error;
    snprintf(value, sizeof value, "%s%d", prefix, number);
    REQUIRE(cv_settings_set(settings, name, value, &error) == COVEY_OK);
}

static uint8_t byte_of(int number, size_t position)
{
    return (uint8_t)((size_t)(2 * number + 1) * position + (size_t)number);
}

static void start(small_job *job, int number)
{
    rank *self = job->ranks[number] = calloc(1, sizeof *self);
    REQUIRE(self && (self->in = calloc(1, LARGE)) && (self->out = calloc(1, LARGE)) &&
            (self->exposed = calloc(1, LARGE)));
    cv_settings *settings = &self->settings;
    cv_settings_init(settings);
    bool joins = number >= FOUNDERS;
    set(settings, joins ? "join" : "seed", WIRE_PORT, "seed:");
    if (!joins)
        set(settings, "size", FOUNDERS, "");
    if (!joins && !job->assigned)
        set(settings, "rank", number, "");
    settings->links = CV_LINK_BIT(CV_LINK_TCP);
    settings->segment = CV_SEGMENT_MIN;
    settings->timeout = settings->late_timeout = 2 * CV_SECOND;
    settings->seed_wait = 50 * CV_MILLISECOND;
    settings->dead_after = CV_SECOND;
    self->log = fuzz_log(number);

    cv_address seed = cv_address_loopback(CV_FAMILY_IPV4, WIRE_PORT);
    cv_address own = cv_address_loopback(CV_FAMILY_IPV4, (uint16_t)(WIRE_PORT + number));
    self->founder = (cv_founder){.wants_rank = job->assigned, .seeds = {{{seed}, 1, true}}};
    cv_job_config config = {.settings = settings,
                            .log = &self->log,
                            .links[CV_LINK_TCP] = wire_listen(job->wire, number),
                            .now = job->now,
                            .nonce = 1 + (uint64_t)number,
                            .host = {.name = "host", .machine = 1, .network = 1},
                            .key_origin = "fuzzed",
                            .addresses = &own,
                            .address_count = 1,
                            .has_seed = true,
                            .seeds = &seed,
                            .seed_count = 1,
                            .founder = joins ? NULL : &self->founder};
    cv_job_start(&self->job, &config);
    self->alive = true;
    self->awaited[0] = &self->job.formation.request;
}

static void abort_requests(rank *self)
{
    cv_error why;
    cv_error_set(&why, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the step is over");
    cv_requests_abort(&self->job.engine, &why);
}

static void stop_serving(rank *self)
{
    if (self->serving) {
        abort_requests(self);
        cv_rpc_refuse(&self->rpc);
        cv_rpc_close(&self->rpc);
    }
    self->serving = false;
}

static void stop(rank *self)
{
    stop_serving(self);
    abort_requests(self);
    cv_runner_destroy(self->runner);
    self->job.engine.leaving = true; /* so that it exits without a word */
    for (size_t i = 0; i < CV_COUNT_OF(self->successors); i++)
        cv_job_discard_group(&self->job, self->successors[i]);
    cv_job_destroy(&self->job);
    self->alive = false;
}

/* ---- Turning --------------------------------------------------------------------------------- */

static bool answer_calls(rank *self)
{
    cv_handler handler;
    cv_error error;
    covey_call *call = self->serving ? cv_callee_take(&self->rpc, CV_SERIAL, &handler) : NULL;
    if (call)
        fuzz_succeeded(cv_callee_reply(call, calloc(1, SMALL), SMALL, &error), &error);
    return call;
}

/* A turn for everyone. When nobody has work, time moves on to the first timer. */
static void turn(small_job *job)
{
    cv_time due = job->now + STEP_TIME;
    EACH_RANK (self, job) {
        cv_engine *engine = &self->job.engine;
        bool moved = cv_engine_set_time(engine, job->now);
        moved |= cv_engine_poll(engine);
        moved |= answer_calls(self);
        due = cv_min(due, moved ? 0 : cv_engine_prepare_sleep(engine));
    }
    if (job->inspector) {
        cv_engine *engine = &job->inspector->engine;
        bool moved = cv_engine_set_time(engine, job->now);
        moved |= cv_engine_poll(engine);
        due = cv_min(due, moved ? 0 : cv_engine_prepare_sleep(engine));
    }
    job->now = cv_max(job->now + CV_MICROSECOND, due);
}

static bool is_waiting(small_job *job)
{
    EACH_RANK (self, job) {
        for (size_t i = 0; i < CV_COUNT_OF(self->awaited); i++) {
            if (self->awaited[i] && !self->awaited[i]->done)
                return true;
        }
    }
    return false;
}

static void take_successor(rank *self)
{
    cv_attendance *call = &self->attendance;
    if (!call->request.done || call->request.error.status != COVEY_OK || !call->successor)
        return;
    cv_job_discard_group(&self->job, call->scaffold); /* there are no boards to agree on */
    self->successors[self->successors[0] != NULL] = call->successor;
    call->successor = NULL;
}

/* Runs the awaited requests to their end. A rank that gets another status than `expected` exits. */
static void finish_step(small_job *job, covey_status expected)
{
    cv_time end = job->now + STEP_TIME;
    for (int turns = 0; turns < STEP_TURNS && job->now < end && is_waiting(job); turns++)
        turn(job);
    EACH_RANK (self, job) {
        bool as_expected = true;
        for (size_t i = 0; i < CV_COUNT_OF(self->awaited); i++) {
            const cv_request *request = self->awaited[i];
            self->awaited[i] = NULL;
            if (!request || (request->done && request->error.status == expected))
                continue;
            as_expected = job->went_well = false;
            if (request->done && !fuzz_succeeded(request->error.status, &request->error))
                cv_debug(&self->log, "%s", request->error.text);
        }
        take_successor(self);
        if (!as_expected)
            stop(self);
    }
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static void on_call_ready(cv_rpc *rpc, cv_manner manner)
{
    (void)rpc, (void)manner;
}

static void never_run(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)call, (void)caller, (void)data, (void)bytes;
    abort();
}

static void form(small_job *job)
{
    for (int number = 0; number < FOUNDERS; number++)
        start(job, number);
    finish_step(job, COVEY_OK);
    EACH_RANK (self, job) {
        for (size_t i = 0; i < LARGE; i++)
            self->in[i] = byte_of(self->job.world.rank, i);
        cv_error error;
        cv_handler handler = {.id = HANDLER, .run = never_run, .manner = CV_SERIAL};
        REQUIRE(cv_runner_create(&self->job.world, &self->runner, &error) == COVEY_OK);
        cv_rpc_start(&self->rpc, &self->job.engine, on_call_ready);
        self->serving = true;
        REQUIRE(cv_callee_set_handler(&self->rpc, &handler, &error) == COVEY_OK);
        REQUIRE(cv_region_expose(&self->rpc, cv_buffer_plain(self->exposed, LARGE),
                                 COVEY_REMOTE_READ | COVEY_REMOTE_WRITE, &self->region,
                                 &error) == COVEY_OK);
    }
}

static void allreduce(small_job *job, size_t bytes, covey_status expected)
{
    EACH_RANK (self, job) {
        self->collective = (cv_collective){
            .signature = {.kind = CV_ALLREDUCE, .count = bytes, .dtype = COVEY_U8, .op = COVEY_SUM},
            .send = cv_buffer_plain(self->in, bytes),
            .recv = cv_buffer_plain(self->out, bytes)};
        cv_collective_start(&self->collective, self->runner);
        self->awaited[0] = &self->collective.request;
    }
    finish_step(job, expected);
    EACH_RANK (self, job) {
        for (size_t i = 0; i < bytes && expected == COVEY_OK; i++)
            job->went_well &=
                self->out[i] == (uint8_t)(byte_of(0, i) + byte_of(1, i) + byte_of(2, i));
    }
}

static void pass_around(small_job *job, size_t bytes)
{
    EACH_RANK (self, job) {
        cv_group *world = &self->job.world;
        int next = (self->job.world.rank + 1) % FOUNDERS;
        cv_message_send(&self->send, world, cv_buffer_plain(self->in, bytes), next, 1);
        cv_message_receive(&self->receive, world, cv_buffer_plain(self->out, LARGE), COVEY_ANY_PEER,
                           1, NULL);
        self->awaited[0] = &self->send.request;
        self->awaited[1] = &self->receive.request;
    }
    finish_step(job, COVEY_OK);
    EACH_RANK (self, job) {
        for (size_t i = 0; i < bytes; i++)
            job->went_well &= self->out[i] == byte_of((self->job.world.rank + 2) % FOUNDERS, i);
    }
}

static void ask_around(small_job *job)
{
    static const cv_rpc_kind kinds[FOUNDERS] = {CV_RPC_CALL, CV_RPC_PUT, CV_RPC_GET};
    EACH_RANK (self, job) {
        cv_rpc_kind kind = kinds[self->job.world.rank];
        cv_query query = {.kind = kind,
                          .group = &self->job.world,
                          .rank = (self->job.world.rank + 1) % FOUNDERS,
                          .target = kind == CV_RPC_CALL ? HANDLER : self->region,
                          .out = cv_buffer_plain(self->in, kind == CV_RPC_GET ? 0 : LARGE),
                          .in = cv_buffer_plain(self->out, kind == CV_RPC_PUT ? 0 : LARGE),
                          .limit = CV_SECOND};
        cv_question_ask(&self->question, &self->rpc, &query);
        self->awaited[0] = &self->question.request;
    }
    finish_step(job, COVEY_OK);
}

static void rest(small_job *job)
{
    cv_time end = job->now + 300 * CV_MILLISECOND;
    for (int turns = 0; turns < STEP_TURNS && job->now < end; turns++)
        turn(job);
}

static cv_time readings; /* of the clock below, in this run */

static cv_time read_clock(void)
{
    return CV_SECOND + ++readings * CV_MICROSECOND;
}

static void start_timelines(small_job *job)
{
    readings = 0;
    EACH_RANK (self, job)
        cv_timeline_start(&self->job, read_clock);
}

static void check_report(const covey_rank_report *report)
{
    const char *texts[] = {report->host, report->problem, report->call, report->collective};
    for (size_t i = 0; i < CV_COUNT_OF(texts); i++)
        REQUIRE(cv_span_printable(cv_span_of(texts[i])));
    for (int i = 0; report->counters && i < COVEY_COUNTED_LINKS; i++)
        REQUIRE(cv_span_printable(cv_span_of(report->counters->links[i].name)));
}

static void inspect(small_job *job)
{
    const rank *first = job->ranks[0];
    cv_address member = cv_address_loopback(CV_FAMILY_IPV4, WIRE_PORT);
    cv_job_config config = {.settings = &first->settings,
                            .log = &first->log,
                            .links[CV_LINK_TCP] = wire_listen(job->wire, WIRE_INSPECTOR),
                            .now = job->now,
                            .seeds = &member,
                            .seed_count = 1};
    cv_inspector inspector;
    cv_inspector_start(job->inspector = &inspector, &config, 50 * CV_MILLISECOND);
    for (int turns = 0; turns < STEP_TURNS && !inspector.done; turns++)
        turn(job);
    job->inspector = NULL;

    covey_inspection *found;
    cv_error error;
    if (!fuzz_succeeded(cv_inspector_finish(&inspector, &found, &error), &error)) {
        job->went_well = false;
        return;
    }
    job->went_well &= found->count == FOUNDERS;
    REQUIRE(cv_span_printable(cv_span_of(found->job)));
    for (size_t i = 0; i < found->count; i++) {
        check_report(found->ranks[i]);
        job->went_well &= found->ranks[i]->counters != NULL;
    }
    cv_findings_destroy(cv_findings_of(found));
}

/* Each rank waits for the next, so that there is a circle of waits to follow. */
static void inspect_a_deadlock(small_job *job)
{
    EACH_RANK (self, job) {
        cv_group *world = &self->job.world;
        self->job.caller_waits = &self->alive;
        cv_message_receive(&self->receive, world, cv_buffer_plain(self->out, LARGE),
                           (world->rank + 1) % FOUNDERS, 2, NULL);
    }
    rest(job);
    inspect(job);
    EACH_RANK (self, job)
        abort_requests(self);
}

static void lose_a_rank(small_job *job)
{
    rank *last = job->ranks[FOUNDERS - 1];
    if (last->alive)
        stop(last);
    allreduce(job, SMALL, COVEY_ERR_PEER_LOST);
}

/* Of the founders, on the latest world. */
static void meet(small_job *job, cv_agenda agenda)
{
    EACH_RANK (self, job) {
        if (self == job->ranks[FOUNDERS])
            continue;
        self->attendance = (cv_attendance){.name = "meeting", .agenda = agenda, .flags = 1};
        cv_meeting_attend(&self->attendance,
                          self->successors[0] ? self->successors[0] : &self->job.world);
        self->awaited[0] = &self->attendance.request;
    }
    finish_step(job, COVEY_OK);
}

static void leave(small_job *job)
{
    EACH_RANK (self, job) {
        stop_serving(self);
        cv_job_leave(&self->job);
        self->awaited[0] = &self->job.leave;
    }
    finish_step(job, COVEY_OK);
}

bool small_job_live(fake_wire *wire, bool assigned)
{
    small_job job = {.wire = wire, .now = CV_SECOND, .assigned = assigned, .went_well = true};
    form(&job);
    start_timelines(&job);
    allreduce(&job, LARGE, COVEY_OK);
    pass_around(&job, SMALL);
    pass_around(&job, LARGE);
    ask_around(&job);
    inspect_a_deadlock(&job);
    meet(&job, CV_AGENDA_AGREE);
    lose_a_rank(&job);
    meet(&job, CV_AGENDA_RECOVER);
    start(&job, FOUNDERS);
    rest(&job);
    meet(&job, CV_AGENDA_RESIZE);
    leave(&job);

    EACH_RANK (self, &job)
        stop(self);
    for (int number = 0; number < WIRE_RANKS && job.ranks[number]; number++) {
        rank *self = job.ranks[number];
        free(self->in);
        free(self->out);
        free(self->exposed);
        free(self);
    }
    return job.went_well;
}
