/*
 * A rank of an elastic job that a test drives, and that answers as scripted_rank does. The calls
 * that give a communicator switch to it, and answer "rank R of ID ID ...".
 *
 *     sum [COUNT]            a checked allreduce
 *     recv PEER
 *     recover, resize, shrink RANK, leave, agree FLAGS
 *     grow SIZE              resizes until there are that many ranks
 *     share VERSION BYTES    offers a state; the text is the version and length that it gets
 *     split COLOR, up        goes down to a child, and closes it again
 *     lost, health RANK, joined
 *     call MEMBER            the text is who answered whom
 *     change                 the next that the listener has heard; a new world is switched to
 */
#include <covey.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_CHANGES 4096
#define MOST_RANKS 16

static covey_comm *comm, *parent;
static uint64_t own_id;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t heard = PTHREAD_COND_INITIALIZER;
static covey_change changes[MOST_CHANGES];
static size_t changes_heard, changes_read;

#define say(...) (printf("= COVEY_OK %d ", COVEY_NO_PEER), printf(__VA_ARGS__), puts(""))

/* Prints only a failure. */
static bool succeeded(covey_status status)
{
    if (status != COVEY_OK)
        printf("= %s %d %s\n", covey_status_name(status), covey_last_error_rank(),
               covey_last_error());
    return status == COVEY_OK;
}

static long next_number(long fallback)
{
    const char *word = strtok(NULL, " \n");
    return word ? strtol(word, NULL, 0) : fallback;
}

static void describe(void)
{
    char ids[MOST_RANKS * 8] = "";
    for (int rank = 0, used = 0; rank < covey_size(comm); rank++)
        used += snprintf(ids + used, sizeof ids - (size_t)used, " %" PRIu64,
                         covey_member_id(comm, rank));
    say("rank %d of%s", covey_rank(comm), ids);
}

/* Returns whether the old one's ranks map to the new one's by their ids. */
static bool switch_to(covey_comm *next)
{
    bool mapped = true;
    for (int rank = 0; rank < covey_size(comm); rank++) {
        int there = covey_translate_rank(comm, rank, next);
        mapped &= there == covey_member_rank(next, covey_member_id(comm, rank)) &&
                  (rank != covey_rank(comm) || there == covey_rank(next));
    }
    covey_close(comm);
    comm = next;
    if (!mapped)
        printf("= WRONG_DATA %d the ranks map wrongly\n", COVEY_NO_PEER);
    return mapped;
}

static void take(covey_status status, covey_comm **next)
{
    if (!succeeded(status))
        return;
    if (!*next)
        say("unchanged");
    else if (switch_to(*next))
        describe();
}

static void grow(long size)
{
    while (covey_size(comm) < size) {
        covey_comm *next;
        if (!succeeded(covey_resize(comm, &next)) || (next && !switch_to(next)))
            return;
        if (!next)
            usleep(2000);
    }
    describe();
}

static void sum(size_t count)
{
    uint64_t *values = malloc(count * sizeof *values), weight = 0;
    for (int rank = 0; rank < covey_size(comm); rank++)
        weight += (covey_member_id(comm, rank) + 1) * (uint64_t)(rank + 3);
    for (size_t i = 0; i < count; i++)
        values[i] = (own_id + 1) * (uint64_t)(covey_rank(comm) + 3) * (i + 1);
    if (succeeded(covey_allreduce(comm, values, values, count, COVEY_U64, COVEY_SUM, NULL))) {
        size_t right = 0;
        while (right < count && values[right] == weight * (right + 1))
            right++;
        if (right == count)
            say("%s", "");
        else
            printf("= WRONG_DATA %d at element %zu\n", COVEY_NO_PEER, right);
    }
    free(values);
}

static void share(uint64_t version, size_t bytes)
{
    uint8_t *state = malloc(bytes + 1), *newest;
    for (size_t i = 0; i < bytes; i++)
        state[i] = (uint8_t)(i * version);
    covey_status status =
        covey_share_state_pooled(comm, state, bytes, &version, (void **)&newest, SIZE_MAX, &bytes);
    free(state);
    if (!succeeded(status))
        return;
    size_t right = 0;
    while (right < bytes && newest[right] == (uint8_t)(right * version))
        right++;
    covey_release(newest);
    say("%" PRIu64 " %zu", version, right);
}

