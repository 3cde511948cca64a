#include "run/elastic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In seconds. The delay doubles with each early failure. */
#define FIRST_DELAY 0.1
#define LONGEST_DELAY 10.0

/* A process fails early if it never became a member, or lived for less than this. */
#define SETTLED_AFTER 10.0

#define LISTED_MEMBERS 8

bool elastic_init(elastic *self, const launch_plan *plan, rank_set *set)
{
    *self = (elastic){plan, set, .seats = calloc((size_t)plan->size, sizeof *self->seats)};
    return self->seats;
}

void elastic_note_start(elastic *self, int rank, bool is_founder, double now)
{
    elastic_seat *at = &self->seats[rank];
    at->started_at = now;
    at->restart_at = 0;
    at->is_founder = is_founder;
    at->is_occupied = true;
}

static bool is_member(elastic *self, int rank)
{
    bool answer = ranks_is_member(&self->set->ranks[rank]);
    self->has_formed |= answer;
    return answer;
}

/* A founder may be a member that has yet to say so. */
static bool may_be_member(elastic *self, int rank)
{
    return self->set->ranks[rank].running &&
           (is_member(self, rank) || self->seats[rank].is_founder);
}

static void decide_fate(elastic *self, int rank, double now, char *fate, size_t capacity)
{
    elastic_seat *at = &self->seats[rank];
    bool had_settled = is_member(self, rank) && now - at->started_at >= SETTLED_AFTER;
    at->early_failures = had_settled ? 0 : at->early_failures + 1;
    if (self->succeeded > 0) {
        snprintf(fate, capacity, "the job is finishing without it");
    } else if (at->early_failures > self->plan->max_restarts || self->plan->max_restarts == 0) {
        snprintf(fate, capacity, "giving it up, as --max-restarts is %d", self->plan->max_restarts);
    } else {
        double delay = fmin(ldexp(FIRST_DELAY, at->early_failures - !had_settled), LONGEST_DELAY);
        at->restart_at = now + delay;
        snprintf(fate, capacity, "starting it again in %g s", delay);
    }
}

int elastic_next_failure(elastic *self, double now, char *fate, size_t capacity)
{
    int failed = -1;
    for (int rank = self->plan->size - 1; rank >= 0; rank--) {
        const rank_process *process = &self->set->ranks[rank];
        if (!self->seats[rank].is_occupied || process->running)
            continue;
        if (process->status != 0) {
            failed = rank;
            continue;
        }
        is_member(self, rank);
        self->seats[rank].is_occupied = false;
        self->succeeded++;
    }
    if (failed >= 0) {
        self->seats[failed].is_occupied = false;
        decide_fate(self, failed, now, fate, capacity);
    }
    return failed;
}

int elastic_next_restart(const elastic *self, double *at)
{
    int next = -1;
    for (int rank = 0; rank < self->plan->size && self->succeeded == 0; rank++) {
        double due = self->seats[rank].restart_at;
        if (due != 0 && (next < 0 || due < *at)) {
            next = rank;
            *at = due;
        }
    }
    return next;
}

/* It takes members from all over the list, so that they are not all on one host. */
void elastic_list_members(elastic *self, const seat *seats, char *list, size_t capacity)
{
    int members = 0, passed = 0;
    for (int rank = 0; rank < self->plan->size; rank++)
        members += may_be_member(self, rank);
    int stride = 1 + (members - 1) / LISTED_MEMBERS;
    list[0] = '\0';
    for (int rank = 0; rank < self->plan->size && self->has_formed; rank++) {
        size_t used = strlen(list);
        if (may_be_member(self, rank) && passed++ % stride == 0)
            snprintf(list + used, capacity - used, "%s%s", used ? "," : "", seats[rank].endpoint);
    }
}

bool elastic_is_over(elastic *self)
{
    int members = 0, prospects = self->succeeded;
    for (int rank = 0; rank < self->plan->size; rank++) {
        members += may_be_member(self, rank);
        prospects += self->set->ranks[rank].running ||
                     (self->seats[rank].restart_at != 0 && self->succeeded == 0);
    }
    if (self->succeeded > 0)
        return members == 0;
    /* Founding takes every rank. And a job whose members have all gone has lost its state. */
    if (!self->has_formed)
        return prospects < self->plan->size;
    return members == 0 || prospects < self->plan->min_size;
}
