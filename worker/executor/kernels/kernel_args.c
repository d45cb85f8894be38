/*
 * Sorts a kernel's arguments, and converts them to its parameters' types. An option's name is a
 * prefix followed by an index, which names an output or a dimension.
 */
#include "worker/executor/kernels/kernel_args.h"

#include "proto/messages/limits.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

/* A double holds every integer up to this exactly. */
#define LARGEST_EXACT_DOUBLE 0x1p53

static bool is_real(const msgpack_object *arg)
{
    return arg->type == MSGPACK_OBJECT_FLOAT32 || arg->type == MSGPACK_OBJECT_FLOAT64;
}

/* Turns a real number with no fraction into an integer, because people write 1e6 for a count. */
static msgpack_object to_integer_if_whole(const msgpack_object *arg)
{
    if (!is_real(arg))
        return *arg;
    double real = arg->via.f64;
    bool is_whole = fabs(real) <= LARGEST_EXACT_DOUBLE && real == floor(real);
    if (!is_whole)
        return *arg;
    return (msgpack_object){
        .type = real < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER,
        .via.i64 = (int64_t)real,
    };
}

/* ---- Options ---- */

static bool read_amount(const char *name, const msgpack_object *arg, uint64_t *amount,
                        struct error *err)
{
    msgpack_object integer = to_integer_if_whole(arg);
    if (integer.type != MSGPACK_OBJECT_POSITIVE_INTEGER || integer.via.u64 > ALLOCATION_LIMIT)
        return fail(err, TREADLE_FAILED, "its argument '%s' is not a whole number from 0 to 2^48",
                    name);
    *amount = integer.via.u64;
    return true;
}

/* Sets `*index` and returns true if `name` is `prefix` followed by a number below `count`. */
static bool parse_option_name(const char *name, const char *prefix, size_t count, size_t *index)
{
    if (!starts_with(name, prefix))
        return false;
    const char *digits = name + strlen(prefix);
    char *end;
    *index = strtoul(digits, &end, 10);
    return end > digits && !*end && *index < count;
}

static bool fail_as_duplicate(const char *name, struct error *err)
{
    return fail(err, TREADLE_FAILED, "its argument '%s' sets what another has set", name);
}

static bool read_shape_option(const char *name, const msgpack_object *arg, uint64_t *option,
                              struct error *err)
{
    if (*option != OPTION_UNSET)
        return fail_as_duplicate(name, err);
    return read_amount(name, arg, option, err);
}

static bool read_output_option(const char *name, const msgpack_object *arg, enum output_rule rule,
                               struct output_option *option, struct error *err)
{
    if (option->rule != OUTPUT_BY_DEFAULT)
        return fail_as_duplicate(name, err);
    option->rule = rule;
    return read_amount(name, arg, &option->value, err);
}

static bool read_option(struct kernel_args *args, const char *name, const msgpack_object *arg,
                        size_t output_count, struct error *err)
{
    static const struct {
        const char *prefix;
        enum output_rule rule;
    } rules[] = {
        {"@size.", OUTPUT_OF_SIZE},
        {"@count.", OUTPUT_OF_COUNT},
        {"@like.", OUTPUT_LIKE_INPUT},
        {"@from.", OUTPUT_FROM_INPUT},
    };

    size_t index;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (parse_option_name(name, rules[i].prefix, output_count, &index))
            return read_output_option(name, arg, rules[i].rule, &args->outputs[index], err);
    if (parse_option_name(name, "@grid.", DIMENSION_COUNT, &index))
        return read_shape_option(name, arg, &args->grid[index], err);
    if (parse_option_name(name, "@block.", DIMENSION_COUNT, &index))
        return read_shape_option(name, arg, &args->block[index], err);
    if (parse_option_name(name, "@shared_memory.", 1, &index))
        return read_shape_option(name, arg, &args->shared_bytes, err);
    return fail(err, TREADLE_FAILED, "its argument '%s' names no output or dimension that it has",
                name);
}

/* ---- Sorting ---- */

static bool read_parameter_arg(struct kernel_args *args, const char *name,
                               const msgpack_object *arg, const struct compiled_kernel *kernel,
                               struct error *err)
{
    bool is_n = strcmp(name, "n") == 0;
    if (is_n && !read_amount(name, arg, &args->n, err))
        return false;

