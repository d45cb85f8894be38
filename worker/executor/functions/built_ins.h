/*
 * The functions that every executor has without a plugin. A job reads and writes its files with
 * "load" and "save". "blank" and "nothing" are for measuring the links between workers.
 */
#pragma once

#include "proto/codec/definition.h"
#include "worker/executor/runtime/function_table.h"

/* Finds a built-in function by the name in its definition. */
bool built_ins_find_entry(const struct definition *function, struct function_entry *entry,
                          struct error *err);
