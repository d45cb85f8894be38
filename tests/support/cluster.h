/*
 * A cluster of real daemons for one test, and short ways to use it. A test looks like this:
 *
 *     START_TEST(a_buffer_moves_between_workers)
 *     {
 *         start_cluster(2, NULL);
 *         assert_pattern_on("w1", fill_on("w0", MIB, 1), MIB, 1);
 *     }
 *     END_TEST
 *
 * Every function here fails the test if something goes wrong, so the caller checks nothing. A
 * future that a function returns belongs to the test, which need not release it before it ends. A
 * `worker` is a worker's name, or NULL to let the scheduler choose. The task functions are those of
 * tests/plugin/tasks.h.
 */
#pragma once

#include "tests/plugin/tasks.h"
#include "tests/support/process.h"

#include <signal.h>
#include <treadle/treadle.h>

/* A time limit for waits: longer than anything should take, and shorter than Check's own limit. */
enum {
    TEST_TIMEOUT_MS = 60000
};

/* The test's daemons and its client, which the functions below start and use. */
extern struct process *scheduler, *workers[4];
extern treadle_client *client;

/*
 * Adds each test twice: over TCP, and over UCX.
 *
 * Before a test, the TREADLE_* variables are replaced by the test's own, and the test may set more.
 * After it, `client` is disconnected unless the test has set it to NULL. The cluster must then free
 * all its tasks and buffers, so the test must unpublish any names. Last, every process that is left
 * must stop cleanly: see processes_stop().
 */
void add_cluster_tests(Suite *suite, const TTest *const *tests);

/* Adds each test once, with the same set-up and checks, for tests that choose their transports. */
void add_mixed_cluster_tests(Suite *suite, const TTest *const *tests);

/* Adds each test once, over TCP, for tests in which the transport makes no difference. */
void add_tcp_cluster_tests(Suite *suite, const TTest *const *tests);

/* Returns "tcp" or "ucx", or NULL in a test that chooses its own transports. */
const char *transport_under_test(void);

/* Returns the workers' device: the one that TEST_DEVICE names, or else "cpu". */
const char *device_under_test(void);

/* ---- Starting. `flags` is a daemon's extra arguments, made with ARGS(), or NULL. ---- */

/* Flags for a worker that cannot spill, so that its pool really fills up. */
#define NO_SPILLING "--host-limit", "0", "--disk-limit", "0"

/* Starts `scheduler`, and waits until it listens. */
void start_scheduler(const char *const *flags);

/*
 * Starts workers[index] and returns it, without waiting for it to join. Its name is "w<index>",
 * unless `flags` begins with "--name".
 */
struct process *start_worker(size_t index, const char *const *flags);

/*
 * Connects a new `client`, without disconnecting any earlier one, and waits until `worker_count`
 * workers have joined. Every link must then use the transport under test.
 */
void connect_client(size_t worker_count);

/* Starts the scheduler, and `worker_count` workers with `flags`, and connects the client. */
void start_cluster(size_t worker_count, const char *const *flags);

/* ---- Tasks ---- */

/* Asserts that a call of libtreadle succeeds. */
#define assert_ok(call) ck_assert_msg((call) == TREADLE_OK, "%s: %s", #call, treadle_error())

