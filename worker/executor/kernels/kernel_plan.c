/*
 * A plan is made in steps, each of which needs the ones before it: give each input and output a
 * pointer parameter, count their elements, find the values of the other parameters, shape the grid,
 * and make the outputs. Outputs come last, so that a task with a mistake allocates none.
 */
#include "worker/executor/kernels/kernel_plan.h"

#include <inttypes.h>
#include <limits.h>

/* The limits are those of every GPU that CUDA 12 supports. */
enum {
    DEFAULT_BLOCK_THREADS = 256,
    BLOCK_THREAD_LIMIT = 1024,
    BLOCK_Z_LIMIT = 64,
    GRID_X_LIMIT = INT32_MAX,
    GRID_YZ_LIMIT = UINT16_MAX,
};

#define NO_PARAMETER SIZE_MAX

/* An input or an output of the task. */
struct buffer {
    size_t parameter; /* the index of its pointer; an input that is taken over has its output's */
    uint64_t count;   /* how many elements of that pointer's type it holds */
};

struct planner {
    struct kernel_plan *plan;
    const struct kernel_parameter *parameters;
    size_t parameter_count;
    treadle_call *call;
    size_t input_count, output_count;
    const struct kernel_args *args;
    struct buffer inputs[KERNEL_PARAMETER_LIMIT], outputs[KERNEL_PARAMETER_LIMIT];
};

static const struct kernel_parameter *pointer_of(const struct planner *planner,
                                                 const struct buffer *buffer)
{
    return &planner->parameters[buffer->parameter];
}

static bool refers_to_input(const struct output_option *option)
{
    return option->rule == OUTPUT_LIKE_INPUT || option->rule == OUTPUT_FROM_INPUT;
}

static bool is_made_from_input(const struct planner *planner, size_t output_index)
{
    return planner->args->outputs[output_index].rule == OUTPUT_FROM_INPUT;
}

/* ---- Giving each buffer a pointer ---- */

static size_t count_parameters(const struct planner *planner, enum parameter_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < planner->parameter_count; i++)
        if (planner->parameters[i].kind == kind)
            count++;
    return count;
}

static bool check_pointer_counts(const struct planner *planner, struct error *err)
{
    /* An input that an output takes over is reached through that output's pointer. */
    size_t input_count = planner->input_count;
    for (size_t i = 0; i < planner->output_count; i++)
        if (is_made_from_input(planner, i) && input_count > 0)
            input_count--;

    size_t input_pointers = count_parameters(planner, PARAMETER_INPUT);
    size_t output_pointers = count_parameters(planner, PARAMETER_OUTPUT);
    if (input_pointers == input_count && output_pointers == planner->output_count)
        return true;
    return fail(err, TREADLE_FAILED,
                "it has const pointers for %zu inputs and other pointers for %zu outputs, but "
                "the task has %zu and %zu",
                input_pointers, output_pointers, input_count, planner->output_count);
}

/* Returns the first parameter of this kind from `*cursor` on, and moves the cursor past it. */
static size_t next_parameter(const struct planner *planner, enum parameter_kind kind,
                             size_t *cursor)
{
    size_t index = *cursor;
    while (index < planner->parameter_count && planner->parameters[index].kind != kind)
        index++;
    *cursor = index + 1;
    return index;
}

static bool assign_output_pointers(struct planner *planner, struct error *err)
{
    size_t cursor = 0;
    for (size_t i = 0; i < planner->output_count; i++) {
        struct buffer *output = &planner->outputs[i];
        output->parameter = next_parameter(planner, PARAMETER_OUTPUT, &cursor);

        const struct output_option *option = &planner->args->outputs[i];
        if (refers_to_input(option) && option->value >= planner->input_count)
            return fail(err, TREADLE_FAILED,
                        "its output %zu refers to input %" PRIu64
                        ", but it has %zu, counted from 0",
                        i, option->value, planner->input_count);
        if (!is_made_from_input(planner, i))
            continue;
        struct buffer *input = &planner->inputs[option->value];
        if (input->parameter != NO_PARAMETER)
            return fail(err, TREADLE_FAILED, "two of its outputs start from input %" PRIu64,
                        option->value);
        input->parameter = output->parameter;
    }
    return true;
}

