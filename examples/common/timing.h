/* Timing, for the examples and the benchmarks. */
#ifndef COMMON_TIMING_H
#define COMMON_TIMING_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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

/* Sorts the values. */
static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/*
 * Prints a line such as "fetch: 12.1 ms (11.9 to 13 in 7; first 45.3), 24.8 GB/s". The first of
 * the `seconds` is set apart. Of the `repeats` after it, which are sorted, it gives the median and
 * the range without the top and bottom tenths. A round gets through `amount` of the `unit`.
 */
static inline void print_rate(const char *name, double *seconds, size_t repeats, double amount,
                              const char *unit)
{
    double *later = seconds + 1, typical = median(later, repeats);
    double scale = typical < 1e-3 ? 1e6 : 1e3;
    printf("%s: %.5g %s (%.5g to %.5g in %zu; first %.6g)", name, typical * scale,
           typical < 1e-3 ? "us" : "ms", later[repeats / 10] * scale,
           later[repeats - 1 - repeats / 10] * scale, repeats, seconds[0] * scale);
    if (unit)
        printf(", %.*f %s/s", amount / typical < 1000 ? 3 : 0, amount / typical, unit);
    printf("\n");
    fflush(stdout);
}

/* The same with no rate. */
static inline void print_times(const char *name, double *seconds, size_t repeats)
{
    print_rate(name, seconds, repeats, 0, NULL);
}

#endif
