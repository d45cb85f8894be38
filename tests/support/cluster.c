/*
 * The daemons are child processes, and get their settings from the test's environment. Check runs
 * each test in a process of its own, so the variables here are fresh for every test.
 */
#include "tests/support/cluster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct process *scheduler, *workers[4];
treadle_client *client;

static const char *transport; /* NULL if the test chooses */
static treadle_cluster *snapshot;
/* The functions that `client` has loaded. The first entry with no name is free. */
static struct loaded {
    const char *name;
    treadle_function *function;
} functions[32];

/* ---- Fixtures ---- */

/* Removes the developer's own settings, which must not reach the cluster, and sets the test's. */
static void set_up(void)
{
    for (char **entry = environ; *entry;) {
        char name[64];
        if (sscanf(*entry, "%63[^=]", name) == 1 && strstr(name, "TREADLE_") == name)
            unsetenv(name);
        else
            entry++;
    }
    setenv("TREADLE_CLUSTER_FILE", "cluster.yaml", true);
    setenv("TREADLE_CONNECT_TIMEOUT", "60s", true);
    setenv("TREADLE_SPILL_DIR", ".", true);
    setenv("TREADLE_LOG_LEVEL", "debug", true);
    setenv("TREADLE_DEVICE", device_under_test(), true);
}

static void set_up_tcp(void)
{
    set_up();
    transport = "tcp";
    setenv("TREADLE_TRANSPORT", "tcp", true);
}

/*
 * This leaves the transport at its default, as users do. connect_client() checks that UCX is used.
 */
static void set_up_ucx(void)
{
    set_up();
    transport = "ucx";
}

static bool is_empty(const treadle_cluster *cluster)
{
    uint64_t held = cluster->task_count + cluster->buffer_count;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const treadle_worker_info *worker = cluster->workers[i];
        held += worker->task_count + worker->buffer_count + worker->buffer_bytes +
                worker->quarantined_bytes + worker->host_bytes + worker->disk_bytes;
    }
    return held == 0;
}

static void tear_down(void)
{
    treadle_disconnect(client);
    if (client && scheduler && scheduler->pid) {
        assert_ok(treadle_connect(&TREADLE_OPTIONS(.transport = "tcp"), &client));
        eventually(is_empty(cluster_now()));
        treadle_disconnect(client);
    }
    treadle_cluster_free(snapshot);
    processes_stop();
}

void add_cluster_tests(Suite *suite, const TTest *const *tests)
{
    add_tests(suite, "tcp", set_up_tcp, tear_down, tests);
    add_tests(suite, "ucx", set_up_ucx, tear_down, tests);
}

void add_mixed_cluster_tests(Suite *suite, const TTest *const *tests)
{
    add_tests(suite, "mixed", set_up, tear_down, tests);
}

void add_tcp_cluster_tests(Suite *suite, const TTest *const *tests)
{
    add_tests(suite, "tcp", set_up_tcp, tear_down, tests);
}

const char *transport_under_test(void)
{
    return transport;
}

const char *device_under_test(void)
{
    const char *device = getenv("TEST_DEVICE");
    return device ? device : "cpu";
}

/* ---- Starting ---- */

void start_scheduler(const char *const *flags)
{
    scheduler = process_start("scheduler", ARGS(built("bin/treadle-scheduler").text), flags);
    await_log(scheduler, "listening on");
}

struct process *start_worker(size_t index, const char *const *flags)
{
    char name[16];
    snprintf(name, sizeof name, "w%zu", index);
    bool is_named = flags && flags[0] && strcmp(flags[0], "--name") == 0;
    /* A NULL ends the arguments early, and so leaves out the usual name. */
    workers[index] = process_start(
        name, ARGS(built("bin/treadle-worker").text, is_named ? NULL : "--name", name), flags);
    return workers[index];
}

void connect_client(size_t worker_count)
{
    treadle_cluster *cluster;
    memset(functions, 0, sizeof functions);
    assert_ok(treadle_connect(&TREADLE_OPTIONS(.name = "client"), &client));
    assert_ok(treadle_inspect(client, worker_count, TEST_TIMEOUT_MS, &cluster));
    for (size_t i = 0; transport && i < cluster->link_count; i++)
        ck_assert_msg(strcmp(cluster->links[i]->transport, transport) == 0, "not over %s: %s",
                      transport, cluster->links[i]->detail);
    treadle_cluster_free(cluster);
}

void start_cluster(size_t worker_count, const char *const *flags)
{
    start_scheduler(NULL);
    for (size_t i = 0; i < worker_count; i++)
        start_worker(i, flags);
    connect_client(worker_count);
}

/* ---- Tasks ---- */

treadle_function *plugin_function(const char *name)
{
    struct loaded *loaded = functions;
    while (loaded->name && strcmp(loaded->name, name) != 0)
        loaded++;
    if (!loaded->name) {
        loaded->name = name;
        assert_ok(treadle_load(client, built("tests/plugin.so").text, name, &loaded->function));
    }
    return loaded->function;
}

treadle_future *submit_task(treadle_task task)
{
    treadle_future *output;
    assert_ok(treadle_submit(client, &task, &output));
    return output;
}

treadle_status outcome_of(treadle_future *future)
{
    return treadle_wait_all(client, &future, 1, TEST_TIMEOUT_MS);
}

