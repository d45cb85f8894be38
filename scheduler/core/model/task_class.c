/*
 * Each client has a search tree of its classes. Most tasks need no search, since they are of the
 * same class as the last task of their function.
 */
#include "scheduler/core/model/task_class.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>
#include <search.h>

static int compare_keys(const void *left, const void *right)
{
    const struct task_class_key *a = left, *b = right;
    if (a->lacks_cpu_version != b->lacks_cpu_version)
        return a->lacks_cpu_version ? 1 : -1;
    if (a->is_large != b->is_large)
        return a->is_large ? 1 : -1;
    if (a->needs.size != b->needs.size)
        return a->needs.size > b->needs.size ? 1 : -1;
    return a->needs.size > 0 ? memcmp(a->needs.data, b->needs.data, a->needs.size) : 0;
}

static void destroy_class(struct task_class *task_class)
{
    assert(task_class->demand.task_count == 0 && list_is_empty(&task_class->shared.entry));
    needs_free(&task_class->needs);
    heap_free(&task_class->shared.ranked);
    span_free(task_class->key.needs);
    free(task_class);
}

/* Takes a reference for the caller. */
static struct task_class *find_or_create(const struct client *submitter, struct task_class_key key,
                                         struct error *err)
{
    struct client *client = submitter->family.root;
    struct task_class **found = tfind(&key, &client->task_classes, compare_keys);
    if (found) {
        (*found)->references++;
        return *found;
    }

    struct task_class *task_class = NEW(struct task_class);
    task_class->key = key;
    task_class->key.needs = must_copy(key.needs);
    task_class->references = 1;
    task_class->client = client;
    queue_init_shared(&task_class->shared, task_class);
    list_init(&task_class->naming_entry);
    if (!needs_read(&task_class->needs, key.needs, key.lacks_cpu_version, err)) {
        destroy_class(task_class);
        return NULL;
    }
    must(tsearch(task_class, &client->task_classes, compare_keys) != NULL);
    return task_class;
}

struct task_class *task_class_for_submit(const struct scheduler *scheduler, struct client *client,
                                         struct function *function, const struct msg_submit *submit,
                                         struct error *err)
{
    struct task_class_key key = {
        .needs = submit->needs,
        .lacks_cpu_version = function->definition.message.needs_gpu,
        .is_large = submit->memory > scheduler->workers->smallest_limit,
    };
    struct task_class *last = function->last_class;
    if (!last || last->key.is_large != key.is_large || !span_equal(last->key.needs, key.needs)) {
        struct task_class *task_class = find_or_create(client, key, err);
        if (!task_class)
            return NULL;
        task_class_release(last);
        function->last_class = task_class;
    }
    function->last_class->references++;
    return function->last_class;
}

struct task_class *task_class_for_device(struct client *client, treadle_device device)
{
    struct bytes needs = {0};
    if (device != TREADLE_ANY_DEVICE)
        must(ENCODE(&needs, needs, .device = device));
    struct error err;
    struct task_class *task_class =
        find_or_create(client, (struct task_class_key){.needs = bytes_span(&needs)}, &err);
    must(task_class != NULL);
    bytes_free(&needs);
    return task_class;
}

void task_class_release(struct task_class *task_class)
{
    if (!task_class)
        return;
    assert(task_class->references > 0);
    if (--task_class->references > 0)
        return;
    if (task_class->client)
        tdelete(task_class, &task_class->client->task_classes, compare_keys);
    destroy_class(task_class);
}

static void detach(void *node)
{
    struct task_class *task_class = node;
    task_class->client = NULL;
}

void task_class_detach_all(struct client *client)
{
    tdestroy(client->task_classes, detach);
}
