/* Hosts are small and tasks often ask for all of one, so that tasks have to wait for each other. */
#include "tests/simulator/scenario_hosts.h"

#include "tests/simulator/random.h"

/* A worker uses only whole pages of its host limit, and with none it runs no CPU tasks. */
#define HOST_PAGE (4 * KIB)

enum {
    MOST_CORES = 8,
    MOST_GIBIBYTES = 4,
    MEMORY_STEPS = 4, /* a task asks for this fraction of a host's RAM, or for a multiple of it */
};

void scenario_hosts_draw(uint64_t *random, struct scenario *scenario)
{
    scenario->host_count = between(random, 1, min_u64(scenario->worker_count, MAX_HOSTS));
    for (size_t i = 0; i < scenario->host_count; i++) {
        scenario->hosts[i].cpus = between(random, 1, MOST_CORES);
        scenario->hosts[i].memory = between(random, 1, MOST_GIBIBYTES) * GIB;
    }
    if (one_in(random, 2))
        scenario->other_model_workers = random_below(random, (uint64_t)1 << scenario->worker_count);
}

void scenario_hosts_draw_amounts(uint64_t *random, const struct host_plan *host, struct plan *plan)
{
    if (one_in(random, 2))
        plan->cpus = between(random, 1, host->cpus);
    if (one_in(random, 3))
        plan->host_memory = between(random, 1, MEMORY_STEPS) * (host->memory / MEMORY_STEPS);
}

/* Draws one of the workers that the plan's other needs allow. */
static size_t draw_worker(uint64_t *random, const struct scenario *scenario,
                          const struct plan *plan)
{
    if (plan->worker)
        return plan->worker - 1;
    size_t index = random_below(random, scenario->worker_count);
    while (scenario_licences_of(scenario, index) < plan->licences)
        index--;
    return index;
}

/* All that a CPU task has in its GPU worker's host memory. */
static uint64_t footprint_of(const struct graph *graph, const struct plan *plan)
{
    return graph_input_bytes(graph, plan) + plan_output_bytes(plan) + size_in_pool(plan->scratch);
}

static void draw_needs(uint64_t *random, const struct scenario *scenario, const struct graph *graph,
                       struct plan *plan)
{
    size_t worker = draw_worker(random, scenario, plan);
    scenario_hosts_draw_amounts(random, scenario_host_of(scenario, worker), plan);

    bool fits = footprint_of(graph, plan) <= scenario->host_limit;
    if (!(fits || scenario->has_oversized_tasks) || !one_in(random, 2))
        return;
    plan->is_cpu_task = true;
    plan->is_oversized = !fits || plan->is_oversized;
}

void scenario_hosts_draw_needs(uint64_t *random, struct scenario *scenario)
{
    if (scenario->host_limit < scenario->memory_limit && !one_in(random, 4))
        scenario->host_limit = scenario->memory_limit * between(random, 1, 2);
    scenario->host_limit = max_u64(round_up(scenario->host_limit, HOST_PAGE), HOST_PAGE);
    vec_each(graph, &scenario->graphs) {
        uint64_t odds = between(random, 1, 4);
        vec_each(plan, &graph->plans)
            if (!plan->is_put && one_in(random, odds))
                draw_needs(random, scenario, graph, plan);
    }
}
