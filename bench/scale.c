/*
 * scale TEST-PLUGIN TASKS
 *
 * Measures the scheduler's memory and time for a very large graph: a tree of TASKS tasks, on the
 * workers w0 and w1. A gate on w0 holds the tree back until the scheduler has all of it, so the
 * peak of memory is that of the whole graph. Meanwhile a second client, in a process of its own,
 * times single tasks on w1, to show whether the large graph stalls other work.
 */
#include "bench/processes.h"
#include "bench/tree.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* What the first client is doing. The two processes share one of these in memory. */
enum phase {
    STARTING,
    IDLE,
    SUBMITTING,
    RUNNING,
    CLEANING_UP,
    FINISHED
};

enum {
    PROBE_LIMIT = 1 << 20 /* the most single tasks that one line of output covers */
};
#define PROBE_PAUSE 0.002 /* seconds between single tasks */
/* The second client goes on for this long, to cover the daemons' trimming of their heaps. */
#define TRIM_SECONDS 3

/* ---- The second client ---- */

static double time_single_task(treadle_client *client, const treadle_function *sum, int64_t number)
{
    treadle_arg plus = TREADLE_INT("plus", number);
    treadle_future *future;
    double start = seconds_now();
    check(treadle_submit(
        client, &TREADLE_TASK(.fn = sum, .args = &plus, .arg_count = 1, .worker = "w1"), &future));
    expect_words(client, future, sizeof number, number);
    return seconds_now() - start;
}

/*
 * Times single tasks until the phase changes, and prints the result. It also prints the most by
 * which a pause overran, which shows how much of the worst time may be the machine's fault.
 */
static void probe_phase(treadle_client *client, const treadle_function *sum, atomic_int *phase)
{
    static const char *const names[] = {[IDLE] = "floor, on an idle cluster",
                                        [SUBMITTING] = "during submission",
                                        [RUNNING] = "during execution",
                                        [CLEANING_UP] = "during clean-up"};
    static double times[PROBE_LIMIT];
    int current = *phase;
    size_t count = 0;
    double worst_overrun = 0;
    if (current == FINISHED)
        return;
    do {
        times[count] = time_single_task(client, sum, (int64_t)count);
        double due = seconds_now() + PROBE_PAUSE;
        sleep_for(PROBE_PAUSE);
        double overrun = seconds_now() - due;
        if (overrun > worst_overrun)
            worst_overrun = overrun;
        count++;
    } while (count < PROBE_LIMIT && *phase == current);
    double typical = median(times, count);
    printf("second client, %s: median %.2f ms, worst %.1f ms of %zu (a sleep overran by %.1f ms)\n",
           names[current], typical * 1e3, times[count - 1] * 1e3, count, worst_overrun * 1e3);
    fflush(stdout);
}

static pid_t start_second_client(const char *plugin, atomic_int *phase)
{
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_FAILURE, "fork");
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    treadle_client *client = connect_to_workers(2);
    treadle_function *sum = load(client, plugin, "sum");
    start_executors(client, sum);
    *phase = IDLE;
    while (*phase != FINISHED)
        probe_phase(client, sum, phase);
    treadle_disconnect(client);
    exit(EXIT_SUCCESS);
}

/* ---- The graph ---- */

/* Returns a snapshot in which only the counts of tasks and buffers are filled in. */
static treadle_cluster totals_of(treadle_client *client)
{
    treadle_cluster *cluster;
    check(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    treadle_cluster totals = {.task_count = cluster->task_count,
                              .buffer_count = cluster->buffer_count};
    treadle_cluster_free(cluster);
    return totals;
}

static void run_graph(treadle_client *client, const char *plugin, size_t count, atomic_int *phase)
{
    int gate_fd;
    struct tree tree = {.add = load(client, plugin, "sum"),
                        .leaf_count = count / 2,
                        .gate = submit_gate(client, plugin, &gate_fd)};
    *phase = SUBMITTING;
    treadle_future *root = tree_submit(client, tree);
    treadle_release(client, tree.gate);
    while (totals_of(client).task_count < count)
        sleep_for(0.001);

    *phase = RUNNING;
    close(gate_fd);
    expect_words(client, root, sizeof(int64_t), sum_below(tree.leaf_count));

    *phase = CLEANING_UP;
    while (totals_of(client).buffer_count > 1) /* the second client may hold one buffer */
        sleep_for(0.001);
}

int main(int argc, char **argv)
{
    size_t count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (count == 0 || count % 2)
        errx(EXIT_USAGE, "usage: scale TEST-PLUGIN EVEN-NUMBER-OF-TASKS");
    atomic_int *phase =
        mmap(NULL, sizeof *phase, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (phase == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    pid_t second_client = start_second_client(argv[1], phase);
    treadle_client *client = connect_to_workers(2);
    do {
        if (waitpid(second_client, NULL, WNOHANG) != 0)
            errx(EXIT_FAILURE, "the second client failed");
        sleep_for(0.01);
    } while (*phase == STARTING);
    sleep_for(1);

    pid_t scheduler = find_scheduler();
    double idle_bytes = status_bytes(scheduler, "VmRSS:");
    double cpu_before = cpu_seconds(scheduler), start = seconds_now();
    run_graph(client, argv[1], count, phase);
    double cpu = cpu_seconds(scheduler) - cpu_before, elapsed = seconds_now() - start;
    double peak_bytes = status_bytes(scheduler, "VmHWM:");
    treadle_disconnect(client);
    sleep_for(TRIM_SECONDS);

    *phase = FINISHED;
    int status;
    if (waitpid(second_client, &status, 0) < 0 || status != 0)
        errx(EXIT_FAILURE, "the second client failed");
    printf("scheduler's peak memory a task: %.0f bytes (%.0f MB in all, of which %.0f MB idle)\n",
           peak_bytes / (double)count, peak_bytes / 1e6, idle_bytes / 1e6);
    printf("scheduler's CPU time a task: %.2f us\n", cpu / (double)count * 1e6);
    printf("wall time a task: %.2f us\n", elapsed / (double)count * 1e6);
    return EXIT_SUCCESS;
}
