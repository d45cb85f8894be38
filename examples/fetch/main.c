/*
 * A client fetches the first rows of a table that is spread over the workers, straight into its own
 * GPU's memory. Getting into GPU memory is the same call as into host memory.
 */
#include "../common/program.h"
#include "../common/timing.h"
#include "memory.h"
#include "rows.h"

#include <inttypes.h>

struct table {
    treadle_client *client;
    size_t row_count, rows_in_part; /* the last parts may have fewer */
    treadle_future *parts[MAX_WORKERS][COLUMN_COUNT];
};

static size_t rows_from(const struct table *table, size_t first, size_t end)
{
    return end - first < table->rows_in_part ? end - first : table->rows_in_part;
}

/* A part on each worker. */
static void generate(struct table *table, const treadle_cluster *cluster)
{
    treadle_function *fn = load_function(table->client, "generate");
    table->rows_in_part = (table->row_count - 1) / cluster->worker_count + 1;
    for (size_t p = 0, first = 0; first < table->row_count; p++, first += table->rows_in_part) {
        treadle_arg args[] = {TREADLE_INT("first", first),
                              TREADLE_INT("count", rows_from(table, first, table->row_count))};
        treadle_task task =
            TREADLE_TASK(.fn = fn, .args = args, .arg_count = 2, .output_count = COLUMN_COUNT,
                         .worker = cluster->workers[p]->name);
        must(treadle_submit(table->client, &task, table->parts[p]));
        must(treadle_wait_all(table->client, table->parts[p], COLUMN_COUNT, TREADLE_FOREVER));
    }
}

/* Stores one column after another. */
static void fetch(const struct table *table, size_t row_count, int32_t *out)
{
    treadle_part wanted[MAX_WORKERS * COLUMN_COUNT];
    size_t count = 0;
    for (size_t p = 0, first = 0; first < row_count; p++, first += table->rows_in_part)
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            wanted[count++] =
                TREADLE_PART(.future = table->parts[p][column],
                             .out = out + column * row_count + first,
                             .size = rows_from(table, first, row_count) * sizeof *out);
    must(treadle_get_many(table->client, wanted, count, TREADLE_FOREVER));
}

static void check_and_clear(struct memory memory, size_t row_count)
{
    int32_t *values = must_allocate(row_count * COLUMN_COUNT, sizeof *values);
    memory_take(memory, values, row_count * COLUMN_COUNT * sizeof *values);
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        for (size_t row = 0; row < row_count; row++)
            if (values[column * row_count + row] != value_at(column, row))
                errx(EXIT_FAILURE, "row %zu of column %zu is wrong", row, column);
    free(values);
}

static void time_fetches(const struct table *table, size_t row_count, struct memory memory,
                         size_t repeats)
{
    double seconds[1 + MAX_REPEATS];
    for (size_t i = 0; i <= repeats; i++) {
        double start = seconds_now();
        fetch(table, row_count, memory.data);
        seconds[i] = seconds_now() - start;
        if (i == 0 || i == repeats)
            check_and_clear(memory, row_count);
    }
    char name[32];
    snprintf(name, sizeof name, "%zu rows", row_count);
    print_rate(name, seconds, repeats, (double)(row_count * COLUMN_COUNT * sizeof(int32_t)) / 1e9,
               "GB");
}

int main(int argc, char **argv)
{
    static const uint64_t percentages[] = {4, 8, 16, 100};
    uint64_t row_count = 25000000, worker_count = 1, repeats = 11;
    struct number_option options[] = {
        {"rows", &row_count, UINT32_MAX, "in the table, of 12 bytes each"},
        WORKERS_OPTION(&worker_count),
        REPEAT_OPTION(&repeats),
        {0},
    };
    parse_options(
        argc, argv,
        "Fetches the first 4, 8, 16 and 100% of a table from a Treadle cluster, and checks\n"
        "them. They go to GPU memory if both ends have a GPU.",
        options);

    treadle_cluster *cluster;
    struct table table = {connect_to_cluster(worker_count, &cluster), row_count};
    if (cluster->worker_count > MAX_WORKERS)
        errx(EXIT_FAILURE, "the cluster must have at most %d workers", MAX_WORKERS);
    struct memory memory =
        memory_allocate(row_count * COLUMN_COUNT * sizeof(int32_t), cluster->workers[0]->is_gpu);
    generate(&table, cluster);
    for (size_t i = 0; i < sizeof percentages / sizeof *percentages; i++)
        time_fetches(&table, (row_count * percentages[i] + 99) / 100, memory, repeats);
    printf("checked: %" PRIu64 " rows in %s memory\n", row_count, memory.is_gpu ? "GPU" : "host");
    print_links(table.client);

    treadle_cluster_free(cluster);
    treadle_disconnect(table.client);
    memory_free(memory);
    return EXIT_SUCCESS;
}
