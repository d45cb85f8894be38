#include "worker/executor/python.h"

#include "common/device/cpu.h"
#include "common/text/units.h"
#include "worker/executor/allocator.h"

#include <dlfcn.h>
#include <pthread.h>
#include <uv.h>

/* PyTorch's allocator has no place for a context, so the process's one executor is global. */
static struct {
    struct executor executor;
    treadle_python_task *run;
    struct span program, closure; /* of the running task's function */

    pthread_mutex_t lock; /* for what follows and, while a task runs, for the executor */
    struct call *call;    /* NULL between tasks */
    struct allocator allocator;
    bool was_refused;
} python = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    pthread_mutex_lock(&python.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&python.lock);
}

/* ---- Running ---- */

/* Takes the inputs to the heap, so that the worker can give their room to the task's own copies. */
static bool move_inputs(struct call *call)
{
    struct executor *executor = call->executor;
    vec_each(input, &executor->inputs) {
        if (!input->is_in_pool)
            continue;
        char *moved = temporary(executor, input->size);
        if (!moved) {
            call_fail(call, TREADLE_NO_MEMORY, "no host memory for an input of %s",
                      format_size(input->size).text);
            return false;
        }
        copy_in_order(executor, moved, input->data, input->size);
        input->data = moved;
        input->is_in_pool = false;
    }
    if (reserve_in_place_of_inputs(call))
        return true;
    call_fail(call, TREADLE_NO_MEMORY,
              "the pool has no room for its own copies of its inputs, and cannot spill; "
              "a task that does not write to them may have copy_inputs=False");
    return false;
}

static treadle_status run_task(treadle_call *api)
{
    const struct loaded_function *function = call_of(api)->closure;
    uint64_t id = function->definition.message.id;
    size_t size;
    const void *args = treadle_arg_bytes(api, "call", &size);
    python.program = bytes_span(&function->definition.code->contents);
    python.closure = function->definition.message.closure;
    if (call_of(api)->moves_inputs && !move_inputs(call_of(api)))
        return TREADLE_NO_MEMORY;

    lock();
    python.call = call_of(api);
    python.was_refused = false;
    unlock();

    python.run(id, args, size, api->input_count, api->output_count);

    lock();
    await_device(&python.executor);
    allocator_settle(&python.allocator, python.call);
    python.call = NULL;
    unlock();
    return TREADLE_OK;
}

int treadle_python_serve(const char *worker_pid, treadle_python_task *run)
{
    python.run = run;
    python.executor.run_python = run_task;
    must(pthread_atfork(lock, unlock, unlock) == 0); /* a child's finalizers free memory too */
    return serve(&python.executor, worker_pid);
}

const char *treadle_python_worker(void)
{
    return python.executor.worker_name;
}

bool treadle_python_has_gpu(void)
{
    return python.executor.device->is_gpu;
}

const void *treadle_python_program(size_t *size)
{
    *size = python.program.size;
    return python.program.data;
}

const void *treadle_python_closure(size_t *size)
{
    *size = python.closure.size;
    return python.closure.data;
}

void treadle_python_restart_clock(void)
{
    python.call->launch->started = uv_hrtime();
}

void treadle_python_wait(void)
{
    lock();
    await_device(&python.executor);
    unlock();
}

void treadle_python_copy(void *to, const void *from, size_t size)
{
    lock();
    copy_in_order(&python.executor, to, from, size);
    unlock();
}

bool treadle_python_fail(const char *message, const void *detail, size_t detail_size)
{
    lock();
    struct launch *launch = python.call->launch;
    if (python.was_refused)
        launch->outcome = OUTCOME_STARVED;
    if (launch->outcome == OUTCOME_DONE)
        launch->detail = must_copy((struct span){detail, detail_size});
    call_fail(python.call, TREADLE_FAILED, "%s", message);
    unlock();
    return launch->outcome == OUTCOME_FAILED;
}

/* ---- Inputs and outputs ---- */

void treadle_python_input(size_t index, struct treadle_python_input *input)
{
    const struct value *value = &python.executor.inputs.items[index];
    *input = (struct treadle_python_input){value->data, value->size,
                                           treadle_input_layout(&python.call->api, index),
                                           value->is_in_pool};
}

void *treadle_python_view_input(size_t index)
{
    const struct value *input = &python.executor.inputs.items[index];
    map_each(slab, &python.executor.slabs, struct slab_memory)
        if (slab->base <= input->data && input->data < slab->base + slab->size)
            return cpu_view_create(slab, input->data, input->size);
    return NULL;
}

void treadle_python_drop_view(void *view, size_t size)
{
    cpu_view_destroy(view, size);
}

void *treadle_python_copy_input(const void *from, size_t size)
{
    python.call->launch->has_copied_inputs = true;
    void *copy = treadle_python_allocate(size, NULL);
    if (copy)
        treadle_python_copy(copy, from, size);
    return copy;
}

void treadle_python_keep_input(size_t index)
{
    lock();
    allocator_keep_input(&python.allocator, python.call, index);
    unlock();
}

void *treadle_python_output(size_t index, size_t size, const treadle_layout *layout)
{
    struct call *call = python.call;
    struct value *output = &call->launch->outputs.items[index];
    lock();
    if (size > INLINE_LIMIT)
        allocator_make_room(&python.allocator, call, size);
    if (value_make(call, output, size, size > INLINE_LIMIT))
        treadle_output_layout(&call->api, index, layout);
    unlock();
    return output->data;
}

void treadle_python_output_value(size_t index, const void *data, size_t size, uint64_t tag)
{
    int64_t length = (int64_t)size;
    void *to = treadle_python_output(index, size,
                                     &TREADLE_LAYOUT(.code = TREADLE_TYPE_UINT, .bits = 8,
                                                     .ndim = 1, .shape = &length, .tag = tag));
    if (to && size > INLINE_LIMIT)
        treadle_python_copy(to, data, size);
    else if (to)
        memcpy(to, data, size);
}

bool treadle_python_offer(size_t index, void *data, size_t size, const treadle_layout *layout)
{
    struct call *call = python.call;
    lock();
    bool is_taken =
        allocator_offer(&python.allocator, &call->launch->outputs.items[index], data, size);
    if (is_taken)
        treadle_output_layout(&call->api, index, layout);
    unlock();
    return is_taken;
}

/* ---- Allocating ---- */

void *treadle_python_allocate(size_t size, void *stream)
{
    lock();
    void *address =
        python.call ? allocator_take(&python.allocator, python.call, size, stream) : NULL;
    python.was_refused |= !address;
    unlock();
    return address;
}

void treadle_python_free(void *address)
{
    lock();
    allocator_give(&python.allocator, address);
    unlock();
}

/* PyTorch would go on to use a NULL. Only a C++ exception stops it, so its runtime throws one. */
void *treadle_torch_allocate(size_t size, int device, void *stream)
{
    (void)device;
    void *address = size > 0 ? treadle_python_allocate(size, stream) : NULL;
    if (size > 0 && !address) {
        void (*throw_bad_alloc)(void) =
            dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), "_ZSt17__throw_bad_allocv");
        throw_bad_alloc();
    }
    return address;
}

void treadle_torch_free(void *address, size_t size, int device, void *stream)
{
    (void)size, (void)device, (void)stream;
    treadle_python_free(address);
}
