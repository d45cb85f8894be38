/*
 * The Treadle client library, with which a program runs graphs of tasks on a cluster of GPU
 * workers. Link with -ltreadle.
 *
 * A program connects, loads functions, puts its data, and submits tasks. Each put, and each output
 * of a task, gives it a future. It passes futures to further tasks as their inputs, gets the
 * results that it wants, and releases every future.
 *
 * These rules hold for every call:
 *
 * Errors. A call returns TREADLE_OK, or a status that treadle_error() explains. The library never
 * prints or aborts, even if memory runs out.
 *
 * Memory. The library copies what it needs, and keeps no pointer to the caller's memory after a
 * call has returned.
 *
 * Threads. Any number of threads may use one client at once. A forked child cannot use its parent's
 * client: its calls fail, and releasing and disconnecting do nothing.
 *
 * Timeouts. A `timeout_ms` of TREADLE_FOREVER never ends, and one of 0 does not wait for a future.
 * A call that times out returns TREADLE_TIMEOUT, and cancels nothing. A call that has to ask the
 * scheduler gives it at least a second to answer, however short the timeout is.
 *
 * Structs. Make one with the macro that follows its definition, such as TREADLE_TASK(...), which
 * sets `struct_size`. A field that is left zero takes its default. Passing NULL for options gives
 * all the defaults.
 */
#ifndef TREADLE_TREADLE_H
#define TREADLE_TREADLE_H

#include <treadle/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A connection to a cluster. It lasts from treadle_connect() to treadle_disconnect(). */
typedef struct treadle_client treadle_client;

/* Code that tasks can run. It belongs to the client that loaded it, and is freed with it. */
typedef struct treadle_function treadle_function;

/*
 * A handle to a buffer that exists or will exist. It has ended once the buffer is ready, or once it
 * is known that the buffer cannot be made. A future belongs to one client, and keeps its buffer in
 * the cluster until treadle_release().
 */
typedef struct treadle_future treadle_future;

/* A timeout that never ends. */
#define TREADLE_FOREVER (-1)

/* Returns the library's version, which may be later than this header's TREADLE_VERSION. */
const char *treadle_version(void);

/*
 * Returns a sentence that says why the calling thread's last unsuccessful call failed. The library
 * owns the text, which stays valid until another call fails on that thread.
 */
const char *treadle_error(void);

/* ---- Connecting ---- */

/* A field that is set overrides its TREADLE_* variable, which in turn overrides the YAML file. */
typedef struct treadle_options {
    size_t struct_size;
    const char *config;          /* the path of a YAML file of settings */
    const char *cluster_file;    /* the path of the file with the scheduler's address and secret */
    const char *transport;       /* "auto", "ucx" or "tcp" */
    const char *connect_timeout; /* how long to keep trying the scheduler, such as "30s" */
    const char *name;            /* how the client appears in logs and links */
    const char *interface;       /* the network interface for UCX's TCP traffic */

    /*
     * In a task, treadle_parent_of() its call. The client's tasks are then subtasks: they count
     * towards the share of the program that has submitted the task, go before its other tasks, and
     * are cancelled if the task fails or is stopped. The task gives up its turn while it waits.
     */
    treadle_parent *parent;
} treadle_options;
#define TREADLE_OPTIONS(...) TREADLE_STRUCT(treadle_options, __VA_ARGS__)

/*
 * Connects to the scheduler, and stores a new client, or NULL after a failure. The client runs one
 * thread of its own, which takes none of the program's signals.
 */
treadle_status treadle_connect(const treadle_options *options, treadle_client **client);

/*
 * Cancels the client's unfinished tasks, and frees the client with all its functions and futures.
 * No other thread may still be using any of them. A NULL client is ignored.
 */
void treadle_disconnect(treadle_client *client);

/* ---- Functions ---- */

typedef struct treadle_load_options {
    size_t struct_size;
    const char *library_path; /* where the workers find the libraries that the plugin links */
} treadle_load_options;
#define TREADLE_LOAD(...) TREADLE_STRUCT(treadle_load_options, __VA_ARGS__)

