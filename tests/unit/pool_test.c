/* Tests the allocator that cuts slabs into blocks. */
#include "tests/unit/require.h"
#include "worker/core/memory/pool.h"

#define UNIT ((uint64_t)TREADLE_ALIGNMENT)

enum {
    SLAB_COUNT = 2,
    SLAB_UNITS = 500,
    SLOT_COUNT = 100
};

static struct pool pool;

/* The test's own map of the slabs, against which it checks the pool. */
enum unit_state {
    FREE,
    USED
};
static enum unit_state unit_states[SLAB_COUNT][SLAB_UNITS];

/* Updates that map, and asserts that each unit of the block was in the other state. */
static void mark(const struct block *block, enum unit_state state)
{
    require(block->offset % UNIT == 0 && block->size % UNIT == 0);
    require(block->slab < SLAB_COUNT && range_fits(block->offset, block->size, SLAB_UNITS * UNIT));
    enum unit_state *units = &unit_states[block->slab][block->offset / UNIT];
    for (size_t i = 0; i < block->size / UNIT; i++) {
        require(units[i] != state);
        units[i] = state;
    }
}

static uint64_t largest_gap(void)
{
    uint64_t largest = 0;
    for (size_t slab = 0; slab < SLAB_COUNT; slab++) {
        for (uint64_t i = 0, gap = 0; i < SLAB_UNITS; i++) {
            gap = unit_states[slab][i] == USED ? 0 : gap + UNIT;
            largest = max_u64(largest, gap);
        }
    }
    return largest;
}

static void empty_slot(struct block **slot)
{
    if (*slot)
        mark(*slot, FREE);
    pool_free(&pool, *slot);
    *slot = NULL;
}

START_TEST(blocks_never_overlap_and_any_fit_is_found)
{
    pool_init(&pool);
    struct block *first_blocks[SLAB_COUNT];
    for (size_t i = 0; i < SLAB_COUNT; i++)
        first_blocks[i] = pool_add_slab(&pool, i, SLAB_UNITS * UNIT);

    struct block *slots[SLOT_COUNT] = {0};
    size_t refusals = 0;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        struct block **slot = &slots[random_below(&seed, SLOT_COUNT)];
        empty_slot(slot);
        uint64_t size = 1 + random_below(&seed, UNIT << random_below(&seed, 9));
        *slot = pool_alloc(&pool, size);
        require((*slot != NULL) == (size <= largest_gap()));
        if (!*slot) {
            refusals++;
            continue;
        }
        if (round % 4 == 0) {
            size = 1 + random_below(&seed, size);
            pool_free(&pool, block_split(*slot, size));
        }
        require((*slot)->size >= size && (*slot)->size < size + UNIT);
        mark(*slot, USED);
    }
    ck_assert_uint_gt(refusals, 100);

    for (size_t i = 0; i < SLOT_COUNT; i++)
        empty_slot(&slots[i]);
    for (size_t i = 0; i < SLAB_COUNT; i++) {
        ck_assert(pool_slab_is_empty(first_blocks[i]));
        ck_assert_uint_eq(first_blocks[i]->size, SLAB_UNITS * UNIT);
        pool_remove_slab(first_blocks[i]);
    }
    ck_assert_ptr_null(pool_alloc(&pool, 1));
}
END_TEST

START_TEST(a_freed_block_joins_both_neighbours)
{
    pool_init(&pool);
    struct block *first = pool_add_slab(&pool, 7, 3 * UNIT);
    struct block *blocks[3];
    for (size_t i = 0; i < 3; i++) {
        blocks[i] = pool_alloc(&pool, 1);
        ck_assert_uint_eq(blocks[i]->offset, i * UNIT);
    }
    pool_free(&pool, blocks[0]);
    pool_free(&pool, blocks[2]);
    ck_assert(!pool_slab_is_empty(first));
    ck_assert_ptr_null(pool_alloc(&pool, UNIT + 1));

    pool_free(&pool, blocks[1]);
    ck_assert(pool_slab_is_empty(first));
    ck_assert_ptr_eq(pool_alloc(&pool, 3 * UNIT), first);
    ck_assert(!pool_slab_is_empty(first));
    ck_assert_ptr_null(block_split(first, 2 * UNIT + 1));
    pool_remove_slab(first);
}
END_TEST

START_TEST(the_only_fit_is_found_behind_many_near_misses)
{
    pool_init(&pool);
    struct block *first_blocks[50];
    for (size_t i = 0; i < COUNT_OF(first_blocks); i++)
        first_blocks[i] = pool_add_slab(&pool, i, (i == 25 ? 7 : 6) * GIB);
    ck_assert_ptr_eq(pool_alloc(&pool, 6 * GIB + 1), first_blocks[25]);
    ck_assert_ptr_null(pool_alloc(&pool, 6 * GIB + 1));
    for (size_t i = 0; i < COUNT_OF(first_blocks); i++)
        pool_remove_slab(first_blocks[i]);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("pool", TESTS(blocks_never_overlap_and_any_fit_is_found,
                                  a_freed_block_joins_both_neighbours,
                                  the_only_fit_is_found_behind_many_near_misses));
}
