/* What matmul and shuffle share: their options, and watching the workers' memory as they run. */
#ifndef OUT_OF_CORE_JOB_H
#define OUT_OF_CORE_JOB_H

#include "../common/program.h"

#define MIB (1024.0 * 1024)

struct job {
    treadle_client *client;
    uint64_t size;           /* of the data, in bytes */
    uint64_t smallest_limit; /* of the workers' memory */
    double start;
};

/* Reads the options, connects, and starts the clock. `summary` is for --help. */
struct job job_start(int argc, char **argv, const char *summary);

/* Waits for the results, then prints the time and how much memory of each kind was used. */
void job_wait(const struct job *job, treadle_future *const *results, size_t count);

#endif
