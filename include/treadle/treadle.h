/*
 * The Treadle client library. Link with -ltreadle.
 *
 * Calls return TREADLE_OK, or a status that treadle_error() explains. The library never prints or
 * aborts, and keeps no pointer that it was given past the call. Any number of threads may share a
 * client; a forked child may not. Fields left zero take their defaults, and so does a NULL options
 * pointer.
 */
#ifndef TREADLE_TREADLE_H
#define TREADLE_TREADLE_H

#include <treadle/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct treadle_client treadle_client;
typedef struct treadle_function treadle_function; /* lives as long as its client */
typedef struct treadle_future treadle_future;     /* a buffer that exists or will; release it */

/* A time-out, in milliseconds, that never ends. A time-out of 0 only looks. */
#define TREADLE_FOREVER (-1)

/* The library's own version, which may be later than the header's TREADLE_VERSION. */
const char *treadle_version(void);

/* Why this thread's last unsuccessful call failed. Valid until its next one. */
const char *treadle_error(void);

/* ---- Connecting ---- */

/* Each field outranks its TREADLE_* variable, which outranks the YAML file. */
typedef struct treadle_options {
    size_t struct_size;
    const char *config;          /* a YAML file */
    const char *cluster_file;    /* the scheduler's address and secret */
    const char *transport;       /* "auto", "ucx" or "tcp" */
    const char *connect_timeout; /* how long to keep trying the scheduler, such as "30s" */
    const char *name;            /* how the client appears in logs and links */
    const char *interface;       /* the network interface for UCX's TCP traffic */
} treadle_options;
#define TREADLE_OPTIONS(...) TREADLE_STRUCT(treadle_options, __VA_ARGS__)

treadle_status treadle_connect(const treadle_options *options, treadle_client **client);

/*
 * Cancels the client's unfinished tasks and frees it, with all its functions and futures. No other
 * thread may still be using it. Accepts NULL.
 */
void treadle_disconnect(treadle_client *client);

/* ---- Functions ---- */

typedef struct treadle_load_options {
    size_t struct_size;
    const char *library_path; /* where, on the workers, the plugin's own libraries are */
} treadle_load_options;
#define TREADLE_LOAD(...) TREADLE_STRUCT(treadle_load_options, __VA_ARGS__)

/*
 * Finds the task function `name` in the plugin at `path` (see task.h), and ships the plugin to the
 * workers that come to need it. The plugin is read here, but runs only there.
 */
treadle_status treadle_load(treadle_client *client, const char *path, const char *name,
                            treadle_function **function);
treadle_status treadle_load_with(treadle_client *client, const char *path, const char *name,
                                 const treadle_load_options *options, treadle_function **function);

typedef struct treadle_kernel {
    size_t struct_size;
    const char *path;   /* of a file of CUDA source; with `source`, only its name in errors */
    const char *source; /* or the source itself */
    const char *entry;  /* such as "scale" or "ops::scale<float>"; NULL for its only kernel */
} treadle_kernel;
#define TREADLE_KERNEL(...) TREADLE_STRUCT(treadle_kernel, __VA_ARGS__)

/*
 * Makes a function of a __global__ one. Each worker compiles it when first needed, so compile
 * errors come back as the failures of its tasks.
 *
 * Its const pointers get a task's inputs, and its other pointers the outputs, which start as zeros.
 * Every other parameter gets the argument of its name, except that `x_count` is by default the
 * number of elements behind the pointer `x`, and `n` that of the inputs. By default each output has
 * n elements, and there are at least n threads, in blocks of 256.
 */
treadle_status treadle_load_kernel(treadle_client *client, const treadle_kernel *kernel,
                                   treadle_function **function);

/* Among a task's arguments, these change the defaults. `output` is a literal number, from 0. */
#define TREADLE_GRID(x, y, z) \
    TREADLE_INT("@grid.0", x), TREADLE_INT("@grid.1", y), TREADLE_INT("@grid.2", z)
#define TREADLE_BLOCK(x, y, z) \
    TREADLE_INT("@block.0", x), TREADLE_INT("@block.1", y), TREADLE_INT("@block.2", z)
#define TREADLE_SHARED_MEMORY(bytes) TREADLE_INT("@shared_memory.0", bytes)
#define TREADLE_OUTPUT_SIZE(output, bytes) TREADLE_INT("@size." #output, bytes)
#define TREADLE_OUTPUT_COUNT(output, elements) TREADLE_INT("@count." #output, elements)
/* It has as many elements as that input. */
#define TREADLE_OUTPUT_LIKE(output, input) TREADLE_INT("@like." #output, input)
/* It starts as the contents of that input, which then takes no pointer of its own. */
#define TREADLE_OUTPUT_FROM(output, input) TREADLE_INT("@from." #output, input)

