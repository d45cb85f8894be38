/* A clock, and a way to print repeated timings, for the examples and the benchmarks. */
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
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values in place, and returns their median. */
static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/*
 * Prints a line such as "fetch: 12.1 ms (11.9 to 13 in 7; first 45.3), 24.8 GB/s".
 *
 * `seconds` holds the time of a first run, followed by those of `repeats` later runs, which this
 * call sorts. The first run is shown apart, since it includes warming up. The line gives the later
 * runs' median, and their range without the top and bottom tenths. One run processes `amount` of
 * the `unit`; if `unit` is NULL, no rate is printed.
 */
static inline void print_rate(const char *name, double *seconds, size_t repeats, double amount,
                              const char *unit)
{
    double *later = seconds + 1;
    double typical = median(later, repeats);
    double low = later[repeats / 10];
    double high = later[repeats - 1 - repeats / 10];

    double scale = typical < 1e-3 ? 1e6 : 1e3;
    const char *time_unit = typical < 1e-3 ? "us" : "ms";
    printf("%s: %.5g %s (%.5g to %.5g in %zu; first %.6g)", name, typical * scale, time_unit,
           low * scale, high * scale, repeats, seconds[0] * scale);
    if (unit) {
        double rate = amount / typical;
        int decimals = rate < 1000 ? 3 : 0;
        printf(", %.*f %s/s", decimals, rate, unit);
    }
    printf("\n");
    fflush(stdout);
}

/* Prints the times as print_rate() does, without a rate. */
static inline void print_times(const char *name, double *seconds, size_t repeats)
{
    print_rate(name, seconds, repeats, 0, NULL);
}

#endif
