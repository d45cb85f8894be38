/*
 * Helpers for the benchmark programs, which bench/run runs. Each helper exits after an error. A
 * program that needs task functions takes the path of a plugin as its first argument.
 */
#pragma once

#include "examples/common/timing.h"

#include <err.h>
#include <stdlib.h>
#include <time.h>
#include <treadle/treadle.h>

enum {
    EXIT_USAGE = 2,
    MOST_REPEATS = 1001, /* of any one measurement */
    TIMEOUT_MS = 60000   /* for a wait that only a fault would make this long */
};

static inline void check(treadle_status status)
{
    if (status != TREADLE_OK)
        errx(EXIT_FAILURE, "%s", treadle_error());
}

/* Allocates a zeroed array, which the caller frees. Even an empty array is not NULL. */
static inline void *allocate_array(size_t count, size_t size)
{
    void *array = calloc(count ? count : 1, size);
    if (!array)
        err(EXIT_FAILURE, "%zu elements of %zu bytes", count, size);
    return array;
}

static inline void sleep_for(double seconds)
{
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

/* Reads a positive number from the command line. */
static inline size_t parse_count(const char *text)
{
    char *end;
    long long count = strtoll(text, &end, 10);
    if (count < 1 || *end)
        errx(EXIT_USAGE, "\"%s\" is not a positive number", text);
    return (size_t)count;
}

/* Returns how many times to repeat a transfer of this size. */
static inline size_t repeats_for(size_t bytes)
{
    if (bytes <= 1000000)
        return 101;
    if (bytes < 100000000)
        return 21;
    if (bytes < 1000000000)
        return 7;
    return 3;
}

struct name {
    char text[96];
};

/* Returns a label for a line of output, such as "spill, 1000 bytes". */
static inline struct name sized_name(const char *route, size_t bytes)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s, %zu bytes", route, bytes);
    return name;
}

/* Connects, and waits for `worker_count` workers. */
static inline treadle_client *connect_to_workers(size_t worker_count)
{
    treadle_client *client;
    treadle_cluster *cluster;
    check(treadle_connect(NULL, &client));
    check(treadle_inspect(client, worker_count, TIMEOUT_MS, &cluster));
    treadle_cluster_free(cluster);
    return client;
}

static inline treadle_function *load(treadle_client *client, const char *plugin, const char *name)
{
    treadle_function *function;
    check(treadle_load(client, plugin, name, &function));
    return function;
}

/* Runs `fn` once on every worker, so that starting executors is not timed. */
static inline void start_executors(treadle_client *client, const treadle_function *fn)
{
    treadle_cluster *cluster;
    check(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    for (size_t i = 0; i < cluster->worker_count; i++) {
        treadle_future *done;
        check(treadle_submit(client, &TREADLE_TASK(.fn = fn, .worker = cluster->workers[i]->name),
                             &done));
        check(treadle_wait_all(client, &done, 1, TIMEOUT_MS));
        treadle_release(client, done);
    }
    treadle_cluster_free(cluster);
}
