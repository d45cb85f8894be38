/*
 * Draws a scenario from a seed. Half of the scenarios are *harsh*: their tasks fail, their clients
 * and workers die, and their links and disks break. The other half have only restarts of the
 * scheduler, drains and pauses, so the models excuse far less in them.
 *
 * Adding, removing or moving a draw changes what every seed means, including the seeds that
 * simulator_test.c lists. A draw that is added at the end of scenario_random() changes the least.
 */
#include "tests/simulator/scenario_random.h"

#include "common/base/must.h"
#include "proto/messages/limits.h"
#include "tests/simulator/planned_task.h"
#include "tests/simulator/random.h"
#include "tests/simulator/scenario_gpu.h"
#include "tests/simulator/scenario_hosts.h"
#include "tests/simulator/scenario_loads.h"
#include "tests/simulator/scenario_programs.h"

/* ---- Plans ---- */

/* What the plans of one graph are drawn from. */
struct graph_generator {
    uint64_t *random;
    const struct scenario *scenario;
    bool is_harsh;
    bool is_light;  /* tasks are small and short, so many are in a worker's streams at once */
    bool has_needs; /* tasks ask for priorities, shares, memory, licences and workers */
    uint64_t longest_duration;
    uint64_t *buffer_sizes; /* of the outputs so far, by index */
};

/* Draws inputs that fit in `room` together, mostly recent ones. Returns the room that is left. */
static uint64_t draw_inputs(const struct graph_generator *generator, struct plan *plan,
                            uint64_t room)
{
    uint64_t *random = generator->random;
    if (plan->first_output == 0)
        return room;
    uint32_t latest = plan->first_output - 1;
    uint64_t most = one_in(random, 10) ? 11 : 3;
    for (uint64_t count = between(random, 0, most); count > 0; count--) {
        uint32_t input = latest - any_up_to(random, latest);
        uint64_t size = size_in_pool(generator->buffer_sizes[input]);
        if (size <= room) {
            room -= size;
            must(vec_push(&plan->inputs, input));
        }
    }
    return room;
}

/* Draws outputs that fit in `room` together. Returns the room that is left. */
static uint64_t draw_outputs(const struct graph_generator *generator, struct plan *plan,
                             uint64_t room)
{
    uint64_t *random = generator->random;
    uint64_t first_input_size = 0;
    if (plan->inputs.count > 0 && plan->function != PYTHON_FUNCTION && one_in(random, 3)) {
        /* The worker need not let the task overwrite its input, so there must be room for both. */
        first_input_size = generator->buffer_sizes[plan->inputs.items[0]];
        plan->is_in_place = size_in_pool(first_input_size) <= room;
    }
    for (uint32_t i = 0; i < plan->output_count; i++) {
        if (i == 0 && plan->is_in_place)
            plan->sizes[i] = first_input_size;
        else
            plan->sizes[i] = any_up_to(random, room / between(random, 1, 3));
        generator->buffer_sizes[plan->first_output + i] = plan->sizes[i];
        room -= size_in_pool(plan->sizes[i]);
    }
    return room;
}

static void draw_needs(const struct graph_generator *generator, struct plan *plan)
{
    static const uint64_t shares[] = {0, 0, WHOLE_SHARE / 4, WHOLE_SHARE / 3, WHOLE_SHARE / 10 * 7};
    uint64_t *random = generator->random;
    if (one_in(random, 4))
        plan->priority = (int32_t)random_below(random, 5) - 2;
    plan->share = shares[random_below(random, COUNT_OF(shares))];
    plan->declares_memory = one_in(random, 4);
    plan->licences = one_in(random, 8) ? 1 : 0;
    if (!plan->licences && one_in(random, 4)) /* since that worker might have no licence */
        plan->worker = between(random, 1, generator->scenario->worker_count);
}

static void draw_task_failures(uint64_t *random, struct plan *plan)
{
    plan->fails = one_in(random, 60);
    plan->crashes = one_in(random, 60);
    plan->is_cancelled = one_in(random, 30);
    plan->is_flaky = one_in(random, 30);
    plan->is_endless = one_in(random, 100);
    if (plan->inputs.count == 0)
        plan->runs_once = one_in(random, 10);
}

static uint32_t draw_retries(uint64_t *random)
{
    return one_in(random, 2) ? between(random, 0, 3) : 0;
}