/*
 * Finds the task function `name` in the plugin at `path`, and stores a function for it. task.h says
 * how to write a plugin. The file is read during the call, and is sent to each worker that comes to
 * need it. None of its code runs in this process.
 */
treadle_status treadle_load(treadle_client *client, const char *path, const char *name,
                            treadle_function **function);
treadle_status treadle_load_with(treadle_client *client, const char *path, const char *name,
                                 const treadle_load_options *options, treadle_function **function);

/* CUDA source. Set `path` or `source`. If both are set, `path` only names the source in errors. */
typedef struct treadle_kernel {
    size_t struct_size;
    const char *path;   /* a file to read the source from */
    const char *source; /* the source itself */
    const char *entry;  /* such as "scale" or "ops::scale<float>"; NULL if there is one kernel */
} treadle_kernel;
#define TREADLE_KERNEL(...) TREADLE_STRUCT(treadle_kernel, __VA_ARGS__)

/*
 * Stores a function that launches a __global__ function of the source. Each worker compiles the
 * source when it first needs it, so a compile error shows as the failure of a task, and not of this
 * call.
 *
 * The kernel's const pointers get the task's inputs, in order. Its other pointers get the outputs,
 * which start as zeros. Every other parameter gets the task's argument of the same name. Two names
 * have defaults: `x_count` is the number of elements behind the pointer `x`, and `n` is the number
 * of elements of the inputs.
 *
 * By default each output has n elements, and the launch has at least n threads, in blocks of 256.
 */
treadle_status treadle_load_kernel(treadle_client *client, const treadle_kernel *kernel,
                                   treadle_function **function);

/*
 * Put these among a task's arguments to change a kernel's launch and outputs. Inputs and outputs
 * are numbered from 0, and `output` must be written as a literal number.
 */
#define TREADLE_GRID(x, y, z) \
    TREADLE_INT("@grid.0", x), TREADLE_INT("@grid.1", y), TREADLE_INT("@grid.2", z)
#define TREADLE_BLOCK(x, y, z) \
    TREADLE_INT("@block.0", x), TREADLE_INT("@block.1", y), TREADLE_INT("@block.2", z)
#define TREADLE_SHARED_MEMORY(bytes) TREADLE_INT("@shared_memory.0", bytes)
#define TREADLE_OUTPUT_SIZE(output, bytes) TREADLE_INT("@size." #output, bytes)
#define TREADLE_OUTPUT_COUNT(output, elements) TREADLE_INT("@count." #output, elements)
/* The output has as many elements as the input. */
#define TREADLE_OUTPUT_LIKE(output, input) TREADLE_INT("@like." #output, input)
/* The output starts with the input's contents. That input is then passed to no const pointer. */
#define TREADLE_OUTPUT_FROM(output, input) TREADLE_INT("@from." #output, input)

/* ---- Tasks ---- */

typedef enum treadle_arg_type {
    TREADLE_ARG_INT = 1,
    TREADLE_ARG_FLOAT = 2,
    TREADLE_ARG_STRING = 3,
    TREADLE_ARG_BYTES = 4
} treadle_arg_type;

/*
 * One named argument of a task. A task's arguments must have different names. They travel as a
 * msgpack map of at most 1 MiB, so put anything larger, and make it an input.
 */
typedef struct treadle_arg {
    const char *name;
    treadle_arg_type type;
    int64_t integer;  /* for TREADLE_ARG_INT */
    double real;      /* for TREADLE_ARG_FLOAT */
    const void *data; /* for TREADLE_ARG_STRING, ending with a NUL, and for TREADLE_ARG_BYTES */
    size_t size;      /* for TREADLE_ARG_BYTES */
} treadle_arg;

