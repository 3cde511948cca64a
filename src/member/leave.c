#include "member/leave.h"

#include "engine/peer.h"
#include "engine/relay.h"
#include "member/news.h"
#include "member/suspicion.h"

/* A goodbye passes on others, so that the last ranks of a job can tell them from losses. */
#define MOST_TESTIMONY 256

static bool is_drained(const cv_peer *peer)
{
    for (int lane = 0; lane < CV_FLOWS; lane++) {
        if (!cv_flow_drained(&peer->flows[lane]))
            return false;
    }
    return true;
}

static void say_goodbye(cv_job *job, cv_peer *peer)
{
    uint8_t
        payload[CV_FLOWS * sizeof(uint64_t) + CV_TESTIMONY_BYTES(MOST_TESTIMONY) + CV_NEWS_BYTES];
    cv_writer writer = cv_writer_of(payload, sizeof payload);
    cv_flow *flow = &peer->flows[CV_LANE_CONTROL];
    for (int lane = 0; lane < CV_FLOWS; lane++) {
        cv_put_u64(&writer, peer->flows[lane].delivered);
        if (!flow->conn && peer->flows[lane].conn)
            flow = &peer->flows[lane];
    }
    cv_testimony_put(job, &writer, MOST_TESTIMONY);
    cv_news_put_last(job, peer, &writer);
    cv_frame frame = {
        .type = CV_FRAME_GOODBYE, .flags = CV_FLAG_ANSWER, .length = (uint32_t)writer.used};
    cv_flow_send(flow, &frame, payload);
    peer->bidden_farewell = true;
}

bool cv_leave_on_goodbye(cv_job *job, cv_peer *peer, const cv_arrival *goodbye)
{
    int rank = peer->card->rank;
    cv_reader reader = cv_arrival_reader(goodbye);
    uint64_t acks[CV_FLOWS];
    for (int lane = 0; lane < CV_FLOWS; lane++)
        acks[lane] = cv_get_u64(&reader);

    cv_error left;
    cv_error_set(&left, COVEY_ERR_PEER_LOST, rank, "%s has closed and left the job",
                 cv_card_name(peer->card).text);
    if (!cv_testimony_take(job, &reader) || !cv_news_take_last(job, peer, &reader, &left))
        return false;
    for (int lane = 0; lane < CV_FLOWS; lane++)
        cv_flow_abandon(&peer->flows[lane], acks[lane]);
    peer->parted = true;
    peer->testimony |= CV_TESTIMONY_GOODBYE;
    cv_peer_drop(peer, CV_PEER_LEFT, &left);
    return true;
}

static void end(cv_job *job)
{
    job->engine.left = true;
    cv_list_remove(&job->leave_task.node);
    cv_request_end(&job->leave);
}

static bool advance(cv_task *task)
{
    cv_job *job = CV_CONTAINER(task, cv_job, leave_task);
    bool detained = cv_relay_detains(&job->engine), moved = false, waiting = detained;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->state != CV_PEER_PRESENT)
            continue;
        if (peer->connected && !peer->bidden_farewell && is_drained(peer) &&
            !(detained && cv_relay_may_need(peer))) {
            say_goodbye(job, peer);
            moved = true;
        }
        waiting |= !is_drained(peer);
    }
    if (!waiting)
        end(job);
    return moved || !waiting;
}

static void on_abort(cv_request *request, const cv_error *why)
{
    request->error = *why;
    end(CV_CONTAINER(request, cv_job, leave));
}

static void on_tick(cv_request *request)
{
    cv_job *job = CV_CONTAINER(request, cv_job, leave);
    if (!cv_request_overdue(request))
        return;
    CV_LIST_EACH (node, &job->engine.peers) {
        cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (peer->state == CV_PEER_PRESENT && !peer->bidden_farewell && !is_drained(peer)) {
            cv_error_set(&request->error, COVEY_ERR_TIMEOUT, peer->card->rank,
                         "close waited %.1f s for %s, and some sends may not have been delivered",
                         cv_request_seconds_waited(request), cv_card_name(peer->card).text);
        }
    }
    end(job);
}

void cv_job_leave(cv_job *job)
{
    static const cv_request_ops ops = {.tick = on_tick, .abort = on_abort};
    cv_engine *engine = &job->engine;
    cv_error closed;
    cv_error_set(&closed, COVEY_ERR_ABORTED, COVEY_NO_PEER, "the communicator was closed");
    cv_requests_abort(engine, &closed);

    engine->leaving = true;
    job->leave_task.advance = advance;
    cv_request_start(&job->leave, engine, &ops, engine->settings->timeout);
    cv_task_list(engine, &job->leave_task);
}
