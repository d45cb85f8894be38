/*
 * Runs a quick sample of the random scenarios, in which the simulator's own checks are the test.
 * The other tests measure, in virtual time, how good the schedule is for graphs of known shapes.
 */
#include "tests/simulator/planned_task.h"
#include "tests/simulator/scenario_random.h"
#include "tests/simulator/simulate.h"
#include "tests/support/main.h"

static struct summary run_and_free(struct scenario scenario)
{
    struct summary summary = simulate(&scenario);
    scenario_free(&scenario);
    return summary;
}

/* ---- Random scenarios ---- */

START_TEST(random_scenarios_end_well)
{
    struct summary total = {0};
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        struct summary summary = run_and_free(scenario_random(seed));
        total.starvations += summary.starvations;
        total.inputs_moved += summary.inputs_moved;
        total.spilled_bytes += summary.spilled_bytes;
        total.out_of_memory_runs += summary.out_of_memory_runs;
        total.failed_starts += summary.failed_starts;
        total.trims += summary.trims;
        total.gpus_lent += summary.gpus_lent;
        total.host_blocks += summary.host_blocks;
        total.repeats += summary.repeats;
        total.restarts += summary.restarts;
        total.snapshots += summary.snapshots;
        total.cpu_tasks += summary.cpu_tasks;
        total.full_hosts += summary.full_hosts;
        total.judged_waits += summary.judged_waits;
        total.killed_workers += summary.killed_workers;
        total.calls += summary.calls;
        total.suspensions += summary.suspensions;
        total.actor_restarts += summary.actor_restarts;
        total.waits += summary.waits;
        total.orphanings += summary.orphanings;
        total.ranks += summary.ranks;
    }

    /* Passing means something only if the scenarios were short of things, and had faults. */
    ck_assert_uint_gt(total.starvations, 100);
    ck_assert_uint_gt(total.inputs_moved, 10);
    ck_assert_uint_gt(total.spilled_bytes, 100 * GIB);
    ck_assert_uint_gt(total.out_of_memory_runs, 1000);
    ck_assert_uint_gt(total.failed_starts, 100);
    ck_assert_uint_gt(total.trims, 1000);
    ck_assert_uint_gt(total.gpus_lent, 500);
    ck_assert_uint_gt(total.host_blocks, 1000);
    ck_assert_uint_gt(total.repeats, 100);
    ck_assert_uint_gt(total.restarts, 100);
    ck_assert_uint_gt(total.snapshots, 100);
    ck_assert_uint_gt(total.cpu_tasks, 1000);
    ck_assert_uint_gt(total.full_hosts, 1000);
    ck_assert_uint_gt(total.judged_waits, 10000);
    ck_assert_uint_gt(total.killed_workers, 0);
    ck_assert_uint_gt(total.calls, 1000);
    ck_assert_uint_gt(total.suspensions, 50);
    ck_assert_uint_gt(total.actor_restarts, 0);
    ck_assert_uint_gt(total.waits, 200);
    ck_assert_uint_gt(total.orphanings, 5);
    ck_assert_uint_gt(total.ranks, 500);
}
END_TEST

START_TEST(rare_scenarios_end_well)
{
    static const uint64_t seeds[] = {
        1349,   /* the scheduler stops an actor, and restarts before the journal knows of that */
        1569,   /* two attempts overtake one that has pinned an input */
        2000,   /* a task that needs nearly the whole pool loses its executor */
        2068,   /* a draining worker's data fits nowhere */
        4476,   /* the pool wants the memory of an executor that is about to be used */
        6894,   /* the first task of a queue is withheld from a worker, and the second is not */
        10256,  /* an upload waits for memory that an attempt is about to free */
        11987,  /* a call has run, and its client comes back late to submit it again */
        16379,  /* a task's two outputs are lost, and an earlier task has failed when run again */
        22246,  /* a task holds a licence while a restarted scheduler revokes it */
        26392,  /* an executor finds no room to start, just before the GPU becomes empty */
        27699,  /* a call allocates in a new slab while its actor is being stopped */
        35155,  /* two tasks of one executor call an actor, and one waits for the other */
        41488,  /* a task that overwrites its input lacks pool memory and other memory by turns */
        70784,  /* the scheduler restarts three times */
        72333,  /* a group succeeds before the journal has it, and its client comes back late */
        334171, /* a worker reports a result again, which the scheduler before has dropped */
        402667, /* a group has just succeeded when the scheduler and a rank's worker are lost */
        497995, /* two tasks take each other's reservations, and move them, within one turn */
        700915, /* a task attaches to an actor while a recovery has yet to find it constructed */
        956501, /* a fetch fails twice, and waits ten seconds for memory in between */
        989403, /* a call needs memory while a failed fetch keeps the pool in quarantine */
    };
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        ck_assert_uint_gt(run_and_free(scenario_random(seeds[i])).tasks_run, 0);
}
END_TEST

START_TEST(a_seed_decides_everything)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct summary first = run_and_free(scenario_random(seed));
        struct summary second = run_and_free(scenario_random(seed));
        ck_assert_uint_eq(first.steps, second.steps);
        ck_assert_uint_eq(first.makespan, second.makespan);
    }
}
END_TEST

/* ---- Memory and transfers ---- */

static struct summary run_map_reduce(uint32_t width, enum pairing pairing)
{
    struct scenario scenario = scenario_calm(4);
    graph_add_map_reduce(scenario.graphs.items, width, pairing, MIB, 10 * MILLISECOND);
    return run_and_free(scenario);
}

