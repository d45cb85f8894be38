/* Matches a task's inputs, outputs and arguments to a kernel's parameters, as treadle.h says. */
#include "worker/executor/kernel.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define UNSET UINT64_MAX

enum {
    DEFAULT_BLOCK = 256
};

/* The first four say how to make an output. An argument such as "@grid.1" sets one. */
enum option {
    OPTION_SIZE,
    OPTION_COUNT,
    OPTION_LIKE,
    OPTION_FROM,
    OPTION_GRID,
    OPTION_BLOCK,
    OPTION_SHARED_MEMORY,
};

static const char *const option_prefixes[] = {
    "@size.", "@count.", "@like.", "@from.", "@grid.", "@block.", "@shared_memory.",
};

struct buffer {
    size_t parameter; /* its position; for an input that becomes an output, that one's */
    uint64_t count;   /* of its elements */

    /* An output's: `amount` is UNSET, or else what `option` says */
    enum option option;
    uint64_t amount;
};

struct binding {
    struct kernel_launch *launch;
    const struct parameter *parameters;
    size_t parameter_count;
    treadle_call *call;
    struct error *err;

    const msgpack_object *args[PARAMETER_LIMIT]; /* by parameter */
    struct buffer inputs[PARAMETER_LIMIT], outputs[PARAMETER_LIMIT];
    uint64_t grid[3], block[3], default_block, shared_bytes, n;
};

#define refuse(binding, ...) fail((binding)->err, TREADLE_FAILED, __VA_ARGS__)

/* ---- Sorting the arguments ---- */

static bool is_pointer(const struct parameter *parameter)
{
    return parameter->kind <= PARAMETER_OUTPUT;
}

/* As people write 1e6. */
static msgpack_object as_integer(const msgpack_object *arg)
{
    bool is_real = arg->type == MSGPACK_OBJECT_FLOAT32 || arg->type == MSGPACK_OBJECT_FLOAT64;
    if (!is_real || !(fabs(arg->via.f64) <= 0x1p53) || arg->via.f64 != floor(arg->via.f64))
        return *arg;
    return (msgpack_object){arg->via.f64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                             : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            {.i64 = (int64_t)arg->via.f64}};
}

static bool read_amount(struct binding *b, const char *name, const msgpack_object *arg,
                        uint64_t *amount)
{
    msgpack_object integer = as_integer(arg);
    *amount = integer.via.u64;
    return (integer.type == MSGPACK_OBJECT_POSITIVE_INTEGER && *amount <= ALLOCATION_LIMIT) ||
           refuse(b, "its argument '%s' is not a whole number from 0 to 2^48", name);
}

/* NULL if there is no such option. */
static uint64_t *place_of_option(struct binding *b, enum option option, unsigned long index)
{
    if (option == OPTION_SHARED_MEMORY)
        return index == 0 ? &b->shared_bytes : NULL;
    if (option >= OPTION_GRID)
        return index < 3 ? &(option == OPTION_GRID ? b->grid : b->block)[index] : NULL;
    if (index >= b->call->output_count)
        return NULL;
    b->outputs[index].option = option;
    return &b->outputs[index].amount;
}

static bool take_option(struct binding *b, const char *name, const msgpack_object *arg)
{
    for (enum option option = 0; option < COUNT_OF(option_prefixes); option++) {
        size_t length = strlen(option_prefixes[option]);
        if (strncmp(name, option_prefixes[option], length) != 0)
            continue;
        char *end;
        uint64_t *place = place_of_option(b, option, strtoul(name + length, &end, 10));
        if (place && !*end && end > name + length)
            return *place == UNSET ? read_amount(b, name, arg, place)
                                   : refuse(b, "its argument '%s' sets what another has set", name);
    }
    return refuse(b, "its argument '%s' names no output or dimension that it has", name);
}

static bool take_arg(struct binding *b, const msgpack_object_kv *pair)
{
    char name[256] = "";
    if (pair->key.type == MSGPACK_OBJECT_STR)
        memcpy(name, pair->key.via.str.ptr, min_u64(pair->key.via.str.size, sizeof name - 1));
    if (*name == '@')
        return take_option(b, name, &pair->val);

    bool is_n = strcmp(name, "n") == 0;
    if (is_n && !read_amount(b, name, &pair->val, &b->n))
        return false;
    for (size_t i = 0; i < b->parameter_count; i++) {
        if (strcmp(b->parameters[i].name, name) != 0)
            continue;
        b->args[i] = &pair->val;
        return !is_pointer(&b->parameters[i]) ||
               refuse(b, "its parameter '%s' is a pointer, which cannot take an argument", name);
    }
    return is_n || refuse(b, "it has no parameter for the argument '%s'", name);
}

