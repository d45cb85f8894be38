/* What the examples' programs share: options, finding their plugins, and describing the cluster. */
#ifndef COMMON_PROGRAM_H
#define COMMON_PROGRAM_H

#include "must.h"

enum {
    EXIT_USAGE = 2,
    MAX_OPTIONS = 8,
    MAX_WORKERS = 1024,
    MAX_REPEATS = 1000
};

/* --name N */
struct number_option {
    const char *name;
    uint64_t *value; /* which starts as the default; 0 if `help` explains that */
    uint64_t max;    /* the least is 1 */
    const char *help;
};

#define WORKERS_OPTION(value)                                             \
    {                                                                     \
        "workers", value, MAX_WORKERS, "wait for this many workers first" \
    }
#define REPEAT_OPTION(value)                                             \
    {                                                                    \
        "repeat", value, MAX_REPEATS, "time N more runs after the first" \
    }

/*
 * Reads up to MAX_OPTIONS options, of which the last has no name. Exits after --help, which starts
 * with `summary`, and with EXIT_USAGE after a mistake.
 */
void parse_options(int argc, char **argv, const char *summary, const struct number_option *options);

uint64_t parse_number(const char *option, const char *text, uint64_t max);

/* Connects, waits for `worker_count` workers, and lists them. The caller frees `*cluster`. */
treadle_client *connect_to_cluster(size_t worker_count, treadle_cluster **cluster);

/* From the plugin that lies beside this program. Treadle ships it to the workers. */
treadle_function *load_function(treadle_client *client, const char *name);

/* Lists the links that have been opened so far. */
void print_links(treadle_client *client);

#endif
