/*
 * Keeps compiled kernels on disk, where other executors and later runs can find them. The cache
 * only saves time, so it reports no errors: whatever goes wrong counts as a miss.
 *
 * `setting` is the worker's kernel-cache setting: a folder, or "" for the user's cache folder.
 */
#pragma once

#include "common/base/bytes.h"
#include "proto/codec/code.h"

/* Reads the entry for `key` into `image`, which must be empty and which the caller frees. */
bool kernel_cache_get(const char *setting, const struct code_hash *key, struct bytes *image);

/* Stores an entry. If the cache is then too large, it removes the least recently used entries. */
void kernel_cache_put(const char *setting, const struct code_hash *key, struct span image);
