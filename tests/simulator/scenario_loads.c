/*
 * Endless loads of small tasks keep the cluster full. The other loads come later, may ask for as
 * much as a host has, and run a few times.
 *
 * Most scenarios have tasks of many seconds, beside which an idle core stands out from the delays
 * of messages. The rest are *brisk*: their tasks are so short that workers get several at once.
 */
#include "tests/simulator/scenario_loads.h"

#include "common/base/must.h"
#include "proto/messages/limits.h"
#include "tests/simulator/random.h"
#include "tests/simulator/scenario_hosts.h"

/* The tasks of a scenario take between half of one of these and all of it. */
#define LONG_DURATION (16 * SECOND)
#define BRISK_DURATION (3 * MILLISECOND)

enum {
    SHARES_PER_WORKER = 4,
    LICENCES = 3,
    MOST_VISITORS = 4,
};

struct load_generator {
    uint64_t *random;
    struct scenario *scenario;
    uint64_t duration; /* the longest */
    bool has_faults;
};

/* ---- Needs ---- */

/* Asks for a little of one thing. */
static void draw_small_needs(uint64_t *random, const struct host_plan *host, struct plan *plan)
{
    plan->is_cpu_task = one_in(random, 2);
    if (one_in(random, 2))
        plan->share = WHOLE_SHARE / SHARES_PER_WORKER;
    if (one_in(random, 4))
        plan->cpus = 1;
    else if (one_in(random, 4))
        plan->host_memory = host->memory / SHARES_PER_WORKER;
    else if (one_in(random, 4))
        plan->licences = 1;
}

static void draw_large_needs(uint64_t *random, const struct host_plan *host, bool is_command,
                             struct plan *plan)
{
    scenario_hosts_draw_amounts(random, host, plan);
    if (one_in(random, 4))
        plan->licences = between(random, 1, LICENCES);
    if (is_command && one_in(random, 2))
        plan->gpus = between(random, 2, 4);
    else
        plan->is_cpu_task = one_in(random, 2);
}

/* Draws until some worker could run the plan. */
static struct plan draw_needs(const struct load_generator *generator, const struct graph *graph,
                              bool is_large)
{
    uint64_t *random = generator->random;
    const struct scenario *scenario = generator->scenario;
    for (;;) {
        size_t worker = random_below(random, scenario->worker_count);
        const struct host_plan *host = scenario_host_of(scenario, worker);
        struct plan plan = {.output_count = 1, .function = random_below(random, FUNCTION_COUNT)};
        if (is_large)
            draw_large_needs(random, host, graph->has_commands, &plan);
        else
            draw_small_needs(random, host, &plan);
        if (one_in(random, 8))
            plan.worker = worker + 1;
        if (scenario_can_run(scenario, worker, &plan))
            return plan;
    }
}

/* ---- Loads ---- */

static struct plan *add_plan(const struct load_generator *generator, struct graph *graph,
                             struct plan plan)
{
    plan.first_output = graph->buffer_count++;
    plan.duration = between(generator->random, generator->duration / 2, generator->duration);
    must(vec_push(&graph->plans, plan));
    return &graph->plans.items[graph->plans.count - 1];
}

/* Each task of the first kind feeds one of the second, as decoding feeds a model. */
static void add_pipelines(const struct load_generator *generator, struct graph *graph, size_t count)
{
    struct plan source = draw_needs(generator, graph, /* is_large */ false);
    struct plan reader = draw_needs(generator, graph, /* is_large */ false);
    source.sizes[0] = 64 * KIB;
    for (size_t i = 0; i < count; i++) {
        uint32_t input = add_plan(generator, graph, source)->first_output;
        struct plan *added = add_plan(generator, graph, reader);
        must(vec_push(&added->inputs, input));
    }
}

static void add_alike(const struct load_generator *generator, struct graph *graph, size_t count,
                      bool is_large)
{
    struct plan plan = draw_needs(generator, graph, is_large);
    for (size_t i = 0; i < count; i++)
        add_plan(generator, graph, plan);
}

/* Commands and polls of jobs take too long for a brisk scenario. */
static struct graph draw_form(const struct load_generator *generator)
{
    struct graph graph = {0};
    if (generator->duration == LONG_DURATION) {
        graph.has_commands = one_in(generator->random, 3);
        graph.is_job = !graph.has_commands && one_in(generator->random, 3);
    }
    return graph;
}

