#include "worker/executor/executor.h"

#include <unistd.h>

/* The tags of NumPy's, CuPy's and PyTorch's arrays, as the Python package has them. */
enum {
    FIRST_PYTHON_ARRAY_TAG = 4,
    LAST_PYTHON_ARRAY_TAG = 7
};

void launch_fail(struct launch *launch, const struct error *cause)
{
    if (launch->outcome != OUTCOME_DONE)
        return;
    launch->outcome = OUTCOME_FAILED;
    launch->status = cause->status;
    launch->message = must_copy_text(cause->message);
}

__attribute__((format(printf, 3, 0))) static treadle_status
fail_with(struct call *call, treadle_status status, const char *format, va_list arguments)
{
    struct error cause;
    error_vset(&cause, status, format, arguments);
    launch_fail(call->launch, &cause);
    return status;
}

treadle_status call_fail(struct call *call, treadle_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail_with(call, status, format, arguments);
    va_end(arguments);
    return status;
}

__attribute__((format(printf, 2, 0))) static treadle_status
api_fail(treadle_call *api, const char *format, va_list arguments)
{
    return fail_with(call_of(api), TREADLE_FAILED, format, arguments);
}

static void *api_state(treadle_call *api, treadle_scope scope, treadle_create_fn *create,
                       treadle_destroy_fn *destroy)
{
    struct executor *executor = call_of(api)->executor;
    const struct lane *lane = scope == TREADLE_PER_STREAM ? call_of(api)->lane : NULL;
    vec_each(state, &executor->states)
        if (state->create == create && state->lane == lane)
            return state->value;

    void *value = create(api);
    if (value)
        must(vec_push(&executor->states, (struct state){lane, create, destroy, value}));
    else
        call_fail(call_of(api), TREADLE_FAILED, "its state could not be created");
    return value;
}

static bool is_broadcast(const treadle_layout *layout)
{
    for (uint32_t i = 0; layout->strides && i < layout->ndim; i++)
        if (layout->strides[i] == 0 && layout->shape[i] > 1)
            return true;
    return false;
}

/* A C function or a kernel may go by an input's size, which would miss most of such an array. */
static bool check_inputs(struct call *call)
{
    for (size_t i = 0; i < call->api.input_count; i++) {
        const treadle_layout *layout = treadle_input_layout(&call->api, i);
        if (layout && layout->tag >= FIRST_PYTHON_ARRAY_TAG &&
            layout->tag <= LAST_PYTHON_ARRAY_TAG && is_broadcast(layout))
            call_fail(
                call, TREADLE_INVALID,
                "its input %zu is a broadcast array, which only Python can read: copy it first", i);
    }
    return call->launch->outcome == OUTCOME_DONE;
}

void call_function(struct executor *executor, const struct loaded_function *function,
                   const struct msg_run *run, struct launch *launch)
{
    struct lane *lane = executor->lanes[run->lane];
    struct call call = {
        .api = {.struct_size = sizeof call.api,
                .input_count = executor->inputs.count,
                .output_count = run->output_count,
                .stream = function->is_cuda ? lane->stream : NULL,
                .worker = executor->worker_name,
                .args = run->args.data,
                .args_size = run->args.size,
                .state = api_state,
                .set_failure = api_fail},
        .executor = executor,
        .lane = lane,
        .launch = launch,
        .reservation = room_at(executor, run->slab, run->offset, run->size),
        .is_cuda = function->is_cuda,
        .moves_inputs = run->moves_inputs,
        .closure = function->closure,
    };
    values_connect(&call.api);
    args_connect(&call.api);
    for (size_t i = 0; i < run->output_count; i++)
        must(vec_push(&launch->outputs, (struct value){0}));

    if (!executor->run_python && !check_inputs(&call))
        return;

    /* The function's record may be forgotten while it waits for a lease. */
    treadle_status status = function->entry(&call.api);
    if (executor->is_forked)
        _exit(status == TREADLE_OK ? EXIT_SUCCESS : EXIT_FAILURE);
    if (status != TREADLE_OK)
        call_fail(&call, TREADLE_FAILED, "the function returned %d, with no message", status);
    if (launch->outcome == OUTCOME_DONE)
        values_settle(&call);
}
