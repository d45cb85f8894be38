/*
 * The records of jobs.
 *
 * A job is made of stages, one for each task of its file, and a stage of steps, one for each run of
 * a sweep. A job has a client of its own, with no session, so it outlives whoever submitted it.
 * That client submits the steps as ordinary tasks. The job keeps what became of each step, so that
 * it can be asked about them, and can run them again.
 */
#pragma once

#include "proto/messages/ids.h"
#include "proto/messages/step_state.h"
#include "proto/messages/streams.h"
#include "scheduler/core/model/reply.h"

struct attempt;

/*
 * The local part of the id of a step's task has the number of the step's first output in these low
 * bits, and the number of the job's run above them.
 */
enum {
    OUTPUT_BITS = 24,
    RUN_LIMIT = (1 << (LOCAL_ID_BITS - OUTPUT_BITS)) - 1
};

/* The end of what a step has printed. Kept by steps/step_log.h. */
struct step_log {
    struct list entry; /* in jobs->logs */
    struct step *step;
    struct bytes text;
};

struct step {
    struct stage *stage;
    struct span message; /* its encoded `step`, which lies inside the job's spec */
    char *label;         /* such as "lr=0.1,seed=2", or "" */

    enum step_state state;
    struct list entry;             /* in job->changes */
    uint64_t version;              /* the job's version when the step last changed */
    struct task *task;             /* from its submission until that task is concluded */
    uint32_t reader_count;         /* inputs of unsubmitted steps that are outputs of this one */
    const struct step *overwriter; /* the step that saves over the file that this one reads */
    uint32_t tries;
    char *worker;         /* the name of the worker of its latest try, or NULL */
    char *cause;          /* why it has not succeeded, or NULL */
    uint64_t started_at;  /* while it is running; otherwise 0 */
    uint64_t duration;    /* of its latest try */
    uint64_t log_size;    /* all that it has printed, whether or not that is kept */
    struct step_log *log; /* NULL if nothing is kept */
};

enum dependency_kind {
    DEPENDENCY_ORDER, /* the later stage waits until the earlier one has ended */
    DEPENDENCY_DATA, /* it reads the earlier one's outputs, so it waits only for their submission */
};

struct dependency {
    struct stage *stage; /* the one at the other end */
    enum dependency_kind kind;
};

struct stage {
    struct job *job;
    char *name;
    struct msg_submit submit; /* what its steps' tasks have in common; it points into the spec */
    struct step *steps;       /* a part of the job's array */
    uint32_t step_count, first_output;
    uint32_t ranks; /* if not 0, each run of so many steps is a group */
    VEC(struct dependency) prerequisites, dependents;
    uint64_t counts[STEP_STATE_COUNT]; /* of its steps in each state */

    /* In the present run */
    struct list due_entry;  /* in jobs->due_stages, while it has steps to submit */
    uint32_t blocker_count; /* the prerequisites that it still waits for */
    uint32_t unsubmitted_count, unfinished_count;
    uint32_t next_step;        /* the index of the next step to submit */
    uint32_t first_unfinished; /* all steps before this index have ended */
    const struct step *failed; /* the first step that has ended without succeeding, or NULL */
};

struct job {
    uint64_t number;
    struct client *client;
    struct list entry, ended_entry; /* in jobs->all and, once it has ended, jobs->ended */
    struct bytes spec;              /* the messages that define it */
    char *name;
    int32_t priority; /* among jobs */
    struct stage *stages;
    struct step *steps;
    size_t stage_count, step_count;
    uint64_t size; /* roughly the memory that it takes, without its logs */

    uint64_t run; /* 0 until it has begun, then 1, and one more for each rerun */
    bool is_cancelled;
    uint64_t submitted_at, run_at, ended_at; /* in nanoseconds since 1970 */
    uint64_t counts[STEP_STATE_COUNT];       /* of its steps in each state */
    struct list changes; /* its steps, in the order in which they last changed */
    uint64_t version;    /* rises with each change of a step */

