/* Tests the heap against a linear search of the same items. */
#include "common/base/heap.h"
#include "tests/unit/require.h"

static struct item {
    uint64_t key, tiebreak;
    bool is_in_heap;
    struct heap_node node;
} items[10000];

static struct heap heap;

static bool precedes(const struct item *a, const struct item *b)
{
    return a->key < b->key || (a->key == b->key && a->tiebreak < b->tiebreak);
}

/* Of the first `count` items, returns the smallest that should be in the heap, or NULL. */
static const struct item *search_for_smallest(size_t count)
{
    const struct item *smallest = NULL;
    for (const struct item *item = items; item < items + count; item++)
        if (item->is_in_heap && (!smallest || precedes(item, smallest)))
            smallest = item;
    return smallest;
}

START_TEST(agrees_with_a_linear_search)
{
    const size_t count = 100;
    uint64_t seed = 1;
    for (uint64_t step = 0; step < 50000; step++) {
        struct item *item = &items[random_below(&seed, count)];
        if (step % 5 == 0 && heap_top(&heap))
            item = heap_first(&heap, struct item, node);
        item->is_in_heap = random_below(&seed, 3) > 0;
        /* Keys often collide, but no two items have the same tiebreak. */
        item->key = UINT64_MAX / 7 * random_below(&seed, 8);
        item->tiebreak = random_below(&seed, 1000) * count + (uint64_t)(item - items);
        if (item->is_in_heap)
            require(heap_set(&heap, &item->node, item->key, item->tiebreak));
        else
            heap_remove(&heap, &item->node);
        require(item->is_in_heap == (item->node.position > 0));
        require(heap_first(&heap, struct item, node) == search_for_smallest(count));
    }
    heap_free(&heap);
}
END_TEST

START_TEST(empties_in_order_and_frees_its_memory)
{
    const size_t prime = 7919; /* multiplying by it shuffles the keys */
    for (size_t i = 0; i < COUNT_OF(items); i++)
        require(heap_set(&heap, &items[i].node, i * prime % COUNT_OF(items), 0));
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
                    TESTS(agrees_with_a_linear_search, empties_in_order_and_frees_its_memory));
}
