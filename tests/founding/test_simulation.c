/* Founding under seeded faults. SIM_SEEDS=7 or SIM_SEEDS=1-5000 picks seeds, and one is traced. */
#include <stdio.h>
#include <stdlib.h>

#include "founding/site.h"

#define TERM (2 * CV_SECOND)

typedef struct totals {
    unsigned foundings, restarts, knocks, resets;
} totals;

static bool is_traced;

static process *pick_rank(site *at)
{
    return &at->processes[at->lone_seeds +
                          (int)site_below(at, (uint64_t)(at->count - at->lone_seeds))];
}

static void pick_weather(site *at)
{
    static const cv_time delays[] = {50 * CV_MICROSECOND, 2 * CV_MILLISECOND, 20 * CV_MILLISECOND};
    static const size_t windows[] = {1000, 64 * CV_KIB};
    at->verbose = is_traced;
    at->network.delay = at->network.jitter = delays[site_below(at, CV_COUNT_OF(delays))];
    at->network.window = windows[site_below(at, CV_COUNT_OF(windows))];
}

/* So few are needed that both sides of a partition would have enough. */
static site *pick_site(uint64_t seed)
{
    rng random = {.seed = seed};
    int seeds = 1 + (int)rng_below(&random, 5), hosts = seeds + (int)rng_below(&random, 4);
    int ranks = hosts + 3 + (int)rng_below(&random, 4);
    char size[16];
    snprintf(size, sizeof size, "%d:%d", 2 + (int)rng_below(&random, 2),
             rng_below(&random, 2) ? ranks : 3 + (int)rng_below(&random, (uint64_t)ranks));
    site *at = site_create(seed, hosts, seeds, rng_below(&random, 3) == 0, ranks, size);
    pick_weather(at);
    return at;
}

static void keep_all_running(site *at)
{
    for (int i = 0; i < at->count; i++)
        at->processes[i].is_restarted = true;
    site_start(at, site_below(at, 2) ? CV_MILLISECOND : 2 * TERM);
}

/* The job that every running process is in, or waits to join; else 0. */
static uint64_t common_job(const site *at)
{
    uint64_t job_id = 0;
    for (const process *self = at->processes + at->lone_seeds; self < at->processes + at->count;
         self++) {
        if (!self->engine && self->start_at == CV_NEVER)
            continue;
        if (self->job_id == 0 || (job_id && self->job_id != job_id))
            return 0;
        job_id = self->job_id;
    }
    return site_members(at, job_id) > 0 ? job_id : 0;
}

/* As programs do, members that are evicted or have no quorum give up. */
static void end_hopeless_members(site *at)
{
    for (process *self = at->processes; self < at->processes + at->count; self++) {
        if (self->is_member && (self->engine->fatal.status != COVEY_OK ||
                                2 * site_members(at, self->job_id) < (int)self->engine->view_size))
            site_kill(self);
    }
}

static uint64_t await_one_job(site *at, cv_time limit)
{
    for (cv_time waited = 0; waited < limit && !common_job(at); waited += TERM / 4)
        site_run(at, TERM / 4);
    site_check(at, common_job(at), "no one job has formed; the last failure: %s",
               at->last_failure.text);
    return common_job(at);
}

static void calm_down(site *at)
{
    at->network.doomed = 0;
    for (int host = 0; host < at->network.host_count; host++) {
        at->network.hosts[host].side = 0;
        at->network.hosts[host].is_off = false;
    }
    for (int i = 0; i < at->count; i++)
        at->processes[i].frozen_until = at->processes[i].fuse = 0;
    for (int i = 0; i < 3; i++) {
        site_run(at, TERM);
        end_hopeless_members(at);
    }
    await_one_job(at, 15 * TERM);
}

/* ---- Scenarios ------------------------------------------------------------------------------- */