    /* Kept by steps/followers.h */
    uint64_t follower; /* the id of the client that reads all the output of its first run, or 0 */
    enum following following;
    struct backlog *backlog; /* the output that the follower has yet to read; or NULL */
};

struct job_table {
    struct map by_number;
    struct list all, ended; /* each with the oldest first */
    uint64_t last_number;
    uint64_t ended_count, ended_bytes;
    struct list logs; /* of all steps, with the one that has been silent longest first */
    uint64_t log_bytes;
    struct list due_stages; /* stages whose steps can be submitted */
    struct decoder decoder; /* for jobs' specs and their commands' output */
};

struct job_table *job_table_create(void);

/* Every job must have been forgotten. */
void job_table_destroy(struct job_table *jobs);

/* Returns NULL if no such job is kept. */
static inline struct job *job_by_number(const struct scheduler *scheduler, uint64_t number)
{
    return map_get(&scheduler->jobs->by_number, number);
}

/* Returns the job that a request is about, or else refuses the request and returns NULL. */
struct job *job_for_request(struct scheduler *scheduler, struct reply_to to, uint64_t number);

/* The id of a job's own client. */
static inline uint64_t job_client_id(uint64_t number)
{
    return SESSION_ID_LIMIT + number % SESSION_ID_LIMIT;
}

/*
 * Where the counters that clients use as cursors start. It is above all values that an earlier
 * incarnation has given out, so a cursor stays valid over a restart.
 */
uint64_t job_first_version(const struct scheduler *scheduler);

static inline bool job_has_ended(const struct job *job)
{
    return job->counts[STEP_WAITING] + job->counts[STEP_RUNNING] == 0;
}

/* Whether a stage still has to wait for this prerequisite. */
static inline bool dependency_is_blocking(const struct dependency *prerequisite)
{
    const struct stage *earlier = prerequisite->stage;
    if (prerequisite->kind == DEPENDENCY_DATA)
        return earlier->unsubmitted_count > 0;
    return earlier->unfinished_count > 0;
}

static inline bool step_has_ended(const struct step *step)
{
    return step_state_has_ended(step->state);
}

/* A step's number within its job. */
static inline uint64_t step_index(const struct step *step)
{
    return step - step->stage->job->steps;
}

struct step_name {
    char text[2 * STEP_NAME_LIMIT + 3];
};

/* Returns "stage" or "stage[label]". */
struct step_name step_name(const struct step *step);

/* Returns the step that makes the output of that number, which the job must have. */
struct step *step_of_output(const struct job *job, uint64_t output);

/*
 * Returns the step that makes the buffer with that id, in whichever run of the job. Returns NULL if
 * the job has no such output, which only a faulty worker would report.
 */
struct step *step_of_buffer_id(const struct job *job, uint64_t id);

/*
 * Returns the step whose task has that id, if `client` is a job's and the id is of its present run.
 * Otherwise it returns NULL. `client` may be NULL.
 */
struct step *step_of_task_id(const struct client *client, uint64_t id);

/* Returns the step of an attempt, even of a revoked one; or NULL, as step_of_task_id() does. */
struct step *step_of_attempt(const struct scheduler *scheduler, const struct attempt *attempt);

/* Decodes a step's inputs and arguments. They are valid until jobs->decoder is used again. */
struct msg_step step_decode(struct scheduler *scheduler, const struct step *step);

/* Changes a step's state and the counts that go with it, and marks the step as changed. */
void step_set_state(struct step *step, enum step_state state);

/* Gives the step a new version, so that clients who watch the job are told of it again. */
void step_mark_changed(struct step *step);

/* Both copy the text, which may be NULL. */
void step_set_worker(struct step *step, const char *name);
void step_set_cause(struct step *step, const char *cause);

/* Fixes the duration of a step that was running. It does nothing for any other step. */
void step_stop_clock(const struct scheduler *scheduler, struct step *step);
