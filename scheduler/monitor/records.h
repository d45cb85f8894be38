/* The monitor's records, and what its files do for one another. */
#pragma once

#include "proto/messages/activity.h"
#include "scheduler/core/jobs.h"
#include "scheduler/monitor/monitor.h"

/* ---- The timeline ---- */

/* A function's name, for as long as anything still mentions it. */
struct caption {
    size_t references;
    char text[];
};

/* A stretch of one worker's time. There is one for each task, so it is kept small. */
struct interval {
    uint64_t start, duration;
    uint64_t subject; /* the id of the task or the buffer */
    union {
        struct caption *caption; /* of an attempt; NULL if it was revoked */
        uint64_t size;           /* of the others */
    };
    uint32_t worker;
    uint32_t source : 24; /* the worker that a transfer came from, or 0 for a client */
    uint32_t activity : 8;
};

struct timeline {
    struct list blocks; /* oldest first */
    uint64_t count;     /* of intervals, ever */
    uint64_t size;      /* of the blocks and all captions */
    uint64_t forgotten; /* the latest end of any interval that is no longer kept, or 0 */
};

/* Intervals of one worker and one activity that lie too close together to be told apart. */
struct streak {
    const struct interval *longest; /* valid until the timeline is added to */
    uint64_t start, end, busy, count, size;
};

/* One reading of the timeline, which goes page by page, so that it never holds the scheduler up. */
struct reading {
    uint64_t cursor;   /* the number of the next interval to look at */
    uint64_t from, to; /* only intervals that touch this time count */
    uint64_t owner;    /* and, unless it is 0, only this client's */
    uint64_t grain;    /* intervals that fit into so long together are merged */
};

typedef VEC(struct streak) timeline_page;

/* ---- Workers ---- */

/* Turns times on a worker's clock into ours. */
struct foreign_clock {
    uint64_t offset, sampled_at;
    uint64_t their_last_end, our_last_end; /* of its attempts */
};

/* All that one worker has fetched from another. */
struct flow {
    uint64_t source, bytes, time;
};

/* What a worker has done. It is kept for a while after the worker has left. */
struct track {
    struct list entry; /* in monitor->departed */
    uint64_t id;
    char *name, *host, *device;
    uint64_t left_at; /* or 0 */
    bool was_lost;    /* it did not say goodbye */
    struct foreign_clock clock;
    uint64_t busy_time;
    uint64_t amounts[ACTIVITY_COUNT]; /* attempts, or bytes */
    struct map flows;                 /* by source */
};

/* ---- Clients ---- */

/* A client's tasks whose functions have one name. */
struct group {
    struct caption *caption;
    uint64_t counts[STEP_STATE_COUNT]; /* all that are unfinished count as waiting */
    uint64_t active_at;
    const struct task *newest; /* NULL once concluded; not to be used once its client has left */

    /* Filled in for each overview */
    uint64_t running;
    const struct task *first_queued;
};

/* What a client has submitted. A job has one only for the sake of its captions. */
struct account {
    struct list entry; /* in monitor->accounts or ->closed_accounts, unless it is a job's */
    char *name;
    uint64_t opened_at;
    uint64_t client;
    VEC(struct group *) groups;
};

/* ---- What has gone wrong ---- */

struct incident {
    struct list entry;
    enum incident_kind {
        TASK_HAS_FAILED,
        TASK_IS_RETRIED,
        WORKER_WAS_LOST,
    } kind;
    uint64_t time, count; /* of the latest that was like it, and of all those */
    uint64_t job;         /* or 0 */
    char *owner, *group, *task, *worker, *message;
};

/* Durations are counted up to 10 us, 100 us, and so on to 1,000 s; and then the rest. */
#define SHORTEST_BUCKET (10 * MICROSECOND)
enum {
    BUCKET_COUNT = 10
};

struct monitor {
    struct timeline timeline;
    struct map tracks;                     /* by id */
    struct list departed;                  /* oldest first, like the next three */
    struct list accounts, closed_accounts; /* the second of clients that have left */
    struct list incidents;
    size_t departed_count, closed_count, incident_count;

    uint64_t outcomes[STEP_STATE_COUNT]; /* of tasks */
    uint64_t amounts[ACTIVITY_COUNT];    /* of all tracks, ever */
    uint64_t durations[BUCKET_COUNT], total_duration;
    uint64_t lost_workers;
};

/* ---- timeline.c ---- */

/* With one reference. */
struct caption *caption_create(struct timeline *timeline, const char *text);
void caption_release(struct timeline *timeline, struct caption *caption);

void timeline_add(struct timeline *timeline, uint64_t limit, struct interval interval);
void timeline_free(struct timeline *timeline);
/* Moves the cursor past the page. It has reached the end if it equals the timeline's count. */
timeline_page timeline_read(const struct timeline *timeline, struct reading *reading);

/* ---- accounts.c ---- */

void account_free(struct monitor *monitor, struct account *account);

/* What people call a task: a stage and one run's label, or else a function and a number. */
struct task_title {
    const char *group;
    char text[sizeof(struct step_name)];
};
/* `caption` may be NULL. */
struct task_title task_title(const struct scheduler *, uint64_t id, const struct caption *caption);

static inline struct caption *caption_of(const struct task *task)
{
    return task && task->function ? task->function->group->caption : NULL;
}

/* ---- incidents.c ---- */

void incident_add_loss(struct scheduler *, const struct worker *worker);
void incidents_free(struct monitor *monitor);

/* ---- load.c ---- */

struct running_attempts {
    size_t count;
    struct running_attempt {
        const struct attempt *attempt;
        uint64_t since;
    } items[CONCURRENCY_LIMIT];
};

struct running_attempts running_on(const struct worker *worker);
/* For how long all of the worker has been in use, up to `now`. */
uint64_t busy_time(const struct worker *worker, uint64_t now);
