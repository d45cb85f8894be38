/* A quick share of the random scenarios, and what a good schedule looks like in virtual time. */
#include "tests/simulator/scenario.h"
#include "tests/support/main.h"

static struct outcome_summary run(struct scenario scenario)
{
    struct outcome_summary summary = simulate(&scenario);
    scenario_free(&scenario);
    return summary;
}

START_TEST(random_scenarios_end_well)
{
    uint64_t starvations = 0;
    uint64_t inputs_moved = 0;
    uint64_t spilled_bytes = 0;
    uint64_t repeats = 0, restarts = 0, snapshots = 0;
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        struct outcome_summary summary = run(scenario_random(seed));
        starvations += summary.starvations;
        inputs_moved += summary.inputs_moved;
        repeats += summary.repeats;
        restarts += summary.restarts;
        snapshots += summary.snapshots;
        spilled_bytes += summary.spilled_bytes;
    }
    ck_assert_uint_gt(starvations, 100); /* so they were cramped enough to mean something */
    ck_assert_uint_gt(inputs_moved, 10);
    ck_assert_uint_gt(spilled_bytes, 100 * GIB);
    ck_assert(repeats > 100 && restarts > 100 && snapshots > 100);
}
END_TEST

START_TEST(rare_scenarios_end_well)
{
    static const uint64_t seeds[] = {
        2221,  /* an upload waits for memory that a duty is about to free */
        11901, /* a draining worker's data fits nowhere */
        19843, /* a task that needs the whole pool loses its executor */
        29483, /* two restarts, after an upload was released */
    };
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        ck_assert_uint_gt(run(scenario_random(seeds[i])).tasks_run, 0);
}
END_TEST

START_TEST(a_seed_decides_everything)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct outcome_summary first = run(scenario_random(seed));
        struct outcome_summary second = run(scenario_random(seed));
        ck_assert(first.steps == second.steps && first.makespan == second.makespan);
    }
}
END_TEST

static struct outcome_summary map_reduce(uint32_t width, bool pairs_are_far)
{
    struct scenario scenario = scenario_calm(4);
    graph_map_reduce(scenario.graphs.items, width, pairs_are_far, MIB, 10 * MILLISECOND);
    return run(scenario);
}

START_TEST(a_wider_reduction_needs_little_more_memory)
{
    for (int pairs_are_far = 0; pairs_are_far < 2; pairs_are_far++) {
        struct outcome_summary narrow = map_reduce(300, pairs_are_far);
        struct outcome_summary wide = map_reduce(3000, pairs_are_far);
        ck_assert_uint_le(wide.peak_bytes, narrow.peak_bytes * 8 / 5);
        ck_assert_uint_le(wide.peak_bytes, 64 * MIB);
        ck_assert_uint_le(wide.moved_bytes, 6000 * MIB / 6); /* by chance, three in four would */
        ck_assert_uint_le(wide.makespan, 10 * MILLISECOND * 6000 / 4 * 21 / 20);
    }
}
END_TEST

START_TEST(sources_do_not_outrun_a_slow_consumer)
{
    struct scenario scenario = scenario_calm(2);
    scenario.memory_limit = 64 * MIB;
    scenario.disk_limit = 64 * GIB;
    struct graph *graph = scenario.graphs.items;
    for (int i = 0; i < 500; i++) {
        uint32_t source = graph_add(graph, NULL, 0, 2 * MIB, MILLISECOND);
        graph->plans.items[source].worker = 1;
        uint32_t reader = graph_add(graph, &source, 1, 8, 20 * MILLISECOND);
        struct plan *consumer = &graph->plans.items[reader];
        consumer->worker = 2;
        consumer->function = 2;
    }
    struct outcome_summary summary = run(scenario);
    ck_assert_uint_eq(summary.spilled_bytes, 0);
    ck_assert_uint_le(summary.makespan,
                      20 * MILLISECOND * 500 * 102 / 100); /* fetches are hidden */
}
END_TEST

START_TEST(a_buffer_for_everyone_spreads_as_a_tree)
{
    struct scenario scenario = scenario_calm(256);
    uint32_t shared = graph_add(scenario.graphs.items, NULL, 0, 2 * GIB, MILLISECOND);
    for (uint32_t worker = 1; worker <= 256; worker++) {
        uint32_t reader = graph_add(scenario.graphs.items, &shared, 1, 8, MILLISECOND);
        scenario.graphs.items->plans.items[reader].worker = worker;
    }
    struct outcome_summary summary = run(scenario);
    ck_assert_uint_le(summary.most_served, 12);
    ck_assert_uint_le(summary.makespan, 7 * SECOND); /* six rounds, of a little over a second */
}
END_TEST