/* ---- Giving each buffer a pointer ---- */

static bool reads_an_input(const struct buffer *output)
{
    return output->amount != UNSET &&
           (output->option == OPTION_LIKE || output->option == OPTION_FROM);
}

static bool is_taken_over(const struct buffer *output)
{
    return reads_an_input(output) && output->option == OPTION_FROM;
}

static size_t next_of_kind(const struct binding *b, size_t start, enum parameter_kind kind)
{
    while (start < b->parameter_count && b->parameters[start].kind != kind)
        start++;
    return start;
}

static bool check_pointer_counts(struct binding *b)
{
    size_t pointers[2] = {0}, input_count = b->call->input_count,
           output_count = b->call->output_count;
    for (size_t i = 0; i < b->parameter_count; i++)
        if (is_pointer(&b->parameters[i]))
            pointers[b->parameters[i].kind]++;
    for (size_t i = 0; i < output_count; i++)
        input_count -= is_taken_over(&b->outputs[i]) && input_count > 0;
    return (pointers[PARAMETER_INPUT] == input_count &&
            pointers[PARAMETER_OUTPUT] == output_count) ||
           refuse(b,
                  "it has const pointers for %zu inputs and other pointers for %zu outputs, but "
                  "the task has %zu and %zu",
                  pointers[PARAMETER_INPUT], pointers[PARAMETER_OUTPUT], input_count, output_count);
}

static bool assign_pointers(struct binding *b)
{
    for (size_t i = 0, next = 0; i < b->call->output_count; i++) {
        struct buffer *output = &b->outputs[i];
        output->parameter = next_of_kind(b, next, PARAMETER_OUTPUT);
        next = output->parameter + 1;
        if (reads_an_input(output) && output->amount >= b->call->input_count)
            return refuse(
                b, "its output %zu refers to input %" PRIu64 ", but it has %zu, counted from 0", i,
                output->amount, b->call->input_count);
        if (is_taken_over(output) && b->inputs[output->amount].parameter != SIZE_MAX)
            return refuse(b, "two of its outputs start from input %" PRIu64, output->amount);
        if (is_taken_over(output))
            b->inputs[output->amount].parameter = output->parameter;
    }
    for (size_t i = 0, next = 0; i < b->call->input_count; i++) {
        if (b->inputs[i].parameter != SIZE_MAX)
            continue;
        b->inputs[i].parameter = next_of_kind(b, next, PARAMETER_INPUT);
        next = b->inputs[i].parameter + 1;
    }
    return true;
}

/* ---- Counting elements ---- */

static bool count_elements(struct binding *b, struct buffer *buffer, uint64_t size)
{
    const struct parameter *pointer = &b->parameters[buffer->parameter];
    buffer->count = size / pointer->size;
    return size % pointer->size == 0 ||
           refuse(b,
                  "'%s' has %" PRIu64
                  " bytes, which is not a whole number of its %zu-byte elements",
                  pointer->name, size, pointer->size);
}

/*
 * NumPy's default types have 64 bits, which a `const float *` or a `const int *` would read as two
 * numbers each. Bytes, the parts of complex numbers, and vectors such as float4 are meant.
 */
static bool check_element_size(struct binding *b, size_t input)
{
    const struct parameter *pointer = &b->parameters[b->inputs[input].parameter];
    const treadle_layout *layout = treadle_input_layout(b->call, input);
    if (!layout || layout->code == TREADLE_TYPE_COMPLEX || pointer->size == 1 ||
        layout->bits <= 8 * pointer->size)
        return true;
    return refuse(b, "'%s' points at elements of %zu bytes, but its input has elements of %d",
                  pointer->name, pointer->size, layout->bits / 8);
}

static bool bind_inputs(struct binding *b)
{
    for (size_t i = 0; i < b->call->input_count; i++) {
        size_t size;
        const void *data = treadle_input(b->call, i, &size);
        if (!data)
            return fail_memory(b->err);
        b->launch->scalars[b->inputs[i].parameter].pointer = (void *)data;
        if (!check_element_size(b, i) || !count_elements(b, &b->inputs[i], size))
            return false;
    }
    return true;
}

