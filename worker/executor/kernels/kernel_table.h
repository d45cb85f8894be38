/*
 * The kernels that this executor has compiled and loaded, and the task function that runs them.
 * The executor's CUDA context must be current on the thread that makes any of these calls.
 */
#pragma once

#include "proto/codec/definition.h"
#include "worker/executor/runtime/function_table.h"

struct kernel_table;

/*
 * Loads the CUDA driver and NVRTC, and returns a table that lasts as long as the executor. The two
 * strings are the worker's settings, and `kernel_cache` must last as long too. In a build without
 * CUDA it always fails.
 */
struct kernel_table *kernel_table_create(const char *nvrtc_library, const char *kernel_cache,
                                         struct error *err);

/*
 * Finds a function's kernel. On first use it compiles the kernel and loads it onto the GPU. A
 * kernel that does not compile is remembered, and gives the same error at once the next time.
 */
bool kernel_table_find_entry(struct kernel_table *table, const struct definition *function,
                             struct function_entry *entry, struct error *err);
