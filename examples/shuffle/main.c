/*
 * An all-to-all hash shuffle of keys that do not fit in the workers' memory.
 *
 * Tasks generate N partitions of random keys. A hash of each key chooses its owner, which is one of
 * N output partitions. A `split` task cuts each input partition into a piece for each owner, and a
 * `join` task concatenates each owner's N pieces.
 *
 * Nothing in this program deals with the lack of memory. It keeps the futures of its input and its
 * output, and the workers spill the buffers as needed. keys.h describes the data and the tasks.
 */
#include "../out_of_core/job.h"
#include "check.h"
#include "keys.h"

#include <stdio.h>

enum {
    FEWEST_PARTITIONS = 64,
    /* A worker must have room for this many, so that some can move while others are in use. */
    PARTITIONS_IN_WORKER = 8
};

/* Chooses enough partitions to make each of them small enough for every worker. */
static uint32_t count_partitions(const struct job *job)
{
    uint64_t count = (job->size * PARTITIONS_IN_WORKER - 1) / job->smallest_limit + 1;
    if (count > MAX_PARTITIONS)
        errx(EXIT_FAILURE, "these workers would need over %d partitions; give a smaller --size",
             MAX_PARTITIONS);
    return count < FEWEST_PARTITIONS ? FEWEST_PARTITIONS : (uint32_t)count;
}

static void submit_input(const struct job *job, uint32_t count, uint64_t keys_in_each,
                         treadle_future **input)
{
    treadle_function *generate = load_function(job->client, "generate");
    for (uint32_t i = 0; i < count; i++) {
        treadle_arg args[] = {TREADLE_INT("first", i * keys_in_each),
                              TREADLE_INT("count", keys_in_each)};
        must(treadle_submit(
            job->client, &TREADLE_TASK(.fn = generate, .args = args, .arg_count = 2), &input[i]));
    }
}

/*
 * Submits the splits and the joins, and stores the futures of the `count` partitions in `output`.
 */
static void submit_shuffle(const struct job *job, size_t count, treadle_future *const *input,
                           treadle_future **output)
{
    treadle_function *split = load_function(job->client, "split");
    treadle_function *join = load_function(job->client, "join");
    treadle_future **pieces = must_allocate(count * count, sizeof(treadle_future *));
    for (size_t source = 0; source < count; source++) {
        treadle_task task = TREADLE_TASK(.fn = split, .inputs = &input[source], .input_count = 1,
                                         .output_count = count);
        must(treadle_submit(job->client, &task, &pieces[source * count]));
    }
    for (size_t owner = 0; owner < count; owner++) {
        treadle_future *owned[MAX_PARTITIONS];
        for (size_t source = 0; source < count; source++)
            owned[source] = pieces[source * count + owner];
        treadle_task task = TREADLE_TASK(.fn = join, .inputs = owned, .input_count = count);
        must(treadle_submit(job->client, &task, &output[owner]));
        /* Once released, the pieces are freed as soon as this task has finished. */
        treadle_release_many(job->client, owned, count);
    }
    free(pieces);
}

int main(int argc, char **argv)
{
    struct job job =
        job_start(argc, argv,
                  "Shuffles generated keys by their hashes on a Treadle cluster, and "
                  "checks the result.\nThe data is the input; the output is as large.");
    uint32_t count = count_partitions(&job);
    uint64_t keys_in_each = (job.size / sizeof(uint64_t) + count - 1) / count;
    printf("%.0f MiB of keys in %u partitions, and as much again of output\n",
           (double)job.size / MIB, count);

    treadle_future *input[MAX_PARTITIONS], *output[MAX_PARTITIONS];
    submit_input(&job, count, keys_in_each, input);
    submit_shuffle(&job, count, input, output);
    job_wait(&job, output, count);
    check_shuffle(job.client, output, count, count * keys_in_each);
    puts("the shuffle is right");

    treadle_disconnect(job.client);
    return EXIT_SUCCESS;
}
