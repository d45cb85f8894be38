/*
 * Plans a task's kernel launch. It matches the task's inputs, outputs and arguments to the kernel's
 * parameters, by the rules that <treadle/treadle.h> gives for treadle_load_kernel(). It makes no
 * call to the CUDA driver.
 */
#pragma once

#include "worker/executor/kernels/kernel_args.h"
#include "worker/executor/kernels/kernel_compile.h"

#include <msgpack.h>
#include <treadle/task.h>

/* A plan points into itself, so it must not be copied. */
struct kernel_plan {
    unsigned grid[DIMENSION_COUNT]; /* if any of these is 0, there is no kernel launch to make */
    unsigned block[DIMENSION_COUNT];
    unsigned shared_bytes;

    /* For each parameter, the address of its value: in `values`, or among the task's arguments. */
    void *value_addresses[KERNEL_PARAMETER_LIMIT];
    union kernel_value values[KERNEL_PARAMETER_LIMIT];

    /* The outputs that have to be filled with zeros before the kernel runs. */
    struct span to_zero[KERNEL_PARAMETER_LIMIT];
    size_t to_zero_count;
};

static inline unsigned kernel_plan_block_threads(const struct kernel_plan *plan)
{
    return plan->block[DIMENSION_X] * plan->block[DIMENSION_Y] * plan->block[DIMENSION_Z];
}

/*
 * Fills in `plan`, which is valid for as long as `args` is. It gets the task's inputs and makes the
 * task's outputs through `call`, so it may enqueue copies and wait for memory. `thread_limit` is
 * the most threads that a block of this kernel may have, which caps the default size of a block.
 */
bool kernel_plan_make(struct kernel_plan *plan, const struct compiled_kernel *kernel,
                      unsigned thread_limit, treadle_call *call, const msgpack_object_map *args,
                      struct error *err);
