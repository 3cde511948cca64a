/* An inspection for people: a row for each rank, and then what is wrong, in sentences. */
#include <inttypes.h>

#include "status/status.h"
#include "terminal.h"

/* Of each kind of sentence, and of the runs of ranks in one. */
#define MOST_TOLD 16

typedef struct amount {
    char text[16];
} amount;

static amount in_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    amount said;
    snprintf(said.text, sizeof said.text, "%.*f %s", unit > 0 && value < 100, value, units[unit]);
    return said;
}

static terminal_colour colour_of(const covey_rank_report *rank)
{
    if (rank->state == COVEY_RANK_SILENT || rank->state == COVEY_RANK_LOST)
        return TERMINAL_RED;
    return rank->waits_for != COVEY_NO_PEER ? TERMINAL_YELLOW : TERMINAL_PLAIN;
}

static void print_traffic(const covey_counters *counters)
{
    char links[COVEY_COUNTED_LINKS * 40] = "";
    uint64_t sent = 0, received = 0;
    for (int i = 0; i < status_link_count(counters); i++) {
        const covey_link_counters *link = &counters->links[i];
        size_t used = strlen(links);
        if (link->peers > 0)
            snprintf(links + used, sizeof links - used, "%s%s:%" PRIu64, used ? "," : "",
                     link->name, link->peers);
        sent += link->sent_bytes;
        received += link->received_bytes;
    }
    printf("  %-14s %9s %9s %11s", links[0] ? links : "-", in_bytes(sent).text,
           in_bytes(received).text, in_bytes(counters->collective_bytes).text);
}

static void print_doing(const covey_rank_report *rank)
{
    if (rank->call[0])
        printf("in %s", rank->call);
    if (rank->waits_for != COVEY_NO_PEER)
        printf(", for %.1f s on rank %d", rank->waited, rank->waits_for);
    if (rank->collective[0] && !rank->in_collective)
        printf("%safter %s", rank->call[0] ? ", " : "", rank->collective);
    else if (!rank->call[0])
        printf("before its first collective");
}

static void print_row(const covey_rank_report *rank, int host_width)
{
    if (rank->rank == COVEY_NO_PEER)
        printf("%4s", "-");
    else
        printf("%4d", rank->rank);
    printf("  %-*s %7" PRIu32 " %5d  ", host_width, rank->host, rank->pid, rank->port);
    terminal_print(colour_of(rank), rank->counters ? -7 : 0, status_state_name(rank->state));
    if (rank->counters) {
        print_traffic(rank->counters);
        printf("  ");
        print_doing(rank);
    }
    putchar('\n');
}

/* ---- Sentences ------------------------------------------------------------------------------- */

/* Whether `rank` belongs in the sentence about `subject`. */
typedef bool (*belongs_fn)(const covey_rank_report *rank, const covey_rank_report *subject);

static bool is_held_up_by(const covey_rank_report *rank, const covey_rank_report *subject)
{
    return subject->rank != COVEY_NO_PEER && rank->held_up_by == subject->rank && !rank->deadlocked;
}

static bool is_in_circle_of(const covey_rank_report *rank, const covey_rank_report *subject)
{
    return rank->held_up_by == subject->rank && rank->deadlocked;
}

static bool is_silent(const covey_rank_report *rank, const covey_rank_report *subject)
{
    (void)subject;
    return rank->state == COVEY_RANK_SILENT;
}

static bool has_problem_of(const covey_rank_report *rank, const covey_rank_report *subject)
{
    return strcmp(rank->problem, subject->problem) == 0;
}

static size_t count_ranks(const covey_inspection *job, belongs_fn belongs,
                          const covey_rank_report *subject)
{
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++)
        count += belongs(job->ranks[i], subject);
    return count;
}