/* Each of these initialises one element of an array of arguments. */
/* clang-format off */
#define TREADLE_INT(name, value) {(name), TREADLE_ARG_INT, (int64_t)(value), 0, NULL, 0}
#define TREADLE_FLOAT(name, value) {(name), TREADLE_ARG_FLOAT, 0, (double)(value), NULL, 0}
#define TREADLE_STRING(name, text) {(name), TREADLE_ARG_STRING, 0, 0, (text), 0}
#define TREADLE_BYTES(name, data, size) {(name), TREADLE_ARG_BYTES, 0, 0, (data), (size)}
/* clang-format on */

/* Where a task runs. */
typedef enum treadle_device {
    TREADLE_ANY_DEVICE = 0, /* the device of any worker for which the function has a version */
    TREADLE_GPU_WORKER = 1,
    TREADLE_CPU_WORKER = 2 /* a cpu worker, or a GPU worker's cores, beside its GPU's work */
} treadle_device;

/* An amount of a resource, such as a licence, that workers offer in their `resources` setting. */
typedef struct treadle_resource {
    const char *name;
    uint64_t amount;
} treadle_resource;

/*
 * A task to submit. Only `fn` must be set. An array must be NULL if its count is 0, since a
 * forgotten count would otherwise go unnoticed.
 *
 * If no worker can run a task, it waits until one joins, and treadle_next_notice() says what it
 * lacks.
 */
typedef struct treadle_task {
    size_t struct_size;
    const treadle_function *fn;
    treadle_future *const *inputs; /* the task runs once all these buffers exist */
    size_t input_count;            /* at most 1,000,000 */
    const treadle_arg *args;
    size_t arg_count;
    size_t output_count; /* at most 65,536; 0 means 1 */

    /*
     * If `worker` or `workers` is set, only the workers with those names may run the task. The two
     * together may name up to 1,024.
     */
    const char *worker;
    const char *const *workers;
    size_t worker_count;

    /* Among this client's tasks, the highest priority goes first. It may be negative. */
    int32_t priority;
    treadle_device device;

    /*
     * The bytes that the task's outputs and scratch memory take, which are reserved before it
     * starts. If this is 0, Treadle learns the amount. A task fails at once if these bytes and its
     * inputs together fit on no worker that could run it.
     */
    size_t memory;

    /*
     * The part of a worker that the task takes, up to 1: four tasks of 0.25 run at once. If this is
     * 0, the worker's default applies.
     */
    double share;

    /* The task holds these resources while it runs. There may be up to 64. */
    const treadle_resource *resources;
    size_t resource_count;

    /*
     * How often the task is run again after it fails or crashes, up to 1,000. A retry goes to
     * another worker if one can take it.
     */
    size_t retries;

    /* A run of the task that takes longer than this is stopped, and fails. 0 means no limit. */
    int64_t time_limit_ms;

    /*
     * If this is not 0, the task is cancelled, even while it runs, once no future, name or
     * unfinished task wants any of its outputs. So a graph of such tasks stops when its last task
     * fails, or when the program releases that task's futures.
     */
    uint64_t cancel_if_unwanted;

    /*
     * The cores, and the bytes of RAM, that the task holds of its host while it runs. It waits
     * until they are free. 0 asks for none; otherwise `host_memory` is at least 1 MiB. The thread
     * counts of BLAS and OpenMP follow `cpus`.
     */
    size_t cpus;
    size_t host_memory;

    /*
     * If this is not 0, the task runs as a group of that many ranks, up to 4,096, each on a worker
     * of its own. All start or none does, and they fail and are retried as one. There is a future
     * for each output of each rank, rank after rank.
     */
    size_t ranks;

    /*
     * If this is an actor's handle, the task is a call of that actor. A client's calls start in the
     * order in which it has submitted them, and each runs at most once. A call runs where its actor
     * is, so of the fields from `worker` on it may set only `memory` and `cancel_if_unwanted`.
     */
    treadle_future *actor;
} treadle_task;
#define TREADLE_TASK(...) TREADLE_STRUCT(treadle_task, __VA_ARGS__)