int64_t number_of(treadle_future *future)
{
    int64_t number = INT64_MIN;
    assert_ok(treadle_get(client, future, &number, sizeof number, TEST_TIMEOUT_MS));
    return number;
}

struct whereabouts whereabouts_of(treadle_future *future)
{
    struct whereabouts where;
    assert_ok(treadle_get(client, future, &where, sizeof where, TEST_TIMEOUT_MS));
    return where;
}

struct whereabouts whereabouts_on(const char *worker)
{
    treadle_future *future = submit("whereabouts", .worker = worker);
    struct whereabouts where = whereabouts_of(future);
    treadle_release(client, future);
    return where;
}

void await_explanation(treadle_future *future, const char *part)
{
    char text[1024] = "";
    for (int tries = 0; tries < 10000 && !strstr(text, part); tries++) {
        assert_ok(treadle_explain(client, future, text, sizeof text, TEST_TIMEOUT_MS));
        pause_between_tries();
    }
    assert_contains(text, part);
}

/* ---- Buffers ---- */

treadle_future *fill_on(const char *worker, size_t size, uint64_t seed)
{
    return submit("fill", WITH_ARGS(TREADLE_INT("size", size), TREADLE_INT("seed", seed)),
                  .worker = worker);
}

treadle_future *put_on(const char *worker, size_t size, uint64_t seed)
{
    treadle_future *buffer;
    void *data = malloc(size + 1);
    pattern_write(data, size, seed);
    assert_ok(treadle_put_with(client, data, size, &TREADLE_PUT(.worker = worker), &buffer));
    memset(data, 0, size); /* a caller may reuse its memory as soon as the put returns */
    free(data);
    return buffer;
}

treadle_future *inverse_on(const char *worker, treadle_future *buffer)
{
    treadle_future *inverse = submit("invert", WITH_INPUTS(buffer), .worker = worker);
    treadle_release(client, buffer);
    return inverse;
}

treadle_future *irreplaceable_on(const char *worker, size_t size, uint64_t seed)
{
    treadle_future *result = inverse_on(worker, inverse_on(worker, put_on(worker, size, seed)));
    assert_ok(outcome_of(result));
    return result;
}

void assert_pattern_on(const char *worker, treadle_future *buffer, size_t size, uint64_t seed)
{
    treadle_future *verdict = submit("verify", WITH_INPUTS(buffer),
                                     WITH_ARGS(TREADLE_INT("seed", seed)), .worker = worker);
    ck_assert_uint_eq(number_of(verdict), size);
    treadle_release(client, verdict);
}

void assert_pattern(treadle_future *buffer, size_t size, uint64_t seed)
{
    char *data = calloc(1, size + 1); /* the extra byte shows an overrun */
    assert_ok(treadle_get(client, buffer, data, size + 1, TEST_TIMEOUT_MS));
    ck_assert_uint_eq(pattern_mismatch(data, size, seed, 0), size);
    ck_assert_int_eq(data[size], 0);
    free(data);
}

/* ---- Gates ---- */

struct gate gate_submit(treadle_task task)
{
    static int count;
    struct gate gate = {.fd = -1};
    char name[16];
    snprintf(name, sizeof name, "gate-%d", ++count);
    ck_assert_int_eq(mkfifo(name, 0600), 0);
    ck_assert_ptr_nonnull(realpath(name, gate.path));
    task.fn = plugin_function("gate");
    task.args = (treadle_arg[]){TREADLE_STRING("path", gate.path)};
    task.arg_count = 1;
    gate.future = submit_task(task);
    return gate;
}

/* Opens the pipe's writing end. This fails for as long as no task has the reading end open. */
static bool open_pipe(struct gate *gate)
{
    gate->fd = open(gate->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return gate->fd >= 0;
}

bool gate_is_running(struct gate *gate)
{
    return gate->fd >= 0 || open_pipe(gate);
}

struct gate gate_start(const char *worker)
{
    struct gate gate = gate_submit(TREADLE_TASK(.worker = worker));
    gate_await_running(&gate);
    return gate;
}

void gate_await_running(struct gate *gate)
{
    /* The old descriptor is closed last, since a pipe with no writer would open the gate. */
    int previous = gate->fd;
    eventually(open_pipe(gate));
    if (previous >= 0)
        close(previous);
}

void gate_open(struct gate *gate)
{
    ck_assert_int_eq(close(gate->fd), 0);
}

/* ---- Snapshots ---- */

const treadle_cluster *cluster_now(void)
{
    treadle_cluster_free(snapshot);
    assert_ok(treadle_inspect(client, 0, TEST_TIMEOUT_MS, &snapshot));
    return snapshot;
}

const treadle_worker_info *worker_now(const char *name)
{
    const treadle_cluster *cluster = cluster_now();
    for (size_t i = 0; i < cluster->worker_count; i++)
        if (strcmp(cluster->workers[i]->name, name) == 0)
            return cluster->workers[i];
    ck_abort_msg("there is no worker %s", name);
    abort();
}

const treadle_link_info *link_now(const char *one, const char *other)
{
    const treadle_cluster *cluster = cluster_now();
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        if ((strcmp(link->from, one) == 0 && strcmp(link->to, other) == 0) ||
            (strcmp(link->from, other) == 0 && strcmp(link->to, one) == 0))
            return link;
    }
    return NULL;
}
