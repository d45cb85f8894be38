/* Intrusive, circular, doubly linked lists. The head and the nodes have the same type. */
#pragma once

#include "common/base/base.h"

struct list {
    struct list *next, *previous;
};

/* Makes an empty list, or a node that is in none. */
static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* Of a head: the list is empty. Of a node: it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_push_back(struct list *list, struct list *node)
{
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

static inline void list_push_front(struct list *list, struct list *node)
{
    list_push_back(list->next, node);
}

/* Harmless for a node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Takes a node out of whatever list it is in, and appends it to `list`. */
static inline void list_move_back(struct list *list, struct list *node)
{
    list_remove(node);
    list_push_back(list, node);
}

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

/* The attribute tells the static analyzer that no link is NULL, even at the end of a list. */
__attribute__((nonnull)) static inline void *list_item_at(const struct list *list,
                                                          struct list *node, size_t offset)
{
    return node == list ? NULL : (char *)node - offset;
}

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

/* Each gives NULL where there is no such item. */
#define list_first(list, type, member) \
    ((type *)list_item_at(list, (list)->next, offsetof(type, member)))
#define list_last(list, type, member) \
    ((type *)list_item_at(list, (list)->previous, offsetof(type, member)))
#define list_previous(list, item, type, member) \
    ((type *)list_item_at(list, (item)->member.previous, offsetof(type, member)))
#define list_next(list, item, type, member) \
    ((type *)list_item_at(list, (item)->member.next, offsetof(type, member)))
#define list_pop(list, type, member) ((type *)list_pop_at(list, offsetof(type, member)))

/* Declares `item`. The body may remove or free that item, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define list_each(item, list, type, member)                                \
    for (type *item = list_first(list, type, member), *item##_next = NULL; \
         item && (item##_next = list_next(list, item, type, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
