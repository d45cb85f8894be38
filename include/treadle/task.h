/*
 * The API for writing task functions. A plugin is a shared library of such functions. It needs only
 * this header, and is not linked against any library of Treadle's.
 *
 *     TREADLE_CPU(twice, call)
 *     {
 *         size_t size;
 *         const float *x = treadle_input(call, 0, &size);
 *         float *y = treadle_output(call, 0, size);
 *         if (!x || !y)
 *             return TREADLE_FAILED;
 *         for (size_t i = 0; i < size / sizeof *x; i++)
 *             y[i] = 2 * x[i];
 *         return TREADLE_OK;
 *     }
 *
 * A function may have a CPU version, a CUDA version, or both. In the CUDA version, the inputs,
 * outputs and scratch are GPU memory. That version enqueues its work on treadle_stream(), and
 * returns without waiting for the work to finish. If a function has only a CPU version, a GPU
 * worker runs that version with the buffers in host memory.
 *
 * Call the functions below only from the thread that runs the task's function. If one of them goes
 * wrong, it returns NULL or an error, and it fails the task with a message of its own. The buffers
 * that they return stay valid until the task's work has ended, including its work on the GPU.
 *
 * A task may be run more than once, for example after a worker has died, or after it has failed
 * because cudaMalloc() found the GPU full. It should free what it has allocated before it fails.
 */
#ifndef TREADLE_TASK_H
#define TREADLE_TASK_H

#include <stdarg.h>
#include <treadle/types.h>

#ifdef __cplusplus
#define TREADLE_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TREADLE_EXPORT __attribute__((visibility("default")))
#endif

#define TREADLE_DEFINE(symbol, call)                            \
    TREADLE_EXPORT treadle_status symbol(treadle_call *(call)); \
    TREADLE_EXPORT treadle_status symbol(treadle_call *(call))

/* These begin the two versions of the function `name`. `call` names its one parameter. */
#define TREADLE_CPU(name, call) TREADLE_DEFINE(treadle_cpu_##name, call)
#define TREADLE_CUDA(name, call) TREADLE_DEFINE(treadle_cuda_##name, call)

#ifdef __CUDACC__
/* This is for the executor, which learns from it that a task has failed for lack of GPU memory. */
TREADLE_EXPORT __attribute__((weak)) int treadle_take_cuda_error(void)
{
    return cudaGetLastError();
}
#endif

/* Which tasks share a state: see treadle_state(). */
typedef enum treadle_scope {
    TREADLE_PER_EXECUTOR = 0, /* all tasks in one executor process; for a model, for example */
    TREADLE_PER_STREAM = 1    /* the tasks on one stream; for a cuBLAS handle, for example */
} treadle_scope;

typedef struct treadle_call treadle_call;
typedef void *treadle_create_fn(treadle_call *call);
typedef void treadle_destroy_fn(void *state);

/*
 * One running call of a task function. The executor fills it in. Use the functions below, and not
 * these members. Later releases only append members, so a plugin need not be built again.
 */
struct treadle_call {
    size_t struct_size;
    size_t input_count;
    size_t output_count;
    void *stream;
    const char *worker;
    const void *args;
    size_t args_size;
    const void *(*input)(treadle_call *, size_t, size_t *);
    const treadle_layout *(*input_layout)(treadle_call *, size_t);
    void *(*output)(treadle_call *, size_t, size_t);
    treadle_status (*shrink)(treadle_call *, size_t, size_t);
    treadle_status (*output_layout)(treadle_call *, size_t, const treadle_layout *);
    treadle_status (*output_value)(treadle_call *, size_t, const void *, size_t);
    void *(*take_input)(treadle_call *, size_t, size_t, size_t *);
    void *(*scratch)(treadle_call *, size_t);
    int64_t (*arg_int)(treadle_call *, const char *, int64_t);
    double (*arg_float)(treadle_call *, const char *, double);
    const char *(*arg_string)(treadle_call *, const char *, const char *);
    const void *(*arg_bytes)(treadle_call *, const char *, size_t *);
    void *(*state)(treadle_call *, treadle_scope, treadle_create_fn *, treadle_destroy_fn *);
    treadle_status (*set_failure)(treadle_call *, const char *, va_list);
    treadle_parent *parent;
    size_t rank;
    size_t world_size;
    void *(*nccl)(treadle_call *);
};

/* ---- Inputs ---- */

static inline size_t treadle_input_count(const treadle_call *call)
{
    return call->input_count;
}

/*
 * Returns an input, which the task must not write to, and stores its size in bytes in `*size`
 * unless `size` is NULL. Even an empty input has an address, so NULL always means a failure.
 */
static inline const void *treadle_input(treadle_call *call, size_t index, size_t *size)
{
    return call->input(call, index, size);
}

/* Returns an input's layout, which is valid until the function returns, or NULL if it has none. */
static inline const treadle_layout *treadle_input_layout(treadle_call *call, size_t index)
{
    return call->input_layout(call, index);
}

/* ---- Arguments ---- */

/*
 * These functions return `fallback` if the task has no argument of that name. An argument of
 * another type fails the task.
 */

