/* An inspection for programs: JSON, and Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "status/status.h"

typedef struct counter {
    const char *name;
    size_t offset;
    const char *help;
} counter;

#define TOTAL(field) .name = #field, .offset = offsetof(covey_counters, field)
#define LINK_TOTAL(field) .name = #field, .offset = offsetof(covey_link_counters, field)

static const counter totals[] = {
    {TOTAL(collectives), .help = "Collectives that have succeeded."},
    {TOTAL(collective_bytes), .help = "Bytes in the larger buffer of each of those."},
    {TOTAL(sends), .help = "Messages sent."},
    {TOTAL(sent_bytes), .help = "Bytes in the messages sent."},
    {TOTAL(receives), .help = "Messages received."},
    {TOTAL(received_bytes), .help = "Bytes in the messages received."},
    {TOTAL(remote_calls), .help = "Remote calls, puts and gets that have succeeded."},
    {TOTAL(remote_call_bytes), .help = "Bytes that those sent, or for a get fetched."},
    {TOTAL(failures), .help = "Operations that have failed."},
};

static const counter link_totals[] = {
    {LINK_TOTAL(peers), .help = "Peers that are connected on the link."},
    {LINK_TOTAL(sent_bytes), .help = "Bytes of frames sent on the link."},
    {LINK_TOTAL(received_bytes), .help = "Bytes of frames received on the link."},
};

static uint64_t value_of(const counter *which, const void *counters)
{
    uint64_t value;
    memcpy(&value, (const char *)counters + which->offset, sizeof value);
    return value;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

/* These pass a lack of memory on as NULL, as json_pack does. */

static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *counters_as_json(const counter *table, size_t count, const void *counters)
{
    json_t *object = json_object();
    for (const counter *which = table; which < table + count; which++)
        object = with(object, which->name, json_integer((json_int_t)value_of(which, counters)));
    return object;
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_string(text) : json_null();
}

static json_t *rank_or_null(int rank)
{
    return rank == COVEY_NO_PEER ? json_null() : json_integer(rank);
}

static json_t *rank_as_json(const covey_rank_report *rank)
{
    json_t *row = json_pack("{so sI ss sI si ss so}", "rank", rank_or_null(rank->rank), "member",
                            (json_int_t)rank->member, "host", rank->host, "pid",
                            (json_int_t)rank->pid, "port", rank->port, "state",
                            status_state_name(rank->state), "problem", text_or_null(rank->problem));
    if (!rank->counters)
        return row;
    row = with(row, "collective", text_or_null(rank->collective));
    row = with(row, "sequence", json_integer((json_int_t)rank->sequence));
    row = with(row, "in_collective", json_boolean(rank->in_collective));
    row = with(row, "pending", json_integer(rank->pending));
    row = with(row, "call", text_or_null(rank->call));
    row = with(row, "waited", json_real(rank->waited));
    row = with(row, "waits_for", rank_or_null(rank->waits_for));
    row = with(row, "held_up_by", rank_or_null(rank->held_up_by));
    row = with(row, "deadlocked", json_boolean(rank->deadlocked));
    row = with(row, "counters", counters_as_json(totals, CLI_COUNT_OF(totals), rank->counters));
    json_t *links = json_object();
    for (int i = 0; i < status_link_count(rank->counters); i++) {
        const covey_link_counters *link = &rank->counters->links[i];
        links =
            with(links, link->name, counters_as_json(link_totals, CLI_COUNT_OF(link_totals), link));
    }
    return with(row, "links", links);
}

int status_print_json(const covey_inspection *inspection)
{
    json_t *ranks = json_array();
    for (size_t i = 0; i < inspection->count; i++) {
        if (json_array_append_new(ranks, rank_as_json(inspection->ranks[i])) != 0) {
            json_decref(ranks);
            return cli_print_json(NULL);
        }
    }
    return cli_print_json(json_pack("{ss sI sI so}", "job", inspection->job, "epoch",
                                    (json_int_t)inspection->epoch, "asked",
                                    (json_int_t)inspection->asked, "ranks", ranks));
}

