/*
 * An attempt waits for one input at a time, in that replica's list of waiters, and a change to the
 * replica wakes it. Before admission, each input must have a known source. After admission, each
 * must be usable: resident, in host memory if the attempt reads it there, or the output of a launch
 * that the attempt can follow in stream order.
 */
#include "worker/core/attempts/readiness.h"

#include "worker/core/attempts/admission.h"
#include "worker/core/attempts/home.h"
#include "worker/core/attempts/host_inputs.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <assert.h>

void readiness_init(struct readiness *readiness)
{
    list_init(&readiness->ready);
    list_init(&readiness->ready_cpu_tasks);
    list_init(&readiness->ready_calls);
}

void readiness_restart(struct pipeline *pipeline, struct attempt *attempt)
{
    admission_withdraw(pipeline, attempt);
    attempt_table_wake(pipeline->attempts, attempt);
    replica_wake_consumers(pipeline->attempts, attempt);
}

/* Stream order is only for functions that can share an executor. */
static bool may_be_chained(const struct attempt *attempt)
{
    if (attempt->life || attempt->is_rank)
        return false;
    return !attempt->is_command && !attempt->is_cpu_task && !attempt->time_limit &&
           !attempt->host_memory;
}

/* Returns the lane in which `attempt` can be launched behind the input's producer, or NULL. */
static struct lane *lane_to_follow(const struct replica *input, const struct attempt *attempt)
{
    const struct attempt *producer = input->producer;
    if (!producer || !producer->lane || producer->is_revoked)
        return NULL;
    if (!may_be_chained(producer) || !may_be_chained(attempt))
        return NULL;
    /* Each kernel that followed a CPU function would copy its output to the GPU for itself. */
    if (producer->host_reading == READS_ALL_ON_HOST && attempt->host_reading == READS_NONE_ON_HOST)
        return NULL;
    if (!executor_suits(producer->lane->executor, attempt))
        return NULL;
    return producer->lane;
}

/* Returns true if all inputs have a source. Otherwise the attempt waits for one that has none. */
static bool await_sources(struct attempt *attempt)
{
    assert(attempt->state == ATTEMPT_WAITING);
    for (; attempt->checked_inputs < attempt->input_count; attempt->checked_inputs++) {
        struct replica *input = attempt->inputs[attempt->checked_inputs];
        if (!home_has_source_for(attempt, input)) {
            list_move_back(&input->waiters, &attempt->entry);
            return false;
        }
    }
    return true;
}

/*
 * Returns true if the unchecked inputs are all usable, and sets `*producers_lane` as
 * readiness_confirm() does. Otherwise the attempt waits for an input, or starts again if that input
 * has lost its room.
 */
static bool await_usable_inputs(struct pipeline *pipeline, struct attempt *attempt,
                                struct lane **producers_lane)
{
    assert(attempt->state == ATTEMPT_ADMITTED && !attempt->lane);
    *producers_lane = NULL;
    for (; attempt->checked_inputs < attempt->input_count; attempt->checked_inputs++) {
        struct replica *input = attempt->inputs[attempt->checked_inputs];
        if (home_has_input(attempt, input) || host_inputs_can_use(attempt, input))
            continue;

        /* Streams are not ordered among themselves, so all its producers must be in one lane. */
        struct lane *lane = lane_to_follow(input, attempt);
        bool is_second_lane = *producers_lane && *producers_lane != lane;
        if (lane && !is_second_lane) {
            *producers_lane = lane;
            continue;
        }

        if (home_has_room_for(attempt, input) || replica_is_arriving(input))
            list_move_back(&input->waiters, &attempt->entry);
        else
            readiness_restart(pipeline, attempt);
        return false;
    }
    return true;
}

static void add_ready(struct readiness *readiness, struct attempt *attempt)
{
    struct list *ready = attempt->is_cpu_task ? &readiness->ready_cpu_tasks : &readiness->ready;
    list_push_back(attempt_is_call(attempt) ? &readiness->ready_calls : ready, &attempt->entry);
}

void readiness_check_woken(struct pipeline *pipeline)
{
    struct list *woken = &pipeline->attempts->woken;
    while (!list_is_empty(woken)) {
        struct attempt *attempt = list_pop(woken, struct attempt, entry);
        if (attempt->state == ATTEMPT_ADMITTED) {
            struct lane *producers_lane;
            if (await_usable_inputs(pipeline, attempt, &producers_lane))
                add_ready(&pipeline->readiness, attempt);
        } else if (attempt_is_call(attempt) && !admission_needs_room(attempt)) {
            admission_admit_at_once(pipeline, attempt);
        } else if (await_sources(attempt)) {
            admission_enqueue(pipeline, attempt);
        }
    }
}

bool readiness_confirm(struct pipeline *pipeline, struct attempt *attempt,
                       struct lane **producers_lane)
{
    attempt->checked_inputs = 0;
    return await_usable_inputs(pipeline, attempt, producers_lane);
}
