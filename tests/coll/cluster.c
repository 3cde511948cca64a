#include "coll/cluster.h"

#include <pthread.h>
#include <stdio.h>

#include "coll/trial.h"
#include "os/host.h"

typedef struct member {
    pthread_t thread;
    struct member *all;
    int rank, size;
    covey_comm *comm;
    outcome result;

    char host;
    covey_options *options;
    pthread_barrier_t *meeting;
    const void *share;

    member_fn *body;
    const void *context;
} member;

static _Thread_local char this_host;

/* A test double, put in by the linker. Ranks of different users share no memory, but still meet on
 * the loopback. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
covey_status __real_cv_host_describe(cv_host *host, cv_error *error);
covey_status __wrap_cv_host_describe(cv_host *host, cv_error *error);

covey_status __wrap_cv_host_describe(cv_host *host, cv_error *error)
{
    CV_TRY(__real_cv_host_describe(host, error));
    host->user += (uint32_t)this_host;
    return COVEY_OK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int gather_in_memory(void *context, const void *mine, void *all, size_t bytes)
{
    member *self = context;
    self->share = mine;
    pthread_barrier_wait(self->meeting);
    for (int rank = 0; rank < self->size; rank++)
        memcpy((uint8_t *)all + (size_t)rank * bytes, self->all[rank].share, bytes);
    pthread_barrier_wait(self->meeting);
    return 0;
}

static void *join(void *argument)
{
    member *self = argument;
    this_host = self->host;
    self->result = outcome_of(covey_init(self->options, &self->comm));
    return NULL;
}

static void run_threads(member *members, int size, void *(*function)(void *))
{
    for (int rank = 0; rank < size; rank++)
        assert_int_equal(pthread_create(&members[rank].thread, NULL, function, &members[rank]), 0);
    for (int rank = 0; rank < size; rank++)
        pthread_join(members[rank].thread, NULL);
    bool failed = false;
    for (int rank = 0; rank < size; rank++) {
        if (members[rank].result.status != COVEY_OK)
            print_error("rank %d: %s\n", rank, members[rank].result.text);
        failed |= members[rank].result.status != COVEY_OK;
    }
    assert_false(failed);
}

cluster cluster_open(const char *hosts, const char *settings)
{
    cluster team = {.size = (int)strlen(hosts)};
    member members[MOST_MEMBERS];
    pthread_barrier_t meeting;
    pthread_barrier_init(&meeting, NULL, (unsigned)team.size);
    for (int rank = 0; rank < team.size; rank++) {
        char all[400];
        snprintf(all, sizeof all, "rank=%d size=%d links=shm,tcp %s", rank, team.size, settings);
        member *self = &members[rank];
        *self = (member){.all = members,
                         .rank = rank,
                         .size = team.size,
                         .host = hosts[rank],
                         .options = options_of(all),
                         .meeting = &meeting};
        assert_ok(covey_options_set_allgather(self->options, gather_in_memory, self));
    }
    run_threads(members, team.size, join);
    pthread_barrier_destroy(&meeting);

    for (int rank = 0; rank < team.size; rank++) {
        covey_options_destroy(members[rank].options);
        team.ranks[rank] = members[rank].comm;
        trial_define_ops(team.ranks[rank]);
        for (int peer = 0; peer < rank; peer++) {
            bool shares = strcmp(covey_link_name(team.ranks[rank], peer), "shm") == 0;
            assert_int_equal(shares, hosts[peer] == hosts[rank]);
        }
    }
    return team;
}

covey_comm *cluster_join(char host, const char *settings)
{
    member self = {.host = host, .options = options_of(settings)};
    join(&self);
    covey_options_destroy(self.options);
    if (self.comm)
        trial_define_ops(self.comm);
    return self.comm;
}

static void *leave(void *argument)
{
    member *self = argument;
    self->result = outcome_of(covey_close(self->comm));
    return NULL;
}

void cluster_close(cluster *team)
{
    member members[MOST_MEMBERS];
    for (int rank = 0; rank < team->size; rank++)
        members[rank] = (member){.comm = team->ranks[rank]};
    run_threads(members, team->size, leave);
}

static void *work(void *argument)
{
    member *self = argument;
    if (!self->body(self->comm, self->context, self->result.text, sizeof self->result.text)) {
        self->result.status = COVEY_ERR_SYSTEM;
        covey_abort(self->comm); /* so that nobody waits for this rank */
    }
    return NULL;
}

void cluster_run(const cluster *team, member_fn *body, const void *context)
{
    member members[MOST_MEMBERS];
    for (int rank = 0; rank < team->size; rank++)
        members[rank] = (member){.comm = team->ranks[rank], .body = body, .context = context};
    run_threads(members, team->size, work);
}