/* ---- Tasks ---- */

typedef enum treadle_arg_type {
    TREADLE_ARG_INT = 1,
    TREADLE_ARG_FLOAT = 2,
    TREADLE_ARG_STRING = 3,
    TREADLE_ARG_BYTES = 4
} treadle_arg_type;

/* One named argument. A task's arguments travel as a msgpack map of at most 1 MiB. */
typedef struct treadle_arg {
    const char *name;
    treadle_arg_type type;
    int64_t integer;  /* INT */
    double real;      /* FLOAT */
    const void *data; /* STRING (ends with NUL) and BYTES */
    size_t size;      /* BYTES */
} treadle_arg;

/* Initialisers for an array of arguments. */
/* clang-format off */
#define TREADLE_INT(name, value) {(name), TREADLE_ARG_INT, (int64_t)(value), 0, NULL, 0}
#define TREADLE_FLOAT(name, value) {(name), TREADLE_ARG_FLOAT, 0, (double)(value), NULL, 0}
#define TREADLE_STRING(name, text) {(name), TREADLE_ARG_STRING, 0, 0, (text), 0}
#define TREADLE_BYTES(name, data, size) {(name), TREADLE_ARG_BYTES, 0, 0, (data), (size)}
/* clang-format on */

typedef enum treadle_device {
    TREADLE_ANY_DEVICE = 0, /* that the function has a version for */
    TREADLE_GPU_WORKER = 1,
    TREADLE_CPU_WORKER = 2
} treadle_device;

/* Some of what workers offer in their `resources` setting. */
typedef struct treadle_resource {
    const char *name;
    uint64_t amount;
} treadle_resource;

/*
 * An array must be NULL if its count is 0, since a forgotten count would otherwise go unnoticed.
 * A task that no worker can run waits until one joins; treadle_next_notice() says what it lacks.
 */
typedef struct treadle_task {
    size_t struct_size;
    const treadle_function *fn;
    treadle_future *const *inputs; /* the task runs once they all exist */
    size_t input_count;            /* at most 1,000,000 */
    const treadle_arg *args;
    size_t arg_count;
    size_t output_count; /* 0 means 1; at most 65,536 */
    const char *worker;  /* the name of the only worker that may run it */

    const char *const *workers; /* or of several: at most 1,024, with `worker` */
    size_t worker_count;
    int32_t priority; /* among this client's tasks, the highest goes first; it may be negative */
    treadle_device device;
    /*
     * The bytes of its outputs and scratch, which are then reserved before it starts; by default
     * they are learned. If they and its inputs fit no worker that could run it, it fails at once.
     */
    size_t memory;
    double share; /* of a worker: four tasks of 0.25 run at once. 0 is the worker's default */
    const treadle_resource *resources; /* held while it runs; at most 64 */
    size_t resource_count;
    /* How often it is run again after it fails or crashes, on another worker if one can. */
    size_t retries;        /* at most 1,000 */
    int64_t time_limit_ms; /* for each run, after which that is stopped and fails; 0 for none */
    /*
     * If not 0, it is cancelled, even while it runs, once no future, name or unfinished task wants
     * any of its outputs. A graph of such tasks stops when its last one fails or is given up.
     */
    uint64_t cancel_if_unwanted;
} treadle_task;
#define TREADLE_TASK(...) TREADLE_STRUCT(treadle_task, __VA_ARGS__)

/*
 * Submits a task and stores a future for each of its outputs. It does not wait for the scheduler,
 * unless the scheduler has fallen megabytes behind.
 */
treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs);

/*
 * Submits `count` tasks, storing their futures one after another. A task's `inputs` may point at
 * the part of `outputs` that earlier tasks fill. If any task is invalid, none is submitted.
 */
treadle_status treadle_submit_many(treadle_client *client, const treadle_task *tasks, size_t count,
                                   treadle_future **outputs);

/* Waits until every future has ended. Returns the status of the first in the list that failed. */
treadle_status treadle_wait_all(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms);

/* Waits until some future has ended, stores its position, and returns its status. */
treadle_status treadle_wait_any(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms, size_t *index);

/*
 * Stops the task behind a future, even a running one: its outputs, and all that depends on them,
 * end as TREADLE_CANCELLED. A task that has finished by then keeps its result.
 */
