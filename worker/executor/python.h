/*
 * libtreadle-executor.so: the executor, for a Python process to load with ctypes. Its other half is
 * client/python/treadle/_executor_library.py, and the two change together.
 *
 * Array libraries put work on streams of their own choosing, so a Python task is over only when the
 * whole device has caught up, and the next one starts then.
 */
#pragma once

#include <stdbool.h>
#include <treadle/types.h>

#pragma GCC visibility push(default)

/* Runs a task. The arguments last until it returns. */
typedef void treadle_python_task(uint64_t function, const void *args, size_t args_size,
                                 size_t input_count, size_t output_count);

/* Calls `run` for each task, until the executor is retired. Gives an exit status. */
int treadle_python_serve(const char *worker_pid, treadle_python_task *run);

/* ---- For the thread that runs a task. What they point at lasts as long as the task. ---- */

const char *treadle_python_worker(void);
bool treadle_python_has_gpu(void);

/* The code and the closure of the task's function. They last only until it first allocates. */
const void *treadle_python_program(size_t *size);
const void *treadle_python_closure(size_t *size);

/* Leaves the time so far, which went into loading code, out of the task's. */
void treadle_python_restart_clock(void);

struct treadle_python_input {
    const void *data;
    size_t size;
    const treadle_layout *layout; /* or NULL */
    bool is_in_pool;
};
void treadle_python_input(size_t index, struct treadle_python_input *input);

/*
 * On a cpu worker: as cpu_view_create(), for an input that is in the pool. A view that outlasts
 * the task needs treadle_python_keep_input().
 */
void *treadle_python_view_input(size_t index);

/* Copies some of an input to memory of treadle_python_allocate()'s. NULL if there is no room. */
void *treadle_python_copy_input(const void *from, size_t size);

/* Keeps an input that is in the pool beyond the task, until treadle_python_free(). */
void treadle_python_keep_input(size_t index);

/* Makes an output from a copy of host memory. */
void treadle_python_output_value(size_t index, const void *data, size_t size, uint64_t tag);

/* Makes an output, to be filled. NULL if it is empty, or there is no room. */
void *treadle_python_output(size_t index, size_t size, const treadle_layout *layout);

/* As allocator_offer(). */
bool treadle_python_offer(size_t index, void *data, size_t size, const treadle_layout *layout);

/* As await_device() and copy_in_order(). */
void treadle_python_wait(void);
void treadle_python_copy(void *to, const void *from, size_t size);

/* Fails the task. If the pool has refused it memory, it runs again instead, and this is false. */
bool treadle_python_fail(const char *message, const void *detail, size_t detail_size);

/* ---- For any thread ---- */

/* NULL if the pool has no room, or no task is running. */
void *treadle_python_allocate(size_t size, void *stream);
void treadle_python_free(void *address);

void treadle_python_drop_view(void *view, size_t size);

/* The same, as PyTorch calls them. The first throws std::bad_alloc. */
void *treadle_torch_allocate(size_t size, int device, void *stream);
void treadle_torch_free(void *address, size_t size, int device, void *stream);

#pragma GCC visibility pop
