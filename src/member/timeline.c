#include "member/timeline.h"

#include "engine/peer.h"
#include "member/job.h"

#define TRIPS 8
#define INTERVAL CV_SECOND

/* Where on the line rank 0 begins, so that ranks which formed sooner have no negative times. */
#define BEGINNING (10 * CV_SECOND)

static void offer(cv_peer *peer, cv_frame frame)
{
    cv_flow *flow = cv_peer_open_flow(peer);
    if (flow)
        cv_flow_offer(flow, &frame, NULL);
}

static void ask(const cv_timeline *line, cv_peer *peer)
{
    offer(peer, (cv_frame){.type = CV_FRAME_ASK_TIME, .tag = line->clock()});
}

/* With no time of asking, it only says that this member can now be asked. */
static void tell(const cv_timeline *line, cv_peer *peer, cv_time asked_at)
{
    offer(peer, (cv_frame){.type = CV_FRAME_TIME,
                           .tag = asked_at,
                           .offset = line->clock() + line->offset,
                           .group = line->offset});
}

static void announce(cv_job *job)
{
    job->timeline.found = true;
    job->engine.signals++;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->monitored)
            tell(&job->timeline, peer, 0);
    }
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return cv_min(a - b, b - a);
}

void cv_timeline_on_ask(cv_job *job, cv_peer *peer, const cv_frame *ask)
{
    if (job->timeline.found)
        tell(&job->timeline, peer, ask->tag);
}

void cv_timeline_on_time(cv_job *job, cv_peer *peer, const cv_frame *time)
{
    cv_timeline *line = &job->timeline;
    if (!line->clock || line->trips >= TRIPS)
        return;
    cv_time now = line->clock();
    if (time->tag == 0 || time->tag > now) {
        if (!line->found)
            ask(line, peer);
        return;
    }

    cv_time trip = now - time->tag;
    uint64_t estimate = time->offset - (now - trip / 2);
    /* Under one kernel the clocks are the same, unless a time namespace shows otherwise. */
    if (peer->card->host.machine == job->engine.self.host.machine &&
        distance(estimate, time->group) <= trip / 2 + 1) {
        estimate = time->group;
        trip = 0;
    }
    if (line->trips++ == 0 || trip < line->quickest) {
        line->quickest = trip;
        line->estimate = estimate;
    }
    if (trip > 0 && line->trips < TRIPS) {
        ask(line, peer);
        return;
    }
    line->trips = TRIPS;
    /* An offset that this measurement allows is kept, so that a slow one adds no noise. */
    if (!line->found || distance(line->offset, line->estimate) > line->quickest / 2)
        line->offset = line->estimate;
    if (!line->found)
        announce(job);
}

/* Earlier places only, so that all follow the first member and no two follow each other. */
static cv_peer *reference_of(const cv_engine *engine)
{
    cv_peer *best = NULL;
    uint32_t place = engine->self.place;
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->card->tenure == CV_TENURE_MEMBER && peer->card->place < place &&
            peer->suspect == CV_TRUSTED && cv_peer_open_flow(peer)) {
            best = peer;
            place = peer->card->place;
        }
    }
    return best;
}

static void measure(cv_job *job)
{
    cv_engine *engine = &job->engine;
    cv_timeline *line = &job->timeline;
    line->asked_at = engine->now;
    cv_engine_tick_at(engine, engine->now + INTERVAL);
    if (line->found) {
        line->trips = 0;
        ask(line, reference_of(engine));
        return;
    }
    CV_LIST_EACH (node, &engine->peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->monitored)
            ask(line, peer);
    }
}

void cv_timeline_tick(cv_job *job)
{
    const cv_timeline *line = &job->timeline;
    if (line->clock && !job->engine.leaving &&
        cv_engine_due(&job->engine, line->asked_at + INTERVAL))
        measure(job);
}

void cv_timeline_start(cv_job *job, cv_time (*clock)(void))
{
    job->timeline = (cv_timeline){.clock = clock, .offset = BEGINNING - clock()};
    if (!job->joined && job->engine.self.member.index == 0)
        announce(job);
    else
        measure(job);
}