treadle_status treadle_cancel(treadle_client *client, treadle_future *future);

/*
 * Says in a sentence what a future waits for, or how it has ended. The text is for people, and is
 * cut to `capacity`, with its NUL; 1,024 bytes hold all of it.
 */
treadle_status treadle_explain(treadle_client *client, treadle_future *future, char *text,
                               size_t capacity, int64_t timeout_ms);

/*
 * Waits for a sentence, which has not been given before, on what some of the client's tasks lack
 * that no worker has. One comes about 2 s after such a task, which goes on waiting for a worker to
 * join. The text is as for treadle_explain(). The wait fails once the session has ended, and costs
 * other threads nothing, so a program may leave one in it.
 */
treadle_status treadle_next_notice(treadle_client *client, char *text, size_t capacity,
                                   int64_t timeout_ms);

/*
 * Gives up futures; NULL ones are ignored. A buffer is freed once no unfinished task needs it
 * either. Releasing does not cancel: the task still runs, unless it has `cancel_if_unwanted`.
 */
void treadle_release(treadle_client *client, treadle_future *future);
void treadle_release_many(treadle_client *client, treadle_future *const *futures, size_t count);

/* ---- Buffers ---- */

typedef struct treadle_put_options {
    size_t struct_size;
    const char *worker;           /* the name of a worker that has joined, to hold it */
    const treadle_layout *layout; /* travels with the buffer */
    void *stream;                 /* for GPU memory: the CUDA stream whose work must end first */
    /*
     * How many workers keep it, as far as there are so many; at most 64. With 2 or more they keep
     * it even after its release, for as long as a result could have to be made from it again.
     */
    size_t replicas;
    /*
     * If not 0, the client keeps a copy in host memory for that long, and sends it again after a
     * loss. The call then waits for no worker, so only the future can fail. A put for which the
     * `copy-limit` setting leaves no room gets two replicas instead, until it has been read.
     */
    uint64_t keep_copy;
} treadle_put_options;
#define TREADLE_PUT(...) TREADLE_STRUCT(treadle_put_options, __VA_ARGS__)

/*
 * Copies host or GPU memory into the cluster, waiting for a first worker if there is none. Up to
 * 1 KiB goes to the scheduler instead, with no waiting, so then only the future can fail. The
 * memory may be reused as soon as the call returns.
 */
treadle_status treadle_put(treadle_client *client, const void *data, size_t size,
                           treadle_future **future);
treadle_status treadle_put_with(treadle_client *client, const void *data, size_t size,
                                const treadle_put_options *options, treadle_future **future);

typedef struct treadle_get_options {
    size_t struct_size;
    size_t offset; /* of the first byte wanted */
    void *stream;  /* for GPU memory: the CUDA stream whose work must end first */
} treadle_get_options;
#define TREADLE_GET(...) TREADLE_STRUCT(treadle_get_options, __VA_ARGS__)

/*
 * Waits for a buffer and copies all of it to host or GPU memory; it is an error if `capacity` is
 * too small. The time-out covers the copy too, which always gets at least a second.
 *
 * Once the call returns, with any status, nothing touches `out` any more, and any stream may use
 * it. To keep that promise, a call that times out while UCX is moving the bytes first waits for the
 * worker to confirm that it has stopped.
 */
treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms);

/* The same for exactly `size` bytes, which must lie inside the buffer. */
treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options,
                                int64_t timeout_ms);

/* Exactly `size` bytes of a buffer, and where they are to go. */
typedef struct treadle_part {
    size_t struct_size;
    treadle_future *future;
    void *out;
    size_t size;
    size_t offset; /* of the first byte wanted */
    void *stream;  /* for GPU memory: the CUDA stream whose work must end first */
} treadle_part;
#define TREADLE_PART(...) TREADLE_STRUCT(treadle_part, __VA_ARGS__)

/*
 * Waits for the buffers of all the parts, and then copies those side by side, which saves a round
 * trip for each. If one fails, the others may not have been copied.
 */
treadle_status treadle_get_many(treadle_client *client, const treadle_part *parts, size_t count,
                                int64_t timeout_ms);

/* The pointers in here live as long as the future. */
typedef struct treadle_info {
    size_t struct_size;
    size_t size;                  /* of the buffer */
    const treadle_layout *layout; /* or NULL */
    /* After a failure, its first cause, which may lie far upstream: */
    uint64_t failed_task;        /* the treadle_id() of that task's first output, or of a put */
    const char *failed_function; /* "" for a put */
    const char *failed_worker;   /* "" if it had not reached one */
    const char *message;
} treadle_info;
#define TREADLE_INFO(...) TREADLE_STRUCT(treadle_info, __VA_ARGS__)

