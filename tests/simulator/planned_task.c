/*
 * Encodes plans as the messages that a real client would send. A client's functions all have the
 * same dummy code, but they differ in the ways that matter to the cores:
 *
 *   0 and 2   run only on the CPU
 *   1         has a CUDA version
 *   3         has a CUDA version, and an import path of its own, so it needs a separate executor
 *   4         is in Python
 */
#include "tests/simulator/planned_task.h"

#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/codec/layout.h"
#include "proto/messages/ids.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/world.h"

#include <stdio.h>
#include <treadle/treadle.h>

enum {
    SEPARATE_FUNCTION = 3
};

struct planned_task_args planned_task_args_for(const struct scenario *scenario,
                                               const struct graph *graph, const struct plan *plan,
                                               uint64_t first_id)
{
    return (struct planned_task_args){.graph_index = graph - scenario->graphs.items,
                                      .plan_index = plan - graph->plans.items,
                                      .first_id = first_id};
}

static bool has_needs(const struct plan *plan)
{
    bool needs_host = plan->cpus || plan->host_memory || plan->is_cpu_task;
    return needs_host || plan->ranks || plan->share || plan->worker || plan->licences || plan->gpus;
}

/* Appends nothing if the plan has no needs. */
static void encode_needs(struct bytes *out, const struct plan *plan)
{
    static const char *const licence = "licence";
    if (!has_needs(plan))
        return;

    struct msg_needs needs = {
        .device = plan->is_cpu_task ? TREADLE_CPU_WORKER : TREADLE_ANY_DEVICE,
        .share = plan->share,
        .gpus = plan->gpus,
        .cpus = plan->cpus,
        .host_memory = plan->host_memory,
        .ranks = plan->ranks,
    };
    char name[16];
    const char *names[] = {name};
    if (plan->worker) {
        snprintf(name, sizeof name, "w%u", plan->worker - 1);
        needs.workers = (struct texts){names, 1};
    }
    uint64_t licence_count = plan->licences;
    if (licence_count > 0) {
        needs.resources = (struct texts){&licence, 1};
        needs.amounts = (struct numbers){&licence_count, 1};
    }
    must(message_encode(out, MSG_needs, &needs));
}

static uint64_t memory_used_by(const struct plan *plan)
{
    uint64_t total = plan->scratch;
    for (size_t i = 0; i < MAX_OUTPUTS; i++)
        total += plan->sizes[i];
    return total;
}

struct msg_submit planned_task_submit(const struct plan *plan, struct bytes *needs)
{
    encode_needs(needs, plan);
    return (struct msg_submit){
        .output_count = plan->output_count,
        .needs = bytes_span(needs),
        .priority = (uint32_t)plan->priority,
        .memory = plan->declares_memory ? memory_used_by(plan) : 0,
        .retries = plan->retries,
        .time_limit = plan->is_endless ? plan->duration + 1 : 0, /* since 0 would mean no limit */
        .runs_once = plan->runs_once,
    };
}

void planned_task_queue_stage(struct sim_peer *client, const struct graph *graph,
                              const struct plan *plan, struct numbers after)
{
    struct planned_task_args args = planned_task_args_for(client->world->scenario, graph, plan, 0);
    struct bytes needs = {0};
    struct msg_submit task = planned_task_submit(plan, &needs);
    QUEUE(client, stage, .name = "stage", .after = after,
          .function = planned_task_function_id(client->id, plan->function),
          .output_count = task.output_count, .args = BYTES_OF(args), .needs = task.needs,
          .priority = task.priority, .memory = task.memory, .retries = task.retries,
          .time_limit = task.time_limit, .runs_once = task.runs_once);
    bytes_free(&needs);
}

void planned_task_define_functions(struct bytes *out, uint64_t client_id)
{
    struct span code = {"plugin", strlen("plugin")};
    struct code_hash hash = code_hash_of(code);
    must(code_encode(out, &hash, code));
    for (uint32_t function = 0; function < FUNCTION_COUNT; function++)
        must(ENCODE(out, function, .id = planned_task_function_id(client_id, function), .name = "f",
                    .hash = code_hash_span(&hash),
                    .language = function == PYTHON_FUNCTION ? "python" : "c",
                    .import_path = function == SEPARATE_FUNCTION ? "other" : "",
                    .has_cuda = planned_task_has_cuda(function)));
}

uint64_t planned_task_function_id(uint64_t client_id, uint32_t function)
{
    return id_for(client_id, function + 1);
}

bool planned_task_has_cuda(uint32_t function)
{
    return function % 2 == 1;
}

bool planned_task_uses_gpu(const struct plan *plan)
{
    if (plan->is_cpu_task)
        return false;
    return plan->function == PYTHON_FUNCTION || planned_task_has_cuda(plan->function);
}

bool planned_task_reads_on_host(const struct graph *graph, const struct plan *plan, uint32_t buffer)
{
    if (!planned_task_uses_gpu(plan))
        return true;
    if (plan->function != PYTHON_FUNCTION)
        return false;
    const struct plan *producer = graph_producer(graph, buffer);
    return producer->is_host_object[buffer - producer->first_output];
}

bool planned_task_writes_on_host(const struct plan *plan, size_t output)
{
    return plan->is_host_object[output] || !planned_task_uses_gpu(plan);
}

struct span planned_task_layout(bool is_host_object)
{
    static struct bytes encoded;
    if (encoded.size == 0)
        must(ENCODE(&encoded, layout, .tag = PYTHON_NUMPY));
    return is_host_object ? bytes_span(&encoded) : (struct span){0};
}
