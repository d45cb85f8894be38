/* What is to be simulated: a cluster, its clients' graphs, and how often things go wrong. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum {
    MAX_OUTPUTS = 3,
    FUNCTION_COUNT = 4
};

/* Its outputs are the buffers from `first_output` up, counted within its graph. */
struct plan {
    VEC(uint32_t) inputs;
    uint32_t first_output, output_count;
    uint64_t sizes[MAX_OUTPUTS], scratch, duration;
    uint32_t function; /* the odd ones have a CUDA version */
    bool is_put, is_in_place, fails, crashes, is_cancelled;
    bool copies_inputs; /* into scratch, as a Python task does on a GPU */
    bool is_flaky;      /* it fails one run in three */
    bool is_endless;    /* it has a time limit, and runs past it */
    bool runs_once;
    bool keeps_copy; /* of a put */
    uint32_t retries, replicas;

    int32_t priority;
    uint64_t share;
    bool declares_memory, needs_licence;
    uint32_t worker; /* counted from 1; 0 for any */
};

struct graph {
    VEC(struct plan) plans; /* producers first */
    uint32_t buffer_count;
    uint64_t delay;         /* before its client starts */
    size_t burst;           /* tasks that are submitted at once; 0 for all */
    bool is_job;            /* with a stage for each task, and only inline outputs */
    bool stops_if_unwanted; /* each of its tasks does */
    bool drops_copies;      /* its client gives up spare ones, and lacks room for some */
    size_t leaves_after;    /* its client goes once it has submitted this many; 0 for never */
};

struct scenario {
    uint64_t seed;
    VEC(struct graph) graphs; /* one for each client */

    size_t locker_count;      /* of further clients, which contend for a lock */
    size_t followed_commands; /* in one more job, whose client reads all that they print */
    bool has_namer;           /* another, which names, saves and restores values */

    size_t worker_count, late_worker_count;
    uint64_t memory_limit, host_limit, disk_limit;
    bool has_small_workers;   /* with half that limit: the odd ones */
    uint64_t latency, jitter; /* of a message */
    double bytes_per_nanosecond;

    size_t slice; /* small enough for small graphs to be dealt with over several turns */
    uint64_t lineage_limit;
    bool has_journal;
    size_t worker_deaths, partitions, drains, pauses, restarts, journal_outages;
    uint64_t transfer_failures, write_failures, read_failures; /* in a thousand */
    bool may_run_out; /* of memory and disk, so that tasks fail */
    bool checks_invariants;
    bool is_timed;
    bool is_traced; /* so every message is printed as it arrives */
};

struct outcome_summary {
    uint64_t makespan; /* until the last task ended */
    uint64_t moved_bytes, spilled_bytes, peak_bytes;
    uint64_t scheduler_time; /* if timed: real CPU time, and so the only figure that varies */
    uint64_t tasks_run, starvations, inputs_moved, steps;
    uint64_t repeats; /* of tasks that had succeeded before */
    uint64_t restarts, snapshots, faults;
    uint64_t stray_pieces; /* of output, that came again or after a gap */
    uint64_t first_client_done;
    uint64_t longest_wait; /* from its start to its last result, for a client with a delay */
    uint64_t most_served;  /* transfers, by one worker */
};

/* Runs it to its end. If anything is wrong, it says what, with the seed, and exits with 1. */
struct outcome_summary simulate(const struct scenario *scenario);

/* ---- scenarios.c ---- */

/* Small, cramped and unlucky. Everything about it comes from the seed. */
struct scenario scenario_random(uint64_t seed);

/* A roomy cluster on which nothing goes wrong, with one empty graph. */
struct scenario scenario_calm(size_t worker_count);

/* Appends a task with one output, and returns that buffer. */
uint32_t graph_add(struct graph *graph, const uint32_t *inputs, size_t input_count, uint64_t size,
                   uint64_t duration);

/* Maps, then each level of a binary reduction. Its first pairs are neighbours, or far apart. */
void graph_map_reduce(struct graph *graph, uint32_t width, bool pairs_are_far, uint64_t size,
                      uint64_t duration);

/* Reads a table of task, seconds, output bytes and parents. */
bool graph_read_workflow(struct graph *graph, const char *path, struct error *err);

void scenario_free(struct scenario *scenario);

/* The next of a repeatable series, below `limit`. */
uint64_t draw(uint64_t *state, uint64_t limit);
