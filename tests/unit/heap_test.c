#include "common/base/heap.h"
#include "tests/unit/require.h"

static struct item {
    uint64_t key, tie;
    bool is_in;
    struct heap_node node;
} items[10000];

static struct heap heap;

static const struct item *least_of(size_t count)
{
    const struct item *least = NULL;
    for (const struct item *item = items; item < items + count; item++)
        if (item->is_in && (!least || item->key < least->key ||
                            (item->key == least->key && item->tie < least->tie)))
            least = item;
    return least;
}

START_TEST(agrees_with_a_plain_search)
{
    const size_t count = 100;
    uint64_t seed = 1;
    for (uint64_t step = 0; step < 50000; step++) {
        struct item *item = &items[random_below(&seed, count)];
        if (step % 5 == 0 && heap_top(&heap))
            item = heap_first(&heap, struct item, node);
        item->is_in = random_below(&seed, 3) > 0;
        item->key = UINT64_MAX / 7 * random_below(&seed, 8);
        item->tie = random_below(&seed, 1000) * count + (uint64_t)(item - items);
        if (item->is_in)
            require(heap_set(&heap, &item->node, item->key, item->tie));
        else
            heap_remove(&heap, &item->node);
        require(item->is_in == (item->node.position > 0));
        require(heap_first(&heap, struct item, node) == least_of(count));
    }
    heap_free(&heap);
}
END_TEST

START_TEST(drains_in_order_and_gives_its_memory_back)
{
    for (size_t i = 0; i < COUNT_OF(items); i++)
        require(heap_set(&heap, &items[i].node, i * 7919 % COUNT_OF(items), 0));
    for (uint64_t key = 0; key < COUNT_OF(items); key++) {
        require(heap_top(&heap)->key == key);
        heap_remove(&heap, heap_top(&heap)->node);
    }
    ck_assert_ptr_null(heap_top(&heap));
    ck_assert_uint_eq(heap.entries.capacity, 0);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("heap",
                    TESTS(agrees_with_a_plain_search, drains_in_order_and_gives_its_memory_back));
}