START_TEST(a_wider_reduction_needs_little_more_memory)
{
    for (enum pairing pairing = PAIR_NEIGHBOURS; pairing <= PAIR_FAR_APART; pairing++) {
        struct summary narrow = run_map_reduce(300, pairing);
        struct summary wide = run_map_reduce(3000, pairing);
        ck_assert_uint_le(wide.peak_bytes, narrow.peak_bytes * 8 / 5);
        ck_assert_uint_le(wide.peak_bytes, 64 * MIB);

        /* Random placement would move three in four of the 6,000 outputs. */
        ck_assert_uint_le(wide.moved_bytes, 6000 * MIB / 6);
        uint64_t ideal_makespan = 6000 * (10 * MILLISECOND) / 4;
        ck_assert_uint_le(wide.makespan, ideal_makespan * 105 / 100);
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
    struct summary summary = run_and_free(scenario);
    ck_assert_uint_eq(summary.spilled_bytes, 0);

    /* The consumer hardly ever waits, because its fetches overlap with its work. */
    uint64_t consumer_time = 500 * (20 * MILLISECOND);
    ck_assert_uint_le(summary.makespan, consumer_time * 102 / 100);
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
    struct summary summary = run_and_free(scenario);
    ck_assert_uint_le(summary.most_served, 12);
    ck_assert_uint_le(summary.makespan, 7 * SECOND); /* six rounds, each of just over a second */
}
END_TEST

/* ---- Fairness between clients ---- */

/*
 * Runs the scenario with a second client, which after `delay` submits one short task with an output
 * of `size` bytes. Returns how long that client waits for its result.
 */
static uint64_t second_client_wait(struct scenario scenario, uint64_t delay, uint64_t size)
{
    ck_assert(vec_push(&scenario.graphs, (struct graph){.delay = delay}));
    graph_add(&scenario.graphs.items[1], NULL, 0, size, MICROSECOND);
    scenario.graphs.items[1].plans.items->declares_memory = true;
    return run_and_free(scenario).delayed_client_wait;
}

START_TEST(a_function_that_turns_slow_does_not_hold_up_others)
{
    struct scenario scenario = scenario_calm(2);
    for (int i = 0; i < 5000; i++)
        graph_add(scenario.graphs.items, NULL, 0, 0, i < 3000 ? MICROSECOND : 10 * MILLISECOND);
    ck_assert_uint_le(second_client_wait(scenario, 100 * MILLISECOND, 0), 25 * MILLISECOND);
}
END_TEST

START_TEST(small_tasks_do_not_starve_a_large_one)
{
    struct scenario scenario = scenario_calm(1);
    scenario.memory_limit = 64 * MIB;
    for (int i = 0; i < 5000; i++)
        graph_add(scenario.graphs.items, NULL, 0, 0, 100 * MICROSECOND);
    ck_assert_uint_le(second_client_wait(scenario, 100 * MILLISECOND, 50 * MIB), 50 * MILLISECOND);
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
    ck_assert_uint_le(second_client_wait(scenario, SECOND, MIB), 5 * MILLISECOND);
}
END_TEST

/*
 * The first client has the worker to itself for 5 s. Just before its second task can start, another
 * client submits 10 s of tasks. The first client must not have to wait until the other catches up.
 */
START_TEST(time_that_nobody_else_wanted_does_not_count_against_a_client)
{
    struct scenario scenario = scenario_calm(1);
    graph_add(scenario.graphs.items, NULL, 0, 0, 5 * SECOND);
    graph_add(scenario.graphs.items, NULL, 0, 0, MICROSECOND);
    ck_assert(vec_push(&scenario.graphs, (struct graph){.delay = 4990 * MILLISECOND}));
    for (int i = 0; i < 10000; i++)
        graph_add(&scenario.graphs.items[1], NULL, 0, 0, MILLISECOND);
    ck_assert_uint_le(run_and_free(scenario).first_client_done, 5100 * MILLISECOND);
}
END_TEST

/* ---- Workers of different sizes ---- */

START_TEST(a_task_that_outgrows_its_worker_moves_to_a_larger_one)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        if (scenario_random_has_loads(seed) || scenario_random_has_programs(seed))
            continue;
        struct scenario scenario = scenario_random(seed);
        scenario.has_small_workers = true;

        /* A large worker must always be there to move to. */
        scenario.late_worker_count = 0;
        scenario.worker_deaths = 0;
        scenario.drains = 0;
        scenario.partitions = 0;
        scenario.restarts = 0;
        vec_each(graph, &scenario.graphs) {
            graph->delay = SECOND; /* so that the large workers have joined */
            vec_each(plan, &graph->plans) {
                plan->worker = 0;
                plan->kills_worker = false;
                plan->cpus = 0;
                plan->host_memory = 0;
                if (plan->is_host_object[0]) /* only Python makes those */
                    plan->function = PYTHON_FUNCTION;
                if (plan->sizes[0] > scenario.memory_limit / 2)
                    plan->is_put = false; /* too large for a small worker, so it becomes a task */
            }
        }

        /* The simulation itself fails if a task runs out of memory without cause. */
        ck_assert_uint_gt(run_and_free(scenario).steps, 0);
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
                          time_that_nobody_else_wanted_does_not_count_against_a_client,
                          a_task_that_outgrows_its_worker_moves_to_a_larger_one));
}
