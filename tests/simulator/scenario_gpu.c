/*
 * In a *tight* scenario a GPU is hardly larger than the pool's limit, and tasks allocate the rest
 * of it by themselves. Each task fits the empty GPU, but may need all of it.
 */
#include "tests/simulator/scenario_gpu.h"

#include "tests/simulator/planned_task.h"
#include "tests/simulator/random.h"

/* A GPU allocates in pages of this size, so a slab may be that much larger than is needed. */
#define GPU_PAGE (2 * MIB)

/* The pool's smallest slab is this fraction of its limit. */
enum {
    SMALL_SLABS_PER_POOL = 1024
};

/* Pages would decide too much on a GPU whose pool is smaller. */
#define SMALLEST_TIGHT_LIMIT (8 * GPU_PAGE)

/* ---- Host objects ---- */

static void draw_host_objects(uint64_t *random, struct graph *graph)
{
    vec_each(plan, &graph->plans) {
        if (!plan->is_put && plan->function != PYTHON_FUNCTION)
            continue;
        for (uint32_t i = 0; i < plan->output_count; i++)
            plan->is_host_object[i] = one_in(random, 2);
    }
}

/* Whether every task that reads the buffer could do so if it were too large for the pool. */
static bool may_outgrow_pool(const struct graph *graph, uint32_t buffer)
{
    vec_each(plan, &graph->plans) {
        vec_each(input, &plan->inputs) {
            if (*input != buffer)
                continue;
            if (plan->is_in_place || !planned_task_reads_on_host(graph, plan, buffer))
                return false;
        }
    }
    return true;
}

/* For a cluster of GPU workers with ample host memory. Declared memory would count for the pool. */
static void enlarge_host_objects(uint64_t *random, const struct scenario *scenario,
                                 struct graph *graph)
{
    vec_each(plan, &graph->plans) {
        bool may_grow = plan->is_host_object[0] && !plan->declares_memory && !graph->is_job;
        if (may_grow && may_outgrow_pool(graph, plan->first_output) && one_in(random, 2))
            plan->sizes[0] = between(random, scenario->memory_limit, 4 * scenario->memory_limit);
    }
}

/* ---- Memory outside the pool ---- */

/* The most that the task can need of the pool, which is if host memory has no room. */
static uint64_t pool_need_of(const struct graph *graph, const struct plan *plan)
{
    uint64_t inputs = graph_input_bytes(graph, plan);
    uint64_t copies = plan->copies_inputs ? inputs : 0;
    return inputs + copies + plan_output_bytes(plan) + size_in_pool(plan->scratch);
}

/* `room` is what the empty GPU has for one task. */
static void draw_outside_memory(uint64_t *random, const struct scenario *scenario,
                                const struct graph *graph, struct plan *plan, uint64_t room)
{
    /* A task that stages its outputs can have no reservation, so each block may take a slab. */
    uint64_t slab_margin = GPU_PAGE + scenario->memory_limit / SMALL_SLABS_PER_POOL;
    uint64_t pool_need = pool_need_of(graph, plan);
    bool has_margin = pool_need + (MAX_OUTPUTS + 2) * slab_margin <= scenario->memory_limit;
    if (plan->function == PYTHON_FUNCTION && !plan->declares_memory && has_margin)
        plan->can_stage_outputs = one_in(random, 2);
    if (plan->can_stage_outputs)
        pool_need -= plan_output_bytes(plan);

    uint64_t most = room - min_u64(pool_need > 0 ? pool_need + slab_margin : 0, room);
    plan->outside_bytes = one_in(random, 4) ? most : any_up_to(random, most);
    plan->is_oversized = scenario->has_oversized_tasks && one_in(random, 16);
    if (plan->is_oversized)
        plan->outside_bytes = room + 1 + any_up_to(random, 2 * room);

    if (one_in(random, 2))
        plan->reported_outside_bytes =
            one_in(random, 2) ? plan->outside_bytes : any_up_to(random, plan->outside_bytes);
    plan->retention =
        plan->can_stage_outputs ? RETENTION_CACHE : random_below(random, RETENTION_COUNT);
    plan->allocates_outside_first = plan->can_stage_outputs || one_in(random, 2);
}

static void draw_foreign_programs(uint64_t *random, struct scenario *scenario, bool is_harsh)
{
    scenario->foreign_programs = 4 * sometimes_a_few(random, 3);
    if (scenario->foreign_programs == 0)
        return;
    scenario->spare_gpu_bytes = any_up_to(random, scenario->memory_limit);
    scenario->gpu_bytes += scenario->spare_gpu_bytes;
    scenario->foreign_limit =
        is_harsh && one_in(random, 2) ? scenario->gpu_bytes : scenario->spare_gpu_bytes;
}

static void make_tight(uint64_t *random, struct scenario *scenario, bool is_harsh)
{
    uint64_t room = scenario->memory_limit;
    if (one_in(random, 2))
        room += any_up_to(random, scenario->memory_limit);
    scenario->context_bytes = any_up_to(random, scenario->memory_limit / 8);
    scenario->gpu_bytes = room + 2 * scenario->context_bytes; /* the worker's, and an executor's */
    draw_foreign_programs(random, scenario, is_harsh);
    if (one_in(random, 4))
        scenario->slow_executors = random_below(random, 500);
    scenario->has_oversized_tasks = is_harsh && one_in(random, 3);

    vec_each(graph, &scenario->graphs) {
        uint64_t odds = between(random, 1, 8);
        vec_each(plan, &graph->plans)
            if (!plan->is_put && planned_task_uses_gpu(plan) && one_in(random, odds))
                draw_outside_memory(random, scenario, graph, plan, room);
    }
}

void scenario_gpu_draw(uint64_t *random, struct scenario *scenario, bool is_harsh)
{
    uint64_t all_workers = ((uint64_t)1 << scenario->worker_count) - 1;
    scenario->gpu_workers = one_in(random, 2) ? all_workers : between(random, 0, all_workers);
    scenario->gpu_bytes = AMPLE_BYTES;
    if (one_in(random, 2))
        scenario->soft_limit = scenario->memory_limit / 8 * between(random, 2, 7);
    if (one_in(random, 6))
        scenario->host_limit = AMPLE_BYTES;
    scenario->quiet_commands = 2 * sometimes_a_few(random, 3);
    vec_each(graph, &scenario->graphs) {
        draw_host_objects(random, graph);
        if (scenario->gpu_workers == all_workers && scenario->host_limit == AMPLE_BYTES)
            enlarge_host_objects(random, scenario, graph);
    }
    if (scenario->memory_limit >= SMALLEST_TIGHT_LIMIT && !one_in(random, 4))
        make_tight(random, scenario, is_harsh);
}