static site *boot_replace_and_restart(uint64_t seed)
{
    site *at = pick_site(seed);
    at->network.doomed = site_below(at, 2) ? 100 : 0;
    site_start(at, site_below(at, 2) ? CV_MILLISECOND : TERM / 4);
    uint64_t first = await_one_job(at, 5 * TERM);

    /* Every seed is replaced at once, while the job lives on elsewhere, if slow to say so. */
    for (int i = 0; i < at->count; i++) {
        if (at->processes[i].engine->self.port == SITE_SEED_PORT)
            site_kill(&at->processes[i]);
    }
    if (site_members(at, first) > 0 && at->settings.size <= CV_CONTACTS) {
        for (int i = 0; i < at->count; i++) {
            if (at->processes[i].engine)
                at->processes[i].frozen_until = at->network.now + TERM * 3 / 4;
        }
        site_start(at, site_below(at, 2) ? 0 : TERM);
        site_run(at, 3 * TERM);
        site_check(at, await_one_job(at, TERM) == first, "%s", "the replacements founded anew");
    }

    for (int i = at->lone_seeds; i < at->count; i++)
        site_kill(&at->processes[i]);
    site_start(at, TERM / 4);
    site_check(at, await_one_job(at, 5 * TERM) != first, "%s", "the old job is back");
    site_check(at, at->failures == 0, "covey_init failed: %s", at->last_failure.text);
    return at;
}

static bool has_dealt(site *at)
{
    for (int i = 0; i < at->count; i++) {
        if (at->processes[i].engine && at->processes[i].engine->roster)
            return true;
    }
    return false;
}

static process *find_gatherer(site *at)
{
    for (process *self = at->processes + at->lone_seeds; self < at->processes + at->count; self++) {
        if (self->engine && cv_job_of(self->engine)->formation.seed)
            return self;
    }
    return NULL;
}

/* Runs until the ranks are dealt, or `limit` is up, and then for a few more trips of a message. */
static void run_to_a_delicate_moment(site *at, cv_time limit)
{
    cv_time step = cv_max(at->network.delay, CV_MILLISECOND / 2);
    for (cv_time waited = 0; waited < limit && !has_dealt(at); waited += step)
        site_run(at, step);
    site_run(at, site_below(at, 12 * at->network.delay));
}

static site *death_in_formation(uint64_t seed)
{
    site *at = pick_site(seed);
    site_start(at, TERM / 4);
    run_to_a_delicate_moment(at, site_below(at, 3) ? 3 * TERM : TERM + site_below(at, TERM));
    process *victim = site_below(at, 2) && find_gatherer(at) ? find_gatherer(at) : pick_rank(at);
    /* A majority of the seeds must remain, unless a neighbour can take over the port. */
    bool has_neighbour = false;
    for (process *other = at->processes; other < at->processes + at->count; other++)
        has_neighbour |= other != victim && other->host == victim->host;
    victim->is_restarted = at->seed_count < 3 && !has_neighbour;
    site_kill(victim);
    site_run(at, 3 * TERM);
    end_hopeless_members(at);
    site_start(at, 0);
    /* A member takes over no port, so those that found no place in the job need it back. */
    if (!victim->engine && !(at->seed_count == 1 && at->foundings > 0))
        victim->start_at = CV_NEVER;
    await_one_job(at, 5 * TERM);
    site_check(at, at->failures == 0, "covey_init failed: %s", at->last_failure.text);
    return at;
}

static void pause_between_faults(site *at)
{
    if (!has_dealt(at) && site_below(at, 2))
        run_to_a_delicate_moment(at, 2 * TERM);
    else
        site_run(at, site_below(at, site_below(at, 2) ? TERM / 8 : 3 * TERM));
}