static bool assign_pointers(struct planner *planner, struct error *err)
{
    for (size_t i = 0; i < planner->input_count; i++)
        planner->inputs[i].parameter = NO_PARAMETER;
    if (!check_pointer_counts(planner, err) || !assign_output_pointers(planner, err))
        return false;

    size_t cursor = 0;
    for (size_t i = 0; i < planner->input_count; i++)
        if (planner->inputs[i].parameter == NO_PARAMETER)
            planner->inputs[i].parameter = next_parameter(planner, PARAMETER_INPUT, &cursor);
    return true;
}

/* ---- Counting elements ---- */

static bool count_elements(const struct planner *planner, struct buffer *buffer, uint64_t size,
                           struct error *err)
{
    const struct kernel_parameter *pointer = pointer_of(planner, buffer);
    if (size % pointer->size != 0)
        return fail(err, TREADLE_FAILED,
                    "'%s' has %" PRIu64
                    " bytes, which is not a whole number of its %zu-byte elements",
                    pointer->name, size, pointer->size);
    buffer->count = size / pointer->size;
    return true;
}

/*
 * Refuses an input whose numbers are wider than the pointer's. NumPy's default types have 64 bits,
 * and a `const float *` or a `const int *` would read each of them as two numbers. Other mismatches
 * are taken as intended: reading bytes, the parts of complex numbers, or vectors such as float4.
 */
static bool check_element_size(const struct planner *planner, size_t index, struct error *err)
{
    const struct kernel_parameter *pointer = pointer_of(planner, &planner->inputs[index]);
    const treadle_layout *layout = treadle_input_layout(planner->call, index);
    if (!layout || layout->code == TREADLE_TYPE_COMPLEX || pointer->size == 1)
        return true;
    if (layout->bits <= CHAR_BIT * pointer->size)
        return true;
    return fail(err, TREADLE_FAILED,
                "'%s' points at elements of %zu bytes, but its input has elements of %d",
                pointer->name, pointer->size, layout->bits / CHAR_BIT);
}

static bool bind_inputs(struct planner *planner, struct error *err)
{
    for (size_t i = 0; i < planner->input_count; i++) {
        struct buffer *input = &planner->inputs[i];
        size_t size;
        const void *data = treadle_input(planner->call, i, &size);
        if (!data)
            return fail_memory(err);
        planner->plan->values[input->parameter].pointer = (void *)data;
        if (!check_element_size(planner, i, err) || !count_elements(planner, input, size, err))
            return false;
    }
    return true;
}

static bool find_common_input_count(const struct planner *planner, uint64_t *count,
                                    struct error *err)
{
    const struct buffer *first = &planner->inputs[0];
    for (size_t i = 1; i < planner->input_count; i++) {
        const struct buffer *other = &planner->inputs[i];
        if (other->count != first->count)
            return fail(err, TREADLE_FAILED,
                        "'%s' has %" PRIu64 " elements and '%s' has %" PRIu64
                        "; give the argument 'n', or make its first output like one of them",
                        pointer_of(planner, first)->name, first->count,
                        pointer_of(planner, other)->name, other->count);
    }
    *count = first->count;
    return true;
}

/*
 * Finds `n`, the default number of elements and of threads. A valid task may have no such number,
 * so this is called only when a default is needed.
 */
static bool find_n(const struct planner *planner, uint64_t *n, struct error *err)
{
    if (planner->args->n != OPTION_UNSET) {
        *n = planner->args->n;
        return true;
    }
    const struct output_option *first_output = &planner->args->outputs[0];
    if (planner->input_count > 0 && !refers_to_input(first_output))
        return find_common_input_count(planner, n, err);
    if (first_output->rule == OUTPUT_BY_DEFAULT)
        return fail(err, TREADLE_FAILED,
                    "with no inputs, it needs the argument 'n' or the size of its first output");
    *n = planner->outputs[0].count;
    return true;
}

