/*
 * A job is a client that has no session, and so outlives whoever submitted it. It submits its own
 * steps as tasks, a stage at a time, and keeps what became of each, so that it can be asked and can
 * run them again.
 */
#pragma once

#include "proto/messages/streams.h"
#include "scheduler/core/internal.h"

/* A task's local id is the number of its job's run, above these bits, and of its first output. */
enum {
    OUTPUT_BITS = 24,
    RUN_LIMIT = (1 << (LOCAL_ID_BITS - OUTPUT_BITS)) - 1
};

/*
 * Above these bits a step's version holds the scheduler's incarnation, so that it rises across
 * restarts.
 */
enum {
    VERSION_BITS = 40
};

/* The end of what a step has printed. */
struct log {
    struct list entry; /* in history->logs */
    struct step *step;
    struct bytes text;
};

struct step {
    struct stage *stage;
    struct span message; /* its `step`, inside the job's definition */
    char *label;

    enum step_state state;
    struct list entry; /* in job->changes */
    uint64_t version;
    struct task *task;             /* from its submission until it has been concluded */
    uint32_t readers;              /* of its outputs that have yet to be submitted */
    const struct step *overwriter; /* of the file that it reads; or NULL */
    uint32_t tries;
    char *worker, *cause; /* either may be NULL */
    uint64_t started_at, duration;
    uint64_t log_size;
    struct log *log;
};

/* That one stage waits for another: to have ended, or only to have been submitted. */
struct dependency {
    struct stage *stage;
    bool is_for_data;
};

struct stage {
    struct job *job;
    char *name;
    struct msg_submit submit; /* what its steps' have in common; it points into the definition */
    struct step *steps;
    uint32_t step_count, first_output;
    VEC(struct dependency) needs, dependents;
    uint64_t counts[STEP_STATE_COUNT];

    /* In this run */
    struct list due_entry;
    uint32_t blockers, unsubmitted, unfinished;
    uint32_t next;             /* the step to look at, once it is due */
    uint32_t first_unfinished; /* no step before it is */
    const struct step *failed; /* the first that has not succeeded */
};

struct job {
    uint64_t number;
    struct client *client;
    struct list entry, ended_entry; /* in history->all, and ->ended */
    struct bytes definition;        /* its draft */
    char *name;
    struct stage *stages;
    struct step *steps;
    size_t stage_count, step_count;
    uint64_t size; /* about what it takes, without its logs */

    uint64_t run;
    bool is_cancelled;
    uint64_t submitted_at, run_at, ended_at; /* dates */
    uint64_t counts[STEP_STATE_COUNT];
    struct list changes; /* its steps, by version */
    uint64_t version;

    uint64_t follower; /* the id of the client that reads all the output of its first run, or 0 */
    enum following following;
    struct backlog *backlog; /* of that output; or NULL */
};

static inline bool job_has_ended(const struct job *job)
{
    return job->counts[STEP_WAITING] + job->counts[STEP_RUNNING] == 0;
}

static inline bool is_blocking(const struct dependency *need)
{
    return (need->is_for_data ? need->stage->unsubmitted : need->stage->unfinished) > 0;
}

static inline bool step_has_ended(const struct step *step)
{
    return step->state >= STEP_SUCCEEDED;
}

/* ---- drafts.c: from messages to a job's records ---- */

/* Takes the client's draft. The job has no number and no client yet. */
struct job *job_read(struct scheduler *, struct client *client, struct error *err);
void job_free(struct scheduler *, struct job *job);
/* Its inputs and arguments, valid until the scheduler's `job_decoder` is used again. */
struct msg_step step_message(struct scheduler *, const struct step *step);
/* The step that makes an output of the job. */
struct step *step_making(const struct job *job, uint64_t output);

/* ---- jobs.c: their lives ---- */

void history_init(struct history *history);
void history_free(struct scheduler *);
/* Forgets the oldest of the jobs that have ended, as far as they take too much. */
void history_trim(struct scheduler *);
bool job_on_message(struct scheduler *, struct client *client, const struct message *message,
                    struct error *err);