/*
 * Submits a task, and stores a future for each of its outputs in the array `outputs`. The caller
 * must release those futures. It may release the inputs as soon as the call returns.
 *
 * The call does not wait for the task or for the scheduler, unless the scheduler has fallen
 * megabytes behind. If the task fails, so do its futures, and all the tasks that depend on them.
 */
treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs);

/*
 * Submits `count` tasks as treadle_submit() does, and stores their futures in `outputs`, task after
 * task. A task's `inputs` may point at the part of `outputs` that earlier tasks of the call fill.
 * If any task is invalid, none is submitted.
 */
treadle_status treadle_submit_many(treadle_client *client, const treadle_task *tasks, size_t count,
                                   treadle_future **outputs);

/*
 * Waits until every future has ended, even if some fail early. Returns TREADLE_OK if all are ready,
 * and otherwise the status of the first in the list that has failed.
 */
treadle_status treadle_wait_all(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms);

/*
 * Waits until at least one future has ended. It stores the position of the first such future in
 * `*index`, and returns that future's status. After a timeout, `*index` is unchanged.
 */
treadle_status treadle_wait_any(treadle_client *client, treadle_future *const *futures,
                                size_t count, int64_t timeout_ms, size_t *index);

/*
 * Stops the task that makes a future's buffer, even if it is running, and does not wait for that.
 * The task's outputs, and all that depends on them, end as TREADLE_CANCELLED. A task that has
 * finished by then keeps its result. The caller must still release the future.
 */
treadle_status treadle_cancel(treadle_client *client, treadle_future *future);

/*
 * Asks the scheduler what a future is waiting for, or how it has ended, and writes the answer to
 * `text` as a sentence. The sentence is meant for people to read. It is cut to fit `capacity` bytes
 * with its NUL, and 1,024 bytes always hold all of it.
 */
treadle_status treadle_explain(treadle_client *client, treadle_future *future, char *text,
                               size_t capacity, int64_t timeout_ms);

/*
 * Waits for a notice, and writes it to `text` as treadle_explain() does. A notice is a sentence
 * that says what some of the client's tasks need and no worker has. It comes about 2 s after such a
 * task, which goes on waiting for a suitable worker to join. Each notice is given only once.
 *
 * The call fails once the client's session with the scheduler has ended. Waiting here costs other
 * threads nothing, so a program may dedicate a thread to it.
 */
treadle_status treadle_next_notice(treadle_client *client, char *text, size_t capacity,
                                   int64_t timeout_ms);

/*
 * Frees futures, which no thread may use afterwards. NULL futures are ignored. The cluster frees a
 * buffer once no future, name or unfinished task needs it. Releasing does not cancel: the task
 * still runs, unless it has `cancel_if_unwanted`.
 */
void treadle_release(treadle_client *client, treadle_future *future);
void treadle_release_many(treadle_client *client, treadle_future *const *futures, size_t count);

/* ---- Buffers ---- */

typedef struct treadle_put_options {
    size_t struct_size;
    const char *worker;           /* the name of the worker to hold it, which must have joined */
    const treadle_layout *layout; /* how the bytes form an array; it stays with the buffer */
    void *stream;                 /* for GPU memory: the CUDA stream whose work must end first */

    /*
     * How many workers keep the buffer, up to 64, or as many as there are. With 2 or more, they
     * keep it even after its release, for as long as a lost result might have to be made from it
     * again.
     */
    size_t replicas;

    /*
     * If this is not 0, the client keeps a copy in host memory for as long as a lost result might
     * have to be made from it, and sends it again after a loss. The call then waits for no worker,
     * so a failed upload shows only in the future. If the `copy-limit` setting leaves no room for
     * the copy, the buffer gets two replicas instead, until it has been read.
     */
    uint64_t keep_copy;
} treadle_put_options;
#define TREADLE_PUT(...) TREADLE_STRUCT(treadle_put_options, __VA_ARGS__)

