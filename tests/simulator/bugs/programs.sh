#!/usr/bin/env bash
# Bugs in actors, nested tasks and groups, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "a call that has come back goes to the end of its caller's line" scheduler/core/model/actor.c \
    'if (other->task->id > call->task->id)' 'if (false)'
plant "a call runs again after its actor has died under it" worker/core/attempts/actors.c \
    'if (call->has_started)' 'if (false)'
plant "a call runs again after its worker has been lost" scheduler/core/tasks/instances.c \
    'fail_task(scheduler, attempt->task, worker, TREADLE_LOST, CALL_LOST);' ';'
plant "an actor does not outlive a restart of the scheduler" scheduler/core/journal/adoption.c \
    'if (!task || !fits_beside_others(task, worker, running))' 'if (!task || task->instance)'
plant "a task that waits keeps its turn" scheduler/core/handlers/attempt_reports.c \
    'attempts_begin_waiting(scheduler, attempt);' ';'
plant "subtasks outlive a parent that has died" scheduler/core/model/family.c \
    'client->family.has_parent_stopped = true;' ';'
plant "a rank starts before the others could" worker/core/attempts/ranks.c \
    'attempt->rank.is_meeting = true;' \
    'attempt->rank.is_meeting = true; ranks_on_met(pipeline, &(struct msg_met){.attempt = attempt->id});'
plant "a rank's peers are left in their collective" scheduler/core/tasks/attempts.c \
    'task->group->is_broken = true;' ';'
plant "a rank's result is seen before its peers have succeeded" scheduler/core/tasks/group_runs.c \
    'group->run.settled_count == group->size &&' 'group->run.settled_count > 0 &&'