/* Asserts that a call returns the status `expected`, and that its message contains `part`. */
#define assert_fails(call, expected, part)                                                       \
    do {                                                                                         \
        treadle_status status_ = (call);                                                         \
        ck_assert_msg(status_ == (expected), "%s gave %d: %s", #call, status_, treadle_error()); \
        assert_contains(treadle_error(), part);                                                  \
    } while (0)

/*
 * Returns a function of the test plugin. The first call for a name loads the function, and must not
 * run beside any other call of this from another thread. `name` must last for the whole test.
 */
treadle_function *plugin_function(const char *name);

/* Initialisers for a treadle_task's inputs and arguments, which count them as well. */
#define WITH_INPUTS(...)                         \
    .inputs = (treadle_future *[]){__VA_ARGS__}, \
    .input_count = COUNT_OF(((treadle_future *[]){__VA_ARGS__}))
#define WITH_ARGS(...) \
    .args = (treadle_arg[]){__VA_ARGS__}, .arg_count = COUNT_OF(((treadle_arg[]){__VA_ARGS__}))

/*
 * Submits a task that has one output, and returns its future without waiting. After the function's
 * name come fields of treadle_task: submit("sum", WITH_INPUTS(x, y), .worker = "w0"). With no
 * fields, keep the comma: submit("nothing", ).
 */
#define submit(name, ...) submit_task(TREADLE_TASK(.fn = plugin_function(name), __VA_ARGS__))
treadle_future *submit_task(treadle_task task);

/* Waits for a future, and returns its status for assert_ok() or assert_fails(). */
treadle_status outcome_of(treadle_future *future);

/* Waits for a result that is one int64_t, and returns it. */
int64_t number_of(treadle_future *future);

/* Waits for the result of a `whereabouts` task, and returns it. */
struct whereabouts whereabouts_of(treadle_future *future);

/*
 * Runs a `whereabouts` task on a worker, and returns its result. Tests also use this to start the
 * worker's executor, or to be sure that the worker has handled all that was sent to it before.
 */
struct whereabouts whereabouts_on(const char *worker);

/* Waits until the text of treadle_explain() for `future` contains `part`. */
void await_explanation(treadle_future *future, const char *part);

/* ---- Buffers, which hold `size` bytes of the pattern `seed`: see pattern_byte() ---- */

/* Submits a task that makes such a buffer. If the buffer is lost, it can be made again. */
treadle_future *fill_on(const char *worker, size_t size, uint64_t seed);

/* Uploads such a buffer. If it is lost, it cannot be made again. */
treadle_future *put_on(const char *worker, size_t size, uint64_t seed);

/* Submits a task that inverts the bits of `buffer`, and releases `buffer`. */
treadle_future *inverse_on(const char *worker, treadle_future *buffer);

/*
 * Makes such a buffer with tasks, and waits for it. The buffer cannot be made again, because the
 * tasks started from an upload that has been released.
 */
treadle_future *irreplaceable_on(const char *worker, size_t size, uint64_t seed);

/* Asserts the buffer's size and every byte of it, with a task on `worker`. */
void assert_pattern_on(const char *worker, treadle_future *buffer, size_t size, uint64_t seed);

/* Fetches the buffer into this process, and asserts every byte of it. */
void assert_pattern(treadle_future *buffer, size_t size, uint64_t seed);

/* ---- Gates ---- */

/*
 * A task that runs until the test opens the gate. It keeps a worker busy, or holds back the tasks
 * that read its output. The task reads a named pipe, whose writing end the test holds.
 */
struct gate {
    treadle_future *future; /* the task's output, which is empty */
    char path[PATH_MAX];    /* of the pipe */
    int fd;                 /* the writing end, or -1 until the task has been seen running */
};

/* Submits a gate, and waits until it is running. */
struct gate gate_start(const char *worker);

/* Submits a gate without waiting. `task` gives any fields but the function and its arguments. */
struct gate gate_submit(treadle_task task);

/* Tells whether the task has started. If it has, the gate is then ready for gate_open(). */
bool gate_is_running(struct gate *gate);

/* Waits until the task is running: for the first time, or again after its executor has died. */
void gate_await_running(struct gate *gate);

/* Lets the task end, and does not wait for that. The task must have been seen running. */
void gate_open(struct gate *gate);

/* ---- Snapshots ---- */

/*
 * Takes a snapshot of the cluster. Each of the three functions here takes a new snapshot and frees
 * the last, so a pointer from one of them is valid only until the next call of any of them. When a
 * call returns, the scheduler has handled all that the client had sent before.
 */
const treadle_cluster *cluster_now(void);

/* Returns the worker of that name, which must be in the cluster. */
const treadle_worker_info *worker_now(const char *name);
/* Returns the link between two peers, whichever of them opened it, or NULL if there is none. */
const treadle_link_info *link_now(const char *one, const char *other);
