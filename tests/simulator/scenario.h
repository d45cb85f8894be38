/*
 * A scenario describes what is to be simulated: a cluster, its clients and their graphs, and how
 * often things go wrong. It is plain data, which a test may adjust before it calls simulate().
 * Times are in nanoseconds, and sizes in bytes.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum {
    MAX_OUTPUTS = 3,    /* of one task */
    FUNCTION_COUNT = 5, /* that each client defines; planned_task.c says how they differ */
    MAX_HOSTS = 3,
};

/* The size of a memory or a disk that no scenario can fill. */
#define AMPLE_BYTES (GIB * 1024 * 1024)

/* What becomes of a task's memory outside the pool, once the task has ended. */
enum retention {
    RETENTION_NONE,  /* it is freed */
    RETENTION_CACHE, /* later tasks use it, until the executor is trimmed; as with PyTorch */
    RETENTION_STATE, /* later tasks use it, until the executor exits; as with JAX, or a state */
    RETENTION_LEAK,  /* nothing uses it, and it is held until the executor exits */
    RETENTION_COUNT
};

/* What a plan of a program is. A handle's plan has no task, and a life's has no future. */
enum plan_role {
    PLAN_TASK,
    PLAN_HANDLE,
    PLAN_ATTACHED, /* a handle that the program's parent has had as its input */
    PLAN_LIFE,
    PLAN_CALL,
};

/*
 * One task or put: what its client asks for, and how it behaves when it runs. Buffers are named by
 * their indexes within the graph, which count from 0.
 */
struct plan {
    VEC(uint32_t) inputs;
    uint32_t first_output, output_count; /* the outputs have consecutive indexes */
    uint64_t sizes[MAX_OUTPUTS];         /* of the outputs */
    bool is_host_object[MAX_OUTPUTS];    /* the output is a Python value with no GPU array in it */
    bool is_cancelled;                   /* the client cancels it some time after submitting it */

    /* A put has one output and no inputs. */
    bool is_put;
    bool keeps_copy;   /* the client keeps a copy, which it can upload again */
    uint32_t replicas; /* how many workers should hold the buffer */

    /* How a task behaves. */
    uint32_t function; /* below FUNCTION_COUNT */
    uint64_t duration;
    uint64_t scratch; /* memory that it uses besides its inputs and outputs */
    bool is_in_place; /* its first output overwrites its first input, if the worker allows that */
    bool takes_input_first; /* it does that before it has the rest of its memory */
    bool copies_inputs;     /* into scratch memory, if it runs on a GPU worker */
    bool retains_scratch;   /* as its executor's state, until another task replaces that */
    bool fails;             /* in every attempt */
    bool is_flaky;          /* it fails in one attempt out of three */
    bool crashes;           /* it kills its executor */
    bool kills_worker;      /* it brings its whole worker down */
    bool is_endless;        /* it has a time limit, and runs past that */

    /* What a task allocates on a GPU by itself, outside the pool. */
    uint64_t outside_bytes;
    uint64_t reported_outside_bytes; /* how much of that its error names, if there is no room */
    enum retention retention;
    bool allocates_outside_first; /* before it allocates from the pool */
    bool can_stage_outputs; /* they come from that memory, which it can give up to make room */
    bool is_oversized;      /* it does not fit even an empty GPU */

    /* What a task is submitted with. */
    uint32_t retries;
    bool runs_once;
    int32_t priority;
    uint64_t share;       /* of a worker, out of WHOLE_SHARE; 0 also means all of the worker */
    bool declares_memory; /* the client states how much the outputs and the scratch memory take */
    uint32_t licences;    /* a named resource, which every third worker offers */
    uint32_t worker;      /* the only worker that may run it, counted from 1; 0 for any */
    uint32_t cpus;        /* cores of the host; 0 if it does not ask */
    uint64_t host_memory; /* RAM of the host; 0 if it does not ask */
    bool is_cpu_task;     /* it asks for the CPU, and so runs beside a GPU worker's other work */
    uint32_t gpus;        /* only for a command */

