/* Tests the tree against a count of the same items, and its shape against its size. */
#include "common/base/tree.h"
#include "tests/unit/require.h"

static struct item {
    bool is_in_tree;
    struct tree_node node;
} items[10000];

static struct tree tree;

/* Checks that the nodes from `*next` on are those below `node`, in order. Returns their height. */
static size_t check_subtree(const struct tree_node *node, const struct item **next)
{
    if (!node)
        return 0;
    size_t left_height = check_subtree(node->children[0], next);
    const struct item *item = *next;
    require(item && &item->node == node && item->is_in_tree);
    *next = tree_next(&tree, item, struct item, node);
    require(!*next || !tree_key_precedes(&(*next)->node.key, &node->key));
    return 1 + max_u64(left_height, check_subtree(node->children[1], next));
}

/* Checks that the tree has so many items, in order. Returns its height. */
static size_t check_tree(size_t count)
{
    const struct item *next = tree_first(&tree, struct item, node);
    size_t height = check_subtree(tree.root, &next);
    require(!next);
    list_each(node, &tree.nodes, struct tree_node, entry)
        count--;
    require(count == 0);
    return height;
}

START_TEST(stays_in_order_as_items_come_move_and_go)
{
    tree_init(&tree);
    uint64_t seed = 1;
    size_t count = 0;
    for (int step = 0; step < 20000; step++) {
        struct item *item = &items[random_below(&seed, 60)];
        count -= item->is_in_tree;
        item->is_in_tree = random_below(&seed, 3) > 0;
        count += item->is_in_tree;
        struct tree_key key = {.major = UINT64_MAX / 2 * random_below(&seed, 3)};
        key.minor = random_below(&seed, 4);
        key.tiebreak = random_below(&seed, 8);
        if (item->is_in_tree) {
            tree_set(&tree, &item->node, &key);
            require(memcmp(&item->node.key, &key, sizeof key) == 0);
        } else {
            tree_remove(&tree, &item->node);
        }
        check_tree(count);
    }
}
END_TEST

START_TEST(stays_shallow_when_items_come_in_order)
{
    tree_init(&tree);
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        items[i] = (struct item){.is_in_tree = true};
        tree_set(&tree, &items[i].node, &(struct tree_key){.minor = i});
    }
    ck_assert_uint_le(check_tree(COUNT_OF(items)), 45);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("tree", TESTS(stays_in_order_as_items_come_move_and_go,
                                  stays_shallow_when_items_come_in_order));
}
