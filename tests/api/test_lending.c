/* Memory from covey_alloc: its life, and allreduces that read it where it lies. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/comm.h"
#include "api/job.h"
#include "engine/loan.h"
#include "os/clock.h"
#include "os/shared_memory.h"

#define WORDS 5000

typedef struct party {
    job team;
    uint32_t *send[MOST_RANKS], *recv[MOST_RANKS];
    uint32_t salt;
} party;

static uint32_t *shared_words(covey_comm *comm)
{
    void *data;
    assert_ok(covey_alloc(comm, WORDS * sizeof(uint32_t), &data));
    return data;
}

static party party_open(const placement *place, int size, const char *settings)
{
    party all = {.team = job_open(place, size, settings)};
    for (int rank = 0; rank < size; rank++) {
        all.send[rank] = shared_words(all.team.ranks[rank]);
        all.recv[rank] = shared_words(all.team.ranks[rank]);
    }
    return all;
}

static void party_close(party *all)
{
    job_close(&all->team);
    for (int rank = 0; rank < all->team.size; rank++) {
        assert_ok(covey_free(NULL, all->send[rank]));
        assert_ok(covey_free(NULL, all->recv[rank]));
    }
}

static void start_sum(covey_comm *comm, uint32_t *send, uint32_t *recv, size_t count, uint32_t salt,
                      covey_request **request)
{
    for (uint32_t i = 0; i < count; i++)
        send[i] = salt * (i + 1) + (uint32_t)covey_rank(comm);
    assert_ok(covey_allreduce(comm, send, recv, count, COVEY_U32, COVEY_SUM, request));
}

/* Two bits of `ways` for each rank: whether it works in place, and in private memory. Each rank
 * spoils its buffers as soon as its own call has ended. */
static void sum(party *all, size_t count, unsigned ways)
{
    static uint32_t private[MOST_RANKS][WORDS];
    uint32_t size = (uint32_t)all->team.size, salt = all->salt += 0x9e3779b9U, *results[MOST_RANKS];
    covey_request *requests[MOST_RANKS];
    for (uint32_t rank = 0; rank < size; rank++, ways >>= 2) {
        uint32_t *send = ways & 2 ? private[rank] : all->send[rank];
        results[rank] = ways & 1 ? send : all->recv[rank];
        start_sum(all->team.ranks[rank], send, results[rank], count, salt, &requests[rank]);
    }
    for (uint32_t rank = 0; rank < size; rank++) {
        assert_ok(covey_wait(requests[rank]));
        size_t wrong = 0;
        for (uint32_t i = 0; i < count; i++)
            wrong += results[rank][i] != size * salt * (i + 1) + size * (size - 1) / 2;
        assert_int_equal(wrong, 0);
        memset(all->send[rank], 0xee, count * sizeof(uint32_t));
        memset(results[rank], 0xee, count * sizeof(uint32_t));
    }
}

static bool all_have_lent(const party *all)
{
    bool lent = true;
    for (int rank = 0; rank < all->team.size; rank++) {
        const cv_board *board = all->team.ranks[rank]->group->board;
        lent &= !board || board->creditors[board->seat].lent[CV_CHANNEL_UP];
    }
    return lent;
}

static void sum_until_all_lend(party *all)
{
    if (!cv_shared_can_discard()) {
        party_close(all);
        skip();
    }
    cv_time deadline = cv_clock_now() + 60 * CV_SECOND;
    do
        sum(all, 256, 0);
    while (!all_have_lent(all) && cv_clock_now() < deadline);
    assert_true(all_have_lent(all));
}

static void sums_are_right_whoever_lends(void **state)
{
    (void)state;
    static const struct {
        const placement *place;
        int size;
        const char *settings;
    } jobs[] = {{&on_shm, 2, "segment=1024"},
                {&on_shm, 3, "segment=1024 algorithm=allreduce:direct"},
                {&on_shm, 4, "segment=1024"},
                {&on_mixed, 5, "segment=1024"}};
    static const size_t counts[] = {1, 9, 31, 256, 257, 1000, WORDS};
    rng generator = {.seed = 1};
    for (size_t i = 0; i < LENGTH(jobs); i++) {
        party all = party_open(jobs[i].place, jobs[i].size, jobs[i].settings);
        sum_until_all_lend(&all);
        for (unsigned turn = 0; turn < 8 * LENGTH(counts); turn++) {
            unsigned ways = turn < LENGTH(counts) ? 0 : (unsigned)rng_below(&generator, 1 << 10);
            sum(&all, counts[turn % LENGTH(counts)], ways);
        }
        party_close(&all);
    }
}

/* Rank 0 is held as if frozen, after its post and before it reads. Rank 1 posts twice, gives up and
 * reuses its buffer; when rank 0 goes on, it has all the posts that it needs, and no news yet. */
