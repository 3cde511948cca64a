/* What the collectives refuse, and operations that a user defines. */
#include "coll/trial.h"

#define U32 COVEY_U32
#define SUM COVEY_SUM

/* Both ranks make the call, as `comm`, so the communicator stays usable. */
#define assert_refused(call, part)                                                                 \
    for (covey_comm **at = team.ranks, *comm; at < team.ranks + 2 && (comm = *at); at++)           \
    assert_fails(call, COVEY_ERR_ARGUMENT, part)

static void finish(cluster *team)
{
    covey_request *requests[2];
    for (int rank = 0; rank < 2; rank++)
        assert_ok(covey_barrier(team->ranks[rank], &requests[rank]));
    assert_ok(covey_wait_all(requests, 2));
    cluster_close(team);
}

static void every_collective_refuses_a_bad_type_op_root_or_count(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    for (verb what = 0; what < VERBS; what++) {
        trial good = trial_plain(what, 2, 3);
        attempt *made = attempt_prepare(&good, 0);
        covey_request *request = (covey_request *)made;
        assert_fails(attempt_start(made, NULL, &request), COVEY_ERR_ARGUMENT, "comm is NULL");
        assert_null(request);

        made->call.dtype = (covey_dtype)40;
        assert_refused(attempt_start(made, comm, NULL), "dtype 40 is not a type");
        assert_contains(covey_last_error(), verb_names[what]);
        made->call = good;
        made->call.op = (covey_op)(OP_ADD_THREE + 1);
        if (verb_reduces(what))
            assert_refused(attempt_start(made, comm, NULL), "op 67 is not an operation");
        made->call = good;
        for (made->call.root = -1; verb_is_rooted(what) && made->call.root < 3;
             made->call.root += 3)
            assert_refused(attempt_start(made, comm, NULL), ", but the ranks are 0 to 1");
        made->call = good;
        made->call.count = made->call.counts[0][1] = made->send_counts[1] = SIZE_MAX / 4;
        assert_refused(attempt_start(made, comm, NULL), "more than any buffer holds");
        assert_contains(covey_last_error(), what >= REDUCE_SCATTERV ? "counts[1] is" : ": count");
        attempt_free(made);
    }
    finish(&team);
}

static void buffers_must_exist_and_lie_apart(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    uint32_t a[16] = {0}, b[16] = {0};
    int rank = 0;
    assert_refused(covey_broadcast(comm, NULL, 1, U32, 0, NULL), "data is NULL");
    assert_refused(covey_reduce(comm, a, NULL, 1, U32, SUM, rank++ % 2, NULL), "recv is NULL");
    assert_refused(covey_gather(comm, a, NULL, 1, U32, rank++ % 2, NULL), "recv is NULL");
    assert_refused(covey_scatter(comm, NULL, b, 1, U32, rank++ % 2, NULL), "send is NULL");
    assert_refused(covey_allgather(comm, NULL, b, 1, U32, NULL), "send is NULL");
    assert_refused(covey_scan(comm, a, a + 1, 2, U32, SUM, NULL), "overlap");
    assert_refused(covey_alltoall(comm, a, a + 3, 2, U32, NULL), "overlap");
    assert_refused(covey_allgather(comm, a + 1, a, 2, U32, NULL), "but send is neither");
    assert_refused(covey_reduce_scatter(comm, a, a + 3, 2, U32, SUM, NULL), "but recv is neither");
    assert_refused(covey_allgather(comm, a, b, PTRDIFF_MAX / 4, U32, NULL), "count_per_rank is");
    finish(&team);
}

static void counts_and_offsets_are_checked(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    uint32_t a[16] = {0}, b[16] = {0};
    const size_t twos[] = {2, 2}, threes[] = {3, 3}, close[] = {1, 0}, far[] = {0, SIZE_MAX - 1};
    const size_t halves[] = {PTRDIFF_MAX / 4, 1}, swapped[] = {2, 0};
    assert_refused(covey_allgatherv(comm, a, b, NULL, NULL, U32, NULL), "counts is NULL");
    assert_refused(covey_allgatherv(comm, a, b, halves, NULL, U32, NULL), "counts[1] is 1");
    assert_refused(covey_allgatherv(comm, a, b, twos, far, U32, NULL), "offsets[1] is");
    assert_refused(covey_allgatherv(comm, a, b, twos, close, U32, NULL), "two blocks overlap");
    assert_refused(covey_alltoallv(comm, a, twos, NULL, b, NULL, NULL, U32, NULL),
                   "recv_counts is NULL");
    assert_refused(covey_alltoallv(comm, a, twos, NULL, b, threes, NULL, U32, NULL), "own block");
    assert_refused(covey_alltoallv(comm, a, twos, NULL, a, twos, swapped, U32, NULL), "overlap");
    finish(&team);
}

