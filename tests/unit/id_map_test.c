/* Tests the id map against an array that records which ids should be in it. */
#include "common/base/id_map.h"
#include "tests/unit/require.h"

static struct id_map map;
static struct item {
    bool is_in_map;
    unsigned visits;
} items[600];

/* The ids form three runs of 200 that span pages: at both ends of the range, and in between. */
static uint64_t id_of(const struct item *item)
{
    const uint64_t starts[] = {0, ((uint64_t)1 << 40) - 100, UINT64_MAX - 199};
    return starts[(item - items) / 200] + (item - items) % 200;
}

static void change_at_random(void)
{
    uint64_t seed = 1;
    size_t count = 0;
    for (int step = 0; step < 50000; step++) {
        struct item *item = &items[random_below(&seed, COUNT_OF(items))];
        void *expected = item->is_in_map ? item : NULL;
        require(id_map_get(&map, id_of(item)) == expected);
        if (item->is_in_map)
            count--;

        item->is_in_map = random_below(&seed, 2) == 1;
        if (item->is_in_map) {
            require(id_map_put(&map, id_of(item), item));
            count++;
        } else {
            require(id_map_remove(&map, id_of(item)) == expected);
        }
        require(map.count == count);
    }
}

START_TEST(visits_each_value_once)
{
    change_at_random();
    id_map_each(item, &map, struct item)
        item->visits++;
    for (size_t i = 0; i < COUNT_OF(items); i++)
        require(items[i].visits == (items[i].is_in_map ? 1 : 0));
    id_map_free(&map);
    ck_assert_uint_eq(map.count, 0);
    ck_assert_ptr_null(id_map_get(&map, 0));
}
END_TEST

START_TEST(keeps_no_page_once_emptied)
{
    change_at_random();
    for (size_t cursor = 0; map.count > 0;) {
        struct item *item = id_map_any(&map, &cursor);
        require(item->is_in_map && id_map_remove(&map, id_of(item)) == item);
        item->is_in_map = false;
    }
    for (size_t i = 0; i < COUNT_OF(items); i++)
        require(!items[i].is_in_map);
    ck_assert_uint_eq(map.pages.count, 0);
    id_map_free(&map);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("id_map", TESTS(visits_each_value_once, keeps_no_page_once_emptied));
}
