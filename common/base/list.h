/*
 * Circular, doubly linked lists whose nodes are embedded in their items. A list never allocates,
 * and does not own its items.
 *
 * The head of a list and its nodes are all of type `struct list`. A zeroed head or node is not
 * valid: call list_init() first, and do not move or copy the struct afterwards.
 */
#pragma once

#include "common/base/base.h"

struct list {
    struct list *next, *previous;
};

/* Initialises a head as an empty list, or a node as being in no list. */
static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* For a head, whether the list is empty. For a node, whether the node is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

/* Appends `node`, which must be in no list. If `list` is a node, `node` goes just before it. */
static inline void list_push_back(struct list *list, struct list *node)
{
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

/* Prepends `node`, which must be in no list. If `list` is a node, `node` goes just after it. */
static inline void list_push_front(struct list *list, struct list *node)
{
    list_push_back(list->next, node);
}

/* Takes `node` out of its list. Does nothing if the node is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Takes `node` out of its list, if it is in one, and appends it to `list`. */
static inline void list_move_back(struct list *list, struct list *node)
{
    list_remove(node);
    list_push_back(list, node);
}

/* Takes `node` out of its list, if it is in one, and prepends it to `list`. */
static inline void list_move_front(struct list *list, struct list *node)
{
    list_remove(node);
    list_push_front(list, node);
}

/* Appends all of `from` to `list`, leaving `from` empty. */
static inline void list_append_all(struct list *list, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = list->previous;
    list->previous->next = from->next;
    from->previous->next = list;
    list->previous = from->previous;
    list_init(from);
}

/*
 * For the macros below: returns the item that has `node` at `offset`, or NULL if `node` is the
 * head. The attribute tells the static analyzer that no link is NULL, even at the end of a list.
 */
__attribute__((nonnull)) static inline void *list_item_at(const struct list *list,
                                                          struct list *node, size_t offset)
{
    return node == list ? NULL : (char *)node - offset;
}

/* For list_pop(), below. */
static inline void *list_pop_at(struct list *list, size_t offset)
{
    struct list *node = list->next;
    if (node == list)
        return NULL;
    list->next = node->next;
    node->next->previous = list;
    list_init(node);
    return (char *)node - offset;
}

/*
 * In these macros, the items have type `type`, and `member` is the field that is their node. Each
 * macro gives a pointer to an item, or NULL if there is no such item.
 */
#define list_first(list, type, member) \
    ((type *)list_item_at(list, (list)->next, offsetof(type, member)))
#define list_last(list, type, member) \
    ((type *)list_item_at(list, (list)->previous, offsetof(type, member)))
#define list_previous(list, item, type, member) \
    ((type *)list_item_at(list, (item)->member.previous, offsetof(type, member)))
#define list_next(list, item, type, member) \
    ((type *)list_item_at(list, (item)->member.next, offsetof(type, member)))

/* Removes the first item and gives it, or gives NULL if the list is empty. */
#define list_pop(list, type, member) ((type *)list_pop_at(list, offsetof(type, member)))

/*
 * Loops over the items from first to last, declaring `type *item`. The body may remove or free the
 * current item, but no other.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define list_each(item, list, type, member)                                \
    for (type *item = list_first(list, type, member), *item##_next = NULL; \
         item && (item##_next = list_next(list, item, type, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