/*
 * Copies `size` bytes of host or GPU memory into the cluster, and stores a future for the new
 * buffer, which the caller must release. The memory may be reused as soon as the call returns.
 *
 * The call waits until a worker has the data, and for a first worker to join if there is none. Up
 * to 1 KiB goes to the scheduler instead, with no waiting, so a failure to store that shows only in
 * the future.
 */
treadle_status treadle_put(treadle_client *client, const void *data, size_t size,
                           treadle_future **future);
treadle_status treadle_put_with(treadle_client *client, const void *data, size_t size,
                                const treadle_put_options *options, treadle_future **future);

typedef struct treadle_get_options {
    size_t struct_size;
    size_t offset; /* in the buffer, of the first byte to copy */
    void *stream;  /* for GPU memory: the CUDA stream whose work must end first */
} treadle_get_options;
#define TREADLE_GET(...) TREADLE_STRUCT(treadle_get_options, __VA_ARGS__)

/*
 * Waits for a future's buffer, and copies all of it to `out`, which may be host or GPU memory. The
 * call fails if the future has failed, or if the buffer is larger than `capacity`.
 * treadle_describe() gives its size. The timeout also covers the copy, but the copy always gets at
 * least a second.
 *
 * Once the call returns, with any status, nothing touches `out` any more, and any stream may use
 * it. To keep that promise, a call that times out while UCX is moving the bytes first waits for the
 * worker to confirm that it has stopped.
 */
treadle_status treadle_get(treadle_client *client, treadle_future *future, void *out,
                           size_t capacity, int64_t timeout_ms);

/*
 * Works as treadle_get() does, but copies exactly `size` bytes, from the `offset` in the options.
 * Those bytes must lie inside the buffer.
 */
treadle_status treadle_get_part(treadle_client *client, treadle_future *future, void *out,
                                size_t size, const treadle_get_options *options,
                                int64_t timeout_ms);

/* One copy for treadle_get_many() to make: exactly `size` bytes of a future's buffer, to `out`. */
typedef struct treadle_part {
    size_t struct_size;
    treadle_future *future;
    void *out;
    size_t size;
    size_t offset; /* in the buffer, of the first byte to copy */
    void *stream;  /* for GPU memory: the CUDA stream whose work must end first */
} treadle_part;
#define TREADLE_PART(...) TREADLE_STRUCT(treadle_part, __VA_ARGS__)

/*
 * Works as treadle_get_part() does, for several parts. It waits for all their buffers, and then
 * copies the parts side by side, which saves a round trip for each. If one part fails, the call
 * fails, and the other parts may not have been copied.
 */
treadle_status treadle_get_many(treadle_client *client, const treadle_part *parts, size_t count,
                                int64_t timeout_ms);

/* How a future has ended. The future owns all that this points at, until it is released. */
typedef struct treadle_info {
    size_t struct_size;
    size_t size;                  /* of the buffer, in bytes */
    const treadle_layout *layout; /* or NULL if the buffer has none */

    /*
     * If the future has failed, these describe the first cause, which may be a task or a put far
     * upstream. Otherwise they are 0 and NULL.
     */
    uint64_t failed_task;        /* the treadle_id() of that task's first output, or of that put */
    const char *failed_function; /* "" for a put */
    const char *failed_worker;   /* "" if it had reached no worker */
    const char *message;
    size_t failed_rank; /* that task's place in its group, if `failed_ranks` is not 0 */
    size_t failed_ranks;
} treadle_info;
#define TREADLE_INFO(...) TREADLE_STRUCT(treadle_info, __VA_ARGS__)

/*
 * Waits for a future to end, and returns its status. It fills `info` whether the future is ready or
 * has failed, but not after a timeout. The caller must first set `info` to TREADLE_INFO().
 */
treadle_status treadle_describe(treadle_client *client, treadle_future *future, treadle_info *info,
                                int64_t timeout_ms);

/*
 * Returns the number by which error messages name a future, as in "#12". It is unique within the
 * future's client. A NULL future gives 0.
 */