    /* Actors, in a program. */
    enum plan_role role;
    uint32_t actor;       /* of a life or a call: the index of the handle */
    uint32_t concurrency; /* this and the next two are of a handle */
    bool is_pool, is_generator;
    bool is_suspended; /* a call does its work in the background, as an `async` method does */
    bool is_past_end;  /* a generator's call finds no item */

    /* Nested tasks. */
    uint32_t subprogram; /* the index of the graph that it submits; 0 for none */
    bool awaits_subtasks;

    /* Groups. */
    uint32_t ranks, rank;
    uint32_t group;   /* the index of rank 0 */
    bool meets_again; /* from its function, as it would to make a communicator */
    bool gives_up;    /* it fails if its peers are slow to come, and blames them */
};

/* The work of one client, and how that client behaves. */
struct graph {
    VEC(struct plan) plans; /* each comes after the plans that make its inputs */
    uint32_t buffer_count;
    uint64_t delay;         /* before the client starts */
    size_t burst;           /* how many plans the client submits at a time; 0 for all */
    bool is_job;            /* it is submitted as a job, so it has no puts and no large outputs */
    bool stops_if_unwanted; /* its tasks are cancelled once nothing wants their outputs */
    bool drops_copies;      /* the client is short of room for its copies of puts */

    /*
     * The client dies once it has submitted this many plans, or never if this is 0. For a job, any
     * value but 0 means instead that the client may cancel the job.
     */
    size_t leaves_after;

    /* A *load* runs each of its plans several times, one run after another: see load_client.c. */
    uint32_t rounds;   /* 0 if the graph is not a load, or ENDLESS */
    bool has_visitors; /* each run has a new client */
    bool has_commands; /* its plans are of quiet commands */

    /* A *program* has actors, nested tasks and groups: see program_client.c. */
    bool is_program;
    bool is_nested;  /* a task submits it */
    bool is_fragile; /* it, or another program of its family, may fail by its own fault */
};

/* The rounds of a load that goes on until every other load has ended. */
#define ENDLESS UINT32_MAX

/* The cores and the RAM that the workers of one host share. */
struct host_plan {
    uint64_t cpus, memory;
};

struct scenario {
    uint64_t seed; /* decides every delay and fault */

    /* Clients. */
    VEC(struct graph) graphs; /* each has a client of its own */
    size_t lock_client_count; /* further clients, which contend for a lock */
    bool has_oversized_tasks; /* some plans of those graphs fit no GPU */
    bool has_name_client;     /* one more, which names, saves and restores values */
    size_t followed_commands; /* in one more job, whose client reads all that they print */
    size_t quiet_commands;    /* of one more client, which ask for shares and for GPUs */

    /* Workers. */
    size_t worker_count;
    size_t late_worker_count;                      /* how many of them start after a random delay */
    uint64_t memory_limit, host_limit, disk_limit; /* of each worker's three tiers */
    bool has_small_workers; /* those with odd indexes have half of `memory_limit` */
    uint32_t licences;      /* that every third worker offers */
    uint32_t broken_worker; /* on which every function fails, counted from 1; 0 for none */
    size_t max_executors;   /* of each worker; 0 to leave that to chance */

    /* Hosts, which get the workers in turn. With none, all are on one host of unknown size. */
    size_t host_count;
    struct host_plan hosts[MAX_HOSTS];

    /* GPUs. */
    uint64_t gpu_workers;         /* a bit for the index of each worker that has one */
    uint64_t other_model_workers; /* likewise, for those whose GPU is of a second model */
    uint64_t gpu_bytes;           /* the capacity of each */
    uint64_t context_bytes; /* what the worker, and each executor of functions, takes of that */
    uint64_t soft_limit; /* if not 0: beyond this they spill, and `memory_limit` is for one task */
    uint64_t foreign_limit;   /* the most that other programs take of a GPU */
    uint64_t spare_gpu_bytes; /* how much they may take before a task can lack it */