static void a_lone_refusal_breaks_the_communicator(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    uint32_t value = 0;
    assert_fails(covey_broadcast(team.ranks[0], &value, 1, U32, 2, NULL), COVEY_ERR_ARGUMENT,
                 "root is 2");
    assert_fails(covey_broadcast(team.ranks[1], &value, 1, U32, 0, NULL), COVEY_ERR_MISMATCH,
                 "rank 0 passed bad arguments to broadcast");
    cluster_close(&team);
}

/* Commutative for a user who does not care which of two equals wins; but the bits differ. */
static void keep_first(void *context, void *out, const void *a, const void *b, size_t count)
{
    (void)context;
    (void)b;
    memmove(out, a, count);
}

static void definitions_are_checked_and_bounded(void **state)
{
    (void)state;
    cluster team = cluster_open("aa", "");
    covey_op op;
    assert_refused(covey_define_op(comm, NULL, NULL, U32, 1, 1, &op), "reduce is NULL");
    assert_refused(covey_define_op(comm, keep_first, NULL, U32, 1, 1, NULL), "op is NULL");
    assert_refused(covey_define_op(comm, keep_first, NULL, U32, 0, 1, &op), "width is 0");
    assert_refused(covey_define_op(comm, keep_first, NULL, U32, 17, 1, &op), "width is 17");
    assert_refused(covey_allreduce(comm, NULL, NULL, 0, COVEY_U8, OP_COMPOSE, NULL),
                   "defined for dtype u32, not u8");

    covey_request *requests[2];
    for (int rank = 0; rank < 2; rank++) {
        assert_ok(covey_define_op(team.ranks[rank], keep_first, NULL, COVEY_U8, 1, rank, &op));
        assert_ok(covey_allreduce(team.ranks[rank], NULL, NULL, 0, COVEY_U8, op, &requests[rank]));
    }
    assert_fails(covey_wait_all(requests, 2), COVEY_ERR_MISMATCH, "as non-commutative on 1 bytes");

    while (op < COVEY_LAST_USER_OP)
        assert_ok(covey_define_op(team.ranks[0], keep_first, NULL, COVEY_U8, 1, 1, &op));
    assert_fails(covey_define_op(team.ranks[0], keep_first, NULL, COVEY_U8, 1, 1, &op),
                 COVEY_ERR_RESOURCE, "192 operations");
    cluster_close(&team);
}

static void all_ranks_get_the_same_bits_from_a_loosely_commutative_op(void **state)
{
    (void)state;
    cluster team = cluster_open("abcdd", "segment=64");
    uint8_t values[5][300];
    covey_op op = COVEY_SUM;
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(covey_define_op(team.ranks[rank], keep_first, NULL, COVEY_U8, 1, 1, &op));
    for (size_t count = 1; count < sizeof values[0]; count *= 4) {
        covey_request *requests[5];
        for (int rank = 0; rank < team.size; rank++) {
            uint8_t *own = memset(values[rank], rank, count);
            assert_ok(
                covey_allreduce(team.ranks[rank], own, own, count, COVEY_U8, op, &requests[rank]));
        }
        assert_ok(covey_wait_all(requests, 5));
        for (int rank = 1; rank < team.size; rank++)
            assert_same_bytes(values[rank], values[0], count, "the result");
    }
    cluster_close(&team);
}

static void the_setting_lists_what_it_takes(void **state)
{
    (void)state;
    covey_comm *comm;
    covey_options *options = options_of("algorithm=scan:chain,gather:ring");
    assert_fails(covey_init(options, &comm), COVEY_ERR_CONFIG,
                 "expected gather:NAME, where NAME is one of direct, tree, linear, flat");
    assert_ok(covey_options_set(options, "algorithm", "gatherv:tree"));
    assert_fails(covey_init(options, &comm), COVEY_ERR_CONFIG, "one of allreduce, broadcast,");
    covey_options_destroy(options);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_collective_refuses_a_bad_type_op_root_or_count),
        cmocka_unit_test(buffers_must_exist_and_lie_apart),
        cmocka_unit_test(counts_and_offsets_are_checked),
        cmocka_unit_test(a_lone_refusal_breaks_the_communicator),
        cmocka_unit_test(definitions_are_checked_and_bounded),
        cmocka_unit_test(all_ranks_get_the_same_bits_from_a_loosely_commutative_op),
        cmocka_unit_test(the_setting_lists_what_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
