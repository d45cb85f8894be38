/*
 * A function is matched to its stats by name once, with its first task. After that, counting a task
 * takes no search.
 */
#include "scheduler/core/monitor/client_stats.h"

#include "proto/messages/step_state.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/failure.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/monitor/records.h"
#include "scheduler/core/monitor/timeline.h"

#include <assert.h>

/* A client's functions have this many different stats. All further ones share one more. */
enum {
    FUNCTION_LIMIT = 256
};

enum {
    PAST_CLIENT_LIMIT = 8
};

/* ---- Records ---- */

static struct client_stats *create_client_stats(struct scheduler *scheduler,
                                                const struct client *client)
{
    struct client_stats *stats = NEW(struct client_stats);
    stats->id = client->peer.id;
    stats->name = must_copy_text(client->peer.name);
    stats->opened_at = scheduler->now;
    list_init(&stats->entry);
    if (!client->job)
        list_push_back(&scheduler->monitor->clients, &stats->entry);
    return stats;
}

static struct function_stats *function_stats_for(struct monitor *monitor,
                                                 struct client_stats *owner, const char *name)
{
    vec_each(stats, &owner->functions)
        if (strncmp((*stats)->label->text, name, STEP_NAME_LIMIT) == 0)
            return *stats;
    if (owner->functions.count > FUNCTION_LIMIT)
        return owner->functions.items[FUNCTION_LIMIT];
    if (owner->functions.count == FUNCTION_LIMIT)
        name = "(others)";

    struct function_stats *stats = NEW(struct function_stats);
    stats->label = timeline_create_label(&monitor->timeline, name);
    must(vec_push(&owner->functions, stats));
    return stats;
}

static void free_client_stats(struct monitor *monitor, struct client_stats *stats)
{
    vec_each(function, &stats->functions) {
        timeline_release_label(&monitor->timeline, (*function)->label);
        free(*function);
    }
    vec_free(&stats->functions);
    list_remove(&stats->entry);
    free(stats->name);
    free(stats);
}

void client_stats_free_all(struct monitor *monitor)
{
    assert(list_is_empty(&monitor->clients));
    list_each(stats, &monitor->past_clients, struct client_stats, entry)
        free_client_stats(monitor, stats);
}

/* ---- Counting ---- */

void client_stats_on_opened(struct scheduler *scheduler, const struct task *task)
{
    struct function *function = task->function;
    if (!function)
        return;
    if (!function->stats) {
        struct client *client = task->client;
        if (!client->stats)
            client->stats = create_client_stats(scheduler, client);
        function->stats = function_stats_for(scheduler->monitor, client->stats,
                                             function->definition.message.name);
    }
    function->stats->counts[STEP_WAITING]++;
    function->stats->newest = task;
}

static enum step_state outcome_of(const struct task *task)
{
    const struct failure *failure = task->outputs->failure;
    if (!failure || failure->status == TREADLE_END)
        return STEP_SUCCEEDED;
    if (failure->status == TREADLE_CANCELLED) /* which is how every actor ends that has not died */
        return task->instance && task->instance->is_constructed ? STEP_SUCCEEDED : STEP_CANCELLED;
    return failure->task == task->id ? STEP_FAILED : STEP_SKIPPED;
}

void client_stats_on_concluded(struct scheduler *scheduler, const struct task *task)
{
    if (!task->function)
        return;
    struct function_stats *stats = task->function->stats;
    enum step_state outcome = outcome_of(task);
    assert(stats->counts[STEP_WAITING] > 0);
    stats->counts[STEP_WAITING]--;
    stats->counts[outcome]++;
    stats->active_at = scheduler->now;
    if (stats->newest == task)
        stats->newest = NULL;
    if (scheduler->phase != PHASE_REPLAYING)
        scheduler->monitor->outcomes[outcome]++;
}

/*
 * A departed client's unfinished tasks have lost their functions, so they are not counted as they
 * are concluded.
 */
static void count_rest_as_cancelled(struct monitor *monitor, struct client_stats *stats)
{
    vec_each(function, &stats->functions) {
        uint64_t *counts = (*function)->counts;
        monitor->outcomes[STEP_CANCELLED] += counts[STEP_WAITING];
        counts[STEP_CANCELLED] += counts[STEP_WAITING];
        counts[STEP_WAITING] = 0;
    }
}

void client_stats_on_removed(struct scheduler *scheduler, struct client *client)
{
    struct monitor *monitor = scheduler->monitor;
    struct client_stats *stats = client->stats;
    if (!stats)
        return;
    bool is_listed = !list_is_empty(&stats->entry);
    if (!is_listed || scheduler->phase == PHASE_REPLAYING) {
        free_client_stats(monitor, stats);
        return;
    }

    count_rest_as_cancelled(monitor, stats);
    list_move_back(&monitor->past_clients, &stats->entry);
    if (monitor->past_client_count == PAST_CLIENT_LIMIT)
        free_client_stats(monitor, list_first(&monitor->past_clients, struct client_stats, entry));
    else
        monitor->past_client_count++;
}