uint64_t treadle_id(const treadle_future *future);

/*
 * ---- Named buffers ----
 *
 * A name keeps a buffer in the cluster even after its client has gone, and lets any client find it.
 * A name has 1 to 255 bytes.
 */

/*
 * Waits for a future's buffer, and gives it a name. If the name had another buffer, it lets go of
 * that. The caller must still release the future.
 */
treadle_status treadle_publish(treadle_client *client, treadle_future *future, const char *name,
                               int64_t timeout_ms);

/*
 * Stores a new future for a named buffer, which the caller must release. The future keeps the
 * buffer even if the name is deleted. Returns TREADLE_NOT_FOUND if there is no such name.
 */
treadle_status treadle_lookup(treadle_client *client, const char *name, treadle_future **future,
                              int64_t timeout_ms);

/* Deletes a name. Returns TREADLE_NOT_FOUND if there is no such name. */
treadle_status treadle_unpublish(treadle_client *client, const char *name, int64_t timeout_ms);

/*
 * ---- Actors ----
 *
 * An actor is an executor that is kept for one constructor and the calls that follow it, which
 * share what they have put in treadle_state(). Its handle is a future, which is ready once the
 * constructor has returned. A handle can be published, explained, and made an input of other tasks.
 * Cancelling it kills the actor, which otherwise ends once nothing refers to the handle and it has
 * no calls.
 */

/* For `instances`: one on each GPU worker that the constructor allows, or else on each worker. */
#define TREADLE_ONE_PER_WORKER SIZE_MAX

typedef struct treadle_actor_options {
    size_t struct_size;
    const char *name; /* for people; the default is that of the constructor's function */

    /* More than 1 makes a pool, up to 4,096. Each call goes to the instance that is least busy. */
    size_t instances;

    /* How many calls an instance may have under way, if its functions are Python's. 0 means 1. */
    size_t concurrency;
} treadle_actor_options;

#define TREADLE_ACTOR(...) TREADLE_STRUCT(treadle_actor_options, __VA_ARGS__)

/*
 * Starts an actor, and stores its handle at once, which the caller must release. The constructor's
 * `retries` are how often it is run again if it fails or the actor dies. The actor keeps the
 * `share`, `cpus`, `host_memory` and `resources` that it has asked for. With `ranks`, this stores a
 * handle for each rank.
 */
treadle_status treadle_start_actor(treadle_client *client, const treadle_task *constructor,
                                   const treadle_actor_options *options, treadle_future **handles);

/*
 * Stores a handle for the actor whose handle has these bytes, which a task has had as an input. The
 * caller must release it. If the actor has ended, the handle fails, and so do calls.
 */
treadle_status treadle_attach(treadle_client *client, const void *data, size_t size,
                              treadle_future **handle);

/*
 * Keeps an actor until the program ends, even with no handle. Call it before the handle's bytes go
 * anywhere but into an input, such as into an output.
 */
treadle_status treadle_keep_actor(treadle_client *client, treadle_future *handle);

/*
 * ---- Generators ----
 *
 * A generator is an actor whose function `next` is called again and again, until it returns
 * TREADLE_END. The output of each call is an item. It is never restarted, so no item is repeated.
 */

typedef struct treadle_generator treadle_generator;

/*
 * Starts a generator, which stays `window` items ahead of its reader; 0 means 8. The caller must
 * free it before it disconnects.
 */
treadle_status treadle_generate(treadle_client *client, const treadle_task *constructor,
                                const treadle_function *next, size_t window,
                                treadle_generator **generator);

/*
 * Waits for the next item, and stores its future, which the caller must release. If the
 * generator has failed, this returns that status, and stores the future that has failed. After
 * that, or after the last item, it returns TREADLE_END and stores NULL. One thread at a time may
 * call it.
 */
treadle_status treadle_next_item(treadle_generator *generator, int64_t timeout_ms,
                                 treadle_future **item);

