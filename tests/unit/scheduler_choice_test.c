/* Tests which task a worker gets next: fair shares, jobs' priorities, and many different needs. */
#include "scheduler/core/policy/choice.h"
#include "tests/unit/scheduler_hosts_rig.h"

#define TEXTS(...) \
    ((struct texts){(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))})

enum {
    OTHER = W3, /* a second client */
    MANY = 10 * LOOKAHEAD
};

static uint64_t other_id; /* the highest that OTHER has used */

static void add_other_client(void)
{
    struct code_hash hash = code_hash_of(PLUGIN_CODE);
    require(deliver_arrival(OTHER, PROGRAM_CLIENT, "other"));
    other_id = id_for(OTHER, 1);
    FROM(OTHER, function, .id = other_id, .hash = code_hash_span(&hash));
}

static uint64_t submit_for_other(struct span needs)
{
    FROM(OTHER, submit, .task = ++other_id, .function = id_for(OTHER, 1), .output_count = 1,
         .needs = needs);
    return other_id;
}

static uint64_t job_count;

/* Starts a job of so many steps, and returns the id of its client, which owns their tasks. */
static uint64_t start_job(size_t step_count, int32_t priority)
{
    FROM(CLIENT, job_spec, .name = "job", .priority = (uint32_t)priority);
    FROM(CLIENT, stage, .name = "f", .function = plain_function, .output_count = 1);
    for (size_t i = 0; i < step_count; i++)
        FROM(CLIENT, step, .label = "");
    FROM(CLIENT, start_job, .request = take_id());
    return SESSION_ID_LIMIT + ++job_count;
}

static void start(void)
{
    start_scheduler();
    job_count = 0;
}

static struct msg_assign take_next(uint64_t worker)
{
    end_turn();
    return *TAKE(&mail[worker], assign);
}

static void run_for(uint64_t worker, struct msg_assign assign, uint64_t duration)
{
    now += duration;
    finish_attempt(worker, assign.attempt, 0, duration);
}

/* Runs the worker's next task, and returns its id. */
static uint64_t run_next(uint64_t worker, uint64_t duration)
{
    struct msg_assign assign = take_next(worker);
    run_for(worker, assign, duration);
    return assign.task;
}

/* ---- Fair shares ---- */

/*
 * Runs a long job beside `loop_count` loops, each of which starts a job of one step when its last
 * has ended. Returns the long job's part of the worker's time, in percent.
 */
static uint64_t share_beside_loops(uint64_t long_step, size_t loop_count, uint64_t short_step)
{
    add_cpu_worker(W0);
    uint64_t long_job = start_job(2000, 0);
    run_next(W0, long_step);
    for (size_t i = 0; i < loop_count; i++)
        start_job(1, 0);

    uint64_t start = now, long_time = 0;
    for (int i = 0; i < 1000; i++) {
        struct msg_assign assign = take_next(W0);
        bool is_long = owner_of_id(assign.task) == long_job;
        run_for(W0, assign, is_long ? long_step : short_step);
        if (is_long)
            long_time += long_step;
        else
            start_job(1, 0);
    }
    return 100 * long_time / (now - start);
}

static void assert_near(uint64_t percent, uint64_t expected)
{
    ck_assert_uint_ge(percent, expected - 2);
    ck_assert_uint_le(percent, expected + 2);
}

START_TEST(a_run_of_short_jobs_leaves_a_long_one_its_share)
{
    assert_near(share_beside_loops(100 * MILLISECOND, 2, 300 * MILLISECOND), 33);
}
END_TEST

START_TEST(a_long_job_leaves_a_run_of_short_ones_their_share)
{
    assert_near(share_beside_loops(2 * SECOND, 3, 100 * MILLISECOND), 25);
}
END_TEST

START_TEST(jobs_and_steps_of_an_hour_take_turns)
{
    assert_near(share_beside_loops(3600 * SECOND, 1, 3600 * SECOND), 50);
}
END_TEST

START_TEST(a_new_job_waits_only_briefly_for_one_that_is_owed_much)
{
    add_cpu_worker(W0);
    start_job(1, 0);
    uint64_t sweep = start_job(5000, 0);
    ck_assert_uint_ne(owner_of_id(run_next(W0, 3600 * SECOND)), sweep);

    start_job(1, 0);
    uint64_t start = now;
    while (owner_of_id(run_next(W0, SECOND)) == sweep)
        ck_assert_uint_le(now - start, 12 * SECOND);
    ck_assert_uint_ge(now - start, 10 * SECOND);
}
END_TEST

