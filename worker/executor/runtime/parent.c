/* A wait is named by its launch, so one that outlasts its task cannot end a later task's. */
#include "worker/executor/runtime/parent.h"

#include "proto/messages/ids.h"
#include "worker/executor/runtime/reporter.h"
#include "worker/ipc/launch.h"

#include <stdlib.h>

static struct parent *parent_of(treadle_parent *api)
{
    return CONTAINER_OF(api, struct parent, api);
}

static struct parent_task describe(treadle_parent *api)
{
    struct parent *parent = parent_of(api);
    pthread_mutex_lock(&parent->mutex);
    struct parent_task task = parent->task;
    pthread_mutex_unlock(&parent->mutex);
    return task;
}

/* ---- Listeners ---- */

static void add_listener(treadle_parent *api, struct parent_listener *listener)
{
    struct parent *parent = parent_of(api);
    pthread_mutex_lock(&parent->listeners_mutex);
    list_push_back(&parent->listeners, &listener->entry);
    pthread_mutex_unlock(&parent->listeners_mutex);
}

static void remove_listener(treadle_parent *api, struct parent_listener *listener)
{
    struct parent *parent = parent_of(api);
    pthread_mutex_lock(&parent->listeners_mutex);
    list_remove(&listener->entry);
    pthread_mutex_unlock(&parent->listeners_mutex);
}

static void tell_listeners(struct parent *parent, enum parent_event event)
{
    pthread_mutex_lock(&parent->listeners_mutex);
    list_each(listener, &parent->listeners, struct parent_listener, entry)
        listener->on_return(listener, event);
    pthread_mutex_unlock(&parent->listeners_mutex);
}

/* ---- Waits ---- */

static void report_wait(const struct parent *parent, bool is_over)
{
    reporter_send_now(parent->reporter, MSG_waiting,
                      &(struct msg_waiting){.attempt = parent->launch, .is_over = is_over});
}

static uint64_t begin_wait(treadle_parent *api)
{
    struct parent *parent = parent_of(api);
    pthread_mutex_lock(&parent->mutex);
    uint64_t launch = parent->launch;
    if (launch && parent->wait_count++ == 0)
        report_wait(parent, false);
    pthread_mutex_unlock(&parent->mutex);
    return launch;
}

static void end_wait(treadle_parent *api, uint64_t wait)
{
    struct parent *parent = parent_of(api);
    pthread_mutex_lock(&parent->mutex);
    if (wait && wait == parent->launch && --parent->wait_count == 0)
        report_wait(parent, true);
    pthread_mutex_unlock(&parent->mutex);
}

/* ---- Launches ---- */

void parent_init(struct parent *parent, struct reporter *reporter)
{
    const char *cluster_file = getenv("TREADLE_CLUSTER_FILE");
    *parent = (struct parent){
        .api = {.cluster_file = cluster_file ? must_copy_text(cluster_file) : NULL,
                .describe = describe,
                .add_listener = add_listener,
                .remove_listener = remove_listener,
                .begin_wait = begin_wait,
                .end_wait = end_wait},
        .reporter = reporter,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .listeners_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&parent->listeners);
}

/* What an actor submits is the actor's, and not any one call's. */
void parent_on_call(struct parent *parent, const struct msg_run *run, uint64_t launch)
{
    pthread_mutex_lock(&parent->mutex);
    parent->launch = launch;
    if (!launch_role_is_call(run->role))
        parent->task = (struct parent_task){.attempt = run->attempt,
                                            .client = owner_of_id(run->function),
                                            .depth = run->depth,
                                            .priority = (int32_t)run->priority};
    pthread_mutex_unlock(&parent->mutex);
}

void parent_on_return(struct parent *parent, const struct msg_run *run, bool has_succeeded)
{
    pthread_mutex_lock(&parent->mutex);
    if (parent->wait_count > 0)
        report_wait(parent, true);
    parent->wait_count = parent->launch = 0;
    if (run->role == ROLE_TASK)
        parent->task.attempt = 0;
    pthread_mutex_unlock(&parent->mutex);

    if (run->role == ROLE_TASK)
        tell_listeners(parent, has_succeeded ? PARENT_SUCCEEDED : PARENT_FAILED);
    else
        tell_listeners(parent, PARENT_GOES_ON);
}
