/*
 * leaks PLUGIN ROUNDS
 *
 * Looks for leaks, by comparing the resident memory of the daemons and executors after a warm-up
 * with that after ROUNDS more rounds. In a round, one client that stays connected runs 10,000
 * tasks, and a new client connects, runs one task and leaves.
 */
#include "bench/processes.h"
#include "bench/tree.h"

#include <stdbool.h>

enum {
    WARM_UP_ROUNDS = 40,
    TASKS_IN_ROUND = 10000,
    UCX_PERIOD = 20,    /* one new client in this many uses UCX, which is slow to start */
    POOLED_PERIOD = 10, /* one round in this many has values too large for messages */
    POOLED_SIZE = 2048,
    UPLOAD_WORDS = 8192,
    PROCESS_LIMIT = 32,
    TRIM_SECONDS = 4 /* after this long, idle daemons have trimmed their heaps */
};

/* The memory of each of the cluster's processes at one moment. */
struct census {
    size_t count;
    struct process {
        const char *role;
        pid_t pid;
        double resident, anonymous; /* in bytes */
    } processes[PROCESS_LIMIT];
};

/* ---- The work ---- */

/* Connects, uploads a buffer, runs one task on it, and disconnects. */
static void run_brief_client(const char *plugin, const char *transport, int64_t number)
{
    static int64_t words[UPLOAD_WORDS];
    for (size_t i = 0; i < UPLOAD_WORDS; i++)
        words[i] = number;
    treadle_client *client;
    treadle_future *upload, *sum;
    treadle_arg plus = TREADLE_INT("plus", 1);
    check(treadle_connect(&TREADLE_OPTIONS(.transport = transport), &client));
    check(treadle_put(client, words, sizeof words, &upload));
    check(treadle_submit(client,
                         &TREADLE_TASK(.fn = load(client, plugin, "add"), .inputs = &upload,
                                       .input_count = 1, .args = &plus, .arg_count = 1),
                         &sum));
    expect_words(client, sum, sizeof words, number + 1);
    /* The upload has not been released, so the cluster has to clean it up. */
    treadle_disconnect(client);
}

static void run_rounds(treadle_client *client, const char *plugin, const treadle_function *add,
                       size_t rounds, const char *label)
{
    size_t ucx_count = 0;
    double start = seconds_now();
    for (size_t round = 0; round < rounds; round++) {
        struct tree tree = {.add = add,
                            .leaf_count = TASKS_IN_ROUND / 2,
                            .value_size = round % POOLED_PERIOD ? sizeof(int64_t) : POOLED_SIZE};
        treadle_future *root = tree_submit(client, tree);
        bool uses_ucx = round % UCX_PERIOD == 0;
        if (uses_ucx)
            ucx_count++;
        run_brief_client(plugin, uses_ucx ? "ucx" : "tcp", (int64_t)round);
        expect_words(client, root, tree.value_size, sum_below(tree.leaf_count));
    }
    printf("%s: %zu tasks and %zu connections (%zu over TCP, %zu over UCX) in %.0f s\n", label,
           rounds * TASKS_IN_ROUND, rounds, rounds - ucx_count, ucx_count, seconds_now() - start);
    fflush(stdout);
}

/* ---- Measuring ---- */

static void expect_empty(treadle_client *client)
{
    treadle_cluster *cluster;
    check(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    uint64_t buffers = cluster->buffer_count;
    for (size_t i = 0; i < cluster->worker_count; i++)
        buffers += cluster->workers[i]->buffer_count;
    if (cluster->task_count || buffers)
        errx(EXIT_FAILURE, "%lu tasks and %lu buffers are left", cluster->task_count, buffers);
    treadle_cluster_free(cluster);
}

static void census_add(struct census *census, const char *role, pid_t pid)
{
    if (census->count == PROCESS_LIMIT)
        errx(EXIT_FAILURE, "the cluster has over %d processes", PROCESS_LIMIT);
    census->processes[census->count++] =
        (struct process){.role = role,
                         .pid = pid,
                         .resident = status_bytes(pid, "VmRSS:"),
                         .anonymous = status_bytes(pid, "RssAnon:")};
}

static struct census take_census(treadle_client *client)
{
    sleep_for(TRIM_SECONDS);
    struct census census = {0};
    pid_t workers[PROCESS_LIMIT], executors[PROCESS_LIMIT];
    census_add(&census, "scheduler", find_scheduler());
    size_t worker_count = find_children(getppid(), "treadle-worker", workers, PROCESS_LIMIT);
    for (size_t i = 0; i < worker_count; i++) {
        census_add(&census, "worker", workers[i]);
        size_t executor_count = find_children(workers[i], "treadle-exec", executors, PROCESS_LIMIT);
        for (size_t j = 0; j < executor_count; j++)
            census_add(&census, "executor", executors[j]);
    }
    expect_empty(client);
    return census;
}

/* A process that started after the warm-up shows zeros in the "warm" columns. */
static void print_comparison(const struct census *before, const struct census *after)
{
    printf("%-10s %28s %28s\n", "MB", "resident: warm, at the end", "anonymous: warm, at the end");
    for (size_t i = 0; i < after->count; i++) {
        struct process now = after->processes[i], warm = {0};
        for (size_t j = 0; j < before->count; j++)
            if (before->processes[j].pid == now.pid)
                warm = before->processes[j];
        printf("%-10s %19.2f %8.2f %19.2f %8.2f\n", now.role, warm.resident / 1e6,
               now.resident / 1e6, warm.anonymous / 1e6, now.anonymous / 1e6);
    }
}

int main(int argc, char **argv)
{
    size_t rounds = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (rounds == 0)
        errx(EXIT_USAGE, "usage: leaks PLUGIN ROUNDS");
    treadle_client *client = connect_to_workers(2);
    treadle_function *add = load(client, argv[1], "add");

    run_rounds(client, argv[1], add, WARM_UP_ROUNDS, "warm-up");
    struct census before = take_census(client);
    run_rounds(client, argv[1], add, rounds, "then");
    struct census after = take_census(client);
    print_comparison(&before, &after);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
