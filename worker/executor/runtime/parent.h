/*
 * The executor's side of common/os/parent_task.h: what the clients that its tasks make need of it.
 */
#pragma once

#include "common/os/parent_task.h"
#include "proto/codec/message.h"

#include <pthread.h>

struct reporter;

struct parent {
    treadle_parent api; /* whose `tend` the executor fills in */
    struct reporter *reporter;

    pthread_mutex_t mutex; /* guards these three */
    struct parent_task task;
    uint64_t launch;   /* whose function is running, or 0 */
    size_t wait_count; /* of the threads that wait within that */

    pthread_mutex_t listeners_mutex;
    struct list listeners;
};

void parent_init(struct parent *parent, struct reporter *reporter);

/* Call these around each function. The second may wait for the scheduler. */
void parent_on_call(struct parent *parent, const struct msg_run *run, uint64_t launch);
void parent_on_return(struct parent *parent, const struct msg_run *run, bool has_succeeded);