START_TEST(a_task_counts_against_its_client_while_it_runs)
{
    add_cpu_worker(W0);
    uint64_t slow = start_job(10, 0);
    ck_assert_uint_eq(owner_of_id(take_next(W0).task), slow);
    uint64_t quick = start_job(100, 0);
    end_turn();
    now += SECOND;
    add_cpu_worker(W1);
    for (int i = 0; i < 50; i++)
        ck_assert_uint_eq(owner_of_id(run_next(W1, SECOND)), quick);
}
END_TEST

START_TEST(a_task_that_crashes_is_charged_for_its_time)
{
    add_cpu_worker(W0);
    add_other_client();
    for (int i = 0; i < 20; i++) {
        SUBMIT(.retries = 1);
        submit_for_other((struct span){0});
    }
    size_t own_count = 0;
    for (int i = 0; i < 20; i++) {
        struct msg_assign assign = take_next(W0);
        if (owner_of_id(assign.task) == OTHER) {
            run_for(W0, assign, SECOND);
            continue;
        }
        now += SECOND;
        FROM(W0, ended, .attempt = assign.attempt, .status = TREADLE_FAILED);
        own_count++;
    }
    ck_assert_uint_le(own_count, 11);
}
END_TEST

START_TEST(time_on_cores_does_not_count_against_a_turn_on_the_gpu)
{
    ADD_GPU(W0, .cpus = 1);
    add_other_client();
    submit_for_other(NEEDS(.workers = TEXTS("absent"))); /* so that there is a contest */
    SUBMIT(.needs = ON_CPU());
    run_next(W0, 3600 * SECOND);

    for (int i = 0; i < 20; i++) {
        SUBMIT();
        submit_for_other((struct span){0});
    }
    size_t own_count = 0;
    for (int i = 0; i < 20; i++)
        own_count += owner_of_id(run_next(W0, SECOND)) == CLIENT;
    ck_assert_uint_eq(own_count, 10);
}
END_TEST

START_TEST(a_cpu_task_is_charged_for_its_cores)
{
    ADD_GPU(W0);
    add_other_client();
    for (int i = 0; i < 100; i++) {
        SUBMIT(.needs = ON_CPU(.cpus = HOST_CORES));
        submit_for_other(ON_CPU(.cpus = HOST_CORES - 1));
    }
    size_t own_count = 0;
    for (int i = 0; i < 70; i++)
        own_count += owner_of_id(run_next(W0, SECOND)) == CLIENT;
    ck_assert_uint_eq(own_count, 30);
}
END_TEST

/* ---- Jobs' priorities ---- */

START_TEST(jobs_go_by_priority_and_then_take_turns)
{
    uint64_t low = start_job(1, -1), first = start_job(2, 0), second = start_job(2, 0);
    uint64_t high = start_job(2, 100);
    add_cpu_worker(W0);
    const uint64_t order[] = {high, high, first, second, first, second, low};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        ck_assert_uint_eq(owner_of_id(run_next(W0, SECOND)), order[i]);
}
END_TEST

START_TEST(a_program_ranks_as_a_job_of_priority_0)
{
    uint64_t low = start_job(1, -1);
    SUBMIT(.priority = 1000);
    uint64_t high = start_job(1, 1);
    add_cpu_worker(W0);
    const uint64_t order[] = {high, CLIENT, low};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        ck_assert_uint_eq(owner_of_id(run_next(W0, SECOND)), order[i]);
}
END_TEST

/* ---- Many different needs ---- */

static struct span seats(uint64_t amount)
{
    return NEEDS(.resources = TEXTS("seats"), .amounts = NUMBERS(amount));
}

static void add_worker_with_seats(uint64_t worker, uint64_t amount)
{
    ADD_CPU(worker, .host = worker_name(worker), .resources = TEXTS("seats"),
            .amounts = NUMBERS(amount));
}

START_TEST(tasks_with_different_needs_go_by_priority_and_then_by_age)
{
    uint64_t seed = 1, first = last_id + 1, priorities[MANY];
    for (size_t i = 0; i < MANY; i++) {
        priorities[i] = random_below(&seed, 3);
        struct span needs = random_below(&seed, 2)
                                ? seats(1 + i)
                                : NEEDS(.workers = TEXTS("w0", "w1"), .host_memory = i);
        SUBMIT(.needs = needs, .priority = priorities[i]);
    }
    add_worker_with_seats(W0, MANY);
    for (uint64_t priority = 3; priority-- > 0;)
        for (size_t i = 0; i < MANY; i++)
            if (priorities[i] == priority)
                ck_assert_uint_eq(run_next(W0, SECOND), first + i);
}
END_TEST

