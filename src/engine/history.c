#include "engine/history.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/peer.h"

/* So many of each go on the line, which every rank of a job may log at once. */
#define RUNS_TOLD 5
#define PENDING_TOLD 3

typedef struct line {
    char text[960];
    size_t used;
} line;

CV_PRINTF(2, 3) static void add(line *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out->text + out->used, sizeof out->text - out->used, format, arguments);
    va_end(arguments);
    out->used = cv_min(out->used + (size_t)length, sizeof out->text - 1);
}

/* The collectives and meetings of its communicator, and whatever involved the same rank. */
static bool bears_on(const cv_operation *earlier, const cv_operation *failed, int blamed)
{
    if (!cv_operation_has_peer(earlier))
        return earlier->group == failed->group;
    return earlier->peer == blamed ||
           (cv_operation_has_peer(failed) && earlier->peer == failed->peer);
}

/* Whatever their numbers, since tags often count up as sequence numbers do. */
static bool repeats(const cv_operation *a, const cv_operation *b)
{
    return a->kind == b->kind && a->group == b->group && a->amount == b->amount &&
           a->peer == b->peer && a->dtype == b->dtype && a->op == b->op && a->status == b->status;
}

static void add_earlier(line *out, const cv_journal *journal, int blamed)
{
    struct {
        const cv_operation *latest;
        unsigned length;
    } runs[RUNS_TOLD];
    size_t count = 0;
    for (size_t age = 1; age < cv_journal_length(journal); age++) {
        const cv_operation *earlier = cv_journal_at(journal, age);
        if (!bears_on(earlier, cv_journal_at(journal, 0), blamed))
            continue;
        if (count > 0 && repeats(earlier, runs[count - 1].latest)) {
            runs[count - 1].length++;
        } else if (count < RUNS_TOLD) {
            runs[count].latest = earlier;
            runs[count++].length = 1;
        } else {
            break;
        }
    }
    for (size_t i = 0; i < count; i++) {
        add(out, "%s%s", i ? "; " : ", latest first: ", cv_operation_words(runs[i].latest).text);
        if (runs[i].latest->status != COVEY_OK)
            add(out, ", which failed");
        if (runs[i].length > 1)
            add(out, " and %u more like it", runs[i].length - 1);
    }
}

static void add_pending(line *out, const cv_request *failed)
{
    size_t count = 0;
    CV_LIST_EACH (node, &failed->engine->requests) {
        const cv_request *request = CV_CONTAINER(node, cv_request, node);
        if (request == failed || !request->ops->describe || ++count > PENDING_TOLD)
            continue;
        cv_operation pending = {0};
        request->ops->describe(request, &pending);
        add(out, "%s%s", count == 1 ? ". Pending: " : "; ", cv_operation_words(&pending).text);
    }
    if (count > PENDING_TOLD)
        add(out, "; and %zu more", count - PENDING_TOLD);
}

static void recount(const cv_request *request)
{
    const cv_engine *engine = request->engine;
    const cv_journal *journal = &engine->journal;
    line out = {0};
    add(&out, "before %s failed", cv_operation_words(cv_journal_at(journal, 0)).text);
    size_t heading = out.used;
    add_earlier(&out, journal, request->error.rank);
    add_pending(&out, request);
    if (out.used > heading)
        cv_warn(engine->log, "%s", out.text);

    if (engine->log->level < COVEY_LOG_DEBUG)
        return;
    for (size_t age = cv_journal_length(journal); age-- > 0;) {
        const cv_operation *operation = cv_journal_at(journal, age);
        cv_debug(engine->log, "history: %s: %s", cv_operation_words(operation).text,
                 cv_status_name(operation->status));
    }
}

/* The others are this rank's own doing, or are told in full by their text. */
static bool needs_history(covey_status status)
{
    return status == COVEY_ERR_TIMEOUT || status == COVEY_ERR_PEER_LOST ||
           status == COVEY_ERR_MISMATCH;
}

void cv_history_time(cv_request *request)
{
    request->began = request->engine->journal.tracer->clock();
}

void cv_history_remark(const cv_request *request)
{
    cv_journal *journal = &request->engine->journal;
    covey_status status = request->error.status;
    cv_operation *operation = &journal->ring[(journal->written - 1) % CV_JOURNAL_LENGTH];
    if (status != COVEY_OK)
        operation->status = (uint8_t)status;
    bool failed = status != COVEY_OK && status != COVEY_LEFT;
    if (journal->tracer)
        journal->tracer->note(journal->tracer, operation, request->began,
                              failed ? request->error.text : NULL);
    journal->failures += failed;
    if (needs_history(status) && request->group && !request->group->recounted) {
        request->group->recounted = true;
        recount(request);
    }
}

void cv_history_count(const cv_engine *engine, covey_counters *counters)
{
    _Static_assert(CV_LINK_RELAY < COVEY_COUNTED_LINKS, "every link has its counters");
    const cv_journal *journal = &engine->journal;
    *counters = (covey_counters){.collectives = journal->collectives.count,
                                 .collective_bytes = journal->collectives.bytes,
                                 .sends = journal->sends.count,
                                 .sent_bytes = journal->sends.bytes,
                                 .receives = journal->receives.count,
                                 .received_bytes = journal->receives.bytes,
                                 .remote_calls = journal->calls.count,
                                 .remote_call_bytes = journal->calls.bytes,
                                 .failures = journal->failures};
    for (cv_link_kind kind = 0; kind <= CV_LINK_RELAY; kind++) {
        covey_link_counters *link = &counters->links[kind];
        snprintf(link->name, sizeof link->name, "%s", cv_route_link_name(kind));
        link->sent_bytes = journal->links[kind].sent;
        link->received_bytes = journal->links[kind].received;
    }
    CV_LIST_EACH (node, &engine->peers) {
        const cv_peer *peer = CV_CONTAINER(node, cv_peer, node);
        unsigned kinds = 0;
        for (const cv_flow *flow = peer->flows; flow < peer->flows + CV_FLOWS; flow++) {
            if (flow->conn && flow->conn->pipe)
                kinds |= CV_LINK_BIT(flow->conn->pipe->link->kind);
        }
        for (cv_link_kind kind = 0; kind <= CV_LINK_RELAY; kind++)
            counters->links[kind].peers += kinds >> kind & 1;
    }
}