/* ---- Prometheus ------------------------------------------------------------------------------ */

/* The library's texts have no newline, which is the third character that would need an escape. */
static void print_label(const char *name, const char *value)
{
    printf("%s=\"", name);
    for (const char *at = value; *at; at++) {
        if (*at == '"' || *at == '\\')
            putchar('\\');
        putchar(*at);
    }
    putchar('"');
}

static void print_family(const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    printf("# HELP covey_%s %s\n# TYPE covey_%s %s\n", name, help, name,
           suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

/* Leaves the labels open. Prometheus keeps the label "job" for itself. A rank's number changes in a
 * recovery, so series go by its member. */
static void begin_sample(const char *name, const covey_inspection *job,
                         const covey_rank_report *rank)
{
    printf("covey_%s{", name);
    print_label("job_name", job->job);
    if (rank)
        printf(",member=\"%" PRIu64 "\"", rank->member);
}

static void print_identities(const covey_inspection *job)
{
    print_family("rank_info", "Each member's rank, process and state.");
    for (size_t i = 0; i < job->count; i++) {
        const covey_rank_report *rank = job->ranks[i];
        begin_sample("rank_info", job, rank);
        printf(",rank=\"%d\",pid=\"%" PRIu32 "\",state=\"%s\",", rank->rank, rank->pid,
               status_state_name(rank->state));
        print_label("host", rank->host);
        printf("} 1\n");
    }
    print_family("rank_up", "Whether the rank has answered.");
    for (size_t i = 0; i < job->count; i++) {
        begin_sample("rank_up", job, job->ranks[i]);
        printf("} %d\n", job->ranks[i]->counters != NULL);
    }
}

static void print_waits(const covey_inspection *job)
{
    print_family("held_up_seconds", "How long the rank has waited, and who is the cause.");
    for (size_t i = 0; i < job->count; i++) {
        const covey_rank_report *rank = job->ranks[i];
        if (rank->held_up_by == COVEY_NO_PEER)
            continue;
        begin_sample("held_up_seconds", job, rank);
        printf(",by_rank=\"%d\"} %.3f\n", rank->held_up_by, rank->waited);
    }
}

static void print_total(const covey_inspection *job, const counter *which)
{
    char name[64];
    snprintf(name, sizeof name, "%s_total", which->name);
    print_family(name, which->help);
    for (size_t i = 0; i < job->count; i++) {
        if (!job->ranks[i]->counters)
            continue;
        begin_sample(name, job, job->ranks[i]);
        printf("} %" PRIu64 "\n", value_of(which, job->ranks[i]->counters));
    }
}

static void print_link_total(const covey_inspection *job, const counter *which)
{
    char name[64];
    bool is_gauge = which->offset == offsetof(covey_link_counters, peers);
    snprintf(name, sizeof name, "link_%s%s", which->name, is_gauge ? "" : "_total");
    print_family(name, which->help);
    for (size_t i = 0; i < job->count; i++) {
        const covey_counters *counters = job->ranks[i]->counters;
        for (int at = 0; at < status_link_count(counters); at++) {
            begin_sample(name, job, job->ranks[i]);
            print_label(",link", counters->links[at].name);
            printf("} %" PRIu64 "\n", value_of(which, &counters->links[at]));
        }
    }
}

int status_print_metrics(const covey_inspection *inspection)
{
    print_family("epoch", "How many times the job's membership has changed.");
    begin_sample("epoch", inspection, NULL);
    printf("} %" PRIu64 "\n", inspection->epoch);
    print_identities(inspection);
    print_waits(inspection);
    for (size_t i = 0; i < CLI_COUNT_OF(totals); i++)
        print_total(inspection, &totals[i]);
    for (size_t i = 0; i < CLI_COUNT_OF(link_totals); i++)
        print_link_total(inspection, &link_totals[i]);
    return EXIT_SUCCESS;
}
