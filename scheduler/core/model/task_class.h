/*
 * A task class is all the tasks of one family of clients that have the same needs. Its tasks share
 * queues, so the scheduler decides whether a worker could take any of them by looking only at the
 * first.
 *
 * A class is reference counted. Its tasks and their attempts each hold a reference.
 */
#pragma once

#include "scheduler/core/model/needs.h"
#include "scheduler/core/model/queue.h"

struct function;

/* What tells one class of a client from another. */
struct task_class_key {
    struct span needs; /* as encoded */
    bool lacks_cpu_version;
    bool is_large; /* too large for some worker, where it would hold up the tasks behind it */
};

/* Whether any worker could run the class's open tasks. Kept by tasks/demands.h. */
struct task_class_demand {
    size_t task_count;
    struct list entry;  /* in the list of classes that have open tasks */
    uint64_t review_at; /* NEVER if the workers have not changed since the last review */
    char *lack;         /* what the client has been told that the tasks wait for; or NULL */
};

struct task_class {
    struct task_class_key key; /* first, so that a key can stand for a class in a search */
    size_t references;
    struct client *client; /* the root; NULL once that has been removed */
    struct needs needs;

    struct queue shared;      /* its tasks that have no reason to prefer a worker */
    struct list naming_entry; /* in lanes->naming, while that queue has tasks that name workers */
    struct task_class_demand demand;
};

/*
 * Finds or creates the class of the task that `submit` describes, and returns it with a reference
 * for the caller. Returns NULL if the needs are not valid.
 */
struct task_class *task_class_for_submit(const struct scheduler *scheduler, struct client *client,
                                         struct function *function, const struct msg_submit *submit,
                                         struct error *err);

/* Returns the client's class that needs only that device, with a reference for the caller. */
struct task_class *task_class_for_device(struct client *client, treadle_device device);

/* Drops a reference, and frees the class if that was the last. `task_class` may be NULL. */
void task_class_release(struct task_class *task_class);

/* Detaches the classes of a client that is being removed. Revoked attempts may still hold some. */
void task_class_detach_all(struct client *client);
