/*
 * Kills, freezes and cuts off random peers on four hosts, while a client and a job keep working.
 * TEST_FAULTS sets the number of faults, and TEST_SEED chooses them.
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
    LONGEST_FAULT_MS = 1500, /* a short fault only disturbs, and a long one is noticed */
    RETRIES = 1000,          /* a task uses up a retry when its executor is killed */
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

/* The faults in progress. A victim is a worker's index, or one of the two numbers below. */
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

enum {
    SCHEDULER_VICTIM = WORKER_COUNT,
    CLIENT_VICTIM
};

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

/* Cuts the victim's host off with "nomaster", or joins it again with "master switch". */
static void set_port(size_t victim, const char *how)
{
    const char *host = victim < WORKER_COUNT ? hosts[victim % 2] : hosts[victim - 1];
    char script[128];
    snprintf(script, sizeof script, "ip -n switch link set to-%s %s", host, how);
    expect(0, script);
}

static void kill_executors(const struct process *worker)
{
    char script[128];
    snprintf(script, sizeof script, "pkill -KILL --parent %d --full treadle-executor || true",
             worker->pid);
    expect(0, script);
}

/* Only workers have executors, and the client, which is this process, can only be cut off. */
static size_t count_possible_victims(enum fault_kind kind)
{
    if (kind == EXECUTORS_KILLED)
        return WORKER_COUNT;
    return kind == CUT_OFF ? CLIENT_VICTIM + 1 : SCHEDULER_VICTIM + 1;
}

static bool has_fault(size_t victim)
{
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (faults[i].kind != HEALED && faults[i].victim == victim)
            return true;
    return false;
}

/* Starts a random fault, on a victim that does not have one already. */
static struct fault start_fault(void)
{
    struct fault fault = {.kind = KILLED + any_below(4)};
    do
        fault.victim = any_below(count_possible_victims(fault.kind));
    while (has_fault(fault.victim));

    if (fault.kind == KILLED)
        ck_assert_int_eq(process_stop(*process_of(fault.victim), SIGKILL), 128 + SIGKILL);
    else if (fault.kind == FROZEN)
        process_freeze(*process_of(fault.victim));
    else if (fault.kind == CUT_OFF)
        set_port(fault.victim, "nomaster");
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
        set_port(fault->victim, "master switch");
    fault->kind = HEALED;
}

/* ---- Work ---- */

/* A chain of tasks that invert a pattern an even number of times. Only its last future is kept. */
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

/* Checks the end of every chain, and drops about half of the chains. */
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
    setenv("TREADLE_WORKER_LOSS_LIMIT", "1000", true);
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
        usleep(any_below(20000)); /* so that the fault may come at any point in that work */
        heal(&faults[i % 2]);
        faults[i % 2] = start_fault();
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
