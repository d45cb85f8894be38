/* What the benchmark programs share. Each takes the path of the test plugin first. */
#pragma once

#include <err.h>
#include <stdlib.h>
#include <time.h>
#include <treadle/treadle.h>

static inline void check(treadle_status status)
{
    if (status != TREADLE_OK)
        errx(EXIT_FAILURE, "%s", treadle_error());
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline int compare_doubles(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* Of an odd number of values, which it sorts. */
static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* Connects, and waits for `worker_count` workers. */
static inline treadle_client *connect_to_workers(size_t worker_count)
{
    treadle_client *client;
    treadle_cluster *cluster;
    check(treadle_connect(NULL, &client));
    check(treadle_inspect(client, worker_count, 60000, &cluster));
    treadle_cluster_free(cluster);
    return client;
}