/* Whatever is drawn, the task fits in `room`, though perhaps with not a byte to spare. */
static void draw_task(const struct graph_generator *generator, struct plan *plan, uint64_t room)
{
    uint64_t *random = generator->random;
    plan->output_count = one_in(random, 4) ? between(random, 1, MAX_OUTPUTS) : 1;
    room = draw_inputs(generator, plan, room);
    room = draw_outputs(generator, plan, room);
    if (one_in(random, 4))
        plan->scratch = one_in(random, 4) ? room : any_up_to(random, room);
    plan->copies_inputs = plan->function == PYTHON_FUNCTION;

    if (generator->is_harsh) {
        draw_task_failures(random, plan);
        plan->retries = draw_retries(random);
    }
    if (generator->is_light)
        plan->share = WHOLE_SHARE / 4;
    if (generator->has_needs)
        draw_needs(generator, plan);
}

/* A put gets a task's fields as well, because convert_to_job() may turn it into a task. */
static void draw_put(const struct graph_generator *generator, struct plan *plan, uint64_t room)
{
    uint64_t *random = generator->random;
    plan->output_count = 1;
    draw_outputs(generator, plan, room);
    plan->copies_inputs = plan->function == PYTHON_FUNCTION;

    if (generator->is_harsh) {
        plan->is_cancelled = one_in(random, 30);
        plan->retries = draw_retries(random);
    }
    plan->replicas = between(random, 0, 2);
    if (plan->sizes[0] > INLINE_LIMIT)
        plan->keeps_copy = !one_in(random, 3);
}

static struct plan draw_plan(const struct graph_generator *generator, uint32_t first_output)
{
    uint64_t *random = generator->random;
    struct plan plan = {.first_output = first_output};
    plan.duration = any_up_to(random, generator->longest_duration);
    plan.function = random_below(random, FUNCTION_COUNT);
    plan.is_put = one_in(random, 10);

    uint64_t room = generator->scenario->memory_limit;
    if (generator->is_light)
        room /= 32;
    if (plan.is_put)
        draw_put(generator, &plan, room);
    else
        draw_task(generator, &plan, room);
    return plan;
}

/* ---- Graphs ---- */

static struct graph draw_graph(uint64_t *random, const struct scenario *scenario, bool is_harsh)
{
    size_t plan_count = between(random, 1, 80);
    struct graph_generator generator = {
        .random = random,
        .scenario = scenario,
        .is_harsh = is_harsh,
        .buffer_sizes = must_alloc(plan_count * MAX_OUTPUTS * sizeof(uint64_t)),
    };
    generator.is_light = one_in(random, 6);
    generator.longest_duration = MICROSECOND << random_below(random, generator.is_light ? 10 : 22);
    if (!generator.is_light)
        generator.has_needs = one_in(random, 2);

    struct graph graph = {0};
    graph.burst = one_in(random, 2) ? 0 : between(random, 1, 10);
    if (is_harsh && one_in(random, 5))
        graph.leaves_after = between(random, 1, plan_count);
    graph.stops_if_unwanted = one_in(random, 2);
    graph.drops_copies = one_in(random, 4);

    while (graph.plans.count < plan_count) {
        struct plan plan = draw_plan(&generator, graph.buffer_count);
        graph.buffer_count += plan.output_count;
        must(vec_push(&graph.plans, plan));
    }
    free(generator.buffer_sizes);
    return graph;
}

static void convert_to_job(struct graph *graph)
{
    graph->is_job = true;
    vec_each(plan, &graph->plans) {
        plan->is_put = false;
        plan->is_in_place = false;
        for (size_t i = 0; i < MAX_OUTPUTS; i++)
            plan->sizes[i] %= INLINE_LIMIT;
    }
}

/* ---- Scenarios ---- */

static void draw_cluster(uint64_t *random, struct scenario *scenario)
{
    scenario->worker_count = between(random, 1, 6);
    scenario->late_worker_count = between(random, 0, scenario->worker_count);
    scenario->memory_limit = between(random, 1, 8) * MIB;
    scenario->memory_limit <<= random_below(random, 10);
    if (one_in(random, 2))
        scenario->host_limit = any_up_to(random, 4 * scenario->memory_limit);
    scenario->disk_limit = AMPLE_BYTES;

    scenario->latency = any_up_to(random, MILLISECOND);
    scenario->jitter = any_up_to(random, 20 * MILLISECOND);
    scenario->bytes_per_nanosecond = 0.1 * (double)between(random, 1, 200);

    scenario->slice = between(random, 0, 3);
    scenario->lineage_limit = one_in(random, 4) ? any_up_to(random, 20 * KIB) : GIB;
    scenario->has_journal = !one_in(random, 4);
}

