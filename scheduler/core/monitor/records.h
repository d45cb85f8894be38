/*
 * The monitor keeps what people want to know of the past, within fixed bounds. The rest of the core
 * tells it what happens, and bases no decision on it. These are its records, which scheduler/views
 * shows.
 */
#pragma once

#include "proto/messages/activity.h"
#include "proto/messages/step_state.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/monitor/timeline.h"

/* ---- Workers: kept by worker_stats.h ---- */

/* Turns times on a worker's clock into times on the scheduler's. */
struct remote_clock {
    uint64_t offset, sampled_at;
    uint64_t last_remote_end, last_local_end; /* of its latest attempt, on either clock */
};

/* The totals of all that one worker has fetched from another. */
struct flow {
    uint64_t source, bytes, time;
};

/* For how long a worker's attempts have run. Each counts in one of the two. */
struct busy_times {
    uint64_t device; /* each attempt by its share of the worker */
    uint64_t cores;  /* the CPU tasks beside a GPU's work, each by the cores that it held */
};

/* What a worker has done. It is kept for a while after the worker has left. */
struct worker_stats {
    struct list entry; /* in monitor->departed */
    uint64_t id;
    char *name, *host_name, *device;
    uint64_t left_at; /* or 0 */
    bool was_lost;    /* it left without saying goodbye */
    struct remote_clock clock;
    struct busy_times busy;           /* of the attempts that have ended */
    uint64_t amounts[ACTIVITY_COUNT]; /* a count of attempts, or else bytes */
    struct map flows;                 /* by source */
};

/* ---- Clients: kept by client_stats.h ---- */

/* The tasks of one client whose functions have the same name. */
struct function_stats {
    struct label *label;
    uint64_t counts[STEP_STATE_COUNT]; /* all that are unfinished count as waiting */
    uint64_t active_at;                /* when one was last concluded */
    const struct task *newest; /* NULL once that is concluded; not valid once the client has left */

    /* Filled in by a view, each time that it looks */
    uint64_t running;
    const struct task *first_queued;
};

/* What a client has submitted. A job's client has this only for its labels, and is in no list. */
struct client_stats {
    struct list entry; /* in monitor->clients or monitor->past_clients */
    uint64_t id;
    char *name;
    uint64_t opened_at; /* when its first task came */
    VEC(struct function_stats *) functions;
};

/* ---- What has gone wrong: kept by incidents.h ---- */

/* One failure, or several that are alike, of which it then describes the latest. */
struct incident {
    struct list entry;
    enum incident_kind {
        INCIDENT_TASK_FAILED,
        INCIDENT_TASK_RETRIED,
        INCIDENT_WORKER_LOST,
    } kind;
    uint64_t time, count;
    uint64_t job;                                     /* or 0 */
    char *owner, *category, *task, *worker, *message; /* "" where one does not apply */
};

/* ---- The whole ---- */

/* The buckets for attempts' durations: up to 10 us, 100 us, and so on to 1,000 s, and the rest. */
#define SHORTEST_BUCKET (10 * MICROSECOND)
enum {
    BUCKET_COUNT = 10
};

/* Its lists have the oldest first. */
struct monitor {
    struct timeline timeline;

    struct map workers; /* their stats, by id, whether or not they have left */
    struct list departed;
    size_t departed_count;
    uint64_t lost_workers;
    uint64_t amounts[ACTIVITY_COUNT]; /* of all workers, ever */
    uint64_t durations[BUCKET_COUNT], total_duration;

    struct list clients, past_clients;
    size_t past_client_count;
    uint64_t outcomes[STEP_STATE_COUNT]; /* of all tasks */

    struct list incidents;
    size_t incident_count;
};

/* Returns NULL if `task` is NULL or has no function. */
static inline struct label *task_label(const struct task *task)
{
    return task && task->function ? task->function->stats->label : NULL;
}
