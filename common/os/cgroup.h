/*
 * Finds this process's cgroup and its ancestors, and reads and writes their files. It handles
 * versions 1 and 2, and machines that mount both.
 */
#pragma once

#include "common/base/error.h"

#include <limits.h>

/* A cgroup owns no memory, so it can be copied or dropped freely. */
struct cgroup {
    char folder[PATH_MAX];
    size_t mount_length; /* of the start of `folder` that names the mount point */
    bool is_version_2;
};

/*
 * Finds this process's cgroup in the hierarchy that has `controller`, such as "memory". Returns
 * false if there is none, or if it is not mounted where this process can see it.
 */
bool cgroup_find(struct cgroup *cgroup, const char *controller);

/* Moves to the parent. Returns false at the highest cgroup that is mounted. */
bool cgroup_ascend(struct cgroup *cgroup);

/*
 * Returns the number that is word `index` of a file's first line, counting from 0. Returns
 * `fallback` if there is no such number, as in a missing file, or in one that says "max" or "-1".
 */
uint64_t cgroup_read(const struct cgroup *cgroup, const char *file, size_t index,
                     uint64_t fallback);

/* Like cgroup_read(), for the number after `key` in a file that has a line for each key. */
uint64_t cgroup_read_key(const struct cgroup *cgroup, const char *file, const char *key,
                         uint64_t fallback);

/* Reads as much of a file as fits in `text`, which it returns. That is "" if there is no file. */
const char *cgroup_read_text(const struct cgroup *cgroup, const char *file, char *text,
                             size_t size);

/* ---- These are only for a cgroup that has been delegated: see delegation.h. ---- */

/* Makes `child`, as the folder `name` in `parent`, unless that exists. */
bool cgroup_create(struct cgroup *child, const struct cgroup *parent, const char *name,
                   struct error *err);

/* Writes a value, which is formatted as by printf(). */
bool cgroup_write(const struct cgroup *cgroup, const char *file, struct error *err,
                  const char *format, ...) PRINTF_LIKE(4);