/* Waits for a future, fills `info` if it has ended, well or not, and returns its status. */
treadle_status treadle_describe(treadle_client *client, treadle_future *future, treadle_info *info,
                                int64_t timeout_ms);

/* The number by which error messages name a future. It is unique within its client. */
uint64_t treadle_id(const treadle_future *future);

/* ---- Named buffers, which outlive their clients. A name has 1 to 255 bytes. ---- */

/* Waits for a buffer, and names it. The name no longer keeps any buffer that it had before. */
treadle_status treadle_publish(treadle_client *client, treadle_future *future, const char *name,
                               int64_t timeout_ms);

/* Gives a new future for a named buffer, which lasts even if the name is deleted. */
treadle_status treadle_lookup(treadle_client *client, const char *name, treadle_future **future,
                              int64_t timeout_ms);

treadle_status treadle_unpublish(treadle_client *client, const char *name, int64_t timeout_ms);

/* ---- Locks ---- */

/*
 * Waits for the cluster's lock of that name, which has 1 to 255 bytes. Callers get it one at a
 * time, in the order in which they asked, even threads of one client; so it is not reentrant. It is
 * held until `*held` is released, or the client's session ends. That future is of no other use.
 *
 * With a time-out of 0 it fails unless the lock is free. A call that fails leaves no claim behind.
 */
treadle_status treadle_lock(treadle_client *client, const char *name, int64_t timeout_ms,
                            treadle_future **held);

/* ---- The cluster ---- */

typedef struct treadle_worker_info {
    size_t struct_size;
    const char *name;
    const char *device;  /* "cpu", or the GPU's model */
    const char *address; /* where its peers connect */
    int is_gpu;
    uint64_t memory_limit;
    uint64_t pool_bytes;        /* taken from the device, in slabs */
    uint64_t quarantined_bytes; /* of aborted transfers, until the peer lets go */
    uint64_t buffer_count;
    uint64_t buffer_bytes; /* in the pool */
    uint64_t task_count;   /* queued or running */
    uint64_t peak_bytes;   /* the most that buffers have held of the pool */
    uint64_t host_bytes;   /* spilled to pinned host memory */
    uint64_t disk_bytes;   /* spilled to disk */
    const char *problem;   /* why it cannot spill, or "" */
    const char *host;
    const char *state;    /* "ready", "paused" or "draining" */
    const char *reason;   /* for the last two, or "" */
    uint64_t ended_count; /* tries at tasks that have succeeded or failed there */
    uint64_t busy_ns;     /* the time of all its tries so far, each by its share of the worker */
    int gpu_load;         /* in percent, or -1 if it is not known */
} treadle_worker_info;

typedef struct treadle_link_info {
    size_t struct_size;
    const char *from; /* the name of the end that connected */
    const char *to;
    const char *transport; /* "ucx", "tcp" or "relay" */
    const char *detail;    /* UCX's lanes, or why the link is not UCX */
    int is_slow;           /* TCP, a relay, or UCX with GPU data staged through host memory */
} treadle_link_info;

typedef struct treadle_name_info {
    size_t struct_size;
    const char *name;
    uint64_t size;
} treadle_name_info;

typedef struct treadle_cluster {
    size_t struct_size;
    size_t worker_count;
    const treadle_worker_info *const *workers; /* in the order in which they joined */
    size_t link_count;
    const treadle_link_info *const *links; /* the latest between each pair that has had one */
    uint64_t task_count;                   /* unfinished, of all clients */
    uint64_t buffer_count;                 /* wanted by anyone, whether they exist yet or not */
    size_t name_count;
    const treadle_name_info *const *names; /* in the order of strcmp() */
} treadle_cluster;

/*
 * Takes a snapshot once at least `min_workers` workers have joined. The scheduler always gets a
 * second to answer. The caller frees the snapshot.
 */
treadle_status treadle_inspect(treadle_client *client, size_t min_workers, int64_t timeout_ms,
                               treadle_cluster **cluster);
void treadle_cluster_free(treadle_cluster *cluster);

/*
 * Has a worker finish its running tasks, hand the data that only it holds to others, and exit.
 * Waits until it has left; a time-out does not stop it.
 */
treadle_status treadle_drain(treadle_client *client, const char *worker, int64_t timeout_ms);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