static inline int64_t treadle_arg_int(treadle_call *call, const char *name, int64_t fallback)
{
    return call->arg_int(call, name, fallback);
}

/* The argument may also be an integer. */
static inline double treadle_arg_float(treadle_call *call, const char *name, double fallback)
{
    return call->arg_float(call, name, fallback);
}

/* The string is in host memory, and is valid until the task's function returns. */
static inline const char *treadle_arg_string(treadle_call *call, const char *name,
                                             const char *fallback)
{
    return call->arg_string(call, name, fallback);
}

/*
 * Returns NULL if there is no such argument. The bytes are in host memory, may have any alignment,
 * and are valid until the task's function returns.
 */
static inline const void *treadle_arg_bytes(treadle_call *call, const char *name, size_t *size)
{
    return call->arg_bytes(call, name, size);
}

/* Returns all the arguments as one encoded msgpack map. `*size` is 0 if there are none. */
static inline const void *treadle_args(const treadle_call *call, size_t *size)
{
    *size = call->args_size;
    return call->args;
}

/* ---- Outputs. Each may be made only once, and an output that is never made is empty. ---- */

static inline size_t treadle_output_count(const treadle_call *call)
{
    return call->output_count;
}

/*
 * Allocates an output, and leaves it uninitialised. If this returns NULL, the task's function
 * should return at once. If the cause was a lack of room, the task runs again when there is room.
 */
static inline void *treadle_output(treadle_call *call, size_t index, size_t size)
{
    return call->output(call, index, size);
}

/* Keeps only the first `size` bytes of an output that was allocated for the worst case. */
static inline treadle_status treadle_shrink(treadle_call *call, size_t index, size_t size)
{
    return call->shrink(call, index, size);
}

/* Makes an output by copying host memory. Both versions of a function may call it. */
static inline treadle_status treadle_output_value(treadle_call *call, size_t index,
                                                  const void *data, size_t size)
{
    return call->output_value(call, index, data, size);
}

/*
 * Makes an output that starts with the contents of an input, for an update in place. Its size is
 * stored in `*size`, unless `size` is NULL.
 *
 * The output takes over the input's memory, with no copy, if two things were true when the task was
 * sent to its worker: this task was the input's last user, and the input's future had been
 * released.
 *
 * Allocate everything else first. Once the input has been taken over, the task can be run again
 * only if the input can be recovered, as "Lost data" in docs/reliability.md describes.
 */
static inline void *treadle_take_input(treadle_call *call, size_t output, size_t input,
                                       size_t *size)
{
    return call->take_input(call, output, input, size);
}

/* Gives a copy of `layout` to an output that has been made. The output cannot shrink afterwards. */
static inline treadle_status treadle_output_layout(treadle_call *call, size_t index,
                                                   const treadle_layout *layout)
{
    return call->output_layout(call, index, layout);
}

/* ---- Scratch, the stream, state and failure ---- */

/*
 * Allocates working memory, which is uninitialised and is freed when the task's work has ended.
 * NULL means what it does for treadle_output().
 */
static inline void *treadle_scratch(treadle_call *call, size_t size)
{
    return call->scratch(call, size);
}

/* Returns the CUstream, or cudaStream_t, for all the task's GPU work. A CPU version gets NULL. */
static inline void *treadle_stream(const treadle_call *call)
{
    return call->stream;
}

static inline const char *treadle_worker_name(const treadle_call *call)
{
    return call->worker;
}

/*
 * Returns a state that outlives the task. The first task in the scope to pass this `create` calls
 * it, and later tasks get the same result. If `create` returns NULL, the task fails and nothing is
 * kept. `destroy`, unless it is NULL, is called when the executor retires.
 *
 * An actor has an executor of its own, so its state is what its constructor and its calls get here.
 */
static inline void *treadle_state(treadle_call *call, treadle_scope scope,
                                  treadle_create_fn *create, treadle_destroy_fn *destroy)
{
    return call->state(call, scope, create, destroy);
}

/*
 * Fails the task with a message, as in `return treadle_fail(call, "%zu rows", n);`. If the task has
 * failed already, the earlier message is kept.
 */
__attribute__((format(printf, 2, 3))) static inline treadle_status
treadle_fail(treadle_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    treadle_status status = call->set_failure(call, format, arguments);
    va_end(arguments);
    return status;
}

/* ---- Subtasks and groups ---- */

/*
 * Returns the `parent` for the options of treadle_connect(), by which a task that links libtreadle
 * submits subtasks. It stays valid for later tasks in the same executor.
 */
static inline treadle_parent *treadle_parent_of(const treadle_call *call)
{
    return call->parent;
}

/* The task's place in its group, from 0, and the size of that. Without a group they are 0 and 1. */
static inline size_t treadle_rank(const treadle_call *call)
{
    return call->rank;
}

static inline size_t treadle_world_size(const treadle_call *call)
{
    return call->world_size;
}

/*
 * Returns an ncclComm_t for the task's group, which the task must not destroy. Every rank must call
 * this if any does, from a CUDA version; the actors of a group must do so in their constructors
 * before they can in their calls. A later group on the same workers gets the same one.
 */
static inline void *treadle_nccl(treadle_call *call)
{
    return call->nccl(call);
}

#endif