static bool count_output(struct planner *planner, size_t index, struct error *err)
{
    struct buffer *output = &planner->outputs[index];
    const struct output_option *option = &planner->args->outputs[index];
    switch (option->rule) {
    case OUTPUT_BY_DEFAULT:
        return find_n(planner, &output->count, err);
    case OUTPUT_OF_SIZE:
        return count_elements(planner, output, option->value, err);
    case OUTPUT_OF_COUNT:
        output->count = option->value;
        break;
    case OUTPUT_LIKE_INPUT:
    case OUTPUT_FROM_INPUT:
        output->count = planner->inputs[option->value].count;
        break;
    }
    return true;
}

/* ---- The other parameters ---- */

/* If `name` is "x_count", returns the one of `buffers` whose pointer is "x". Otherwise NULL. */
static const struct buffer *find_counted_buffer(const struct planner *planner, const char *name,
                                                const struct buffer *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *pointer_name = pointer_of(planner, &buffers[i])->name;
        if (starts_with(name, pointer_name) && strcmp(name + strlen(pointer_name), "_count") == 0)
            return &buffers[i];
    }
    return NULL;
}

/* Finds the value for a parameter that has no argument. Only "n" and counts have a default. */
static bool find_default(const struct planner *planner, const char *name, uint64_t *value,
                         struct error *err)
{
    if (strcmp(name, "n") == 0)
        return find_n(planner, value, err);
    const struct buffer *buffer =
        find_counted_buffer(planner, name, planner->inputs, planner->input_count);
    if (!buffer)
        buffer = find_counted_buffer(planner, name, planner->outputs, planner->output_count);
    if (!buffer)
        return fail(err, TREADLE_FAILED, "its parameter '%s' needs an argument of that name", name);
    *value = buffer->count;
    return true;
}

static bool bind_parameter(struct planner *planner, size_t index, struct error *err)
{
    struct kernel_plan *plan = planner->plan;
    const struct kernel_parameter *parameter = &planner->parameters[index];
    plan->value_addresses[index] = &plan->values[index];
    if (parameter_is_pointer(parameter))
        return true; /* The value is set along with its input or output. */

    const msgpack_object *arg = planner->args->by_parameter[index];
    msgpack_object default_arg = {.type = MSGPACK_OBJECT_POSITIVE_INTEGER};
    if (!arg) {
        if (!find_default(planner, parameter->name, &default_arg.via.u64, err))
            return false;
        arg = &default_arg;
    }

    /* Bytes of the right size are passed as they are, whatever the parameter's type. */
    if (arg->type == MSGPACK_OBJECT_BIN && arg->via.bin.size == parameter->size) {
        plan->value_addresses[index] = (void *)arg->via.bin.ptr;
        return true;
    }
    return kernel_args_convert(arg, parameter, &plan->values[index], err);
}

/* ---- The grid ---- */

static uint64_t option_or(uint64_t option, uint64_t fallback)
{
    return option == OPTION_UNSET ? fallback : option;
}

static bool shape_block(struct planner *planner, unsigned thread_limit, struct error *err)
{
    const uint64_t *options = planner->args->block;
    uint64_t x = option_or(options[DIMENSION_X], min_u64(DEFAULT_BLOCK_THREADS, thread_limit));
    uint64_t y = option_or(options[DIMENSION_Y], 1);
    uint64_t z = option_or(options[DIMENSION_Z], 1);

    /* The sides are checked first, so that their product cannot overflow. */
    bool sides_fit = x <= BLOCK_THREAD_LIMIT && y <= BLOCK_THREAD_LIMIT && z <= BLOCK_Z_LIMIT;
    if (!sides_fit || x * y * z == 0 || x * y * z > BLOCK_THREAD_LIMIT)
        return fail(err, TREADLE_FAILED, "a block has 1 to 1024 threads, and at most 64 along z");

    struct kernel_plan *plan = planner->plan;
    plan->block[DIMENSION_X] = x;
    plan->block[DIMENSION_Y] = y;
    plan->block[DIMENSION_Z] = z;
    plan->shared_bytes = min_u64(option_or(planner->args->shared_bytes, 0), INT32_MAX);
    return true;
}

