/* The plugins that this executor has loaded. A plugin is a shared library of task functions. */
#pragma once

#include "common/base/digest_map.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "worker/executor/runtime/function_table.h"

/* A zeroed table is empty. */
struct plugin_table {
    struct digest_map handles; /* from dlopen(), by hash; a plugin is never unloaded */
};

/*
 * Finds a function in its plugin. On first use it loads the plugin, which runs the plugin's
 * constructors. On a GPU it prefers the function's CUDA version to its CPU version.
 */
bool plugin_table_find_entry(struct plugin_table *table, const struct definition *function,
                             bool has_gpu, struct function_entry *entry, struct error *err);