static void a_loan_that_was_revoked_is_not_used(void **state)
{
    (void)state;
    party all = party_open(&on_shm, 2, "segment=16384");
    sum_until_all_lend(&all);
    covey_comm *slow = all.team.ranks[0], *hasty = all.team.ranks[1];
    covey_request *requests[2];
    start_sum(slow, all.send[0], all.recv[0], 256, 1, &requests[0]);
    cv_driver_enter(&slow->runtime->driver);
    start_sum(hasty, all.send[1], all.recv[1], 256, 1, &requests[1]);
    assert_ok(covey_cancel(requests[1]));
    assert_int_not_equal(covey_wait(requests[1]), COVEY_OK);
    memset(all.send[1], 0, 256 * sizeof(uint32_t));
    cv_engine_advance(slow->group->engine);
    cv_driver_leave(&slow->runtime->driver);
    assert_fails(covey_wait(requests[0]), COVEY_ERR_ABORTED, "cancelled");
    party_close(&all);
}

static void a_loan_of_memory_that_is_not_shared_is_refused(void **state)
{
    (void)state;
    party all = party_open(&on_shm, 2, "segment=16384");
    sum_until_all_lend(&all);
    covey_comm *liar = all.team.ranks[0], *reader = all.team.ranks[1];
    covey_request *requests[2];
    start_sum(liar, all.send[0], all.recv[0], 256, 1, &requests[0]);
    cv_driver_enter(&liar->runtime->driver);
    uint64_t last_word = 16 * MIB - sizeof(uint32_t);
    memcpy(cv_board_slot(liar->group->board, CV_CHANNEL_UP, 0)->data + 8, &last_word, 8);
    cv_driver_leave(&liar->runtime->driver);
    start_sum(reader, all.send[1], all.recv[1], 256, 1, &requests[1]);
    for (int rank = 0; rank < 2; rank++)
        assert_fails(covey_wait(requests[rank]), COVEY_ERR_SYSTEM,
                     "lent memory that is not shared");
    party_close(&all);
}

static void blocks_do_not_overlap_and_outlive_their_job(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, "");
    uint8_t *blocks[24] = {0};
    size_t lengths[LENGTH(blocks)] = {0};
    rng generator = {.seed = 2};
    for (int turn = 0; turn < 300; turn++) {
        size_t i = rng_below(&generator, LENGTH(blocks));
        assert_ok(covey_free(team.ranks[0], blocks[i]));
        lengths[i] = 1 + rng_below(&generator, (uint64_t)2 << rng_below(&generator, 25));
        assert_ok(covey_alloc(team.ranks[0], lengths[i], (void **)&blocks[i]));
        assert_int_equal((uintptr_t)blocks[i] % cv_page_bytes(), 0);
        blocks[i][0] = blocks[i][lengths[i] - 1] = (uint8_t)i;
        for (size_t j = 0; j < LENGTH(blocks); j++)
            assert_true(j == i || !blocks[j] || blocks[j] + lengths[j] <= blocks[i] ||
                        blocks[i] + lengths[i] <= blocks[j]);
    }
    job_close(&team);
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        assert_int_equal(blocks[i][0], i);
        assert_int_equal(blocks[i][lengths[i] - 1], i);
        assert_ok(covey_free(NULL, blocks[i]));
    }
}

static void a_child_that_frees_a_block_leaves_its_parents(void **state)
{
    (void)state;
    party all = party_open(&on_shm, 2, "");
    all.send[0][0] = 7;
    pid_t child = fork();
    if (child == 0)
        _exit(all.send[0][0] != 7 || covey_free(all.team.ranks[0], all.send[0]) != COVEY_OK);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(all.send[0][0], 7);
    party_close(&all);
}

static void a_child_may_free_what_its_parent_has_freed(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, "");
    uint32_t *block = shared_words(team.ranks[0]);
    int freed[2], status = -1;
    assert_int_equal(pipe(freed), 0);
    pid_t child = fork();
    if (child == 0) {
        close(freed[1]);
        _exit(read(freed[0], &(char){0}, 1) != 0 || covey_free(NULL, block) != COVEY_OK);
    }
    assert_ok(covey_free(team.ranks[0], block));
    close(freed[0]);
    close(freed[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    job_close(&team);
}

static void memory_that_cannot_be_shared_is_private(void **state)
{
    (void)state;
    party all = {.team = job_open(&on_shm, 2, "segment=1024")};
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8 * MIB, before.rlim_max}), 0);
    for (int rank = 0; rank < 2; rank++) {
        all.send[rank] = shared_words(all.team.ranks[rank]);
        all.recv[rank] = shared_words(all.team.ranks[rank]);
    }
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    sum(&all, WORDS, 0);
    assert_fails(covey_alloc(all.team.ranks[0], SIZE_MAX, &(void *){0}), COVEY_ERR_RESOURCE,
                 "out of memory");
    party_close(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_right_whoever_lends),
        cmocka_unit_test(a_loan_that_was_revoked_is_not_used),
        cmocka_unit_test(a_loan_of_memory_that_is_not_shared_is_refused),
        cmocka_unit_test(blocks_do_not_overlap_and_outlive_their_job),
        cmocka_unit_test(a_child_that_frees_a_block_leaves_its_parents),
        cmocka_unit_test(a_child_may_free_what_its_parent_has_freed),
        cmocka_unit_test(memory_that_cannot_be_shared_is_private),
    };
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
