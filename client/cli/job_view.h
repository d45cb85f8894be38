/* What the scheduler says of jobs, and a copy of one that is kept up to date by its changes. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

struct job_summary {
    uint64_t id;
    char name[STEP_NAME_LIMIT + 1];
    uint64_t counts[STEP_STATE_COUNT];
    uint64_t total, ended; /* the sums of all those, and of the final ones */
    uint64_t submitted_at, elapsed, run;
};

typedef VEC(struct job_summary) job_list;

/* Users call a step a task. It owns its texts. */
struct step {
    uint64_t index;
    char *name;          /* "stage" or "stage[label]" */
    size_t stage_length; /* of the first part of that */
    enum step_state state;
    char *worker, *message;
    uint64_t tries, duration, log_size;
    uint64_t log_shown; /* for the caller, who prints logs */
};

struct job_view {
    treadle_client *client;
    struct job_summary summary;
    VEC(struct step) steps; /* by index */
    uint64_t version;
};

static inline bool job_has_ended(const struct job_summary *job)
{
    return job->ended == job->total;
}

static inline bool job_has_succeeded(const struct job_summary *job)
{
    return job->counts[STEP_SUCCEEDED] == job->total;
}

/* Sends a request, of which `request` is a field, and hands each part of the answer to `handle`. */
bool ask_scheduler(treadle_client *client, enum message_type type, void *body, uint64_t *request,
                   message_handler *handle, void *context, struct error *err);

/* All that are kept, oldest first. The caller frees the list, even on failure. */
bool jobs_list(treadle_client *client, job_list *jobs, struct error *err);

/* The job that a user means by a number, or by "last". */
bool job_find(treadle_client *client, const char *word, struct job_summary *job, struct error *err);

/* All three bring `job` up to date. */
bool job_refresh(treadle_client *client, struct job_summary *job, struct error *err);
bool job_cancel(treadle_client *client, struct job_summary *job, struct error *err);
bool job_rerun(treadle_client *client, struct job_summary *job, struct error *err);

/* Told of each step that is new to a view, or has changed. A new one `was` waiting. */
typedef bool step_observer(void *context, struct step *step, enum step_state was,
                           struct error *err);

/* A new view needs only `client` and `summary.id`. `observe` may be NULL. */
bool view_refresh(struct job_view *view, step_observer *observe, void *context, struct error *err);
void view_free(struct job_view *view);

/* Whether a step is among those that a user means by `task`. NULL means all. */
bool step_matches(const struct step *step, const char *task);

/* Fails, with the nearest name, if `task` means no step. */
bool view_check_task(const struct job_view *view, const char *task, struct error *err);

/* The scheduler's sentence about a step, which the caller frees; or NULL. */
char *view_explain(const struct job_view *view, const struct step *step, struct error *err);

/* Reads what is kept of a step's log from `*offset` on, and moves that to where `text` starts. */
bool view_read_log(const struct job_view *view, const struct step *step, uint64_t *offset,
                   struct bytes *text, struct error *err);