/* "rank 1", "ranks 0-3, 7". */
static void print_ranks(const covey_inspection *job, belongs_fn belongs,
                        const covey_rank_report *subject)
{
    printf(count_ranks(job, belongs, subject) == 1 ? "rank" : "ranks");
    for (size_t first = 0, runs = 0; first < job->count; first++) {
        if (!belongs(job->ranks[first], subject))
            continue;
        if (++runs > MOST_TOLD) {
            printf(" and more");
            return;
        }
        size_t last = first;
        while (last + 1 < job->count && belongs(job->ranks[last + 1], subject))
            last++;
        printf("%s %d", runs > 1 ? "," : "", job->ranks[first]->rank);
        if (last > first)
            printf("-%d", job->ranks[last]->rank);
        first = last;
    }
}

static void print_culprit(const covey_inspection *job, const covey_rank_report *culprit)
{
    if (culprit->deadlocked) {
        terminal_print(TERMINAL_RED, 0, "deadlock");
        printf(": a circle of waits joins ");
        print_ranks(job, is_in_circle_of, culprit);
        if (count_ranks(job, is_held_up_by, culprit) > 0) {
            printf(", and holds up ");
            print_ranks(job, is_held_up_by, culprit);
        }
    } else {
        printf("rank %d (%s, pid %" PRIu32 ") holds up ", culprit->rank, culprit->host,
               culprit->pid);
        print_ranks(job, is_held_up_by, culprit);
        printf(": it is %s",
               culprit->state == COVEY_RANK_LEFT ? "gone" : status_state_name(culprit->state));
        if (culprit->counters) {
            printf(", ");
            print_doing(culprit);
        }
    }
    putchar('\n');
}

static const covey_rank_report *find_rank(const covey_inspection *job, int rank)
{
    for (size_t i = 0; i < job->count; i++) {
        if (job->ranks[i]->rank == rank)
            return job->ranks[i];
    }
    return NULL;
}

static void print_culprits(const covey_inspection *job)
{
    int told[MOST_TOLD];
    size_t count = 0;
    for (size_t i = 0; i < job->count && count < MOST_TOLD; i++) {
        int rank = job->ranks[i]->held_up_by;
        size_t at = 0;
        while (at < count && told[at] != rank)
            at++;
        const covey_rank_report *culprit =
            rank == COVEY_NO_PEER || at < count ? NULL : find_rank(job, rank);
        if (culprit) {
            told[count++] = rank;
            print_culprit(job, culprit);
        }
    }
}

static void print_problems(const covey_inspection *job)
{
    const covey_rank_report *told[MOST_TOLD];
    size_t count = 0;
    for (size_t i = 0; i < job->count && count < MOST_TOLD; i++) {
        const covey_rank_report *rank = job->ranks[i];
        size_t at = 0;
        while (at < count && !has_problem_of(rank, told[at]))
            at++;
        if (!rank->problem[0] || at < count)
            continue;
        told[count++] = rank;
        print_ranks(job, has_problem_of, rank);
        printf(": %s\n", rank->problem);
    }
}

int status_print_table(const covey_inspection *inspection)
{
    size_t host_width = strlen("HOST");
    bool is_well = true;
    for (size_t i = 0; i < inspection->count; i++) {
        const covey_rank_report *rank = inspection->ranks[i];
        host_width = strlen(rank->host) > host_width ? strlen(rank->host) : host_width;
        is_well &= rank->held_up_by == COVEY_NO_PEER && !rank->problem[0] && !is_silent(rank, NULL);
    }
    printf("job %s: %zu rank%s, epoch %" PRIu64 "\n\n", inspection->job, inspection->count,
           inspection->count == 1 ? "" : "s", inspection->epoch);
    printf("%4s  %-*s %7s %5s  %-7s  %-14s %9s %9s %11s  %s\n", "RANK", (int)host_width, "HOST",
           "PID", "PORT", "STATE", "LINKS", "SENT", "RECEIVED", "COLLECTIVES", "DOING");
    for (size_t i = 0; i < inspection->count; i++)
        print_row(inspection->ranks[i], (int)host_width);
    if (is_well)
        return EXIT_SUCCESS;

    putchar('\n');
    print_culprits(inspection);
    if (count_ranks(inspection, is_silent, NULL) > 0) {
        print_ranks(inspection, is_silent, NULL);
        printf(" did not answer\n");
    }
    print_problems(inspection);
    return EXIT_SUCCESS;
}
