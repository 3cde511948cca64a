#include "api/job.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#endif

#define PATIENCE "timeout=60s late_timeout=60s dead_after=60s"
#define GATHER_SECONDS 60

outcome outcome_of(covey_status status)
{
    outcome got = {.status = status, .blamed = COVEY_NO_PEER};
    if (status != COVEY_OK) {
        got.blamed = covey_last_error_rank();
        snprintf(got.text, sizeof got.text, "%s", covey_last_error());
    }
    return got;
}

void judge(outcome got, covey_status status, const char *part, const char *file, int line)
{
    if (got.status != status || !strstr(got.text, part))
        fail_msg("%s:%d: expected %s \"%s\", got %s \"%s\"", file, line, covey_status_name(status),
                 part, covey_status_name(got.status), got.text);
}

/* ---- Placements ------------------------------------------------------------------------------ */

const placement on_shm = {"shm", "links=shm", "shm", 0};
const placement on_tcp = {"tcp", "links=tcp", "tcp", 0};
const placement on_mixed = {"mixed", "links=shm,tcp,quic", "shm", 1 << 1 | 1 << 4 | 1 << 6};
static const placement on_clear_tcp = {"clear tcp", "links=tcp encrypt=off", "tcp", 0};
#if CV_HAVE_QUIC
static const placement on_quic = {"quic", "links=quic", "quic", 0};
#endif

const placement *const placements[] = {
    &on_shm,   &on_tcp, &on_clear_tcp,
#if CV_HAVE_QUIC
    &on_quic,
#endif
    &on_mixed, NULL,
};

int run_on_each_placement(const struct CMUnitTest *tests, size_t count)
{
    int failed = 0;
    struct CMUnitTest *placed = allocate(count * sizeof *placed);
    char(*names)[128] = allocate(count * sizeof *names);
    for (const placement *const *place = placements; *place; place++) {
        for (size_t i = 0; i < count; i++) {
            snprintf(names[i], sizeof names[i], "%s: %s", (*place)->name, tests[i].name);
            placed[i] = tests[i];
            placed[i].name = names[i];
            placed[i].initial_state = (void *)*place;
        }
        failed += _cmocka_run_group_tests((*place)->name, placed, count, NULL, NULL);
    }
    free(names);
    free(placed);
    return failed;
}

static bool is_loner(const placement *place, int rank)
{
    return place && (place->loners >> rank & 1);
}

static const char *link_between(const placement *place, int rank, int peer)
{
    if (rank == peer)
        return "self";
    return is_loner(place, rank) || is_loner(place, peer) ? "tcp" : place->link;
}

/* ---- Options --------------------------------------------------------------------------------- */

void forget_environment(void)
{
    for (size_t i = 0; environ[i];) {
        if (strncmp(environ[i], "COVEY_", 6) != 0) {
            i++;
            continue;
        }
        char *name = strndup(environ[i], strcspn(environ[i], "="));
        unsetenv(name);
        free(name);
    }
}

static void apply(covey_options *options, const char *settings)
{
    char name[32], value[256];
    for (int used; settings && sscanf(settings, " %31[^=]=%255s%n", name, value, &used) == 2;
         settings += used)
        assert_ok(covey_options_set(options, name, value));
}

covey_options *options_of(const char *settings)
{
    covey_options *options;
    assert_ok(covey_options_create(&options));
    apply(options, PATIENCE);
    apply(options, settings);
    return options;
}

/* ---- Forming through a callback -------------------------------------------------------------- */

typedef struct founder {
    struct meeting *meeting;
    pthread_t thread;
    covey_options *options;
    covey_comm *comm;
    outcome result;
    const void *mine;
    uint8_t *all;
} founder;

typedef struct meeting {
    const recipe *how;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int present, rounds;
    founder founders[MOST_RANKS];
} meeting;

static void exchange(meeting *room, size_t bytes)
{
    for (int to = 0; to < room->how->size; to++) {
        for (int from = 0; from < room->how->size; from++)
            memcpy(room->founders[to].all + (size_t)from * bytes, room->founders[from].mine, bytes);
    }
    room->present = 0;
    room->rounds++;
    pthread_cond_broadcast(&room->changed);
}

/* A rank that leaves the others waiting here is a fault that no later assertion would show. */
static int gather_in_memory(void *context, const void *mine, void *all, size_t bytes)
{
    founder *self = context;
    meeting *room = self->meeting;
    struct timespec deadline = {.tv_sec = time(NULL) + GATHER_SECONDS};
    pthread_mutex_lock(&room->lock);
    int round = room->rounds + 1;
    self->mine = mine;
    self->all = all;
    if (++room->present == room->how->size)
        exchange(room, bytes);
    while (room->rounds < round) {
        if (pthread_cond_timedwait(&room->changed, &room->lock, &deadline) != 0) {
            fprintf(stderr, "a rank never came to round %d of the all-gather\n", round);
            abort();
        }
    }
    pthread_mutex_unlock(&room->lock);
    if (room->how->on_gathered)
        room->how->on_gathered((int)(self - room->founders), round, all, bytes);
    return round == room->how->failing_round ? 42 : 0;
}

static void *found(void *argument)
{
    founder *self = argument;
    self->result = outcome_of(covey_init(self->options, &self->comm));
    return NULL;
}