/* Asked only when it is needed, since it may have no answer. */
static bool find_n(struct binding *b, uint64_t *n)
{
    const struct buffer *first = &b->outputs[0];
    size_t input_count = b->call->input_count;
    *n = b->n;
    if (*n != UNSET)
        return true;
    if (reads_an_input(first) || (input_count == 0 && first->amount != UNSET)) {
        *n = first->count;
        return true;
    }
    if (input_count == 0)
        return refuse(b,
                      "with no inputs, it needs the argument 'n' or the size of its first output");

    *n = b->inputs[0].count;
    for (size_t i = 1; i < input_count; i++)
        if (b->inputs[i].count != *n)
            return refuse(b,
                          "'%s' has %" PRIu64 " elements and '%s' has %" PRIu64
                          "; give the argument 'n', or make its first output like one of them",
                          b->parameters[b->inputs[0].parameter].name, *n,
                          b->parameters[b->inputs[i].parameter].name, b->inputs[i].count);
    return true;
}

static bool count_output(struct binding *b, struct buffer *output)
{
    if (output->amount == UNSET)
        return find_n(b, &output->count);
    if (output->option == OPTION_SIZE)
        return count_elements(b, output, output->amount);
    output->count =
        output->option == OPTION_COUNT ? output->amount : b->inputs[output->amount].count;
    return true;
}

/* ---- Scalars ---- */

static const struct buffer *counted_among(const struct binding *b, const struct buffer *buffers,
                                          size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        const char *pointer = b->parameters[buffers[i].parameter].name;
        if (starts_with(name, pointer) && strcmp(name + strlen(pointer), "_count") == 0)
            return &buffers[i];
    }
    return NULL;
}

static bool default_for(struct binding *b, const char *name, uint64_t *value)
{
    if (strcmp(name, "n") == 0)
        return find_n(b, value);
    const struct buffer *buffer = counted_among(b, b->inputs, b->call->input_count, name);
    if (!buffer)
        buffer = counted_among(b, b->outputs, b->call->output_count, name);
    if (!buffer)
        return refuse(b, "its parameter '%s' needs an argument of that name", name);
    *value = buffer->count;
    return true;
}

static bool bind_integer(struct binding *b, const struct parameter *parameter, msgpack_object arg,
                         union scalar *scalar)
{
    bool is_signed = parameter->kind == PARAMETER_SIGNED;
    uint64_t most = parameter->kind == PARAMETER_BOOL
                        ? 1
                        : UINT64_MAX >> (64 - 8 * parameter->size + is_signed);
    int64_t least = is_signed ? -(int64_t)most - 1 : 0;
    scalar->integer = arg.via.u64;
    return (arg.type == MSGPACK_OBJECT_POSITIVE_INTEGER && arg.via.u64 <= most) ||
           (arg.type == MSGPACK_OBJECT_NEGATIVE_INTEGER && arg.via.i64 >= least) ||
           refuse(b, "its parameter '%s' takes only whole numbers from %" PRId64 " to %" PRIu64,
                  parameter->name, least, most);
}

