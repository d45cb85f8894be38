#include "tests/unit/require.h"
#include "worker/core/pool.h"

#define UNIT ((uint64_t)TREADLE_ALIGNMENT)

enum {
    SLAB_COUNT = 2,
    SLAB_UNITS = 500,
    SLOT_COUNT = 100
};

static struct pool pool;
static bool is_used[SLAB_COUNT][SLAB_UNITS];

static void mark(const struct block *block, bool used)
{
    require(block->offset % UNIT == 0 && block->size % UNIT == 0);
    require(block->slab < SLAB_COUNT && range_fits(block->offset, block->size, SLAB_UNITS * UNIT));
    bool *units = &is_used[block->slab][block->offset / UNIT];
    for (size_t i = 0; i < block->size / UNIT; i++) {
        require(units[i] != used);
        units[i] = used;
    }
}

static uint64_t largest_gap(void)
{
    uint64_t largest = 0;
    for (size_t slab = 0; slab < SLAB_COUNT; slab++) {
        for (uint64_t i = 0, gap = 0; i < SLAB_UNITS; i++) {
            gap = is_used[slab][i] ? 0 : gap + UNIT;
            largest = max_u64(largest, gap);
        }
    }
    return largest;
}

static void give_back(struct block **slot)
{
    if (*slot)
        mark(*slot, false);
    pool_free(&pool, *slot);
    *slot = NULL;
}

START_TEST(blocks_never_overlap_and_any_fit_is_found)
{
    pool_init(&pool);
    struct block *firsts[SLAB_COUNT];
    for (size_t i = 0; i < SLAB_COUNT; i++)
        firsts[i] = pool_add_slab(&pool, i, SLAB_UNITS * UNIT);

    struct block *slots[SLOT_COUNT] = {0};
    size_t refusals = 0;
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        struct block **slot = &slots[random_below(&seed, SLOT_COUNT)];
        give_back(slot);
        uint64_t size = 1 + random_below(&seed, UNIT << random_below(&seed, 9));
        *slot = pool_alloc(&pool, size);
        require((*slot != NULL) == (size <= largest_gap()));
        refusals += !*slot;
        if (!*slot)
            continue;
        if (step % 4 == 0) {
            size = 1 + random_below(&seed, size);
            pool_free(&pool, block_split(*slot, size));
        }
        require((*slot)->size >= size && (*slot)->size < size + UNIT);
        mark(*slot, true);
    }
    ck_assert_uint_gt(refusals, 100);

    for (size_t i = 0; i < SLOT_COUNT; i++)
        give_back(&slots[i]);
    for (size_t i = 0; i < SLAB_COUNT; i++) {
        ck_assert(pool_slab_is_empty(firsts[i]));
        ck_assert_uint_eq(firsts[i]->size, SLAB_UNITS * UNIT);
        pool_remove_slab(firsts[i]);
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
    struct block *firsts[50];
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        firsts[i] = pool_add_slab(&pool, i, (i == 25 ? 7 : 6) * GIB);
    ck_assert_ptr_eq(pool_alloc(&pool, 6 * GIB + 1), firsts[25]);
    ck_assert_ptr_null(pool_alloc(&pool, 6 * GIB + 1));
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        pool_remove_slab(firsts[i]);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("pool", TESTS(blocks_never_overlap_and_any_fit_is_found,
                                  a_freed_block_joins_both_neighbours,
                                  the_only_fit_is_found_behind_many_near_misses));
}
