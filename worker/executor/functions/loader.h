/*
 * Makes a function ready to run, the first time that a launch needs it. A function may be in a
 * plugin, be built into the executor, be a kernel given as CUDA source, or be written in Python.
 */
#pragma once

#include "worker/executor/functions/plugin_table.h"
#include "worker/executor/runtime/function_table.h"
#include "worker/executor/runtime/runtime.h"

struct kernel_table;

struct loader {
    struct runtime *runtime;
    task_function *run_python; /* runs every function of a Python executor; otherwise NULL */
    struct plugin_table plugins;
    struct kernel_table *kernels; /* NULL until the first kernel is needed */
};

void loader_init(struct loader *loader, struct runtime *runtime, task_function *run_python);

/*
 * Fills in `function->entry`, unless that has been done before. This may take long, since it may
 * load a plugin or compile a kernel. What it loads stays for the life of the executor. A Python
 * function's `entry.data` points at its definition.
 */
bool loader_load(struct loader *loader, struct defined_function *function, struct error *err);
