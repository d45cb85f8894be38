/*
 * A task's needs, seen as a row of amounts, each of which a worker offers or lacks. Needs are of
 * one *sort* if they ask for the same things, in whatever amounts.
 */
#pragma once

#include "common/base/base.h"

struct needs;
struct worker;

/* Both ends are included. */
struct amount_range {
    uint64_t least, most;
};

/* Orders the sorts of needs, as strcmp() does texts. Shares and workers' names do not count. */
int amounts_compare_sorts(const struct needs *a, const struct needs *b);

/* How many amounts needs of this sort have. */
size_t amounts_count(const struct needs *needs);

uint64_t amounts_asked(const struct needs *needs, size_t index);

/* The most of that amount that a task could ever have on the worker. */
uint64_t amounts_offered(const struct needs *needs, size_t index, const struct worker *worker);