static void prepare(founder *self, meeting *room, int rank)
{
    const recipe *how = room->how;
    char identity[48];
    snprintf(identity, sizeof identity, "rank=%d size=%d", rank, how->size);
    self->meeting = room;
    self->options = options_of(identity);
    apply(self->options, how->place ? how->place->settings : NULL);
    apply(self->options, is_loner(how->place, rank) ? "links=tcp,quic" : NULL);
    apply(self->options, how->settings);
    apply(self->options, how->own_settings[rank]);
    if (!how->at_seed)
        assert_ok(covey_options_set_allgather(self->options, gather_in_memory, self));
    assert_ok(covey_options_set_log(self->options, how->log, how->log_context));
    assert_ok(covey_options_set_link(self->options, how->links[rank]));
}

int job_try_form(const recipe *how, job *formed, outcome outcomes[MOST_RANKS])
{
    meeting room = {
        .how = how, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int size = how->size;
    for (int rank = 0; rank < size; rank++)
        prepare(&room.founders[rank], &room, rank);
    for (founder *self = room.founders; self < room.founders + size; self++)
        assert_int_equal(pthread_create(&self->thread, NULL, found, self), 0);

    *formed = (job){.place = how->place, .size = size};
    for (int rank = 0; rank < size; rank++) {
        founder *self = &room.founders[rank];
        pthread_join(self->thread, NULL);
        covey_options_destroy(self->options);
        formed->ranks[rank] = self->comm;
        outcomes[rank] = self->result;
    }
    pthread_cond_destroy(&room.changed);
    pthread_mutex_destroy(&room.lock);
    return room.rounds;
}

job job_form(const recipe *how)
{
    job team;
    outcome outcomes[MOST_RANKS] = {0};
    job_try_form(how, &team, outcomes);
    for (int rank = 0; rank < team.size; rank++)
        assert_outcome(outcomes[rank], COVEY_OK, "");
    return team;
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

job job_open(const placement *place, int size, const char *settings)
{
    if (place->loners)
        return job_form(&(recipe){.place = place, .size = size, .settings = settings});
    job team = {.place = place, .size = size};
    covey_options *options = options_of(place->settings);
    apply(options, settings);
    covey_status status = covey_init_local(options, size, team.ranks);
    covey_options_destroy(options);
    assert_ok(status);
    return team;
}

typedef struct worker {
    pthread_t thread;
    rank_fn *body;
    covey_comm *comm;
    void *context;
    outcome result;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    self->result = outcome_of(self->body(self->comm, self->context));
    return NULL;
}

void job_run(const job *team, rank_fn *body, void *context)
{
    worker workers[MOST_RANKS];
    int size = team->size;
    for (int rank = 0; rank < size; rank++) {
        workers[rank] = (worker){.body = body, .comm = team->ranks[rank], .context = context};
        assert_int_equal(pthread_create(&workers[rank].thread, NULL, work, &workers[rank]), 0);
    }
    for (int rank = 0; rank < size; rank++)
        pthread_join(workers[rank].thread, NULL);
    for (int rank = 0; rank < size; rank++)
        assert_outcome(workers[rank].result, COVEY_OK, "");
}

void job_barrier(const job *team)
{
    covey_request *requests[MOST_RANKS] = {0};
    for (int rank = 0; rank < team->size; rank++)
        assert_ok(covey_barrier(team->ranks[rank], &requests[rank]));
    for (int rank = 0; rank < team->size; rank++)
        assert_ok(covey_wait(requests[rank]));
}

void job_close_rank(job *team, int rank)
{
    assert_ok(covey_close(team->ranks[rank]));
    team->ranks[rank] = NULL;
}

void job_close(job *team)
{
    for (int rank = 0; rank < team->size; rank++) {
        covey_comm *comm = team->ranks[rank];
        if (!comm)
            continue;
        assert_int_equal(covey_rank(comm), rank);
        assert_int_equal(covey_size(comm), team->size);
        for (int peer = 0; team->place && peer < team->size; peer++)
            assert_string_equal(covey_link_name(comm, peer), link_between(team->place, rank, peer));
    }
    for (int rank = 0; rank < team->size; rank++)
        job_close_rank(team, rank);
}

/* ---- Data ------------------------------------------------------------------------------------ */

void *allocate(size_t bytes)
{
    void *block = calloc(1, bytes ? bytes : 1);
    if (!block)
        abort();
    return block;
}

uint8_t *noise(size_t bytes, uint64_t seed)
{
    size_t count = bytes / 8 + 1;
    uint64_t *words = allocate(count * 8);
    rng generator = {.seed = seed};
    for (size_t i = 0; i < count; i++)
        words[i] = rng_next(&generator);
    return (uint8_t *)words;
}

void assert_same_bytes(const void *got, const void *expected, size_t bytes, const char *what)
{
    const uint8_t *a = got, *b = expected;
    if (memcmp(a, b, bytes) == 0)
        return;
    size_t at = 0;
    while (at + 1 < bytes && a[at] == b[at])
        at++;
    fail_msg("%s: byte %zu of %zu is 0x%02x, not 0x%02x", what, at, bytes, a[at], b[at]);
}
