/*
 * Helpers for the examples' client programs: reading options, connecting, loading the plugin, and
 * describing the cluster. Each of them exits after an error.
 */
#ifndef COMMON_PROGRAM_H
#define COMMON_PROGRAM_H

#include "must.h"

enum {
    EXIT_USAGE = 2,
    MAX_OPTIONS = 8,
    MAX_WORKERS = 1024,
    MAX_REPEATS = 1000
};

/* An option of the form "--name N", where N is from 1 to `max`. */
struct number_option {
    const char *name;
    uint64_t *value; /* holds the default at first, or 0 if `help` describes the default */
    uint64_t max;
    const char *help;
};

/* Initialisers for the two options that most examples have. */
#define WORKERS_OPTION(value)                                             \
    {                                                                     \
        "workers", value, MAX_WORKERS, "wait for this many workers first" \
    }
#define REPEAT_OPTION(value)                                             \
    {                                                                    \
        "repeat", value, MAX_REPEATS, "time N more runs after the first" \
    }

/*
 * Reads the command line into the options' values. The array `options` ends with an entry that has
 * no name, and has at most MAX_OPTIONS entries in all. For --help, the call prints `summary` and
 * the options, and exits. After a mistake it exits with EXIT_USAGE.
 */
void parse_options(int argc, char **argv, const char *summary, const struct number_option *options);

/* Reads the value of --`option`, or exits with EXIT_USAGE unless it is a number from 1 to `max`. */
uint64_t parse_number(const char *option, const char *text, uint64_t max);

/*
 * Connects to the cluster, waits until it has at least `worker_count` workers, and prints their
 * names. The caller disconnects the client, and frees `*cluster` with treadle_cluster_free().
 */
treadle_client *connect_to_cluster(size_t worker_count, treadle_cluster **cluster);

/*
 * Loads a task function from this program's plugin, whose path is the program's with ".so" added.
 * Treadle sends the plugin to the workers.
 */
treadle_function *load_function(treadle_client *client, const char *name);

/* Prints each link that the cluster has opened so far, with the transport that it uses. */
void print_links(treadle_client *client);

#endif
