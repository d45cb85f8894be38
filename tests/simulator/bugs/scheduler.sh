#!/usr/bin/env bash
# Bugs in the scheduler's core, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "an input is overwritten under another reader" scheduler/core/tasks/assign.c \
    'edge_is_last_use(&task->inputs[i]) &&' '!input->is_held &&'
plant "a worker is not woken when a task ends" scheduler/core/tasks/loads.c \
    'worker_wake(scheduler, worker); /* it may have room for another task */' ';'
plant "a late result is never dropped" scheduler/core/handlers/attempt_reports.c \
    'updates_drop(scheduler, attempt->worker, id);' ';'
plant "a task does not wait for an input that is being made again" scheduler/core/tasks/revive.c \
    'attempts_hold_back_consumers(scheduler, output);' ';'
plant "what workers finished during a restart is forgotten" scheduler/core/journal/recovery.c \
    'adoption_adopt_ended(scheduler);' ';'
plant "a lock is granted before the journal has the request" scheduler/core/handlers/locks.c \
    'request->journal_entry = journal_log_hurry(scheduler);' ';'
plant "a snapshot forgets that a client has a copy" scheduler/core/journal/replay.c \
    'client_copies_add(task);' ';'
plant "a gang's command starts before its GPUs are empty" scheduler/core/tasks/assign.c \
    'if (gang_awaited_member(scheduler, attempt))' 'if (false)'
plant "a gang's members are never told that it is over" scheduler/core/tasks/gang.c \
    'SEND(scheduler, &member->peer, reoccupy, );' ';'
plant "a gang waits although a worker has become free" scheduler/core/policy/reservations.c \
    'waiters_add_for_gpus(worker);' ';'
plant "host objects count against the pool" scheduler/core/model/task.c \
    'layout_is_host_object(layout, size)' 'false'
plant "a host's cores are handed out twice" scheduler/core/model/needs.c \
    'wanted.cpus > unheld.cpus ?' 'false ?'
plant "a host's RAM is handed out twice" scheduler/core/model/needs.c \
    'if (wanted.memory > unheld.memory)' 'if (false)'
plant "a worker is not woken when another's task frees cores" scheduler/core/model/waiters.c \
    'waiters->left_in_round = waiters->count;' ';'
plant "a large request gets no reservation" scheduler/core/policy/reservations.c \
    'if (has_claim &&' 'if (false &&'
plant "small tasks take the GPUs that come free for a gang" scheduler/core/policy/gang_backfill.c \
    'if (needs_make_cpu_task(filler, worker))' 'if (true)'
plant "a task goes on bringing workers down" scheduler/core/handlers/membership.c \
    'losses_on_worker_left(scheduler, worker);' ';'
