/* The names are a search tree of aliases. */
#include "scheduler/core/graph/names.h"

#include "scheduler/core/graph/gc.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/task.h"

#include <assert.h>
#include <search.h>

struct names {
    void *tree;
    uint64_t frozen_by; /* the id of the last client to freeze them */
};

struct names *names_create(void)
{
    return NEW(struct names);
}

void names_destroy(struct names *names)
{
    assert(!names->tree);
    free(names);
}

static int compare_names(const void *left, const void *right)
{
    const struct alias *a = left, *b = right;
    return strcmp(a->name, b->name);
}

struct alias *names_find(const struct scheduler *scheduler, const char *name)
{
    struct alias key = {.name = name};
    struct alias **found = tfind(&key, &scheduler->names->tree, compare_names);
    return found ? *found : NULL;
}

struct alias *names_add(struct scheduler *scheduler, const char *name, struct buffer *buffer)
{
    assert(!names_find(scheduler, name));
    struct alias *alias = alias_create_named(buffer, name);
    must(tsearch(alias, &scheduler->names->tree, compare_names) != NULL);
    return alias;
}

void names_remove(struct scheduler *scheduler, struct alias *alias)
{
    tdelete(alias, &scheduler->names->tree, compare_names);
    gc_remove_alias(scheduler, alias);
}

void names_remove_all(struct scheduler *scheduler)
{
    while (scheduler->names->tree) {
        struct alias **root = scheduler->names->tree;
        names_remove(scheduler, *root);
    }
}

struct visitor {
    void (*visit)(struct alias *alias, void *context);
    void *context;
};

/* twalk_r() comes to an inner node three times. The visit in sorted order is "postorder". */
static void visit_node(const void *node, VISIT when, void *context)
{
    const struct visitor *visitor = context;
    if (when == postorder || when == leaf)
        visitor->visit(*(struct alias *const *)node, visitor->context);
}

void names_each(const struct scheduler *scheduler,
                void (*visit)(struct alias *alias, void *context), void *context)
{
    twalk_r(scheduler->names->tree, visit_node, &(struct visitor){visit, context});
}

void names_freeze(struct scheduler *scheduler, const struct client *client)
{
    scheduler->names->frozen_by = client->peer.id;
}

struct client *names_frozen_by(const struct scheduler *scheduler)
{
    return client_by_id(scheduler, scheduler->names->frozen_by);
}
