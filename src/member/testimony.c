/* Passing on what members know of exits and goodbyes. */
#include "member/suspicion.h"

#define TOLD (CV_TESTIMONY_GOODBYE | CV_TESTIMONY_EXIT | CV_TESTIMONY_DEBT)

static uint8_t testimony_on(const cv_peer *peer)
{
    bool matters = peer->card->tenure == CV_TENURE_MEMBER && cv_peer_absent(peer);
    return matters ? peer->testimony & TOLD : 0;
}

static uint32_t count_entries(const cv_job *job)
{
    uint32_t count = 0;
    CV_LIST_EACH (node, &job->engine.peers)
        count += testimony_on(CV_CONTAINER(node, cv_peer, node)) != 0;
    return count;
}

size_t cv_testimony_bytes(const cv_job *job)
{
    return CV_TESTIMONY_BYTES(count_entries(job));
}

void cv_testimony_put(const cv_job *job, cv_writer *writer, uint32_t most)
{
    uint32_t count = (uint32_t)cv_min(count_entries(job), most);
    cv_put_u32(writer, count);
    CV_LIST_EACH (node, &job->engine.peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        if (count == 0 || !testimony_on(peer))
            continue;
        count--;
        cv_put_u32(writer, peer->card->member.index);
        cv_put_u32(writer, peer->card->member.incarnation);
        cv_put_u8(writer, testimony_on(peer));
    }
}

bool cv_testimony_take(cv_job *job, cv_reader *reader)
{
    cv_engine *engine = &job->engine;
    for (uint32_t count = cv_get_u32(reader); count > 0 && !reader->failed; count--) {
        cv_member member;
        member.index = cv_get_u32(reader);
        member.incarnation = cv_get_u32(reader);
        uint8_t testimony = cv_get_u8(reader) & TOLD;
        if (reader->failed || member.index >= engine->size ||
            member.index == engine->self.member.index ||
            !cv_member_equal(member, engine->roster[member.index].member))
            continue;
        cv_peer *peer = cv_peer_get(engine, member.index);
        if (!peer) {
            cv_engine_out_of_memory(engine);
        } else if (testimony & ~peer->testimony) {
            peer->testimony |= testimony;
            cv_job_stir(job);
        }
    }
    return !reader->failed;
}
