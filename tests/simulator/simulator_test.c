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
    uint64_t spilled_bytes = 0;
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        struct outcome_summary summary = run(scenario_random(seed));
        starvations += summary.starvations;
        spilled_bytes += summary.spilled_bytes;
    }
    ck_assert_uint_gt(starvations, 100); /* so they were cramped enough to mean something */
    ck_assert_uint_gt(spilled_bytes, 100 * GIB);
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
        struct plan *consumer =
            &graph->plans.items[graph_add(graph, &source, 1, 8, 20 * MILLISECOND)];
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
    for (uint32_t worker = 1; worker <= 256; worker++)
        scenario.graphs.items->plans
            .items[graph_add(scenario.graphs.items, &shared, 1, 8, MILLISECOND)]
            .worker = worker;
    struct outcome_summary summary = run(scenario);
    ck_assert_uint_le(summary.most_served, 12);
    ck_assert_uint_le(summary.makespan, 7 * SECOND); /* six rounds, of a little over a second */
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("simulator", TESTS(random_scenarios_end_well, a_seed_decides_everything,
                                       a_wider_reduction_needs_little_more_memory,
                                       sources_do_not_outrun_a_slow_consumer,
                                       a_buffer_for_everyone_spreads_as_a_tree));
}
