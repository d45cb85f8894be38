/*
 * A treap: a binary search tree in which no node outweighs its parent. The weights are
 * pseudo-random, which keeps it balanced, and are the same in every run.
 */
#include "common/base/tree.h"

enum side {
    LEFT,
    RIGHT
};

/* Xorshift, which never gives 0. */
static uint64_t next_weight(struct tree *tree)
{
    uint64_t weight = tree->last_weight;
    weight ^= weight << 13;
    weight ^= weight >> 7;
    weight ^= weight << 17;
    tree->last_weight = weight;
    return weight;
}

static enum side side_of(const struct tree_node *node)
{
    return node->parent->children[RIGHT] == node ? RIGHT : LEFT;
}

static void attach(struct tree_node *parent, enum side side, struct tree_node *child)
{
    parent->children[side] = child;
    if (child)
        child->parent = parent;
}

/* Hangs `successor`, which may be NULL, where `node` hangs. */
static void replace(struct tree *tree, const struct tree_node *node, struct tree_node *successor)
{
    if (node->parent) {
        attach(node->parent, side_of(node), successor);
        return;
    }
    tree->root = successor;
    if (successor)
        successor->parent = NULL;
}

/* Has the child on that side take its parent's place, without changing the order. */
static void rotate(struct tree *tree, struct tree_node *parent, enum side side)
{
    struct tree_node *node = parent->children[side];
    enum side other_side = side == LEFT ? RIGHT : LEFT;
    replace(tree, parent, node);
    attach(parent, side, node->children[other_side]);
    attach(node, other_side, parent);
}

/* Returns the node below which `key` belongs. The tree must not be empty. */
static struct tree_node *find_parent(const struct tree *tree, const struct tree_key *key)
{
    struct tree_node *last = list_last(&tree->nodes, struct tree_node, entry);
    if (!tree_key_precedes(key, &last->key))
        return last;
    struct tree_node *first = list_first(&tree->nodes, struct tree_node, entry);
    if (tree_key_precedes(key, &first->key))
        return first;

    for (struct tree_node *node = tree->root;;) {
        struct tree_node *child = node->children[tree_key_precedes(key, &node->key) ? LEFT : RIGHT];
        if (!child)
            return node;
        node = child;
    }
}

static void insert(struct tree *tree, struct tree_node *node, const struct tree_key *key)
{
    *node = (struct tree_node){.key = *key, .weight = next_weight(tree)};
    if (!tree->root) {
        tree->root = node;
        list_push_back(&tree->nodes, &node->entry);
        return;
    }

    struct tree_node *parent = find_parent(tree, key);
    if (tree_key_precedes(key, &parent->key)) {
        attach(parent, LEFT, node);
        list_push_back(&parent->entry, &node->entry);
    } else {
        attach(parent, RIGHT, node);
        list_push_front(&parent->entry, &node->entry);
    }
    while (node->parent && node->parent->weight < node->weight)
        rotate(tree, node->parent, side_of(node));
}

static bool would_stay_in_place(const struct tree *tree, const struct tree_node *node,
                                const struct tree_key *key)
{
    const struct tree_node *previous = list_previous(&tree->nodes, node, struct tree_node, entry);
    if (previous && tree_key_precedes(key, &previous->key))
        return false;
    const struct tree_node *next = list_next(&tree->nodes, node, struct tree_node, entry);
    return !next || !tree_key_precedes(&next->key, key);
}

void tree_set(struct tree *tree, struct tree_node *node, const struct tree_key *key)
{
    if (node->weight && would_stay_in_place(tree, node, key)) {
        node->key = *key;
        return;
    }
    tree_remove(tree, node);
    insert(tree, node, key);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
    if (!node->weight)
        return;
    struct tree_node **children = node->children;
    while (children[LEFT] && children[RIGHT])
        rotate(tree, node, children[LEFT]->weight > children[RIGHT]->weight ? LEFT : RIGHT);
    replace(tree, node, children[LEFT] ? children[LEFT] : children[RIGHT]);
    list_remove(&node->entry);
    node->weight = 0;
}
