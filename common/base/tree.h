/*
 * A set of items in the order of their keys. Unlike a heap it can be walked in order, and it never
 * allocates: an item embeds a `struct tree_node`. The tree does not own its items.
 *
 * Adding an item takes logarithmic time, or constant time if it goes first or last. Removing one
 * takes constant time. These are expected times, whatever the keys.
 */
#pragma once

#include "common/base/list.h"

/* Keys are compared word by word. Items with equal keys are in no particular order. */
struct tree_key {
    uint64_t major, minor, tiebreak;
};

/* A zeroed node is in no tree. A node must stay at the same address while it is in a tree. */
struct tree_node {
    struct tree_key key;
    struct tree_node *children[2], *parent;
    uint64_t weight;   /* 0 if the node is in no tree */
    struct list entry; /* in tree->nodes */
};

struct tree {
    struct list nodes; /* in order */
    struct tree_node *root;
    uint64_t last_weight;
};

static inline void tree_init(struct tree *tree)
{
    *tree = (struct tree){.last_weight = 1};
    list_init(&tree->nodes);
}

static inline bool tree_is_empty(const struct tree *tree)
{
    return !tree->root;
}

static inline bool tree_key_precedes(const struct tree_key *a, const struct tree_key *b)
{
    if (a->major != b->major)
        return a->major < b->major;
    return a->minor != b->minor ? a->minor < b->minor : a->tiebreak < b->tiebreak;
}

/* Adds `node` to the tree, or gives it a new key if it is in this tree already. */
void tree_set(struct tree *tree, struct tree_node *node, const struct tree_key *key);

/* Does nothing if `node` is in no tree. */
void tree_remove(struct tree *tree, struct tree_node *node);

/*
 * In these macros, the items have type `type`, and `member` is the field that is their node. Each
 * gives a pointer to an item, or NULL if there is no such item.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): `member` is a field's name */
#define tree_first(tree, type, member) list_first(&(tree)->nodes, type, member.entry)
#define tree_next(tree, item, type, member) list_next(&(tree)->nodes, item, type, member.entry)
/* NOLINTEND(bugprone-macro-parentheses) */