/* How long a second client waits for one task, which it submits after `delay`. */
static uint64_t wait_beside(struct scenario scenario, uint64_t delay, uint64_t size)
{
    ck_assert(vec_push(&scenario.graphs, (struct graph){.delay = delay}));
    graph_add(&scenario.graphs.items[1], NULL, 0, size, MICROSECOND);
    scenario.graphs.items[1].plans.items->declares_memory = true;
    return run(scenario).longest_wait;
}

START_TEST(a_function_that_turns_slow_does_not_hold_up_others)
{
    struct scenario scenario = scenario_calm(2);
    for (int i = 0; i < 5000; i++)
        graph_add(scenario.graphs.items, NULL, 0, 0, i < 3000 ? MICROSECOND : 10 * MILLISECOND);
    ck_assert_uint_le(wait_beside(scenario, 100 * MILLISECOND, 0), 25 * MILLISECOND);
}
END_TEST

START_TEST(small_tasks_do_not_starve_a_large_one)
{
    struct scenario scenario = scenario_calm(1);
    scenario.memory_limit = 64 * MIB;
    for (int i = 0; i < 5000; i++)
        graph_add(scenario.graphs.items, NULL, 0, 0, 100 * MICROSECOND);
    ck_assert_uint_le(wait_beside(scenario, 100 * MILLISECOND, 50 * MIB), 50 * MILLISECOND);
}
END_TEST

START_TEST(a_long_consumer_holds_back_only_its_own_clients_sources)
{
    struct scenario scenario = scenario_calm(2);
    scenario.memory_limit = 64 * MIB;
    struct graph *graph = scenario.graphs.items;
    uint32_t data = graph_add(graph, NULL, 0, 50 * MIB, MILLISECOND);
    graph_add(graph, &data, 1, 0, 100 * SECOND);
    graph->plans.items[0].worker = 1;
    graph->plans.items[1].worker = 2;
    ck_assert_uint_le(wait_beside(scenario, SECOND, MIB), 5 * MILLISECOND);
}
END_TEST

/* The first client's second task comes due when the other has just started a flood of 10 s. */
START_TEST(time_that_nobody_else_wanted_is_no_debt)
{
    struct scenario scenario = scenario_calm(1);
    graph_add(scenario.graphs.items, NULL, 0, 0, 5 * SECOND);
    graph_add(scenario.graphs.items, NULL, 0, 0, MICROSECOND);
    ck_assert(vec_push(&scenario.graphs, (struct graph){.delay = 4990 * MILLISECOND}));
    for (int i = 0; i < 10000; i++)
        graph_add(&scenario.graphs.items[1], NULL, 0, 0, MILLISECOND);
    ck_assert_uint_le(run(scenario).first_client_done, 5100 * MILLISECOND);
}
END_TEST

START_TEST(a_task_that_outgrows_its_worker_moves_to_a_larger_one)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct scenario scenario = scenario_random(seed);
        scenario.has_small_workers = true;
        scenario.late_worker_count = scenario.worker_deaths = scenario.drains =
            scenario.partitions = scenario.restarts = 0;
        vec_each(graph, &scenario.graphs) {
            graph->delay = SECOND; /* so that the large workers have joined */
            vec_each(plan, &graph->plans) {
                plan->worker = 0;
                plan->is_put &= *plan->sizes <= scenario.memory_limit / 2;
            }
        }
        ck_assert_uint_gt(run(scenario).steps, 0); /* a task that failed would have ended the run */
    }
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("simulator",
                    TESTS(random_scenarios_end_well, rare_scenarios_end_well,
                          a_seed_decides_everything, a_wider_reduction_needs_little_more_memory,
                          sources_do_not_outrun_a_slow_consumer,
                          a_buffer_for_everyone_spreads_as_a_tree,
                          a_function_that_turns_slow_does_not_hold_up_others,
                          small_tasks_do_not_starve_a_large_one,
                          a_long_consumer_holds_back_only_its_own_clients_sources,
                          time_that_nobody_else_wanted_is_no_debt,
                          a_task_that_outgrows_its_worker_moves_to_a_larger_one));
}
