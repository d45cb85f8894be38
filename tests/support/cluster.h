/*
 * A cluster of real daemons for a test, and short ways to use it. Its workers have the device that
 * TEST_DEVICE names, or else `cpu`.
 */
#pragma once

#include "tests/plugin/tasks.h"
#include "tests/support/process.h"

#include <signal.h>
#include <treadle/treadle.h>

/* Longer than anything should take, and shorter than Check's time-out. */
enum {
    TEST_TIMEOUT_MS = 60000
};

extern struct process *scheduler, *workers[4];
extern treadle_client *client;

/*
 * Adds each test twice: over TCP and over UCX. When one ends, its client is disconnected, all its
 * tasks and buffers must then be freed, and the daemons must stop cleanly.
 */
void add_cluster_tests(Suite *suite, const TTest *const *tests);

/* The same once, for tests that choose their own transports. */
void add_mixed_cluster_tests(Suite *suite, const TTest *const *tests);

/* The same once, over TCP, for tests that no transport bears on. */
void add_tcp_cluster_tests(Suite *suite, const TTest *const *tests);

const char *transport_under_test(void);
const char *device_under_test(void);

/* For tests that need a GPU: that device, or the first GPU if it is `cpu`. */
const char *gpu_id(void);
bool has_gpu(void);

/* ---- Starting. `flags` may be NULL. ---- */

#define NO_SPILLING "--host-limit", "0", "--disk-limit", "0"

/* Returns once it listens. */
void start_scheduler(const char *const *flags);
/* Starts the worker "w<index>", and does not wait for it. */
struct process *start_worker(size_t index, const char *const *flags);
void connect_client(size_t worker_count);
/* All three. The workers get `flags`. */
void start_cluster(size_t worker_count, const char *const *flags);

/* ---- Calls ---- */

#define assert_ok(call) ck_assert_msg((call) == TREADLE_OK, "%s: %s", #call, treadle_error())

#define assert_fails(call, expected, part)                                                       \
    do {                                                                                         \
        treadle_status status_ = (call);                                                         \
        ck_assert_msg(status_ == (expected), "%s gave %d: %s", #call, status_, treadle_error()); \
        assert_contains(treadle_error(), part);                                                  \
    } while (0)

/* From the test plugin. */
treadle_function *function(const char *name);

/* Fields of a treadle_task. */
#define WITH_INPUTS(...)                         \
    .inputs = (treadle_future *[]){__VA_ARGS__}, \
    .input_count = COUNT_OF(((treadle_future *[]){__VA_ARGS__}))
#define WITH_ARGS(...) \
    .args = (treadle_arg[]){__VA_ARGS__}, .arg_count = COUNT_OF(((treadle_arg[]){__VA_ARGS__}))

/* submit("sum", WITH_INPUTS(x, y), .worker = "w0") gives the task's one output. */
#define submit(name, ...) submit_task(TREADLE_TASK(.fn = function(name), __VA_ARGS__))
treadle_future *submit_task(treadle_task task);

treadle_status outcome_of(treadle_future *future);
int64_t number_of(treadle_future *future);
struct whereabouts whereabouts_of(treadle_future *future);
struct whereabouts whereabouts_on(const char *worker);

/* Returns once treadle_explain() says this of it. */
void await_explanation(treadle_future *future, const char *part);

/* Buffers of the pattern `seed`. `worker` may be NULL. */
treadle_future *fill_on(const char *worker, size_t size, uint64_t seed);
treadle_future *put_on(const char *worker, size_t size, uint64_t seed);
/* Inverts the bits of `buffer`, which is released. */
treadle_future *inverse_on(const char *worker, treadle_future *buffer);
/* A finished task's result that cannot be made again, since it comes of a put that has gone. */
treadle_future *irreplaceable_on(const char *worker, size_t size, uint64_t seed);
/* Both check every byte: on a worker, and in this process. */
void assert_pattern_on(const char *worker, treadle_future *buffer, size_t size, uint64_t seed);
void assert_pattern(treadle_future *buffer, size_t size, uint64_t seed);

/* A task that runs until the test lets it end. */
struct gate {
    treadle_future *future;
    char path[PATH_MAX];
    int fd;
};

/* Submits one, with the other fields of `task`, and does not wait. */
struct gate gate_submit(treadle_task task);
bool gate_is_running(struct gate *gate);
/* Returns once it is running. */
struct gate gate_close(const char *worker);
/* Waits for it to be running again, after its executor has gone. */
void gate_await(struct gate *gate);
void gate_open(struct gate *gate);

/* ---- Looking. Each takes a new snapshot, which lasts until the next. ---- */

const treadle_cluster *cluster_now(void);
const treadle_worker_info *worker_now(const char *name);
/* Either way round. NULL if there is none. */
const treadle_link_info *link_now(const char *one, const char *other);