    for (size_t i = 0; i < kernel->parameters.count; i++) {
        const struct kernel_parameter *parameter = &kernel->parameters.items[i];
        if (strcmp(parameter->name, name) != 0)
            continue;
        if (parameter_is_pointer(parameter))
            return fail(err, TREADLE_FAILED,
                        "its parameter '%s' is a pointer, which cannot take an argument", name);
        args->by_parameter[i] = arg;
        return true;
    }
    if (is_n)
        return true;
    return fail(err, TREADLE_FAILED, "it has no parameter for the argument '%s'", name);
}

bool kernel_args_read(struct kernel_args *args, const msgpack_object_map *map,
                      const struct compiled_kernel *kernel, size_t output_count, struct error *err)
{
    *args = (struct kernel_args){
        .n = OPTION_UNSET,
        .grid = {OPTION_UNSET, OPTION_UNSET, OPTION_UNSET},
        .block = {OPTION_UNSET, OPTION_UNSET, OPTION_UNSET},
        .shared_bytes = OPTION_UNSET,
    };
    for (size_t i = 0; i < map->size; i++) {
        const msgpack_object *key = &map->ptr[i].key;
        const msgpack_object *arg = &map->ptr[i].val;
        char name[256] = "";
        if (key->type == MSGPACK_OBJECT_STR)
            memcpy(name, key->via.str.ptr, min_u64(key->via.str.size, sizeof name - 1));

        bool ok = *name == '@' ? read_option(args, name, arg, output_count, err)
                               : read_parameter_arg(args, name, arg, kernel, err);
        if (!ok)
            return false;
    }
    return true;
}

/* ---- Converting ---- */

static uint64_t largest_value(const struct kernel_parameter *parameter)
{
    if (parameter->kind == PARAMETER_BOOL)
        return 1;
    uint64_t all_ones = UINT64_MAX >> (CHAR_BIT * (sizeof(uint64_t) - parameter->size));
    return parameter->kind == PARAMETER_SIGNED ? all_ones / 2 : all_ones;
}

static bool convert_to_integer(const msgpack_object *arg, const struct kernel_parameter *parameter,
                               union kernel_value *value, struct error *err)
{
    uint64_t largest = largest_value(parameter);
    int64_t smallest = parameter->kind == PARAMETER_SIGNED ? -(int64_t)largest - 1 : 0;
    msgpack_object integer = to_integer_if_whole(arg);
    bool fits = false;
    if (integer.type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        fits = integer.via.u64 <= largest;
    else if (integer.type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        fits = integer.via.i64 >= smallest;
    if (!fits)
        return fail(err, TREADLE_FAILED,
                    "its parameter '%s' takes only whole numbers from %" PRId64 " to %" PRIu64,
                    parameter->name, smallest, largest);
    value->integer = integer.via.u64;
    return true;
}

static bool convert_to_real(const msgpack_object *arg, const struct kernel_parameter *parameter,
                            union kernel_value *value, struct error *err)
{
    double real;
    if (arg->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        real = (double)arg->via.u64;
    else if (arg->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        real = (double)arg->via.i64;
    else if (is_real(arg))
        real = arg->via.f64;
    else
        return fail(err, TREADLE_FAILED, "its argument '%s' is not a number", parameter->name);

    if (parameter->size == sizeof(double)) {
        value->real64 = real;
        return true;
    }
    value->real32 = (float)real;
    if (isfinite(real) && !isfinite(value->real32))
        return fail(err, TREADLE_FAILED, "its argument '%s' is too large for a float",
                    parameter->name);
    return true;
}

bool kernel_args_convert(const msgpack_object *arg, const struct kernel_parameter *parameter,
                         union kernel_value *value, struct error *err)
{
    if (parameter->kind == PARAMETER_OTHER)
        return fail(err, TREADLE_FAILED,
                    "its parameter '%s' is not a plain number, so it takes exactly %zu bytes",
                    parameter->name, parameter->size);
    if (parameter->kind == PARAMETER_REAL)
        return convert_to_real(arg, parameter, value, err);
    return convert_to_integer(arg, parameter, value, err);
}
