/*
 * restart TEST-PLUGIN SCHEDULER TASKS
 *
 * Times a restart of the scheduler with TASKS tasks pending. The client submits a tree of tasks,
 * which a gate on w0 holds back. It then kills the scheduler, starts the program SCHEDULER, and
 * times how soon w1 has run a new task. The tree must still give the right sum after that.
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
    /* The old scheduler keeps the state folder locked until it has gone. */
    while (*status_text(old, "State:", line))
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
        errx(EXIT_USAGE, "usage: restart TEST-PLUGIN SCHEDULER EVEN-NUMBER-OF-TASKS");
    treadle_client *client = connect_to_workers(2);
    int gate_fd;
    struct tree tree = {.add = load(client, argv[1], "sum"), .leaf_count = count / 2};
    start_executors(client, tree.add);
    tree.gate = submit_gate(client, argv[1], &gate_fd);

    treadle_future *probe;
    double start = seconds_now();
    treadle_future *root = tree_submit(client, tree);
    check(treadle_put(client, "", 0, &probe));
    /* Publishing a name waits until the journal has all that came before it. */
    check(treadle_publish(client, probe, "mark", TREADLE_FOREVER));
    printf("floor, submitting them: %.2f s\n", seconds_now() - start);

    start = seconds_now();
    replace_scheduler(argv[2]);
    check(treadle_submit(client, &TREADLE_TASK(.fn = tree.add, .worker = "w1"), &probe));
    expect_words(client, probe, sizeof(int64_t), 0);
    printf("from the kill to the next result: %.2f s\n", seconds_now() - start);

    close(gate_fd);
    expect_words(client, root, sizeof(int64_t), sum_below(tree.leaf_count));
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
