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

/* Is added to a role if the task is a rank, or constructs one. */
enum {
    TREADLE_EXECUTOR_RANK = 4
};

/*
 * Runs one task. `args` is the pickled call, and is valid until the function returns. `role` is an
 * enum launch_role.
 */
typedef void treadle_executor_task_fn(uint64_t function_id, const void *args, size_t args_size,
                                      size_t input_count, size_t output_count, unsigned role);

/*
 * Collects garbage, and has the array libraries give back the memory that they are not using. It is
 * called between tasks, or on the thread of a task that has been refused memory.
 */
typedef void treadle_executor_trim_fn(bool is_between_tasks);

/*
 * Is shown the processes that a task has left, once the task has returned. They are then ended,
 * unless it passes them to treadle_executor_keep_process().
 */
typedef void treadle_executor_review_fn(const int *pids, size_t count);

/*
 * Calls `run_task` on this thread for each task, until the worker retires the executor. Returns the
 * status to exit with. `worker_pid` is the process id of the worker, which must be the parent.
 */
int treadle_executor_serve(const char *worker_pid, treadle_executor_task_fn *run_task,
                           treadle_executor_trim_fn *trim, treadle_executor_review_fn *review);

/* Lets a process outlive its task. So may its descendants, unless it forks them for other tasks. */
void treadle_executor_keep_process(int pid, bool is_fork_server);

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

/* Whether the GPU has so little room that a library may have failed for that reason. */
bool treadle_executor_is_gpu_nearly_full(void);

/*
 * Fails the task, and returns true. `detail`, which is copied, is the exception for the client. It
 * returns false if the task may be run again instead, because the pool has refused it memory or
 * `is_gpu_full` is set. `wanted_bytes` goes with that flag, and is as in the `finished` message.
 */
bool treadle_executor_fail(const char *message, const void *detail, size_t detail_size,
                           bool is_gpu_full, uint64_t wanted_bytes);

/* Names the threads that the task has not started, by the kernel's ids: see background.h. */
void treadle_executor_set_background_threads(const int *threads, size_t count);

/* Replaces the status of the failure that treadle_executor_fail() has just returned true for. */
void treadle_executor_set_status(treadle_status status);

/* ---- Actors, subtasks and ranks ---- */

/* The `parent` of any client in this process. Any thread may call this. */
treadle_parent *treadle_executor_parent(void);

/* What a subtask's definition must repeat of the task's, so that the two share executors. */
struct treadle_executor_runtime {
    const char *interpreter, *import_path;
    uint64_t generation, hash_seed, owner;
};

void treadle_executor_runtime(struct treadle_executor_runtime *runtime);

/* Returns one of a rank's variables, as "NAME=value", or NULL past the last. */
const char *treadle_executor_variable(size_t index);

/* Returns the id of the task's attempt, which a call still has when it is resumed. */
uint64_t treadle_executor_attempt(void);

/*
 * Lets a call go on in the background once `run_task` has returned. Returns false if the call has
 * failed already. Otherwise some thread must later pass its attempt to treadle_executor_resume(),
 * after which `run_task` is called again, to make the outputs.
 */
bool treadle_executor_suspend(void);
void treadle_executor_resume(uint64_t attempt);

/* ---- Inputs ---- */

struct treadle_executor_input {
    const void *data;
    size_t size;
    const treadle_layout *layout; /* NULL if the input has none */
    bool is_in_slab;              /* if false, the data is in this process's heap */
    bool is_on_gpu;
};

/* Describes an input where it lies, without copying it. */
void treadle_executor_input(size_t index, struct treadle_executor_input *input);

/*
 * Maps an input that is in a slab of host memory a second time, copy-on-write. Returns NULL if the
 * system refuses. The view lasts until treadle_executor_drop_view(). If it is to
 * outlast the task, the caller must also retain the input.
 */
void *treadle_executor_view_input(size_t index);

/*
 * Copies all or part of an input to a new allocation, which the caller frees with
 * treadle_executor_free(). Returns NULL if the pool has no room.
 */
void *treadle_executor_copy_input(const void *from, size_t size);

/* Keeps an input in place in its slab, until treadle_executor_free() is given its address. */
void treadle_executor_retain_input(size_t index);

/* ---- Outputs ---- */

/*
 * Makes an output, for the caller to fill with treadle_executor_write_output(). If it returns
 * false, the task has failed or will be run again.
 */
bool treadle_executor_output(size_t index, size_t size, const treadle_layout *layout);

/* Copies `size` bytes to an output that has been made, from the GPU or from host memory. */
void treadle_executor_write_output(size_t index, size_t offset, const void *from, size_t size,
                                   bool is_from_gpu);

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

/* Whether no task is running, or the calling thread is one that the task has not started. */
bool treadle_executor_is_in_background(void);

/*
 * Allocates for `stream`: from the pool for a task, and from the device in the background. Returns
 * NULL if there is no room, even after a trim.
 */
void *treadle_executor_allocate(size_t size, void *stream);

/* Frees an allocation, or a retained input. It ignores any other address. */
void treadle_executor_free(void *address);

/* Unmaps a view that treadle_executor_view_input() has returned. */
void treadle_executor_drop_view(void *view, size_t size);

/* PyTorch's pluggable allocator calls these. The first throws std::bad_alloc if it has no room. */
void *treadle_torch_allocate(size_t size, int device, void *stream);
void treadle_torch_free(void *address, size_t size, int device, void *stream);

#pragma GCC visibility pop
