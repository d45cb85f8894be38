/*
 * The interface of libtreadle-executor.so, which a Python process loads with ctypes in order to
 * become an executor. client/python/treadle/_executor_library.py mirrors these declarations, so the
 * two files must change together.
 *
 * Array libraries put work on streams of their own choosing. So a Python task is over only when the
 * whole device has finished its work, and the next task starts only then.
 *
 * Except in the section "Memory", these functions are only for the thread that is running a task,
 * and the pointers that they return are valid until that task ends unless a comment says otherwise.
 */
#pragma once

#include <stdbool.h>
#include <treadle/types.h>

#pragma GCC visibility push(default)

/* Runs one task. `args` is the pickled call, and is valid until the function returns. */
typedef void treadle_executor_task_fn(uint64_t function_id, const void *args, size_t args_size,
                                      size_t input_count, size_t output_count);

/*
 * Calls `run_task` on this thread for each task, until the worker retires the executor. Returns the
 * status to exit with. `worker_pid` is the process id of the worker, which must be the parent.
 */
int treadle_executor_serve(const char *worker_pid, treadle_executor_task_fn *run_task);

/* ---- The running task ---- */

const char *treadle_executor_worker_name(void);
bool treadle_executor_has_gpu(void);

/* Returns the task's code, which describes the client's program as a whole. */
const void *treadle_executor_program(size_t *size);

/* Returns the task's pickled function. */
const void *treadle_executor_closure(size_t *size);

/* Starts the task's clock again, so that the time spent on loading code is not counted. */
void treadle_executor_restart_clock(void);

/* Waits for the work on all the device's streams. The executor exits if that work has failed. */
void treadle_executor_wait_for_device(void);

/* Waits for the device, copies, and waits for the copy. Each side may be host or GPU memory. */
void treadle_executor_copy(void *to, const void *from, size_t size);

/*
 * Fails the task, and returns true. `detail`, which is copied, is the exception for the client. If
 * the pool has refused the task memory, the task is run again instead, and this returns false.
 */
bool treadle_executor_fail(const char *message, const void *detail, size_t detail_size);

/* ---- Inputs ---- */

struct treadle_executor_input {
    const void *data;
    size_t size;
    const treadle_layout *layout; /* NULL if the input has none */
    bool is_in_pool;              /* if false, the data is in this process's heap */
};

/* Describes an input where it lies, without copying it. */
void treadle_executor_input(size_t index, struct treadle_executor_input *input);

/*
 * On a worker with no GPU, maps an input that is in the pool a second time, copy-on-write. Returns
 * NULL if the system refuses. The view lasts until treadle_executor_drop_view(). If it is to
 * outlast the task, the caller must also retain the input.
 */
void *treadle_executor_view_input(size_t index);

/*
 * Copies all or part of an input to a new allocation, which the caller frees with
 * treadle_executor_free(). Returns NULL if the pool has no room.
 */
void *treadle_executor_copy_input(const void *from, size_t size);

/* Keeps an input in place in the pool, until treadle_executor_free() is given its address. */
void treadle_executor_retain_input(size_t index);

/* ---- Outputs ---- */

/* Makes an output for the caller to fill. Returns NULL if it is empty, or if there is no room. */
void *treadle_executor_output(size_t index, size_t size, const treadle_layout *layout);

/* Makes an output from a copy of host memory. Its layout is an array of bytes, with `tag`. */
void treadle_executor_output_value(size_t index, const void *data, size_t size, uint64_t tag);

/*
 * Makes an output of memory that this task has allocated, with no copy, provided that the task
 * frees the memory before it ends. Returns false, and makes nothing, if `data` is not the start of
 * such an allocation or is an output already.
 */
bool treadle_executor_output_in_place(size_t index, void *data, size_t size,
                                      const treadle_layout *layout);

/* ---- Memory. Any thread may call these. ---- */

/* Allocates from the pool for `stream`. Returns NULL if there is no room or no running task. */
void *treadle_executor_allocate(size_t size, void *stream);

/* Frees an allocation, or a retained input. It ignores any other address. */
void treadle_executor_free(void *address);

/* Unmaps a view that treadle_executor_view_input() has returned. */
void treadle_executor_drop_view(void *view, size_t size);

/* PyTorch's pluggable allocator calls these. The first throws std::bad_alloc if it has no room. */
void *treadle_torch_allocate(size_t size, int device, void *stream);
void treadle_torch_free(void *address, size_t size, int device, void *stream);

#pragma GCC visibility pop
