/*
 * How a plan travels from a simulated client to a simulated executor. The cores see an ordinary
 * task. Its arguments say which plan it follows, so the executor can look up how it should behave.
 */
#pragma once

#include "proto/codec/message.h"
#include "tests/simulator/scenario.h"

struct sim_peer;

/* The one of a client's functions that is in Python. */
enum {
    PYTHON_FUNCTION = 4
};

/* The arguments of a task. They hold no pointer, since a trace must be the same in every run. */
struct planned_task_args {
    uint32_t graph_index; /* in the scenario */
    uint32_t plan_index;  /* in that graph */
    uint64_t first_id;    /* of the graph's buffers, whose ids are consecutive; 0 in a job */
};

/* `plan` is one of the graph's plans, and `graph` one of the scenario's graphs. */
struct planned_task_args planned_task_args_for(const struct scenario *scenario,
                                               const struct graph *graph, const struct plan *plan,
                                               uint64_t first_id);

/*
 * Returns a `submit` with the plan's options. The caller fills in the ids, inputs and arguments.
 * The message points into `needs`, which must start empty, and which the caller frees.
 */
struct msg_submit planned_task_submit(const struct plan *plan, struct bytes *needs);

/* Has a client add a stage for the plan to its job spec. `after` is as in `stage`. */
void planned_task_queue_stage(struct sim_peer *client, const struct graph *graph,
                              const struct plan *plan, struct numbers after);

/* Appends the messages that define a client's functions, with its first FUNCTION_COUNT ids. */
void planned_task_define_functions(struct bytes *out, uint64_t client_id);

/* The id under which a client has defined the function of a plan. */
uint64_t planned_task_function_id(uint64_t client_id, uint32_t function);

/* Whether a plan's function has a CUDA version, which a GPU worker runs in a stream. */
bool planned_task_has_cuda(uint32_t function);

/* Whether a plan's task can use a GPU, and so has memory there outside the pool. */
bool planned_task_uses_gpu(const struct plan *plan);

/* On a GPU worker: whether the task reads the graph's buffer with that index in host memory. */
bool planned_task_reads_on_host(const struct graph *graph, const struct plan *plan,
                                uint32_t buffer);

/* On a GPU worker: whether the task makes its output with that index in host memory. */
bool planned_task_writes_on_host(const struct plan *plan, size_t output);

/* The encoded layout of a buffer. Only a host object has one. It lasts for ever. */
struct span planned_task_layout(bool is_host_object);