/* Seeds keep their memory here; a restart on the far side of a partition is beyond the promise. */
static site *partitions(uint64_t seed)
{
    site *at = pick_site(seed);
    at->settings.timeout = at->settings.late_timeout = 0;
    at->network.doomed = site_below(at, 2) ? 50 : 0;
    keep_all_running(at);
    for (int faults = 0; faults < 8; faults++) {
        process *victim = pick_rank(at);
        unsigned kind = faults == 0 ? 0 : (unsigned)site_below(at, 4);
        for (int host = 0; kind < 2 && host < at->network.host_count; host++)
            at->network.hosts[host].side = (int)site_below(at, 2);
        if (kind == 2)
            victim->frozen_until = at->network.now + site_below(at, 4 * TERM);
        else if (kind == 3 && victim->engine && victim->engine->self.port != SITE_SEED_PORT)
            site_kill(victim);
        pause_between_faults(at);
    }
    calm_down(at);
    return at;
}

static site *job_cut_off_from_its_seeds(uint64_t seed)
{
    int seeds = 1 + (int)(seed % 3), hosts = seeds + 1 + (int)(seed % 5);
    site *at = site_create(seed, hosts, seeds, true, 2 * hosts, "2:64");
    pick_weather(at);
    site_start(at, TERM / 4);
    for (process *self = at->processes + seeds; self < at->processes + at->count; self++)
        self->start_at = self->host < seeds ? CV_NEVER : self->start_at;
    uint64_t first = await_one_job(at, 5 * TERM);

    for (int host = 0; host < seeds; host++)
        at->network.hosts[host].side = 1;
    site_start(at, 2 * TERM);
    site_run(at, 8 * TERM);
    calm_down(at);
    site_check(at, common_job(at) == first, "%s", "the latecomers founded anew");
    return at;
}

static site *crashes_and_power_cuts(uint64_t seed)
{
    site *at = pick_site(seed);
    keep_all_running(at);
    for (int faults = 0; faults < 8; faults++) {
        pause_between_faults(at);
        process *victim = &at->processes[site_below(at, (uint64_t)at->count)];
        fake_host *host = &at->network.hosts[victim->host];
        unsigned kind = (unsigned)site_below(at, 4);
        if (kind == 0)
            victim->fuse = 1 + (unsigned)site_below(at, 30);
        else if (kind == 1)
            site_kill(victim);
        else
            host->is_off = !host->is_off;
        for (process *other = at->processes; other < at->processes + at->count; other++) {
            if (at->network.hosts[other->host].is_off)
                site_kill(other);
        }
        if (site_below(at, 2))
            at->network.hosts[site_below(at, (uint64_t)at->network.host_count)].is_off = false;
    }
    calm_down(at);
    return at;
}

/* The process behind the NAT comes first, so it is the first to be chosen as gatherer. */
static site *gatherer_behind_nat(uint64_t seed)
{
    site *at = site_create(seed, 5, 1, true, 4, "4");
    pick_weather(at);
    at->network.hosts[1].is_behind_nat = true;
    at->processes[0].start_at = at->processes[1].start_at = at->network.now;
    site_run(at, 2 * TERM);
    site_check(at, find_gatherer(at) == &at->processes[1], "%s", "nobody gathers");
    site_start(at, TERM);
    site_check(at, site_members(at, await_one_job(at, 6 * TERM)) == 4, "%s", "a rank is missing");
    return at;
}

/* They keep coming for longer than `timeout`: that of the gatherer, or of a guest that came first.
 */
static site *a_long_trickle(uint64_t seed)
{
    site *at = site_create(seed, 20, 1, false, 20, "2:64");
    pick_weather(at);
    at->settings.timeout = 3 * TERM;
    for (int i = 0; i < at->count; i++)
        at->processes[i].start_at = at->network.now + (cv_time)i * TERM / 4;
    at->processes[0].start_at += seed % 2 ? TERM : 0;
    site_run(at, 6 * TERM);
    site_check(at, at->failures == 0, "covey_init failed: %s", at->last_failure.text);
    await_one_job(at, TERM);
    return at;
}