static void list_lost(void)
{
    int ranks[MOST_RANKS], count;
    char text[MOST_RANKS * 4] = "";
    if (!succeeded(covey_lost_ranks(comm, ranks, MOST_RANKS, &count)))
        return;
    for (int i = 0, used = 0; i < count; i++)
        used += snprintf(text + used, sizeof text - (size_t)used, i ? " %d" : "%d", ranks[i]);
    say("%s", text);
}

static void listen(void *context, const covey_change *change)
{
    (void)context;
    pthread_mutex_lock(&lock);
    changes[changes_heard++ % MOST_CHANGES] = *change;
    pthread_cond_signal(&heard);
    pthread_mutex_unlock(&lock);
}

/* The test keeps the deadline. */
static void read_change(void)
{
    static const char *const kinds[] = {"lost", "left", "joined", "world", "no quorum", "evicted"};
    pthread_mutex_lock(&lock);
    while (changes_read == changes_heard)
        pthread_cond_wait(&heard, &lock);
    covey_change change = changes[changes_read++ % MOST_CHANGES];
    pthread_mutex_unlock(&lock);
    if (change.world)
        take(COVEY_OK, &change.world);
    else
        say("%s %" PRIu64 " in epoch %" PRIu64, kinds[change.kind], change.member, change.epoch);
}

static void answer(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)data, (void)bytes;
    char text[64];
    int length = snprintf(text, sizeof text, "pid %d answers member %" PRIu64 ", rank %d",
                          (int)getpid(), covey_call_member(call), caller);
    covey_reply(call, text, (size_t)length + 1);
}

static void obey(const char *name)
{
    covey_comm *next = NULL;
    long number = next_number(61);
    int rank = (int)number;
    uint64_t flags = (uint64_t)number;
    covey_health health;
    char text[64];
#define IS(word) (strcmp(name, word) == 0)
    if (IS("sum")) {
        sum((size_t)number);
    } else if (IS("recover") || IS("resize")) {
        take((IS("recover") ? covey_recover : covey_resize)(comm, &next), &next);
    } else if (IS("shrink")) {
        take(covey_shrink(comm, &rank, 1, &next), &next);
    } else if (IS("grow")) {
        grow(number);
    } else if (IS("share")) {
        share(flags, (size_t)next_number(0));
    } else if (IS("lost")) {
        list_lost();
    } else if (IS("change")) {
        read_change();
    } else if (IS("joined")) {
        say("%d", covey_joined(comm));
    } else if (IS("recv") && succeeded(covey_recv(comm, text, 1, rank, 0, NULL, NULL))) {
        say("received");
    } else if (IS("leave") && succeeded(covey_leave(comm))) {
        say("leaving");
    } else if (IS("agree") && succeeded(covey_agree(comm, &flags))) {
        say("%#" PRIx64, flags);
    } else if (IS("health") && succeeded(covey_rank_health(comm, rank, &health))) {
        say("%s", (const char *[]){"alive", "suspect", "left", "lost"}[health]);
    } else if (IS("call") && succeeded(covey_rpc_member(comm, flags, 1, NULL, 0, text, sizeof text,
                                                        NULL, 0, NULL))) {
        say("%s", text);
    } else if (IS("split") && succeeded(covey_split(comm, rank, 0, &next))) {
        parent = comm;
        comm = next;
        describe();
    } else if (IS("up") && succeeded(covey_close(comm))) {
        comm = parent;
        parent = NULL;
        describe();
    }
}

int main(int argc, char **argv)
{
    covey_options *options;
    char line[256];
    (void)argc, (void)argv;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!succeeded(covey_options_create(&options)))
        return 1;
    if (!getenv("TEST_DEAF"))
        covey_options_set_listener(options, listen, NULL);
    covey_options_set_handler(options, 1, answer, NULL, 0);
    covey_status status = covey_init(options, &comm);
    covey_options_destroy(options);
    if (!succeeded(status))
        return 0;
    own_id = covey_member_id(comm, covey_rank(comm));
    describe();
    while (fgets(line, sizeof line, stdin))
        obey(strtok(line, " \n"));
    return succeeded(covey_close(parent)) && succeeded(covey_close(comm)) ? 0 : 1;
}