/* Stops a generator, even in the middle of an item. Any thread may call this. */
void treadle_generator_stop(treadle_generator *generator);

/* Stops a generator and frees it. The items that it has given stay. NULL is ignored. */
void treadle_generator_free(treadle_generator *generator);

/* ---- Locks ---- */

/*
 * Waits for the cluster-wide lock of that name, which has 1 to 255 bytes. Callers get the lock one
 * at a time, in the order in which they asked. That includes the threads of one client, so the lock
 * is not reentrant.
 *
 * The call stores a future in `*held`, whose only use is to be released, which unlocks. The lock is
 * also freed if the client's session ends. With a timeout of 0, the call takes the lock only if it
 * is free. A call that fails stores NULL, and gives up its place in the queue.
 */
treadle_status treadle_lock(treadle_client *client, const char *name, int64_t timeout_ms,
                            treadle_future **held);

/* ---- The cluster ---- */

/*
 * Who holds the memory of a worker's GPU, as measured once a second. What the parts leave of the
 * total is the driver's own.
 */
typedef struct treadle_gpu_memory {
    size_t struct_size;
    uint64_t total_bytes;
    uint64_t free_bytes;
    uint64_t pool_bytes;

    /*
     * In a PID namespace or under MPS, the driver does not say which process holds what. Then
     * `is_attributed` is 0, and `unattributed_bytes` stands for the three sizes before it, which
     * are 0.
     */
    int is_attributed;
    uint64_t context_bytes;  /* of the worker's own process, apart from the pool */
    uint64_t executor_bytes; /* of its executors and commands, and of their children */
    uint64_t other_bytes;    /* of all other processes, including other workers and their tasks */
    uint64_t unattributed_bytes;
} treadle_gpu_memory;

/* A machine, or the part of one that some workers have been allocated. They share what it has. */
typedef struct treadle_host_info {
    size_t struct_size;
    const char *name;
    const char *allocation; /* such as "Slurm job 17", or "" */
    uint64_t worker_count;
    uint64_t cpus;        /* the cores that tasks may hold together */
    uint64_t held_cpus;   /* by the tasks that its workers have been given */
    uint64_t memory;      /* the bytes of RAM that tasks may hold together, by `host_memory` */
    uint64_t held_memory; /* what tasks have asked for, and not what they use */
    uint64_t disk_limit;  /* the most that its workers may spill to disk */
    uint64_t disk_bytes;  /* what they have spilled */
} treadle_host_info;

typedef struct treadle_worker_info {
    size_t struct_size;
    const char *name;
    const char *device;  /* "cpu", or the GPU's model */
    const char *address; /* at which other workers and clients connect to it */
    int is_gpu;
    uint64_t memory_limit;      /* the most bytes that its pool of memory may have */
    uint64_t pool_bytes;        /* that the pool has taken from the device, in slabs */
    uint64_t quarantined_bytes; /* kept for aborted transfers, until the peer lets go of them */
    uint64_t buffer_count;
    uint64_t buffer_bytes; /* that buffers take in the pool */
    uint64_t task_count;   /* of the tasks that are queued or running there */
    uint64_t peak_bytes;   /* the most that buffers have taken in the pool */
    uint64_t host_bytes;   /* in its host memory: host objects, and buffers that are spilled */
    uint64_t disk_bytes;   /* spilled to disk */
    const char *problem;   /* why it cannot spill, or "" */
    const char *host;      /* the name of its machine */
    const char *state;     /* "ready", "paused" or "draining" */
    const char *reason;    /* why it is paused or draining, or "" */
    uint64_t ended_count;  /* of the runs of tasks that have succeeded or failed there */
    uint64_t busy_ns;      /* the time of all its runs so far, each weighted by its share */
    int gpu_load;          /* in percent, or -1 if it is not known */
    uint64_t host_limit;   /* the most that `host_bytes` may be */
    const char *warning;   /* about its limits, from when it started, or "" */
    const treadle_gpu_memory *gpu_memory; /* NULL if it has no GPU, or cannot measure it */
    const treadle_host_info *host_info;   /* one of the cluster's `hosts` */
    uint64_t cpus;                        /* how many of that host's cores it may use */
    uint64_t concurrency;                 /* how many tasks with no `share` it runs at once */

    /* The tasks that a GPU worker runs on its cores. They count in `task_count`, not `busy_ns`. */
    uint64_t cpu_task_count;
    uint64_t cpu_busy_ns; /* the time of all their runs so far, each weighted by its cores */

    uint64_t waiting_count; /* of `task_count`, those that wait for other tasks without a turn */
} treadle_worker_info;

