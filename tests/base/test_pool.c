#include "base/pool.h"
#include "support/test.h"

#define LARGEST_POOLED (2 * CV_MIB)

/* Under AddressSanitizer the pool keeps nothing. */
static void need_recycling(void)
{
#if CV_ASAN
    skip();
#endif
}

static void a_block_serves_any_size_of_its_tier_and_no_other(void **state)
{
    (void)state;
    need_recycling();
    for (size_t most = 256; most <= LARGEST_POOLED; most *= 2) {
        cv_pool pool = {0};
        size_t least = most == 256 ? 0 : most / 2 + 1;
        void *block = cv_pool_get(&pool, least);
        cv_pool_put(&pool, block, least);
        assert_int_equal(pool.kept, most);

        void *larger = cv_pool_get(&pool, most + 1);
        assert_int_equal(pool.kept, most);
        assert_ptr_equal(cv_pool_get(&pool, most), block);
        assert_int_equal(pool.kept, 0);
        memset(block, 1, most);
        cv_pool_put(&pool, block, most);
        cv_pool_put(&pool, larger, most + 1);
        cv_pool_drain(&pool);
    }
}

static void what_it_keeps_is_bounded(void **state)
{
    (void)state;
    need_recycling();
    cv_pool pool = {0};
    void *blocks[16];
    for (int i = 0; i < 16; i++)
        blocks[i] = cv_pool_get(&pool, CV_MIB);
    for (int i = 0; i < 16; i++)
        cv_pool_put(&pool, blocks[i], CV_MIB);
    assert_in_range(pool.kept, CV_MIB, 4 * CV_MIB);

    cv_pool_drain(&pool);
    assert_memory_equal(&pool, &(cv_pool){0}, sizeof pool);
}

static void null_and_oversized_blocks_are_not_kept(void **state)
{
    (void)state;
    cv_pool pool = {0};
    cv_pool_put(&pool, NULL, 100);
    cv_pool_put(&pool, cv_pool_get(&pool, LARGEST_POOLED + 1), LARGEST_POOLED + 1);
    assert_memory_equal(&pool, &(cv_pool){0}, sizeof pool);
}

static void blocks_in_use_never_overlap(void **state)
{
    (void)state;
    enum {
        SLOTS = 32,
        MOST_BYTES = 8192
    };
    struct {
        uint8_t *block;
        size_t bytes;
    } slots[SLOTS] = {0};
    cv_pool pool = {0};
    rng generator = {.seed = 1};
    for (int step = 0; step < 2000; step++) {
        int slot = (int)rng_below(&generator, SLOTS);
        uint8_t expected[MOST_BYTES];
        if (slots[slot].block) {
            memset(expected, slot, slots[slot].bytes);
            assert_int_equal(memcmp(slots[slot].block, expected, slots[slot].bytes), 0);
        }
        cv_pool_put(&pool, slots[slot].block, slots[slot].bytes);
        slots[slot].bytes = rng_below(&generator, MOST_BYTES >> step % 6);
        slots[slot].block = cv_pool_get(&pool, slots[slot].bytes);
        memset(slots[slot].block, slot, slots[slot].bytes);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        cv_pool_put(&pool, slots[slot].block, slots[slot].bytes);
    cv_pool_drain(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_serves_any_size_of_its_tier_and_no_other),
        cmocka_unit_test(what_it_keeps_is_bounded),
        cmocka_unit_test(null_and_oversized_blocks_are_not_kept),
        cmocka_unit_test(blocks_in_use_never_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
