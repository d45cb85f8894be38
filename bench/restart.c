/*
 * restart TEST-PLUGIN SCHEDULER TASKS
 *
 * Submits a tree of tasks, which a gate on w0 holds back. Then kills the scheduler, starts the
 * program SCHEDULER, and times how soon w1 has run a new task. The tree must give its sum after
 * that.
 */
#include "bench/processes.h"
#include "bench/tree.h"

#include <signal.h>
#include <sys/prctl.h>

static void replace_scheduler(const char *program)
{
    char line[STATUS_LINE_SIZE];
    pid_t old = find_scheduler();
    kill(old, SIGKILL);
    while (*status_text(old, "State:", line)) /* until it is gone, it holds the state folder */
        sleep_for(0.001);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        execl(program, program, NULL);
        err(EXIT_FAILURE, "%s", program);
    }
}

int main(int argc, char **argv)
{
    size_t count = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;
    if (count == 0 || count % 2)
        errx(2, "usage: restart TEST-PLUGIN SCHEDULER EVEN-NUMBER-OF-TASKS");
    treadle_client *client = connect_to_workers(2);
    int latch;
    struct tree tree = {.add = load(client, argv[1], "sum"), .leaf_count = count / 2};
    start_executors(client, tree.add);
    tree.gate = submit_gate(client, argv[1], &latch);

    treadle_future *probe;
    double start = seconds_now();
    treadle_future *root = tree_submit(client, tree);
    check(treadle_put(client, "", 0, &probe));
    check(treadle_publish(client, probe, "mark", TREADLE_FOREVER)); /* waits for the journal */
    printf("floor, submitting them: %.2f s\n", seconds_now() - start);

    start = seconds_now();
    replace_scheduler(argv[2]);
    check(treadle_submit(client, &TREADLE_TASK(.fn = tree.add, .worker = "w1"), &probe));
    expect_words(client, probe, sizeof(int64_t), 0);
    printf("from the kill to the next result: %.2f s\n", seconds_now() - start);

    close(latch);
    expect_words(client, root, sizeof(int64_t), sum_below(tree.leaf_count));
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