/* A connection between two processes of the cluster. */
typedef struct treadle_link_info {
    size_t struct_size;
    const char *from;      /* the name of the end that connected */
    const char *to;        /* the name of the end that accepted */
    const char *transport; /* "ucx", "tcp" or "relay" */
    const char *detail;    /* the lanes that UCX uses, or why the link does not use UCX */
    int is_slow;           /* it uses TCP or a relay, or UCX stages GPU data through host memory */
} treadle_link_info;

/* A named buffer. */
typedef struct treadle_name_info {
    size_t struct_size;
    const char *name;
    uint64_t size; /* in bytes */
} treadle_name_info;

/* One instance of an actor or of a pool, or a generator. */
typedef struct treadle_actor_info {
    size_t struct_size;
    uint64_t id;              /* which the instances of a pool share */
    const char *name;         /* for people */
    const char *published_as; /* one of the names by which it can be looked up, or "" */
    const char *state;        /* "waiting" for a worker, "starting", "idle", "busy" or "dead" */
    const char *cause;        /* of its death, or "" */
    const char *worker;       /* "" if it has none */
    uint64_t call_count;      /* that are unfinished; in a pool, those that it has been given */
    uint64_t restarts_left;
    int is_generator;
    const char *if_drained; /* what draining its worker means: a phrase that follows its name */
} treadle_actor_info;

/* A group whose ranks have not all ended. */
typedef struct treadle_group_info {
    size_t struct_size;
    uint64_t id;
    const char *name;  /* of its function */
    const char *state; /* "waiting", "starting", "running" or "stopping" */
    size_t ranks;
    size_t worker_count;
    const char *const *workers; /* the names of those that it has, in the order of the ranks */
} treadle_group_info;

/* A snapshot of the cluster. It owns all that it points at. */
typedef struct treadle_cluster {
    size_t struct_size;
    size_t worker_count;
    const treadle_worker_info *const *workers; /* in the order in which they joined */
    size_t link_count;
    const treadle_link_info *const *links; /* the latest between each pair that has had one */
    uint64_t task_count;                   /* of the unfinished tasks of all clients */
    uint64_t buffer_count; /* of the buffers that anyone wants, whether or not they exist yet */
    size_t name_count;
    const treadle_name_info *const *names; /* sorted by strcmp() */
    size_t host_count;
    const treadle_host_info *const *hosts; /* in the order of their first workers */
    size_t actor_count;
    const treadle_actor_info *const *actors; /* oldest first */
    size_t group_count;
    const treadle_group_info *const *groups; /* up to 1,000, with those that have workers first */
} treadle_cluster;

/*
 * Waits until at least `min_workers` workers have joined, and stores a snapshot of the cluster. The
 * caller must free it with treadle_cluster_free().
 */
treadle_status treadle_inspect(treadle_client *client, size_t min_workers, int64_t timeout_ms,
                               treadle_cluster **cluster);

/* Frees a snapshot, which may outlive its client. A NULL snapshot is ignored. */
void treadle_cluster_free(treadle_cluster *cluster);

/*
 * Tells a worker to finish its running tasks, to hand the buffers that only it holds to other
 * workers, and to exit. The call waits until the worker has left. After a timeout, the worker goes
 * on draining.
 */
treadle_status treadle_drain(treadle_client *client, const char *worker, int64_t timeout_ms);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
