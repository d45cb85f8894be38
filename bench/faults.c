/*
 * faults TEST-PLUGIN
 *
 * Times how soon work goes on after each kind of fault, on two workers. The faults are a task that
 * must be cancelled, a task that crashes, a frozen worker, and a killed worker.
 */
#include "bench/processes.h"
#include "tests/plugin/tasks.h"

#include <limits.h>
#include <signal.h>

static treadle_client *client;
static const char *plugin;

static treadle_future *submit(const char *name, treadle_task task)
{
    treadle_future *future;
    task.fn = load(client, plugin, name);
    check(treadle_submit(client, &task, &future));
    return future;
}

/* Waits for `result`, prints the time since `start`, and releases `result`. */
static void report(const char *what, double start, treadle_future *result)
{
    check(treadle_wait_all(client, &result, 1, TREADLE_FOREVER));
    printf("%s: %.3f s\n", what, seconds_now() - start);
    treadle_release(client, result);
}

/* Starts a task on w0 that never ends, and waits until it is running. On a GPU, it is a kernel. */
static treadle_future *start_endless_task(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.running", getenv("TREADLE_CLUSTER_FILE"));
    treadle_arg arg = TREADLE_STRING("path", path);
    treadle_future *endless =
        submit("endless", TREADLE_TASK(.args = &arg, .arg_count = 1, .worker = "w0"));
    while (unlink(path) != 0)
        sleep_for(0.001);
    return endless;
}

/* Submits a task that makes 1 MiB, with the other fields of `task`. */
static treadle_future *make_buffer(treadle_task task)
{
    treadle_arg size = TREADLE_INT("size", 1 << 20);
    task.args = &size;
    task.arg_count = 1;
    return submit("fill", task);
}

static void time_task_faults(void)
{
    treadle_task on_w0 = TREADLE_TASK(.worker = "w0");
    report("floor, starting an executor", seconds_now(), make_buffer(on_w0));

    treadle_future *endless = start_endless_task();
    double start = seconds_now();
    check(treadle_cancel(client, endless));
    report("an endless task is cancelled", start, make_buffer(on_w0));

    treadle_arg how = TREADLE_STRING("how", "segfault");
    start = seconds_now();
    treadle_future *crash =
        submit("go_wrong", TREADLE_TASK(.args = &how, .arg_count = 1, .worker = "w0"));
    if (treadle_wait_all(client, &crash, 1, TREADLE_FOREVER) != TREADLE_FAILED)
        errx(EXIT_FAILURE, "the task has not crashed");
    report("a task segfaults", start, make_buffer(on_w0));
}

/*
 * Sends the signal to the worker that holds a result, and times a task that reads the result. The
 * other worker has to make the result again first.
 */
static void time_loss(const char *what, int signal_number)
{
    struct whereabouts where;
    treadle_future *buffer = make_buffer(TREADLE_TASK());
    treadle_task reader = TREADLE_TASK(.inputs = &buffer, .input_count = 1);
    check(
        treadle_get(client, submit("whereabouts", reader), &where, sizeof where, TREADLE_FOREVER));
    char line[STATUS_LINE_SIZE];
    pid_t worker = (pid_t)strtol(status_text((pid_t)where.executor, "PPid:", line), NULL, 10);
    if (worker <= 1)
        errx(EXIT_FAILURE, "cannot find the worker %s", where.worker);

    double start = seconds_now();
    kill(worker, signal_number);
    report(what, start, submit("nothing", reader));
    treadle_release(client, buffer);
    if (signal_number == SIGSTOP)
        kill(worker, SIGCONT);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(EXIT_USAGE, "usage: faults TEST-PLUGIN");
    plugin = argv[1];
    client = connect_to_workers(2);
    time_task_faults();
    start_executors(client, load(client, plugin, "nothing"));
    time_loss("a worker freezes", SIGSTOP);
    time_loss("a worker is killed", SIGKILL);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
