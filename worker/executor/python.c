/*
 * The executor as a library for Python. Every function of such an executor has the same entry,
 * run_python_task(), which calls back into the interpreter. Python then reads the inputs and makes
 * the outputs through the exported functions. The task's other threads may allocate and free at any
 * moment, so a lock guards everything that an allocation touches.
 */
#include "worker/executor/python.h"

#include "common/base/must.h"
#include "common/device/host_slab.h"
#include "common/os/allocation.h"
#include "common/text/units.h"
#include "proto/codec/definition.h"
#include "proto/codec/layout.h"
#include "worker/executor/array_allocator.h"
#include "worker/executor/background.h"
#include "worker/executor/call/call.h"
#include "worker/executor/call/call_buffers.h"
#include "worker/executor/call/full_gpu.h"
#include "worker/executor/executor.h"

#include <dlfcn.h>
#include <pthread.h>

/* This is global because PyTorch passes no context to an allocator. */
static struct {
    struct executor executor;
    treadle_executor_task_fn *run_task;
    treadle_executor_trim_fn *trim;
    struct background background;
    struct span program, closure; /* of the running task's function */
    bool has_staged_output; /* the running task has an output that waits in the heap for room */

    /* The mutex guards the fields below it and, while a task is running, the executor. */
    pthread_mutex_t mutex;
    struct call *call; /* NULL between tasks */
    struct array_allocator allocator;
    bool was_refused_memory; /* an allocation of the running task has failed */
} python = {.mutex = PTHREAD_MUTEX_INITIALIZER, .background.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock_executor(void)
{
    pthread_mutex_lock(&python.mutex);
}

static void unlock_executor(void)
{
    pthread_mutex_unlock(&python.mutex);
}

/* A copy within host memory neither waits for the GPU nor calls CUDA. */
static void copy_memory(void *to, const void *from, size_t size, bool involves_gpu)
{
    if (involves_gpu)
        treadle_executor_copy(to, from, size);
    else if (size > 0)
        memcpy(to, from, size);
}

/* ---- Trimming. Finalizers free memory, so Python is called without the lock. ---- */

static void trim_between_tasks(void)
{
    python.trim(true);
    lock_executor();
    array_allocator_release_freed(&python.allocator, &python.executor.runtime, NULL);
    unlock_executor();
}

/*
 * For an allocation that the pool has refused, and that is about to be asked for again. This very
 * process may hold the room, and the worker cannot have it trimmed while its task is running. The
 * caller holds the lock, which is let go for a while. Returns false if the task has ended
 * meanwhile.
 */
static bool trim_after_refusal(void)
{
    uint64_t launch_id = python.call->launch->id;
    unlock_executor();
    python.trim(false);
    lock_executor();
    if (!python.call || python.call->launch->id != launch_id)
        return false;
    array_allocator_release_freed(&python.allocator, python.call->runtime, python.call);
    REPORT(&python.call->runtime->reporter, trimmed, );
    return true;
}

/* ---- Running a task ---- */

/*
 * For a task whose inputs do not fit in the pool beside its private copies of them. Once the inputs
 * are in the heap, the worker can spill the originals and give the task their room.
 */
static bool move_inputs_to_heap(struct call *call)
{
    vec_each(input, &call->workspace->inputs) {
        if (input->placement == PLACE_IN_HEAP)
            continue;
        char *copy = workspace_allocate(call->workspace, input->size);
        if (!copy) {
            call_fail(call, TREADLE_NO_MEMORY, "no host memory for an input of %s",
                      format_size(input->size).text);
            return false;
        }
        copy_memory(copy, input->data, input->size, call_is_on_gpu(call, input->placement));
        input->data = copy;
        input->placement = PLACE_IN_HEAP;
    }
    if (call_reserve_in_place_of_inputs(call))
        return true;
    call_fail(call, TREADLE_NO_MEMORY,
              "the pool has no room for its own copies of its inputs, and cannot spill; "
              "a task that does not write to them may have copy_inputs=False");
    return false;
}

/* Python has dropped the task's result by now, so the copy in the heap can take its room. */
static void publish_staged_outputs(struct call *call)
{
    trim_after_refusal();
    call_buffers_finish(call);
    checked_device_wait(&call->runtime->device);
}

static treadle_status run_python_task(treadle_call *api)
{
    struct call *call = call_of(api);
    const struct definition *function = call->entry.data;
    python.program = bytes_span(&function->code->contents);
    python.closure = function->message.closure;
    size_t args_size = 0;
    const void *args = treadle_arg_bytes(api, "call", &args_size);
    if (call->moves_inputs && !move_inputs_to_heap(call))
        return TREADLE_NO_MEMORY;

    lock_executor();
    python.call = call;
    python.was_refused_memory = false;
    unlock_executor();
    python.has_staged_output = false;

    python.run_task(call->launch->function_id, args, args_size, api->input_count, api->output_count,
                    call->role | (call->run->variables.count > 0 ? TREADLE_EXECUTOR_RANK : 0));

    lock_executor();
    checked_device_wait(&call->runtime->device);
    if (python.has_staged_output && call_is_ok(call))
        publish_staged_outputs(call);
    array_allocator_end_task(&python.allocator, call);
    python.call = NULL;
    unlock_executor();
    return TREADLE_OK; /* A failure has been recorded by treadle_executor_fail(). */
}

static void tend(treadle_parent *parent)
{
    (void)parent;
    lock_executor();
    if (python.call && !python.executor.runtime.reporter.is_forked)
        control_poll(&python.executor.runtime.control);
    unlock_executor();
}

int treadle_executor_serve(const char *worker_pid, treadle_executor_task_fn *run_task,
                           treadle_executor_trim_fn *trim, treadle_executor_review_fn *review)
{
    python.run_task = run_task;
    python.trim = trim;
    python.executor.runtime.leftovers.review = review;

    /* The finalizers of a forked child free memory too, so the child must find the mutex free. */
    must(pthread_atfork(lock_executor, unlock_executor, unlock_executor) == 0);
    return executor_serve(&python.executor, worker_pid,
                          &(struct interpreter){run_python_task, trim_between_tasks, tend});
}

void treadle_executor_keep_process(int pid, bool is_fork_server)
{
    struct leftovers *leftovers = &python.executor.runtime.leftovers;
    leftovers_keep(leftovers, pid);
    if (is_fork_server)
        leftovers->fork_server = pid;
}

/* ---- The running task ---- */

const char *treadle_executor_worker_name(void)
{
    return python.executor.runtime.control.settings.worker_name;
}

bool treadle_executor_has_gpu(void)
{
    return python.executor.runtime.device.is_gpu;
}

const void *treadle_executor_program(size_t *size)
{
    *size = python.program.size;
    return python.program.data;
}

const void *treadle_executor_closure(size_t *size)
{
    *size = python.closure.size;
    return python.closure.data;
}

void treadle_executor_restart_clock(void)
{
    stream_tracker_start_clock(&python.call->launch->timing);
}

void treadle_executor_wait_for_device(void)
{
    lock_executor();
    checked_device_wait(&python.executor.runtime.device);
    unlock_executor();
}

void treadle_executor_copy(void *to, const void *from, size_t size)
{
    lock_executor();
    checked_device_copy(&python.executor.runtime.device, to, from, size);
    unlock_executor();
}

bool treadle_executor_is_gpu_nearly_full(void)
{
    return full_gpu_is_likely(&python.executor.runtime.device);
}

bool treadle_executor_fail(const char *message, const void *detail, size_t detail_size,
                           bool is_gpu_full, uint64_t wanted_bytes)
{
    lock_executor();
    struct launch_record *launch = python.call->launch;
    if (python.was_refused_memory)
        launch_record_starve(launch);
    if (launch_record_is_ok(launch)) {
        launch_record_set_detail(launch, (struct span){detail, detail_size});
        call_fail(python.call, TREADLE_FAILED, "%s", message);
        if (is_gpu_full)
            launch_record_blame_full_gpu(launch, wanted_bytes);
    }
    unlock_executor();
    return launch->outcome == OUTCOME_FAILED;
}

void treadle_executor_set_background_threads(const int *threads, size_t count)
{
    background_set_threads(&python.background, threads, count);
}

void treadle_executor_set_status(treadle_status status)
{
    python.call->launch->status = status;
}

/* ---- Actors, subtasks and ranks ---- */

treadle_parent *treadle_executor_parent(void)
{
    return &python.executor.runtime.parent.api;
}

void treadle_executor_runtime(struct treadle_executor_runtime *runtime)
{
    const struct definition *definition = python.call->entry.data;
    const struct msg_function *function = &definition->message;
    *runtime = (struct treadle_executor_runtime){.interpreter = function->interpreter,
                                                 .import_path = function->import_path,
                                                 .generation = function->generation,
                                                 .hash_seed = function->hash_seed,
                                                 .owner = program_of(function)};
}

const char *treadle_executor_variable(size_t index)
{
    struct texts variables = python.call->run->variables;
    return index < variables.count ? variables.items[index] : NULL;
}

uint64_t treadle_executor_attempt(void)
{
    return python.call->run->attempt;
}

bool treadle_executor_suspend(void)
{
    lock_executor();
    bool is_ok = call_is_ok(python.call);
    if (is_ok)
        launch_record_suspend(python.call->launch);
    unlock_executor();
    return is_ok;
}

void treadle_executor_resume(uint64_t attempt)
{
    reporter_send_now(&python.executor.runtime.reporter, MSG_resumable,
                      &(struct msg_resumable){.attempt = attempt});
}

/* ---- Inputs ---- */

void treadle_executor_input(size_t index, struct treadle_executor_input *input)
{
    const struct call_input *source = &python.call->workspace->inputs.items[index];
    *input = (struct treadle_executor_input){
        .data = source->data,
        .size = source->size,
        .layout = treadle_input_layout(&python.call->api, index),
        .is_in_slab = source->placement != PLACE_IN_HEAP,
        .is_on_gpu = call_is_on_gpu(python.call, source->placement),
    };
}

void *treadle_executor_view_input(size_t index)
{
    const struct call_input *input = &python.call->workspace->inputs.items[index];
    const struct slab_memory *slab =
        mapped_pool_find_slab(&python.executor.runtime.pool, input->data);
    return slab ? host_slab_create_view(slab, input->data, input->size) : NULL;
}

void *treadle_executor_copy_input(const void *from, size_t size)
{
    launch_record_note_copied_inputs(python.call->launch);
    void *copy = treadle_executor_allocate(size, NULL);
    if (copy)
        treadle_executor_copy(copy, from, size);
    return copy;
}

void treadle_executor_retain_input(size_t index)
{
    lock_executor();
    array_allocator_retain_input(&python.allocator, python.call, index);
    unlock_executor();
}

/* ---- Outputs ---- */

static bool belongs_in_host_slab(const struct call *call, size_t size, const treadle_layout *layout)
{
    if (!mapped_pool_has_host_slab(&call->runtime->pool))
        return false;
    struct bytes encoded = {0};
    struct error ignored;
    bool is_host_object = layout_encode(layout, size, &encoded, &ignored) &&
                          layout_is_host_object(bytes_span(&encoded), size);
    bytes_free(&encoded);
    return is_host_object;
}

static bool try_output_in_pool(struct call *call, struct launch_output *output, size_t size)
{
    array_allocator_make_room(&python.allocator, call, size);
    return call_buffers_try_output(call, output, size, PLACE_IN_POOL);
}

/*
 * A result may fit on the GPU once, but not twice. It is then *staged*: it waits in the heap until
 * the original has been dropped.
 */
static bool stage_output(struct call *call, struct launch_output *output, size_t size)
{
    if (size > allocation_free_memory()) {
        launch_record_starve(call->launch);
        return false;
    }
    python.has_staged_output = true;
    return call_buffers_make_output(call, output, size, PLACE_IN_HEAP);
}

static bool make_output(struct call *call, struct launch_output *output, size_t size,
                        const treadle_layout *layout)
{
    if (size <= INLINE_LIMIT)
        return call_buffers_make_output(call, output, size, PLACE_IN_HEAP);
    if (belongs_in_host_slab(call, size, layout) &&
        call_buffers_try_output(call, output, size, PLACE_IN_HOST_SLAB))
        return true;
    if (!call->runtime->device.is_gpu) {
        array_allocator_make_room(&python.allocator, call, size);
        return call_buffers_make_output(call, output, size, PLACE_IN_POOL);
    }

    if (python.has_staged_output)
        return stage_output(call, output, size);
    if (try_output_in_pool(call, output, size))
        return true;
    if (!call_is_ok(call))
        return false;
    trim_after_refusal();
    return try_output_in_pool(call, output, size) || stage_output(call, output, size);
}

bool treadle_executor_output(size_t index, size_t size, const treadle_layout *layout)
{
    struct call *call = python.call;
    lock_executor();
    bool is_made = make_output(call, &call->launch->outputs.items[index], size, layout);
    if (is_made)
        treadle_output_layout(&call->api, index, layout);
    unlock_executor();
    return is_made;
}

void treadle_executor_write_output(size_t index, size_t offset, const void *from, size_t size,
                                   bool is_from_gpu)
{
    const struct launch_output *output = &python.call->launch->outputs.items[index];
    bool is_to_gpu = call_is_on_gpu(python.call, output->placement);
    if (size > 0)
        copy_memory(output->data + offset, from, size, is_from_gpu || is_to_gpu);
}

void treadle_executor_output_value(size_t index, const void *data, size_t size, uint64_t tag)
{
    int64_t length = (int64_t)size;
    treadle_layout layout = TREADLE_LAYOUT(.code = TREADLE_TYPE_UINT, .bits = 8, .ndim = 1,
                                           .shape = &length, .tag = tag);
    if (treadle_executor_output(index, size, &layout))
        treadle_executor_write_output(index, 0, data, size, false);
}

bool treadle_executor_output_in_place(size_t index, void *data, size_t size,
                                      const treadle_layout *layout)
{
    struct call *call = python.call;
    struct launch_output *output = &call->launch->outputs.items[index];
    lock_executor();
    bool is_made = array_allocator_make_output(&python.allocator, output, data, size);
    if (is_made)
        treadle_output_layout(&call->api, index, layout);
    unlock_executor();
    return is_made;
}

/* ---- Memory ---- */

/* The caller holds the lock. */
static bool is_in_background(void)
{
    return !python.call || background_has_this_thread(&python.background);
}

bool treadle_executor_is_in_background(void)
{
    lock_executor();
    bool answer = is_in_background();
    unlock_executor();
    return answer;
}

/* The caller holds the lock. */
static void *allocate_for_task(size_t size, void *stream, bool may_trim)
{
    void *address = array_allocator_allocate(&python.allocator, python.call, size, stream);
    if (!address && may_trim) {
        if (!trim_after_refusal())
            return NULL;
        address = array_allocator_allocate(&python.allocator, python.call, size, stream);
    }
    if (!address)
        python.was_refused_memory = true;
    return address;
}

static void *allocate(size_t size, void *stream, bool may_trim)
{
    struct runtime *runtime = &python.executor.runtime;
    if (runtime->reporter.is_forked)
        return NULL; /* CUDA does not work in a forked child. */

    lock_executor();
    bool is_for_task = !is_in_background();
    void *address = is_for_task ? allocate_for_task(size, stream, may_trim) : NULL;
    unlock_executor();
    if (is_for_task)
        return address;
    return background_allocate(&python.background, runtime->device.raw, size);
}

void *treadle_executor_allocate(size_t size, void *stream)
{
    return allocate(size, stream, true);
}

void treadle_executor_free(void *address)
{
    lock_executor();
    bool is_freed = array_allocator_free(&python.allocator, address);
    unlock_executor();

    struct runtime *runtime = &python.executor.runtime;
    if (!is_freed && !runtime->reporter.is_forked)
        background_free(&python.background, runtime->device.raw, address);
}

void treadle_executor_drop_view(void *view, size_t size)
{
    host_slab_destroy_view(view, size);
}

/* C cannot throw, so this calls std::__throw_bad_alloc() in the C++ library that PyTorch uses. */
static void throw_bad_alloc(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    void (*throw_function)(void) = dlsym(library, "_ZSt17__throw_bad_allocv");
    throw_function();
}

void *treadle_torch_allocate(size_t size, int device, void *stream)
{
    (void)device;
    if (size == 0)
        return NULL;

    /* PyTorch may hold locks of its own here, so it is not safe to run Python for a trim. */
    void *address = allocate(size, stream, false);
    if (!address)
        throw_bad_alloc(); /* PyTorch would go on to use a NULL. Only an exception stops it. */
    return address;
}

void treadle_torch_free(void *address, size_t size, int device, void *stream)
{
    (void)size, (void)device, (void)stream;
    treadle_executor_free(address);
}