static void draw_mild_faults(uint64_t *random, struct scenario *scenario)
{
    if (scenario->has_journal)
        scenario->restarts = sometimes_a_few(random, 2);
    scenario->drains = sometimes_a_few(random, 4);
    scenario->pauses = sometimes_a_few(random, 4);
}

static void draw_harsh_faults(uint64_t *random, struct scenario *scenario)
{
    scenario->worker_deaths = sometimes_a_few(random, 3);
    scenario->partitions = sometimes_a_few(random, 3);
    if (scenario->has_journal)
        scenario->journal_outages = sometimes_a_few(random, 8);
    if (one_in(random, 3))
        scenario->transfer_failures = random_below(random, 200);
    if (one_in(random, 4))
        scenario->write_failures = random_below(random, 300);
    if (one_in(random, 4))
        scenario->read_failures = random_below(random, 50);
    if (one_in(random, 4))
        scenario->disk_limit = between(random, 0, 2) * scenario->memory_limit;
    scenario->may_run_out = scenario->disk_limit < AMPLE_BYTES || scenario->write_failures > 0;
}

static void draw_clients(uint64_t *random, struct scenario *scenario, bool is_harsh)
{
    for (uint64_t count = between(random, 1, 3); count > 0; count--) {
        struct graph graph = draw_graph(random, scenario, is_harsh);
        must(vec_push(&scenario->graphs, graph));
    }
    vec_each(graph, &scenario->graphs)
        if (one_in(random, 5))
            convert_to_job(graph);
    scenario->lock_client_count = 2 * sometimes_a_few(random, 4);
    scenario->has_name_client = one_in(random, 4);
}

static void draw_retained_blocks(uint64_t *random, struct scenario *scenario)
{
    vec_each(graph, &scenario->graphs) {
        if (!one_in(random, 4))
            continue;
        vec_each(plan, &graph->plans)
            plan->retains_scratch = plan->function == PYTHON_FUNCTION && one_in(random, 3);
    }
}

static void draw_early_overwrites(uint64_t *random, struct scenario *scenario)
{
    if (!one_in(random, 4))
        return;
    vec_each(graph, &scenario->graphs)
        vec_each(plan, &graph->plans)
            plan->takes_input_first = plan->is_in_place && one_in(random, 2);
}

/* The scheduler has to find out whether a task or a worker is at fault. */
static void draw_culprits(uint64_t *random, struct scenario *scenario)
{
    if (one_in(random, 6))
        scenario->broken_worker = between(random, 1, scenario->worker_count);
    if (!one_in(random, 3))
        return;
    vec_each(graph, &scenario->graphs)
        vec_each(plan, &graph->plans)
            plan->kills_worker = !plan->is_put && one_in(random, 30);
}

/* Every other pair of seeds has hosts. The rest have workers that say nothing of their host. */
static bool has_hosts(uint64_t seed)
{
    return seed % 4 >= 2;
}

bool scenario_random_has_loads(uint64_t seed)
{
    return seed % 8 == 7;
}

bool scenario_random_has_programs(uint64_t seed)
{
    return seed % 8 == 3 || seed % 8 == 5;
}

/* A new draw goes last. Anywhere else it changes the seeds that simulator_test.c keeps. */
struct scenario scenario_random(uint64_t seed)
{
    uint64_t random = seed * 0x9e3779b97f4a7c15; /* scatters consecutive seeds far apart */
    struct scenario scenario = {.seed = seed, .licences = 1, .checks_invariants = true};
    if (scenario_random_has_loads(seed)) {
        scenario_loads_draw(&random, &scenario);
        return scenario;
    }
    draw_cluster(&random, &scenario);
    draw_mild_faults(&random, &scenario);
    bool is_harsh = one_in(&random, 2);
    if (is_harsh)
        draw_harsh_faults(&random, &scenario);
    draw_clients(&random, &scenario, is_harsh);
    scenario_gpu_draw(&random, &scenario, is_harsh);
    draw_retained_blocks(&random, &scenario);
    draw_early_overwrites(&random, &scenario);
    if (has_hosts(seed)) {
        scenario_hosts_draw(&random, &scenario);
        scenario_hosts_draw_needs(&random, &scenario);
        if (is_harsh)
            draw_culprits(&random, &scenario);
    }
    if (scenario_random_has_programs(seed))
        scenario_programs_draw(&random, &scenario, is_harsh);
    return scenario;
}
