/*
 * Why a future has failed. When a task fails, so do all the tasks that depend on it, and their
 * futures share one counted record of that first cause. The client's lock guards the counts. The
 * rest of a record never changes.
 */
#pragma once

#include "proto/codec/message.h"

struct first_cause {
    size_t reference_count;
    treadle_status status;
    uint64_t task;        /* the treadle_id() of the task or put that failed; 0 if neither did */
    uint64_t rank, ranks; /* its place in its group, and the size of that; or 0 */
    const char *function; /* the task's function; "" for a put */
    const char *worker;   /* where it failed; "" if it had reached no worker */
    const char *message;
    struct span detail; /* what the executor added, such as a pickled exception */
};

/*
 * The latest causes that the scheduler has reported. The dependents of a failed task are reported
 * one after another, and there may be millions, so they must not each get a record. The scheduler
 * also leaves out a detail that it has just sent. A zeroed cache is empty.
 */
struct first_cause_cache {
    struct first_cause *without_detail, *with_detail; /* each holds a reference, or is NULL */
};

/*
 * Finds or makes the record of the cause that a `failed` message gives. The reference is the
 * cache's, so a caller that keeps the record must retain it. Returns NULL if memory runs out.
 */
struct first_cause *first_cause_intern(struct first_cause_cache *cache,
                                       const struct msg_failed *failed);

void first_cause_cache_free(struct first_cause_cache *cache);

/* Adds a reference, and returns `cause`. */
struct first_cause *first_cause_retain(struct first_cause *cause);

/* Drops a reference, and frees the record if that was the last. Accepts NULL. */
void first_cause_release(struct first_cause *cause);

/* Sets an error such as `task "split" (#12) failed on worker w0: 7 rows cannot be halved`. */
void first_cause_describe(const struct first_cause *cause, struct error *err);