static struct graph draw_endless_load(const struct load_generator *generator)
{
    uint64_t *random = generator->random;
    struct graph graph = draw_form(generator);
    graph.rounds = ENDLESS;
    graph.has_visitors = graph.is_job || one_in(random, 4);
    size_t count = between(random, 2, graph.has_visitors ? MOST_VISITORS : 16);

    /* After a fault, the checks could not tell whether an input has to be made again. */
    bool may_read = !graph.has_visitors && !graph.has_commands && !generator->has_faults;
    if (may_read && one_in(random, 2))
        add_pipelines(generator, &graph, count);
    else
        add_alike(generator, &graph, count, /* is_large */ false);
    if (!graph.has_visitors && one_in(random, 4))
        add_alike(generator, &graph, 1, /* is_large */ true);
    return graph;
}

static struct graph draw_finite_load(const struct load_generator *generator)
{
    uint64_t *random = generator->random;
    struct graph graph = draw_form(generator);
    graph.rounds = between(random, 1, 2);
    graph.delay = between(random, 0, 3 * generator->duration);
    size_t count = one_in(random, 2) ? 1 : between(random, 2, 4);
    add_alike(generator, &graph, count, /* is_large */ !one_in(random, 4));
    return graph;
}

/* Its tasks fail on every worker, which is no reason to pause any. */
static struct graph draw_mistaken_load(const struct load_generator *generator)
{
    struct graph graph = {.rounds = 2, .delay = between(generator->random, 0, generator->duration)};
    add_alike(generator, &graph, 16, /* is_large */ false);
    vec_each(plan, &graph.plans)
        plan->fails = true;
    return graph;
}

/* ---- The scenario ---- */

static void draw_cluster(uint64_t *random, struct scenario *scenario)
{
    scenario->worker_count = between(random, 1, 5);
    uint64_t all_workers = ((uint64_t)1 << scenario->worker_count) - 1;
    scenario->gpu_workers = one_in(random, 4) ? between(random, 0, all_workers) : all_workers;
    scenario->gpu_bytes = AMPLE_BYTES;
    scenario->memory_limit = GIB;
    scenario->host_limit = GIB;
    scenario->lineage_limit = GIB;
    scenario->licences = LICENCES;
    scenario->max_executors = CONCURRENCY_LIMIT; /* so that no task waits for one */
    scenario->bytes_per_nanosecond = 2;
    scenario->latency = any_up_to(random, 100 * MICROSECOND);
    scenario->jitter = any_up_to(random, 100 * MICROSECOND);
    scenario_hosts_draw(random, scenario);
}

/* No task may lose so many workers that it is blamed for that. */
static void draw_faults(uint64_t *random, struct scenario *scenario)
{
    scenario->has_journal = true;
    scenario->fault_delay = between(random, 0, 4 * LONG_DURATION);
    scenario->late_worker_count = one_in(random, 4) ? 1 : 0;
    scenario->restarts = sometimes_a_few(random, 2);
    scenario->drains = sometimes_a_few(random, 3);
    scenario->pauses = sometimes_a_few(random, 3);
    scenario->worker_deaths = random_below(random, 2);
    scenario->partitions = random_below(random, 2);
}

void scenario_loads_draw(uint64_t *random, struct scenario *scenario)
{
    draw_cluster(random, scenario);

    bool is_brisk = one_in(random, 4);
    struct load_generator generator = {
        .random = random,
        .scenario = scenario,
        .duration = is_brisk ? BRISK_DURATION : LONG_DURATION,
        .has_faults = !is_brisk && one_in(random, 2),
    };
    if (generator.has_faults)
        draw_faults(random, scenario);
    for (uint64_t count = between(random, 1, 2); count > 0; count--) {
        struct graph graph = draw_endless_load(&generator);
        must(vec_push(&scenario->graphs, graph));
    }
    for (uint64_t count = between(random, 1, 2); count > 0; count--) {
        struct graph graph = draw_finite_load(&generator);
        must(vec_push(&scenario->graphs, graph));
    }
    if (one_in(random, 4)) {
        struct graph graph = draw_mistaken_load(&generator);
        must(vec_push(&scenario->graphs, graph));
    }
}
