/* Tests the map against a model: an array with the value that each key should have. */
#include "common/base/map.h"
#include "tests/unit/require.h"

enum {
    KEY_COUNT = 20000
};

/* Only the addresses matter. Each key has two values, so that one can replace the other. */
static char values[KEY_COUNT][2];
static void *model[KEY_COUNT];

/* Mixes four kinds of key: small ids, ids that differ only in high bits, huge ids, random ids. */
static uint64_t key_at(uint64_t index)
{
    const uint64_t keys[] = {index, index << 40, UINT64_MAX - index / 4,
                             random_below(&(uint64_t){index}, UINT64_MAX)};
    return keys[index % 4];
}

static size_t index_of(const char *value)
{
    return (size_t)(value - (char *)values) / sizeof *values;
}

static void put(struct map *map, size_t index, void *value)
{
    require(map_put(map, key_at(index), value));
    model[index] = value;
}

static void assert_matches_model(const struct map *map)
{
    size_t count = 0;
    for (size_t i = 0; i < KEY_COUNT; i++) {
        require(map_get(map, key_at(i)) == model[i]);
        if (model[i])
            count++;
    }
    ck_assert_uint_eq(map->count, count);

    bool seen[KEY_COUNT] = {0};
    map_each(value, map, char) {
        size_t index = index_of(value);
        require(model[index] == value && !seen[index]);
        seen[index] = true;
        count--;
    }
    ck_assert_uint_eq(count, 0);
}

static void fill(struct map *map)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        put(map, i, values[i]);
}

START_TEST(a_zeroed_map_is_empty)
{
    struct map map = {0};
    ck_assert_ptr_null(map_remove(&map, 0));
    assert_matches_model(&map);
    ck_assert(map_put(&map, 0, values));
    map_free(&map);
    assert_matches_model(&map);
}
END_TEST

/* In a small table, runs of collisions often wrap around its end. */
START_TEST(agrees_with_an_array)
{
    const size_t key_counts[] = {12, 20, 90, 1400, KEY_COUNT};
    uint64_t seed = 1;
    struct map map = {0};
    for (size_t round = 0; round < COUNT_OF(key_counts); round++) {
        for (int step = 0; step < 100000; step++) {
            size_t i = random_below(&seed, key_counts[round]);
            require(map_get(&map, key_at(i)) == model[i]);
            if (random_below(&seed, 2)) {
                put(&map, i, &values[i][step % 2]);
            } else {
                require(map_remove(&map, key_at(i)) == model[i]);
                model[i] = NULL;
            }
        }
        assert_matches_model(&map);
    }
    map_free(&map);
}
END_TEST

START_TEST(shrinks_as_it_is_emptied)
{
    struct map map = {0};
    fill(&map);
    size_t largest = map.capacity;
    for (size_t cursor = 0, probes = 0; map.count > 0;) {
        size_t before = cursor;
        size_t i = index_of(map_any(&map, &cursor));
        /* Each probe moves the cursor by at least half the table, so this bounds their number. */
        probes += (cursor - before) / (map.capacity / 2);
        require(probes < 4 * largest);
        require(map_remove(&map, key_at(i)) == values[i]);
        model[i] = NULL;
        if (map.count == 100)
            assert_matches_model(&map);
    }
    assert_matches_model(&map);
    ck_assert_uint_le(map.capacity, largest / 8);
    map_free(&map);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("map",
                    TESTS(a_zeroed_map_is_empty, agrees_with_an_array, shrinks_as_it_is_emptied));
}