/* By default, the grid is one row of as many blocks as make up `n` threads. */
static bool shape_grid(struct planner *planner, struct error *err)
{
    struct kernel_plan *plan = planner->plan;
    const uint64_t *options = planner->args->grid;
    uint64_t x = options[DIMENSION_X];
    uint64_t y = option_or(options[DIMENSION_Y], 1);
    uint64_t z = option_or(options[DIMENSION_Z], 1);
    if (x == OPTION_UNSET) {
        uint64_t n;
        if (!find_n(planner, &n, err))
            return false;
        uint64_t threads = kernel_plan_block_threads(plan);
        x = (n + threads - 1) / threads;
    }

    if (x > GRID_X_LIMIT || y > GRID_YZ_LIMIT || z > GRID_YZ_LIMIT)
        return fail(err, TREADLE_FAILED,
                    "a grid has at most 2^31 - 1 blocks along x, and 65535 along y and z");
    plan->grid[DIMENSION_X] = x;
    plan->grid[DIMENSION_Y] = y;
    plan->grid[DIMENSION_Z] = z;
    return true;
}

/* ---- Making the outputs ---- */

static bool allocate_output(struct planner *planner, size_t index, struct error *err)
{
    const struct buffer *output = &planner->outputs[index];
    uint64_t size;
    if (__builtin_mul_overflow(output->count, pointer_of(planner, output)->size, &size))
        size = UINT64_MAX;
    void *data = treadle_output(planner->call, index, size);
    if (!data)
        return fail_memory(err);

    struct kernel_plan *plan = planner->plan;
    plan->values[output->parameter].pointer = data;
    if (size > 0)
        plan->to_zero[plan->to_zero_count++] = (struct span){data, size};
    return true;
}

static bool take_over_input(struct planner *planner, size_t index, struct error *err)
{
    size_t input_index = planner->args->outputs[index].value;
    void *data = treadle_take_input(planner->call, index, input_index, NULL);
    if (!data)
        return fail_memory(err);
    planner->plan->values[planner->outputs[index].parameter].pointer = data;
    return true;
}

/* Inputs are taken over last, because a task that has done so cannot simply be run again. */
static bool make_outputs(struct planner *planner, struct error *err)
{
    planner->plan->to_zero_count = 0;
    for (size_t i = 0; i < planner->output_count; i++)
        if (!is_made_from_input(planner, i) && !allocate_output(planner, i, err))
            return false;
    for (size_t i = 0; i < planner->output_count; i++)
        if (is_made_from_input(planner, i) && !take_over_input(planner, i, err))
            return false;
    return true;
}

bool kernel_plan_make(struct kernel_plan *plan, const struct compiled_kernel *kernel,
                      unsigned thread_limit, treadle_call *call, const msgpack_object_map *args,
                      struct error *err)
{
    if (call->input_count > KERNEL_PARAMETER_LIMIT || call->output_count > KERNEL_PARAMETER_LIMIT)
        return fail(err, TREADLE_FAILED, "a kernel may have %d inputs and outputs",
                    KERNEL_PARAMETER_LIMIT);
    struct kernel_args sorted_args;
    if (!kernel_args_read(&sorted_args, args, kernel, call->output_count, err))
        return false;

    struct planner planner = {
        .plan = plan,
        .parameters = kernel->parameters.items,
        .parameter_count = kernel->parameters.count,
        .call = call,
        .input_count = call->input_count,
        .output_count = call->output_count,
        .args = &sorted_args,
    };
    if (!assign_pointers(&planner, err) || !bind_inputs(&planner, err))
        return false;
    for (size_t i = 0; i < planner.output_count; i++)
        if (!count_output(&planner, i, err))
            return false;
    for (size_t i = 0; i < planner.parameter_count; i++)
        if (!bind_parameter(&planner, i, err))
            return false;
    if (!shape_block(&planner, thread_limit, err) || !shape_grid(&planner, err))
        return false;
    return make_outputs(&planner, err);
}