static bool bind_real(struct binding *b, const struct parameter *parameter, msgpack_object arg,
                      union scalar *scalar)
{
    double real;
    if (arg.type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        real = (double)arg.via.u64;
    else if (arg.type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        real = (double)arg.via.i64;
    else if (arg.type == MSGPACK_OBJECT_FLOAT32 || arg.type == MSGPACK_OBJECT_FLOAT64)
        real = arg.via.f64;
    else
        return refuse(b, "its argument '%s' is not a number", parameter->name);

    if (parameter->size == sizeof real) {
        scalar->real = real;
        return true;
    }
    scalar->single = (float)real;
    return isfinite(scalar->single) || !isfinite(real) ||
           refuse(b, "its argument '%s' is too large for a float", parameter->name);
}

static bool bind_parameter(struct binding *b, size_t index)
{
    const struct parameter *parameter = &b->parameters[index];
    union scalar *scalar = &b->launch->scalars[index];
    b->launch->values[index] = scalar;
    if (is_pointer(parameter))
        return true;

    msgpack_object arg = {.type = MSGPACK_OBJECT_POSITIVE_INTEGER};
    if (b->args[index])
        arg = *b->args[index];
    else if (!default_for(b, parameter->name, &arg.via.u64))
        return false;

    if (arg.type == MSGPACK_OBJECT_BIN && arg.via.bin.size == parameter->size) {
        b->launch->values[index] = (void *)arg.via.bin.ptr;
        return true;
    }
    if (parameter->kind == PARAMETER_OTHER)
        return refuse(b, "its parameter '%s' is not a plain number, so it takes exactly %zu bytes",
                      parameter->name, parameter->size);
    return parameter->kind == PARAMETER_REAL ? bind_real(b, parameter, arg, scalar)
                                             : bind_integer(b, parameter, as_integer(&arg), scalar);
}

/* ---- The grid. These limits are those of every GPU that CUDA 12 supports. ---- */

static bool shape_grid(struct binding *b)
{
    uint64_t threads = 1;
    for (size_t i = 0; i < 3; i++) {
        b->block[i] = b->block[i] != UNSET ? b->block[i] : i == 0 ? b->default_block : 1;
        threads *= min_u64(b->block[i], UINT16_MAX);
    }
    if (threads == 0 || threads > 1024 || b->block[2] > 64)
        return refuse(b, "a block has 1 to 1024 threads, and at most 64 along z");

    uint64_t n;
    if (b->grid[0] == UNSET) {
        if (!find_n(b, &n))
            return false;
        b->grid[0] = (n + threads - 1) / threads;
    }
    for (size_t i = 0; i < 3; i++) {
        if (b->grid[i] != UNSET && b->grid[i] > (i == 0 ? INT32_MAX : UINT16_MAX))
            return refuse(b, "a grid has at most 2^31 - 1 blocks along x, and 65535 along y and z");
        b->launch->grid[i] = b->grid[i] == UNSET ? 1 : b->grid[i];
        b->launch->block[i] = b->block[i];
    }
    b->launch->shared_bytes = b->shared_bytes == UNSET ? 0 : min_u64(b->shared_bytes, INT32_MAX);
    return true;
}

/* ---- Outputs. Inputs are taken last, since the task cannot be run again after that. ---- */

static bool make_output(struct binding *b, size_t index)
{
    const struct buffer *output = &b->outputs[index];
    struct kernel_launch *launch = b->launch;
    void **pointer = &launch->scalars[output->parameter].pointer;
    uint64_t size;
    if (__builtin_mul_overflow(output->count, b->parameters[output->parameter].size, &size))
        size = UINT64_MAX;
    if (is_taken_over(output))
        *pointer = treadle_take_input(b->call, index, output->amount, NULL);
    else if ((*pointer = treadle_output(b->call, index, size)) && size > 0)
        launch->blanks[launch->blank_count++] = (struct span){*pointer, size};
    return *pointer || fail_memory(b->err);
}

static bool make_outputs(struct binding *b, bool are_taken_over)
{
    for (size_t i = 0; i < b->call->output_count; i++)
        if (is_taken_over(&b->outputs[i]) == are_taken_over && !make_output(b, i))
            return false;
    return true;
}

static bool bind_all(struct binding *b, const msgpack_object_map *args)
{
    for (size_t i = 0; i < args->size; i++)
        if (!take_arg(b, &args->ptr[i]))
            return false;
    if (!check_pointer_counts(b) || !assign_pointers(b) || !bind_inputs(b))
        return false;
    for (size_t i = 0; i < b->call->output_count; i++)
        if (!count_output(b, &b->outputs[i]))
            return false;
    for (size_t i = 0; i < b->parameter_count; i++)
        if (!bind_parameter(b, i))
            return false;
    return shape_grid(b) && make_outputs(b, false) && make_outputs(b, true);
}

bool kernel_launch_prepare(struct kernel_launch *launch, const struct compiled_kernel *kernel,
                           treadle_call *call, const msgpack_object_map *args, struct error *err)
{
    if (call->input_count > PARAMETER_LIMIT || call->output_count > PARAMETER_LIMIT)
        return fail(err, TREADLE_FAILED, "a kernel may have %d inputs and outputs",
                    PARAMETER_LIMIT);
    struct binding b = {launch,
                        kernel->parameters.items,
                        kernel->parameters.count,
                        call,
                        err,
                        .grid = {UNSET, UNSET, UNSET},
                        .block = {UNSET, UNSET, UNSET},
                        .default_block = min_u64(DEFAULT_BLOCK, kernel->thread_limit),
                        .shared_bytes = UNSET,
                        .n = UNSET};
    for (size_t i = 0; i < call->input_count; i++)
        b.inputs[i].parameter = SIZE_MAX;
    for (size_t i = 0; i < call->output_count; i++)
        b.outputs[i].amount = UNSET;
    launch->blank_count = 0;
    return bind_all(&b, args);
}
