/*
 * Random kills, freezes and partitions among four hosts, while a client and a job keep working.
 * TEST_FAULTS says how many, and TEST_SEED which.
 */
#include "tests/support/cluster.h"
#include "tests/support/hosts.h"
#include "tests/support/shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WORKER_COUNT = 3,
    CHAINS_PER_FAULT = 6,
    LIVE_CHAINS = 5 * CHAINS_PER_FAULT,
    LONGEST_FAULT_MS = 1500, /* half of them are noticed, and the rest only disturb */
    RETRIES = 1000,          /* a task is charged when its executor is killed */
};

static const char *const hosts[] = {"one", "two", "head", "laptop"};
static const char *const names[WORKER_COUNT] = {"w0", "w1", "w2"};
static uint64_t random_state;

static uint64_t any_below(uint64_t limit)
{
    return random_below(&random_state, limit);
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* ---- Faults ---- */

/* The victims are the workers, then the scheduler, and then, for a partition, the client. */
static struct fault {
    enum fault_kind {
        HEALED,
        KILLED,
        FROZEN,
        CUT_OFF,
        EXECUTORS_KILLED
    } kind;
    size_t victim;
} faults[2];

static struct process **process_of(size_t victim)
{
    return victim < WORKER_COUNT ? &workers[victim] : &scheduler;
}

static void start_daemon(size_t victim)
{
    if (victim < WORKER_COUNT)
        workers[victim] =
            process_start(names[victim], ON_HOST(hosts[victim % 2], "bin/treadle-worker"),
                          ARGS("--name", names[victim]));
    else
        scheduler = process_start("scheduler", ON_HOST("head", "bin/treadle-scheduler"),
                                  ARGS("--listen", "192.0.2.1:7000"));
}

static void plug(size_t victim, const char *how)
{
    char script[128];
    snprintf(script, sizeof script, "ip -n switch link set to-%s %s",
             hosts[victim < WORKER_COUNT ? victim % 2 : victim - 1], how);
    expect(0, script);
}

static void kill_executors(const struct process *worker)
{
    char script[128];
    snprintf(script, sizeof script, "pkill -KILL --parent %d --full treadle-executor || true",
             worker->pid);
    expect(0, script);
}

static struct fault inflict(void)
{
    struct fault fault = {KILLED + any_below(4)};
    do
        fault.victim =
            any_below(WORKER_COUNT + (fault.kind != EXECUTORS_KILLED) + (fault.kind == CUT_OFF));
    while ((faults[0].kind && faults[0].victim == fault.victim) ||
           (faults[1].kind && faults[1].victim == fault.victim));

    if (fault.kind == KILLED)
        ck_assert_int_eq(process_stop(*process_of(fault.victim), SIGKILL), 128 + SIGKILL);
    else if (fault.kind == FROZEN)
        process_freeze(*process_of(fault.victim));
    else if (fault.kind == CUT_OFF)
        plug(fault.victim, "nomaster");
    else
        kill_executors(workers[fault.victim]);
    return fault;
}

static void heal(struct fault *fault)
{
    if (fault->kind == KILLED)
        start_daemon(fault->victim);
    else if (fault->kind == FROZEN)
        process_thaw(*process_of(fault->victim));
    else if (fault->kind == CUT_OFF)
        plug(fault->victim, "master switch");
    fault->kind = HEALED;
}

/* ---- Work ---- */

/* A pattern that is inverted again and again, from worker to worker, with only the end kept. */
static struct chain {
    treadle_future *end;
    uint64_t size, seed;
} chains[LIVE_CHAINS];

static const char *any_worker(void)
{
    return any_below(2) ? names[any_below(WORKER_COUNT)] : NULL;
}

static void extend(struct chain *chain)
{
    if (!chain->end) {
        *chain = (struct chain){.size = 1 + any_below(4 * MIB >> any_below(14)),
                                .seed = any_below(1 << 20)};
        chain->end = submit(
            "fill", WITH_ARGS(TREADLE_INT("size", chain->size), TREADLE_INT("seed", chain->seed)),
            .retries = RETRIES);
    }
    for (uint64_t steps = 2 + 2 * any_below(8); steps > 0; steps--) {
        treadle_future *previous = chain->end;
        chain->end =
            submit("invert", WITH_INPUTS(previous), .worker = any_worker(), .retries = RETRIES);
        treadle_release(client, previous);
    }
}

static void check_chains(void)
{
    for (struct chain *chain = chains; chain < chains + LIVE_CHAINS; chain++) {
        if (chain->end)
            assert_pattern(chain->end, chain->size, chain->seed);
        if (any_below(2)) {
            treadle_release(client, chain->end);
            chain->end = NULL;
        }
    }
}

static void start_job(uint64_t step_count)
{
    char job[256];
    snprintf(job, sizeof job,
             "tasks: [{name: step, for_each: {i: 1..%lu}, share: 0.25, resources: {slot: 1},\n"
             "         run: 'sleep 0.5; echo $i >done-$i'}]",
             step_count);
    write_file("job.yaml", job);
    expect(0, "treadle submit job.yaml");
}

START_TEST(results_are_right_and_nothing_leaks)
{
    uint64_t fault_count = number_from("TEST_FAULTS", 12);
    random_state = number_from("TEST_SEED", 1);
    setenv("TREADLE_HEARTBEAT_TIMEOUT", "1s", true);
    setenv("TREADLE_WORKER_GRACE", "500ms", true);
    setenv("TREADLE_CLIENT_GRACE", "1m", true);
    setenv("TREADLE_RECONNECT_TIMEOUT", "1m", true);
    setenv("TREADLE_RESOURCES", "slot=1", true);
    make_hosts();
    for (size_t daemon = 0; daemon <= WORKER_COUNT; daemon++)
        start_daemon(daemon);
    enter_host("laptop");
    connect_client(WORKER_COUNT);
    start_job(fault_count);

    for (uint64_t i = 1; i <= fault_count; i++) {
        for (int j = 0; j < CHAINS_PER_FAULT; j++)
            extend(&chains[any_below(LIVE_CHAINS)]);
        usleep(any_below(20000)); /* so that it strikes at any stage of that work */
        heal(&faults[i % 2]);
        faults[i % 2] = inflict();
        usleep(any_below(LONGEST_FAULT_MS) * 1000);
        if (i % 10 == 0 || i == fault_count) {
            heal(&faults[0]);
            heal(&faults[1]);
            check_chains();
        }
    }
    ck_assert_uint_eq(
        strtoull(expect(0, "treadle wait 1 &>wait.log && cat done-* | wc -l"), NULL, 10),
        fault_count);
    eventually(cluster_now()->worker_count == WORKER_COUNT);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("chaos");
    const TTest *const *tests = TESTS(results_are_right_and_nothing_leaks);
    if (can_make_hosts())
        add_cluster_tests(suite, tests);
    else
        skip_tests("it needs network namespaces and iproute2", tests);
    return suite;
}
