/*
 * Adds up all the elements of x + x^T, for a matrix x whose tiles already lie on the workers.
 *
 * One task for each tile adds that tile to the transpose of its mirror image across the diagonal,
 * and sums the result. A last task adds up those sums. No task names a worker: the scheduler places
 * each task near its inputs, and moves any input that is elsewhere. tiles.h describes the matrix
 * and the tasks.
 */
#include "../common/program.h"
#include "../common/timing.h"
#include "tiles.h"

enum {
    MAX_GRID = 1000
};

struct matrix {
    treadle_client *client;
    size_t grid;            /* tiles along the matrix's side */
    size_t edge;            /* elements along a tile's side */
    treadle_future **tiles; /* row by row */
    treadle_function *add_transposed, *total;
};

/* Makes all the tiles, and waits for them. */
static void generate_tiles(struct matrix *x)
{
    treadle_function *fn = load_function(x->client, "generate");
    x->tiles = must_allocate(x->grid * x->grid, sizeof(treadle_future *));
    for (size_t i = 0; i < x->grid; i++) {
        for (size_t j = 0; j < x->grid; j++) {
            treadle_arg args[] = {TREADLE_INT("edge", x->edge), TREADLE_INT("row", i * x->edge),
                                  TREADLE_INT("column", j * x->edge)};
            must(treadle_submit(x->client, &TREADLE_TASK(.fn = fn, .args = args, .arg_count = 3),
                                &x->tiles[i * x->grid + j]));
        }
    }
    must(treadle_wait_all(x->client, x->tiles, x->grid * x->grid, TREADLE_FOREVER));
}

/* Runs the job once, and returns the sum. */
static double transpose_sum(const struct matrix *x)
{
    size_t count = x->grid * x->grid;
    treadle_arg edge = TREADLE_INT("edge", x->edge);
    treadle_future **terms = must_allocate(count, sizeof(treadle_future *));
    for (size_t i = 0; i < x->grid; i++) {
        for (size_t j = 0; j < x->grid; j++) {
            treadle_future *pair[] = {x->tiles[i * x->grid + j], x->tiles[j * x->grid + i]};
            treadle_task task = TREADLE_TASK(.fn = x->add_transposed, .inputs = pair,
                                             .input_count = 2, .args = &edge, .arg_count = 1);
            must(treadle_submit(x->client, &task, &terms[i * x->grid + j]));
        }
    }
    treadle_future *total;
    must(treadle_submit(
        x->client, &TREADLE_TASK(.fn = x->total, .inputs = terms, .input_count = count), &total));
    treadle_release_many(x->client, terms, count);
    free(terms);

    double sum;
    must(treadle_get(x->client, total, &sum, sizeof sum, TREADLE_FOREVER));
    treadle_release(x->client, total);
    return sum;
}

/* Computes the answer on the client, for the check. */
static double expected_sum(size_t order)
{
    double sum = 0;
    for (size_t row = 0; row < order; row++)
        for (size_t column = 0; column < order; column++)
            sum += element_at(row, column);
    return 2 * sum;
}

int main(int argc, char **argv)
{
    uint64_t order = 20000, grid = 8, worker_count = 1, repeats = 11;
    struct number_option options[] = {
        {"order", &order, MAX_ORDER, "elements along the matrix's side"},
        {"tiles", &grid, MAX_GRID, "tiles along it"},
        WORKERS_OPTION(&worker_count),
        REPEAT_OPTION(&repeats),
        {0},
    };
    parse_options(
        argc, argv,
        "Sums a matrix of doubles plus its transpose on a Treadle cluster, and checks that.",
        options);
    if (order % grid != 0)
        errx(EXIT_USAGE, "--order must be a multiple of --tiles");
    double expected = expected_sum(order);

    treadle_cluster *cluster;
    struct matrix x = {
        .client = connect_to_cluster(worker_count, &cluster), .grid = grid, .edge = order / grid};
    x.add_transposed = load_function(x.client, "add_transposed");
    x.total = load_function(x.client, "total");
    generate_tiles(&x);

    double seconds[1 + MAX_REPEATS];
    for (size_t i = 0; i <= repeats; i++) {
        double start = seconds_now();
        double sum = transpose_sum(&x);
        seconds[i] = seconds_now() - start;
        if (sum != expected)
            errx(EXIT_FAILURE, "the sum is %.17g, not %.17g", sum, expected);
    }
    print_times("time", seconds, repeats);
    printf("checked: the sum is %.5f\n", expected);
    print_links(x.client);

    treadle_cluster_free(cluster);
    treadle_disconnect(x.client);
    free(x.tiles);
    return EXIT_SUCCESS;
}
