/*
 * The command's copy of what the scheduler knows about one step of a job. A step is one run of a
 * stage. Users call it a task, and so does everything that the command prints.
 */
#pragma once

#include "proto/codec/message.h"
#include "proto/messages/limits.h"
#include "proto/messages/step_state.h"

/* A step owns its strings, which are NULL until the first step_view_update(). */
struct step_view {
    uint64_t index;      /* among the job's steps */
    char *name;          /* "stage", or "stage[label]" for a run of a sweep */
    size_t stage_length; /* the bytes of `name` that name the stage */
    enum step_state state;
    uint64_t tries;
    char *worker;      /* of the latest try, or "" */
    uint64_t duration; /* of the latest try, so far */
    char *message;     /* why the step has not succeeded, or "" */
    uint64_t log_size; /* the bytes that the step has printed, whether or not they are kept */
};

/* Brings a step up to date, or fills a zeroed step. `info->state` must be a valid state. */
void step_view_update(struct step_view *step, const struct msg_step_info *info);
void step_view_free(struct step_view *step);

/*
 * Whether the step is one that a user means by `task`, which is the name of a step or of a whole
 * stage. NULL means every step.
 */
bool step_view_matches(const struct step_view *step, const char *task);

bool step_view_has_same_stage(const struct step_view *step, const struct step_view *other);
