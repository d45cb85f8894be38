/*
 * Parses the value of the `resources` setting: a list such as "licence=2, ssd", in which a name
 * without an amount counts as 1.
 */
#pragma once

#include "common/base/error.h"

struct resource_setting {
    char name[65]; /* at most 64 bytes, and a NUL */
    uint64_t amount;
};

/*
 * Parses the first entry of `*list`, and advances `*list` to the start of the next entry. After the
 * last entry, `*list` is "".
 */
bool resource_list_next(const char **list, struct resource_setting *resource, struct error *err);
