/* Agreement on the key, among threads that share a test double for the caller's all-gather. */
#include <pthread.h>
#include <stdio.h>

#include "link/tls/key.h"
#include "link/tls/key_seal.h"
#include "os/clock.h"
#include "os/thread.h"
#include "support/test.h"

#define KEY "correct horse battery staple"
#define MOST_RANKS 70
#define MOST_CALLS 5
#define MOST_BYTES 512

typedef struct process {
    pthread_t thread;
    int calls;
    cv_settings settings;
    covey_status status;
    cv_key key;
    cv_error error;
} process;

/* It keeps all that crossed it. Calls are numbered from 1. */
static struct fake_channel {
    int size;
    int failing_call, damaged_call; /* the latter has its first byte changed */
    int blank_from;                 /* the first call that gives only zeros */
    int arrived[MOST_CALLS];
    uint8_t traffic[MOST_CALLS][MOST_RANKS * MOST_BYTES];
} channel;

static process processes[MOST_RANKS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t all_arrived;

static int fake_allgather(void *context, const void *mine, void *all, size_t bytes)
{
    process *self = context;
    int call = self->calls++;
    if (call >= MOST_CALLS || bytes > MOST_BYTES || self->calls == channel.failing_call)
        return 7;

    cv_time deadline = cv_clock_now() + 60 * CV_SECOND;
    pthread_mutex_lock(&mutex);
    memcpy(channel.traffic[call] + (size_t)(self - processes) * bytes, mine, bytes);
    if (++channel.arrived[call] == channel.size) {
        channel.traffic[call][0] ^= self->calls == channel.damaged_call;
        pthread_cond_broadcast(&all_arrived);
    }
    while (channel.arrived[call] < channel.size && cv_clock_now() < deadline)
        cv_cond_wait_until(&all_arrived, &mutex, deadline);
    bool complete = channel.arrived[call] == channel.size;
    memcpy(all, channel.traffic[call], (size_t)channel.size * bytes);
    if (channel.blank_from && self->calls >= channel.blank_from)
        memset(all, 0, (size_t)channel.size * bytes);
    pthread_mutex_unlock(&mutex);
    return !complete;
}

static void set(int rank, const char *name, const char *value)
{
    cv_error error;
    assert_int_equal(cv_settings_set(&processes[rank].settings, name, value, &error), COVEY_OK);
}

static void prepare(int size, const char *key)
{
    memset(&channel, 0, sizeof channel);
    channel.size = size;
    for (int rank = 0; rank < size; rank++) {
        processes[rank].calls = 0;
        cv_settings_init(&processes[rank].settings);
        processes[rank].settings.rank = rank;
        processes[rank].settings.size = size;
        set(rank, "key", key);
    }
}

static void *agree(void *argument)
{
    process *self = argument;
    self->status = cv_key_agree(&self->settings, fake_allgather, self, &self->key, &self->error);
    return NULL;
}

/* Every process must reach `verdict`, after the same number of calls. */
static void run(covey_status verdict, const char *words)
{
    for (process *each = processes; each < processes + channel.size; each++)
        assert_int_equal(pthread_create(&each->thread, NULL, agree, each), 0);
    for (process *each = processes; each < processes + channel.size; each++)
        pthread_join(each->thread, NULL);
    for (process *each = processes; each < processes + channel.size; each++) {
        assert_int_equal(each->status, verdict);
        assert_int_equal(each->calls, processes[0].calls);
        assert_memory_equal(each->key.secret, processes[0].key.secret, CV_KEY_BYTES);
        if (verdict != COVEY_OK)
            assert_contains(each->error.text, words);
    }
}

static void assert_never_sent(const void *secret, size_t length)
{
    const size_t piece = 8;
    for (size_t at = 0; at + piece <= length; at += piece)
        assert_null(memmem(channel.traffic, sizeof channel.traffic, (char *)secret + at, piece));
}

static void check_fresh_key(int size)
{
    cv_key previous = processes[0].key;
    prepare(size, NULL);
    run(COVEY_OK, NULL);
    assert_memory_not_equal(processes[0].key.secret, previous.secret, CV_KEY_BYTES);
    assert_never_sent(processes[0].key.secret, CV_KEY_BYTES);
}

static void ranks_without_a_key_agree_on_a_fresh_one_in_private(void **state)
{
    (void)state;
    for (int size = 1; size <= 40; size++)
        check_fresh_key(size);
    check_fresh_key(MOST_RANKS); /* enough for a third round of seals */
}

static void ranks_with_one_key_keep_it_and_prove_it_afresh(void **state)
{
    (void)state;
    for (int size = 1; size <= 40; size += 13) {
        uint8_t earlier_proof[CV_KEY_BYTES];
        memcpy(earlier_proof, channel.traffic[1], sizeof earlier_proof);
        prepare(size, KEY);
        run(COVEY_OK, NULL);

        cv_key loaded;
        cv_error error;
        assert_int_equal(cv_key_load(&processes[0].settings, &loaded, &error), COVEY_OK);
        assert_memory_equal(processes[0].key.secret, loaded.secret, CV_KEY_BYTES);
        assert_never_sent(loaded.secret, CV_KEY_BYTES);
        assert_never_sent(KEY, strlen(KEY));
        assert_memory_not_equal(channel.traffic[1], earlier_proof, sizeof earlier_proof);
    }
}

static void the_rank_whose_key_differs_is_named(void **state)
{
    (void)state;
    for (int odd = 0; odd < 5; odd++) {
        char words[64];
        snprintf(words, sizeof words, "the key of rank %d differs", odd);
        prepare(5, KEY);
        set(odd, "key", KEY "!");
        run(COVEY_ERR_AUTH, words);
        assert_int_equal(processes[2].error.rank, odd);
        assert_contains(processes[2].error.text, "on rank 2, it was set in the options");
    }
}

static void a_key_is_set_everywhere_or_nowhere(void **state)
{
    (void)state;
    prepare(4, KEY);
    set(2, "key", NULL);
    run(COVEY_ERR_CONFIG, "rank 2 sets neither");
    prepare(4, NULL);
    set(3, "key", KEY);
    run(COVEY_ERR_CONFIG, "rank 3 sets key");
}

static void a_rank_that_cannot_load_its_key_fails_them_all(void **state)
{
    (void)state;
    prepare(3, KEY);
    set(1, "key", NULL);
    set(1, "key_file", ".");
    run(COVEY_ERR_CONFIG, "key");
    assert_contains(processes[1].error.text, "a directory");
    assert_contains(processes[2].error.text, "rank 1 could not");
}

static void places_must_match_the_channel(void **state)
{
    (void)state;
    prepare(4, NULL);
    set(3, "rank", "1");
    run(COVEY_ERR_CONFIG, "rank 1 is claimed twice");

    prepare(2, NULL);
    set(0, "rank", "1");
    set(1, "rank", "0");
    run(COVEY_ERR_CONFIG, "process 0 of the all-gather has rank=1");

    prepare(4, NULL);
    set(2, "size", "5");
    run(COVEY_ERR_CONFIG, "rank 2 has size=5");

    prepare(40, NULL); /* the callback writes more than this rank's size would make room for */
    set(0, "size", "1");
    run(COVEY_ERR_CONFIG, "rank 0 has size=1, but the all-gather joins 40");
}

static int gather_nothing(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context, (void)mine, (void)all, (void)bytes;
    return 0;
}

static void a_broken_channel_gives_no_key(void **state)
{
    (void)state;
    for (int call = 1; call <= 4; call++) {
        prepare(10, NULL);
        channel.failing_call = call;
        run(COVEY_ERR_SYSTEM, "the all-gather callback failed with 7");
    }
    prepare(10, NULL);
    channel.damaged_call = 1;
    run(COVEY_ERR_CONFIG, "this version");

    prepare(10, NULL);
    channel.damaged_call = 2;
    run(COVEY_ERR_AUTH, "key");
    assert_contains(processes[1].error.text, "damaged");

    for (int call = 2; call <= 4; call++) {
        prepare(10, NULL);
        channel.blank_from = call;
        run(COVEY_ERR_SYSTEM, "own bytes");
    }

    process *alone = &processes[0];
    assert_int_equal(
        cv_key_agree(&alone->settings, gather_nothing, NULL, &alone->key, &alone->error),
        COVEY_ERR_SYSTEM);
    assert_contains(alone->error.text, "own bytes");
}

static void only_its_receiver_opens_a_seal(void **state)
{
    (void)state;
    cv_error error;
    cv_seal_pair sender, receiver;
    assert_int_equal(cv_seal_pair_generate(&sender, &error), COVEY_OK);
    assert_int_equal(cv_seal_pair_generate(&receiver, &error), COVEY_OK);
    uint8_t secret[CV_KEY_BYTES] = {1, 2, 3}, sealed[CV_SEALED_BYTES], opened[CV_KEY_BYTES];
    assert_int_equal(cv_seal(&sender, receiver.public_key, secret, sealed, &error), COVEY_OK);
    assert_int_equal(cv_unseal(&receiver, sender.public_key, sealed, opened, &error), COVEY_OK);
    assert_memory_equal(opened, secret, sizeof secret);

    receiver.private_key[9] ^= 1; /* now it knows all that is public, and no more */
    assert_int_equal(cv_unseal(&receiver, sender.public_key, sealed, opened, &error),
                     COVEY_ERR_AUTH);

    const uint8_t small_order[CV_SEAL_PUBLIC_BYTES] = {1};
    assert_int_equal(cv_seal(&sender, small_order, secret, sealed, &error), COVEY_ERR_AUTH);
}

int main(void)
{
    cv_cond_init(&all_arrived);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_without_a_key_agree_on_a_fresh_one_in_private),
        cmocka_unit_test(ranks_with_one_key_keep_it_and_prove_it_afresh),
        cmocka_unit_test(the_rank_whose_key_differs_is_named),
        cmocka_unit_test(a_key_is_set_everywhere_or_nowhere),
        cmocka_unit_test(a_rank_that_cannot_load_its_key_fails_them_all),
        cmocka_unit_test(places_must_match_the_channel),
        cmocka_unit_test(a_broken_channel_gives_no_key),
        cmocka_unit_test(only_its_receiver_opens_a_seal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