static site *fixed_ranks_through_resets(uint64_t seed)
{
    char size[8];
    int ranks = 2 + (int)(seed % 9);
    snprintf(size, sizeof size, "%d", ranks);
    site *at = site_create(seed, 1 + (int)(seed % 4), 1, seed % 5 < 3, ranks, size);
    at->has_fixed_ranks = true;
    pick_weather(at);
    at->network.doomed = 8;
    site_start(at, TERM);
    site_run(at, TERM);
    site_check(at, site_members(at, await_one_job(at, 10 * TERM)) == ranks, "a rank is missing: %s",
               at->last_failure.text);
    return at;
}

/* ---- Running them ---------------------------------------------------------------------------- */

static totals run_seeds(site *(*scenario)(uint64_t seed), uint64_t usual)
{
    const char *chosen = getenv("SIM_SEEDS");
    uint64_t first = 1, last = SANITIZED ? usual / 5 : usual;
    if (chosen) {
        char *rest;
        first = last = strtoull(chosen, &rest, 10);
        if (*rest == '-')
            last = strtoull(rest + 1, NULL, 10);
    }
    is_traced = first == last;
    totals sum = {0};
    for (uint64_t seed = first; seed <= last; seed++) {
        site *at = scenario(seed);
        sum = (totals){sum.foundings + at->foundings, sum.restarts + at->restarts,
                       sum.knocks + at->knocks, sum.resets + at->network.resets};
        if (seed % 16 == 0 && !is_traced) {
            site *again = scenario(seed);
            site_check(at, again->trace == at->trace, "%s", "a second run took another course");
            site_destroy(again);
        }
        site_destroy(at);
    }
    printf("  foundings: %u, starts over: %u, knocks: %u, resets: %u\n", sum.foundings,
           sum.restarts, sum.knocks, sum.resets);
    return sum;
}

#define SCENARIO(name, seeds, reached)                                                             \
    static void test_##name(void **state)                                                          \
    {                                                                                              \
        (void)state;                                                                               \
        assert_true(run_seeds(name, seeds).reached > 0 || is_traced);                              \
    }

SCENARIO(boot_replace_and_restart, 60, knocks)
SCENARIO(death_in_formation, 100, restarts)
SCENARIO(partitions, 60, restarts)
SCENARIO(job_cut_off_from_its_seeds, 15, knocks)
SCENARIO(crashes_and_power_cuts, 60, restarts)
SCENARIO(gatherer_behind_nat, 10, foundings)
SCENARIO(a_long_trickle, 10, foundings)
SCENARIO(fixed_ranks_through_resets, 100, resets)

/* SIM_RANKS=4096 takes gigabytes, since every rank holds every card. */
static void test_a_large_job(void **state)
{
    const char *chosen = getenv("SIM_RANKS"), *size = chosen ? chosen : "256";
    int ranks = (int)strtol(size, NULL, 10);
    site *at = site_create(1, ranks / 8, 3, false, ranks, size);
    (void)state;
    site_start(at, 0);
    assert_int_equal(site_members(at, await_one_job(at, 2 * TERM)), ranks);
    assert_int_equal(at->restarts, 0);
    for (process *self = at->processes; self < at->processes + ranks; self++) {
        const cv_card *roster = self->engine->roster, *own = &roster[self->engine->self.rank];
        assert_int_equal(own->host.network, roster[self->engine->self.rank / 8 * 8].host.network);
    }
    site_destroy(at);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_boot_replace_and_restart),
        cmocka_unit_test(test_death_in_formation),
        cmocka_unit_test(test_partitions),
        cmocka_unit_test(test_job_cut_off_from_its_seeds),
        cmocka_unit_test(test_crashes_and_power_cuts),
        cmocka_unit_test(test_gatherer_behind_nat),
        cmocka_unit_test(test_a_long_trickle),
        cmocka_unit_test(test_fixed_ranks_through_resets),
        cmocka_unit_test(test_a_large_job),
    };
    if (getenv("SIM_ONLY"))
        cmocka_set_test_filter(getenv("SIM_ONLY"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
