/*
 * Multiplies matrices that do not fit in the workers' memory: C = A B.
 *
 * Each matrix is a grid of blocks, and each block is one buffer. Tasks generate the blocks of A and
 * B. A block of C is then made by a chain of tasks, each of which adds the product of one block of
 * A and one block of B.
 *
 * Nothing in this program deals with the lack of memory. It keeps the futures of all three
 * matrices, and the workers spill the blocks and read them back as needed. matrix.h describes the
 * blocks, and tasks.h the tasks.
 */
#include "../out_of_core/job.h"
#include "check.h"
#include "matrix.h"

#include <math.h>
#include <stdio.h>

enum {
    SMALLEST_GRID = 8,
    /*
     * A worker must have room for this many blocks, so that some can move while others are in use.
     */
    BLOCKS_IN_WORKER = 16
};

struct shape {
    size_t grid; /* blocks along a matrix's side */
    size_t edge; /* elements along a block's side */
};

/*
 * Chooses the coarsest grid whose blocks are small enough for every worker. The three matrices
 * together have at least the job's size.
 */
static struct shape choose_shape(const struct job *job)
{
    double order = sqrt((double)job->size / 3 / sizeof(float));
    for (size_t grid = SMALLEST_GRID;; grid++) {
        size_t edge = TILE * (size_t)ceil(order / (double)grid / TILE);
        size_t block_size = edge * edge * sizeof(float);
        if (edge == TILE || block_size <= job->smallest_limit / BLOCKS_IN_WORKER)
            return (struct shape){grid, edge};
    }
}

/* Submits a task for each block. Returns their futures row by row, in an array to be freed. */
static treadle_future **submit_matrix(const struct job *job, struct shape shape, uint64_t seed)
{
    treadle_function *generate = load_function(job->client, "generate");
    treadle_future **blocks = must_allocate(shape.grid * shape.grid, sizeof(treadle_future *));
    for (size_t i = 0; i < shape.grid; i++) {
        for (size_t j = 0; j < shape.grid; j++) {
            treadle_arg args[] = {TREADLE_INT("edge", shape.edge), TREADLE_INT("seed", seed),
                                  TREADLE_INT("row", i * shape.edge),
                                  TREADLE_INT("column", j * shape.edge)};
            treadle_task task = TREADLE_TASK(.fn = generate, .args = args, .arg_count = 4);
            must(treadle_submit(job->client, &task, &blocks[i * shape.grid + j]));
        }
    }
    return blocks;
}

/*
 * Submits a chain of tasks for each block of C, and returns the futures as submit_matrix() does.
 * Each partial sum is released at once, which lets the next task update it in place.
 */
static treadle_future **submit_product(const struct job *job, struct shape shape,
                                       treadle_future *const *a, treadle_future *const *b)
{
    treadle_function *multiply = load_function(job->client, "multiply");
    treadle_arg edge = TREADLE_INT("edge", shape.edge);
    size_t grid = shape.grid;
    treadle_future **c = must_allocate(grid * grid, sizeof(treadle_future *));
    for (size_t i = 0; i < grid; i++) {
        for (size_t j = 0; j < grid; j++) {
            for (size_t k = 0; k < grid; k++) {
                treadle_future *partial_sum = c[i * grid + j]; /* NULL for the chain's first task */
                treadle_future *inputs[] = {a[i * grid + k], b[k * grid + j], partial_sum};
                treadle_task task =
                    TREADLE_TASK(.fn = multiply, .inputs = inputs,
                                 .input_count = partial_sum ? 3 : 2, .args = &edge, .arg_count = 1);
                must(treadle_submit(job->client, &task, &c[i * grid + j]));
                treadle_release(job->client, partial_sum);
            }
        }
    }
    return c;
}

int main(int argc, char **argv)
{
    struct job job = job_start(argc, argv,
                               "Multiplies two generated matrices in blocks on a Treadle cluster, "
                               "and checks the\nproduct. The data is all three matrices.");
    struct shape shape = choose_shape(&job);
    size_t order = shape.grid * shape.edge;
    printf("three matrices of order %zu, in blocks of order %zu: %.0f MiB\n", order, shape.edge,
           (double)(3 * order * order * sizeof(float)) / MIB);

    treadle_future **a = submit_matrix(&job, shape, SEED_A);
    treadle_future **b = submit_matrix(&job, shape, SEED_B);
    treadle_future **c = submit_product(&job, shape, a, b);
    job_wait(&job, c, shape.grid * shape.grid);
    check_product(job.client, c, shape.grid, shape.edge);
    puts("the product is right");

    treadle_disconnect(job.client);
    free(c);
    free(b);
    free(a);
    return EXIT_SUCCESS;
}