    /* The network. */
    uint64_t latency; /* the least time that a message takes */
    uint64_t jitter;  /* the most that is added to the latency */
    double bytes_per_nanosecond;

    /* The scheduler's options. A small `slice` spreads even a small graph over several turns. */
    size_t slice;
    uint64_t lineage_limit;
    bool has_journal;

    /* How many times faults.c tries to inject each fault. */
    size_t worker_deaths, partitions, drains, pauses, restarts, journal_outages, foreign_programs;
    uint64_t fault_delay; /* before the few seconds in which they come */

    /* How many in a thousand fail: transfers, and writes to and reads from a spill disk. */
    uint64_t transfer_failures, write_failures, read_failures;
    /* How many times in a thousand an executor is slow to start or to trim, or does not retire. */
    uint64_t slow_executors;
    bool may_run_out; /* a task may rightly fail for lack of memory and disk */

    /* The cores' records are checked after every turn, and the seed varies workers' options. */
    bool checks_invariants;
    bool is_timed;  /* the scheduler's CPU time is measured */
    bool is_traced; /* every message is printed as it arrives */
};

/* Returns a roomy cluster on which nothing goes wrong, with one empty graph. */
struct scenario scenario_calm(size_t worker_count);

/* Frees the scenario's graphs. */
void scenario_free(struct scenario *scenario);

/* These four are about the worker with that index. The host is NULL if the scenario has none. */
bool scenario_has_gpu(const struct scenario *scenario, size_t index);
const char *scenario_model_of(const struct scenario *scenario, size_t index);
uint32_t scenario_licences_of(const struct scenario *scenario, size_t index);
const struct host_plan *scenario_host_of(const struct scenario *scenario, size_t index);

/* Counts the GPUs of the same host and model as that worker's, or 0 if it has no GPU. */
size_t scenario_gpus_like(const struct scenario *scenario, size_t index);

/* Whether that worker, and its host, would meet all the plan's needs if they were idle. */
bool scenario_can_run(const struct scenario *scenario, size_t index, const struct plan *plan);

/* Appends a task with one output of `size` bytes, and returns the index of that output. */
uint32_t graph_add(struct graph *graph, const uint32_t *inputs, size_t input_count, uint64_t size,
                   uint64_t duration);

static inline uint64_t size_in_pool(uint64_t size)
{
    return round_up(size, TREADLE_ALIGNMENT);
}

/* Returns the plan that makes the buffer with that index. */
const struct plan *graph_producer(const struct graph *graph, uint32_t buffer);

/* How many of a load's plans each of its clients has. */
static inline size_t graph_plans_per_client(const struct graph *graph)
{
    return graph->has_visitors ? 1 : graph->plans.count;
}

/* The memory that a task's inputs take, and that its outputs take. */
uint64_t graph_input_bytes(const struct graph *graph, const struct plan *plan);
uint64_t plan_output_bytes(const struct plan *plan);

/* Which two results of one level a task of the next level of a reduction reads. */
enum pairing {
    PAIR_NEIGHBOURS,
    PAIR_FAR_APART, /* half of the level apart */
};

/*
 * Appends `width` tasks with no inputs, and then a binary reduction of their results, level by
 * level. Every output has `size` bytes, and the tasks take `mean_duration` on average.
 */
void graph_add_map_reduce(struct graph *graph, uint32_t width, enum pairing pairing, uint64_t size,
                          uint64_t mean_duration);

/*
 * Fills an empty graph from a file of tab-separated values. After a line of headings, each line has
 * a task's name, its seconds, its output's bytes, and its parents' names with commas between them.
 */
bool graph_read_workflow(struct graph *graph, const char *path, struct error *err);

/* Whether no attempt of the task can succeed. */
static inline bool plan_must_fail(const struct plan *plan)
{
    return plan->fails || plan->crashes || plan->kills_worker || plan->is_endless;
}

static inline bool plan_is_handle(const struct plan *plan)
{
    return plan->role == PLAN_HANDLE || plan->role == PLAN_ATTACHED;
}
