#!/usr/bin/env bash
# Bugs in the scheduler's core, for plant-bugs: plant WHAT FILE RIGHT-TEXT WRONG-TEXT

plant "an input is overwritten under another reader" scheduler/core/attempts.c \
    'if (is_last_use(&task->inputs[i]))' 'if (!buffer->is_held)'
plant "a worker is not woken when a task ends" scheduler/core/attempts.c \
    'resources_take(attempt->kind, worker, -1);
    worker_wake(scheduler, worker);' 'resources_take(attempt->kind, worker, -1);'
plant "a late result is never dropped" scheduler/core/reports.c \
    'worker_drop_later(scheduler, attempt->worker, attempt->first_output + i);' ';'
plant "a task does not wait for an input that is being made again" scheduler/core/lineage.c \
    'consumers_hold_back(scheduler, output);' ';'
plant "what workers finished during a restart is forgotten" scheduler/core/recovery.c \
    'hear_testimonies(scheduler, MSG_ended);' ';'
plant "a lock is granted before the journal has the claim" scheduler/core/locks.c \
    'claim->journal_entry = record_now(scheduler);' ';'
plant "a snapshot forgets that a client has a copy" scheduler/core/replay.c \
    'put_note_copy(task);' ';'
