/*
 * Reads the arguments of a task whose function is a kernel. An argument is either the value for the
 * parameter of its name, or an option such as "@grid.1", which the macros of <treadle/treadle.h>
 * write. The argument "n" counts even if the kernel has no such parameter.
 */
#pragma once

#include "common/base/error.h"
#include "worker/executor/kernels/kernel_compile.h"

#include <msgpack.h>

/* The value of an option that the task has not given. */
#define OPTION_UNSET UINT64_MAX

enum dimension {
    DIMENSION_X,
    DIMENSION_Y,
    DIMENSION_Z,
    DIMENSION_COUNT
};

/* How the task wants an output to be made. */
struct output_option {
    enum output_rule {
        OUTPUT_BY_DEFAULT, /* with `n` elements */
        OUTPUT_OF_SIZE,    /* with `value` bytes */
        OUTPUT_OF_COUNT,   /* with `value` elements */
        OUTPUT_LIKE_INPUT, /* with as many elements as the input whose index is `value` */
        OUTPUT_FROM_INPUT, /* by taking over the input whose index is `value` */
    } rule;
    uint64_t value;
};

struct kernel_args {
    const msgpack_object *by_parameter[KERNEL_PARAMETER_LIMIT]; /* NULL where none was given */
    struct output_option outputs[KERNEL_PARAMETER_LIMIT];

    /* Each of these may be OPTION_UNSET. */
    uint64_t n;
    uint64_t grid[DIMENSION_COUNT], block[DIMENSION_COUNT];
    uint64_t shared_bytes;
};

/*
 * Sorts the task's arguments into `args`, which then points into `map`. It fails if an argument is
 * of no use to the kernel. `output_count` must be at most KERNEL_PARAMETER_LIMIT.
 */
bool kernel_args_read(struct kernel_args *args, const msgpack_object_map *map,
                      const struct compiled_kernel *kernel, size_t output_count, struct error *err);

/* Room for a pointer or a number that is passed to a kernel. */
union kernel_value {
    void *pointer;
    uint64_t integer; /* little-endian, so a narrower integer starts at the same address */
    float real32;
    double real64;
};

/* Converts an argument to the type of a parameter that is not a pointer, if the value fits. */
bool kernel_args_convert(const msgpack_object *arg, const struct kernel_parameter *parameter,
                         union kernel_value *value, struct error *err);
