/* Tests the map against a model: an array that says which digests it should have. */
#include "common/base/digest_map.h"
#include "tests/unit/require.h"

enum {
    DIGEST_COUNT = 40,
    PREFIX_COUNT = 8, /* so that five digests share each key */
};

static uint8_t digests[DIGEST_COUNT][DIGEST_SIZE];
static bool is_present[DIGEST_COUNT];

static void assert_matches_model(const struct digest_map *map)
{
    size_t count = 0;
    for (size_t i = 0; i < DIGEST_COUNT; i++) {
        require(digest_map_get(map, digests[i]) == (is_present[i] ? digests[i] : NULL));
        count += is_present[i];
    }
    require(map->count == count);
}

START_TEST(tells_apart_digests_that_begin_alike)
{
    for (size_t i = 0; i < DIGEST_COUNT; i++) {
        digests[i][0] = i % PREFIX_COUNT;
        digests[i][DIGEST_SIZE - 1] = i;
    }
    uint64_t seed = 1;
    struct digest_map map = {0};
    for (int step = 0; step < 10000; step++) {
        size_t i = random_below(&seed, DIGEST_COUNT);
        if (is_present[i])
            digest_map_remove(&map, digests[i]);
        else
            require(digest_map_add(&map, digests[i], digests[i]));
        is_present[i] = !is_present[i];
        assert_matches_model(&map);
    }

    digest_map_free(&map);
    memset(is_present, 0, sizeof is_present);
    assert_matches_model(&map);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("digest_map", TESTS(tells_apart_digests_that_begin_alike));
}
