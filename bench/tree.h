/* A graph for the benchmarks: a binary tree of tasks that adds up the numbers 0, 1, 2 and so on. */
#pragma once

#include "bench/bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct tree {
    const treadle_function *add; /* outputs the sum of its inputs and its argument `plus` */
    size_t leaf_count;           /* the tree has twice as many tasks, less one */
    size_t value_size;           /* the leaves' argument `size`, unless it is 0 */
    treadle_future *gate;        /* an input of every leaf, unless it is NULL */
};

/*
 * Submits a gate: a task on w0 that runs until the caller closes `*gate_fd`. That descriptor is the
 * writing end of a pipe, which the task reads through /proc.
 */
static inline treadle_future *submit_gate(treadle_client *client, const char *plugin, int *gate_fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        err(EXIT_FAILURE, "pipe");
    *gate_fd = ends[1];
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), ends[0]);
    treadle_arg arg = TREADLE_STRING("path", path);
    treadle_future *gate;
    check(treadle_submit(client,
                         &TREADLE_TASK(.fn = load(client, plugin, "gate"), .args = &arg,
                                       .arg_count = 1, .worker = "w0"),
                         &gate));
    return gate;
}

/*
 * Submits the tree level by level, and returns the future of its root. Every other future is
 * released as soon as the task that reads it has been submitted.
 */
static inline treadle_future *tree_submit(treadle_client *client, struct tree tree)
{
    treadle_future **level = allocate_array(tree.leaf_count, sizeof(treadle_future *));
    for (size_t i = 0; i < tree.leaf_count; i++) {
        treadle_arg args[] = {TREADLE_INT("plus", i), TREADLE_INT("size", tree.value_size)};
        treadle_task leaf = TREADLE_TASK(.fn = tree.add, .inputs = tree.gate ? &tree.gate : NULL,
                                         .input_count = tree.gate ? 1 : 0, .args = args,
                                         .arg_count = tree.value_size ? 2 : 1);
        check(treadle_submit(client, &leaf, &level[i]));
    }
    for (size_t width = tree.leaf_count; width > 1; width = (width + 1) / 2) {
        for (size_t i = 0; i < width / 2; i++) {
            treadle_future *pair[] = {level[2 * i], level[2 * i + 1]};
            check(treadle_submit(client,
                                 &TREADLE_TASK(.fn = tree.add, .inputs = pair, .input_count = 2),
                                 &level[i]));
            treadle_release_many(client, pair, 2);
        }
        if (width % 2)
            level[width / 2] = level[width - 1];
    }
    treadle_future *root = level[0];
    free(level);
    return root;
}

/* Returns the sum that a tree with `count` leaves must give. */
static inline int64_t sum_below(size_t count)
{
    return (int64_t)(count * (count - 1) / 2);
}

/*
 * Fetches a result of `size` bytes, exits unless every 64-bit word is `expected`, and releases it.
 */
static inline void expect_words(treadle_client *client, treadle_future *future, size_t size,
                                int64_t expected)
{
    int64_t *words = allocate_array(size / sizeof *words, sizeof *words);
    check(treadle_get(client, future, words, size, TREADLE_FOREVER));
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != expected)
            errx(EXIT_FAILURE, "word %zu of a result is %ld, not %ld", i, words[i], expected);
    free(words);
    treadle_release(client, future);
}