START_TEST(tasks_that_a_worker_could_never_run_hide_none_from_it)
{
    add_worker_with_seats(W0, 1);
    add_worker_with_seats(W1, 1000);
    for (size_t i = 0; i < MANY; i++) {
        SUBMIT(.needs = seats(600 + i));
        SUBMIT(.needs = NEEDS(.host_memory = HOST_RAM + 1 + i));
        SUBMIT(.needs = NEEDS(.cpus = HOST_CORES + 1 + i));
    }
    ck_assert_uint_eq(count_assigned(W1), 1);
    const struct msg_needs modest[] = {
        {.resources = TEXTS("seats"), .amounts = NUMBERS(1)}, {.host_memory = 1}, {.cpus = 1}};
    for (size_t i = 0; i < COUNT_OF(modest); i++) {
        uint64_t task = SUBMIT(.needs = encode_needs(modest[i]));
        ck_assert_uint_eq(run_next(W0, SECOND), task);
    }
}
END_TEST

START_TEST(tasks_that_wait_for_a_resource_hide_none_that_do_without)
{
    ADD_CPU(W0, .default_share = WHOLE_SHARE / 2, .resources = TEXTS("seats"),
            .amounts = NUMBERS(1000));
    for (size_t i = 0; i < MANY; i++)
        SUBMIT(.needs = seats(600 + i));
    take_next(W0);
    uint64_t task = SUBMIT();
    expect_assignment(W0, task);
}
END_TEST

START_TEST(a_worker_that_joins_finds_the_few_tasks_that_it_can_run)
{
    add_worker_with_seats(W0, 1);
    for (size_t i = 0; i < MANY; i++)
        SUBMIT(.needs = seats(100 + i));
    uint64_t modest = SUBMIT(.needs = seats(50));
    uint64_t named = SUBMIT(.needs = NEEDS(.workers = TEXTS("absent", "w1")));
    assert_nothing_assigned();

    add_worker_with_seats(W1, 50);
    ck_assert_uint_eq(run_next(W1, SECOND), modest);
    ck_assert_uint_eq(run_next(W1, SECOND), named);
    assert_nothing_assigned();
}
END_TEST

/* More workers have passed over a task than are woken at once for every new one. */
START_TEST(workers_that_took_nothing_all_see_a_new_task_in_time)
{
    const uint64_t first = W0, last = PEER_LIMIT - 1;
    for (uint64_t worker = first; worker <= last; worker++) {
        add_worker_with(worker, (struct msg_join){.default_share = WHOLE_SHARE / 2});
        expect_assignment(worker, SUBMIT(.needs = only_on(worker)));
    }
    for (int round = 0; round < 2; round++) {
        uint64_t whole = SUBMIT(.needs = NEEDS(.share = WHOLE_SHARE), .runs_once = true);
        end_turn();
        FROM(CLIENT, cancel, .buffer = whole);
        end_turn();
    }

    for (uint64_t worker = first; worker <= last; worker++)
        SUBMIT(.runs_once = true);
    end_turn();
    ck_assert_uint_le(scheduler_deadline(scheduler), now + 50 * MILLISECOND);
    now += 50 * MILLISECOND;
    for (uint64_t worker = first; worker <= last; worker++)
        ck_assert_uint_eq(count_assigned(worker), 1);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_choice");
    add_tests(suite, "scheduler_choice", start, stop_scheduler,
              TESTS(a_run_of_short_jobs_leaves_a_long_one_its_share,
                    a_long_job_leaves_a_run_of_short_ones_their_share,
                    jobs_and_steps_of_an_hour_take_turns,
                    a_new_job_waits_only_briefly_for_one_that_is_owed_much,
                    a_task_counts_against_its_client_while_it_runs,
                    a_task_that_crashes_is_charged_for_its_time,
                    time_on_cores_does_not_count_against_a_turn_on_the_gpu,
                    a_cpu_task_is_charged_for_its_cores, jobs_go_by_priority_and_then_take_turns,
                    a_program_ranks_as_a_job_of_priority_0,
                    tasks_with_different_needs_go_by_priority_and_then_by_age,
                    tasks_that_a_worker_could_never_run_hide_none_from_it,
                    tasks_that_wait_for_a_resource_hide_none_that_do_without,
                    a_worker_that_joins_finds_the_few_tasks_that_it_can_run,
                    workers_that_took_nothing_all_see_a_new_task_in_time));
    return suite;
}
