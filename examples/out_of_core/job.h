/*
 * The frame of an example whose data does not fit in the workers' memory. The matmul and shuffle
 * examples use it to read their options, and to report how much the workers have spilled.
 */
#ifndef OUT_OF_CORE_JOB_H
#define OUT_OF_CORE_JOB_H

#include "../common/program.h"

#define MIB (1024.0 * 1024)

struct job {
    treadle_client *client;
    uint64_t size;           /* how many bytes of data the example should make */
    uint64_t smallest_limit; /* the lowest memory limit that any worker has, in bytes */
    double start;            /* seconds_now() when the job began */
};

/*
 * Reads the options, connects, and starts the clock. `summary` opens the text of --help. The caller
 * disconnects the job's client.
 */
struct job job_start(int argc, char **argv, const char *summary);

/*
 * Waits for the results. Then it prints the time, each worker's peak use of memory, and the most
 * that was seen spilled. It exits if a task has failed or a worker has exceeded its limit.
 */
void job_wait(const struct job *job, treadle_future *const *results, size_t count);

#endif
