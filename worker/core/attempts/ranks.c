/* A rank that waits for its first meeting is admitted, and is in no list. */
#include "worker/core/attempts/ranks.h"

#include "worker/core/attempts/ending.h"
#include "worker/core/attempts/pipeline.h"
#include "worker/core/executors/lane.h"

#include <stdio.h>

void ranks_begin_meeting(struct pipeline *pipeline, struct attempt *attempt)
{
    list_remove(&attempt->entry);
    if (!attempt->rank.is_meeting)
        context_add_action(pipeline->context,
                           (struct worker_action){.kind = FIND_PORT, .id = attempt->id});
    attempt->rank.is_meeting = true;
}

void ranks_on_port_found(struct pipeline *pipeline, uint64_t attempt, uint64_t port)
{
    char text[24];
    size_t length = snprintf(text, sizeof text, "%lu", port);
    if (attempt_table_get(pipeline->attempts, attempt))
        SEND_TO_SCHEDULER(pipeline->context, meet, .attempt = attempt, .value = {text, length});
}

bool ranks_on_meet(struct pipeline *pipeline, const struct executor *executor,
                   const struct msg_meet *meet, struct error *err)
{
    struct attempt *attempt = lanes_find_reported(executor, meet->attempt, err);
    if (!attempt)
        return false;
    if (!attempt->is_rank || attempt->rank.is_meeting || meet->value.size > MEETING_VALUE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "its launch %lu cannot meet", meet->attempt);
    attempt->rank.is_meeting = true;
    SEND_TO_SCHEDULER(pipeline->context, meet, .attempt = attempt->id, .value = meet->value);
    return true;
}

void ranks_on_met(struct pipeline *pipeline, const struct msg_met *met)
{
    struct attempt *attempt = attempt_table_get(pipeline->attempts, met->attempt);
    if (!attempt || !attempt->rank.is_meeting)
        return;
    attempt->rank.is_meeting = false;
    if (attempt->rank.has_met) {
        if (attempt->lane)
            SEND_TO_EXECUTOR(attempt->lane->executor, met, .value = met->value,
                             .is_unanimous = met->is_unanimous);
        return;
    }
    attempt->rank.has_met = true;
    must(message_encode(&attempt->rank.met, MSG_met, met));
    attempt_table_wake(pipeline->attempts, attempt);
}

void ranks_on_commit(struct pipeline *pipeline, const struct msg_commit *commit)
{
    struct attempt *attempt = attempt_table_get(pipeline->attempts, commit->attempt);
    if (!attempt || !attempt->is_settled || attempt->life)
        return;
    struct error loss;
    error_set(&loss, TREADLE_LOST, "its result was lost while it waited for the other ranks");
    struct attempt_end end = {.duration = attempt->rank.duration,
                              .ended_at = attempt->rank.ended_at};
    for (uint32_t i = 0; i < attempt->output_count; i++)
        if (!replica_has_bytes(attempt->outputs[i]))
            end.failure = &loss;
    ending_conclude(pipeline, attempt, &end);
}
