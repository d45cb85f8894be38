/*
 * For writing task functions. A plugin is a shared library of them; it links against nothing of
 * Treadle's.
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
 * A function may have a CPU version, a CUDA version, or both. In the CUDA version, inputs, outputs
 * and scratch are GPU memory: it enqueues its work on treadle_stream() and returns without
 * synchronising. A GPU worker runs a function that has only a CPU version on host copies.
 *
 * A call below that goes wrong returns NULL or an error, and fails the task with its own message.
 * Call them only from the function's own thread. Pointers last until the task's work has ended. A
 * task may be run more than once.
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
#define TREADLE_CPU(name, call) TREADLE_DEFINE(treadle_cpu_##name, call)
#define TREADLE_CUDA(name, call) TREADLE_DEFINE(treadle_cuda_##name, call)

typedef enum treadle_scope {
    TREADLE_PER_EXECUTOR = 0, /* a model, say */
    TREADLE_PER_STREAM = 1    /* a cuBLAS handle, say */
} treadle_scope;

typedef struct treadle_call treadle_call;
typedef void *treadle_create_fn(treadle_call *call);
typedef void treadle_destroy_fn(void *state);

/* Filled in by the executor, and only ever appended to. Use the functions below instead. */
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
};

/* ---- Inputs ---- */

static inline size_t treadle_input_count(const treadle_call *call)
{
    return call->input_count;
}

/* An input, which must not be written to. Even an empty one is not NULL. `size` may be NULL. */
static inline const void *treadle_input(treadle_call *call, size_t index, size_t *size)
{
    return call->input(call, index, size);
}

/* NULL if the input has none. */
static inline const treadle_layout *treadle_input_layout(treadle_call *call, size_t index)
{
    return call->input_layout(call, index);
}

/* ---- Arguments: an absent one gives the fallback, one of another type fails the task ---- */

static inline int64_t treadle_arg_int(treadle_call *call, const char *name, int64_t fallback)
{
    return call->arg_int(call, name, fallback);
}

/* Accepts an integer too. */
static inline double treadle_arg_float(treadle_call *call, const char *name, double fallback)
{
    return call->arg_float(call, name, fallback);
}

/* Host memory, valid until the function returns. */
static inline const char *treadle_arg_string(treadle_call *call, const char *name,
                                             const char *fallback)
{
    return call->arg_string(call, name, fallback);
}

/* Host memory with no alignment, valid until the function returns; NULL if absent. */
static inline const void *treadle_arg_bytes(treadle_call *call, const char *name, size_t *size)
{
    return call->arg_bytes(call, name, size);
}

/* All the arguments as one msgpack map, or no bytes if there are none. */
static inline const void *treadle_args(const treadle_call *call, size_t *size)
{
    *size = call->args_size;
    return call->args;
}

/* ---- Outputs: each is made at most once, and one never made is empty ---- */

static inline size_t treadle_output_count(const treadle_call *call)
{
    return call->output_count;
}

/* Allocates an output, uninitialised. After NULL, return: the task reruns when there is room. */
static inline void *treadle_output(treadle_call *call, size_t index, size_t size)
{
    return call->output(call, index, size);
}

/* Keeps only the first `size` bytes of an output that was allocated for the worst case. */
static inline treadle_status treadle_shrink(treadle_call *call, size_t index, size_t size)
{
    return call->shrink(call, index, size);
}

/* Makes an output from a copy of host memory, in either version of a function. */
static inline treadle_status treadle_output_value(treadle_call *call, size_t index,
                                                  const void *data, size_t size)
{
    return call->output_value(call, index, data, size);
}

/*
 * Makes an output that starts as the contents of an input, for updates in place. Nothing is copied
 * if this task was the input's last user, and its future had been released, when the task was sent
 * to its worker. Allocate everything else first: to run the task again after this, its input has to
 * be made again too, which a put cannot be. `size` may be NULL.
 */
static inline void *treadle_take_input(treadle_call *call, size_t output, size_t input,
                                       size_t *size)
{
    return call->take_input(call, output, input, size);
}

/* Describes an output that has been made and will not shrink further. The layout is copied. */
static inline treadle_status treadle_output_layout(treadle_call *call, size_t index,
                                                   const treadle_layout *layout)
{
    return call->output_layout(call, index, layout);
}

/* ---- The rest ---- */

/* Working memory, uninitialised, freed when the task's work has ended. NULL as treadle_output. */
static inline void *treadle_scratch(treadle_call *call, size_t size)
{
    return call->scratch(call, size);
}

/* The CUstream, or cudaStream_t, for all of the task's GPU work. NULL in a CPU version. */
static inline void *treadle_stream(const treadle_call *call)
{
    return call->stream;
}

static inline const char *treadle_worker_name(const treadle_call *call)
{
    return call->worker;
}

/*
 * State that outlives the task: `create` runs on first use, and its result is kept unless it is
 * NULL, which fails the task. `destroy`, which may be NULL, runs when the executor retires.
 */
static inline void *treadle_state(treadle_call *call, treadle_scope scope,
                                  treadle_create_fn *create, treadle_destroy_fn *destroy)
{
    return call->state(call, scope, create, destroy);
}

/* Fails the task, as in `return treadle_fail(call, "%zu rows", n);`. The first message stands. */
__attribute__((format(printf, 2, 3))) static inline treadle_status
treadle_fail(treadle_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    treadle_status status = call->set_failure(call, format, arguments);
    va_end(arguments);
    return status;
}

#endif