/* The id of a job's client. */
uint64_t job_client_id(uint64_t number);
/* Makes a job of the client's draft, which does not run yet. The client may be the job's own. */
struct job *job_enter(struct scheduler *, struct client *submitter, uint64_t number,
                      struct error *err);
void job_begin_run(struct scheduler *, struct job *job);
void job_forget(struct scheduler *, struct job *job);
/* Call it when its last step has ended. */
void job_end(struct scheduler *, struct job *job);

/* ---- stages.c: which steps are submitted when ---- */

/*
 * Begins the next run, of the steps that have not succeeded and of those whose outputs they read.
 */
void stages_begin(struct scheduler *, struct job *job);
/* Takes up a run whose steps' states and tasks have been restored. */
void stages_resume(struct scheduler *, struct job *job);
/* Submits or skips about `budget` steps. */
void stages_run(struct scheduler *, size_t budget);
void stages_cancel(struct scheduler *, struct job *job);
void stage_on_step_ended(struct scheduler *, const struct step *step);

/* ---- steps.c: what becomes of each. The step_on_*() ignore tasks that are no job's. ---- */

/* "stage" or "stage[label]". */
struct step_name {
    char text[2 * STEP_NAME_LIMIT + 3];
};
struct step_name step_name(const struct step *step);

/* The step of that task, if it is of a job's present run. */
struct step *step_by_id(const struct client *client, uint64_t task);
/* The same for an attempt, even one that has been revoked. */
struct step *step_of_attempt(const struct scheduler *, const struct attempt *attempt);
/* Applies a `step_ran` record. */
void step_restore(struct step *step, const struct msg_step_ran *record);
void step_add_to_log(struct scheduler *, struct step *step, struct span text, uint64_t skipped);
void step_set_state(struct step *step, enum step_state state);
/* `cause` may be NULL. */
void step_end(struct scheduler *, struct step *step, enum step_state state, const char *cause);
/* Ends it, since `obstacle` has not succeeded. */
void step_skip(struct scheduler *, struct step *step, const struct step *obstacle);
void step_forget_log(struct scheduler *, struct step *step);

void step_on_started(struct scheduler *, const struct attempt *attempt);
void step_on_printed(struct scheduler *, const struct attempt *attempt,
                     const struct msg_printed *printed);
void step_on_tried(const struct attempt *attempt, uint64_t duration);
void step_on_retry(struct scheduler *, const struct attempt *attempt, const char *cause);
void step_on_taken_back(struct scheduler *, const struct task *task);
/* After a restart, for one that no worker has: a try that was cut off meanwhile counts. */
void step_on_resumed(struct task *task);
void step_on_concluded(struct scheduler *, const struct task *task);

/* ---- followers.c: all of a job's output, for the client that has started it ---- */

enum following job_following(const struct scheduler *, const struct job *job);
/* Drops what the follower has yet to read, and lets the commands run on without it. */
void job_unfollow(struct scheduler *, struct job *job);
/* False if the step's job has no follower. */
bool step_pass_on(struct scheduler *, const struct step *step, struct msg_piece piece);
bool followers_on_piece(struct scheduler *, struct worker *worker, const struct msg_piece *piece,
                        struct error *err);
void followers_on_client_removed(struct scheduler *, const struct client *client);
void followers_read(struct scheduler *, struct asker asker, const struct msg_read_pieces *request);
void followers_await(struct scheduler *, struct asker asker, uint64_t job);

/* ---- job_queries.c: what clients ask about them ---- */

/* Refuses the request, and gives NULL, if there is no such job. */
struct job *job_asked_for(struct scheduler *, struct asker asker, uint64_t number);
/* What an unfinished step waits for, as the rest of a sentence. */
void explain_unfinished(FILE *out, const struct scheduler *, const struct step *step);
void job_answer(struct scheduler *, struct asker asker, const struct job *job);
bool job_on_query(struct scheduler *, struct client *client, const struct message *message,
                  struct error *err);
