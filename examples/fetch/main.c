/*
 * Fetches the first rows of a table that is spread over the workers, straight into the client's own
 * GPU memory.
 *
 * Each worker generates one part of the table, as a buffer for each column. The client then asks
 * for the ranges that it wants with one treadle_get_many(), which puts each range in its place in
 * one array. The call is the same for GPU memory as for host memory. The program times this for
 * several numbers of rows, and checks the values.
 *
 * rows.h describes the table and its task, and memory.h allocates the client's array.
 */
#include "../common/program.h"
#include "../common/timing.h"
#include "memory.h"
#include "rows.h"

#include <inttypes.h>

struct table {
    treadle_client *client;
    size_t row_count;
    size_t rows_in_part; /* the last part may have fewer */
    treadle_future *parts[MAX_WORKERS][COLUMN_COUNT];
};

/* Returns how many rows of the part that starts at row `first` come before row `end`. */
static size_t part_length(const struct table *table, size_t first, size_t end)
{
    return end - first < table->rows_in_part ? end - first : table->rows_in_part;
}

/* Makes one part of the table on each worker, and waits for them all. */
static void generate_table(struct table *table, const treadle_cluster *cluster)
{
    treadle_function *fn = load_function(table->client, "generate");
    table->rows_in_part = (table->row_count - 1) / cluster->worker_count + 1;
    for (size_t part = 0, first = 0; first < table->row_count;
         part++, first += table->rows_in_part) {
        treadle_arg args[] = {TREADLE_INT("first", first),
                              TREADLE_INT("count", part_length(table, first, table->row_count))};
        treadle_task task =
            TREADLE_TASK(.fn = fn, .args = args, .arg_count = 2, .output_count = COLUMN_COUNT,
                         .worker = cluster->workers[part]->name);
        must(treadle_submit(table->client, &task, table->parts[part]));
        must(treadle_wait_all(table->client, table->parts[part], COLUMN_COUNT, TREADLE_FOREVER));
    }
}

/* Fetches the table's first `row_count` rows into `out`, one whole column after another. */
static void fetch_rows(const struct table *table, size_t row_count, int32_t *out)
{
    treadle_part wanted[MAX_WORKERS * COLUMN_COUNT];
    size_t count = 0;
    for (size_t part = 0, first = 0; first < row_count; part++, first += table->rows_in_part)
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            wanted[count++] =
                TREADLE_PART(.future = table->parts[part][column],
                             .out = out + column * row_count + first,
                             .size = part_length(table, first, row_count) * sizeof *out);
    must(treadle_get_many(table->client, wanted, count, TREADLE_FOREVER));
}

/*
 * Exits if a fetched value is wrong. Zeroes `memory`, so that old values cannot pass a later check.
 */
static void check_and_clear(struct memory memory, size_t row_count)
{
    int32_t *values = must_allocate(row_count * COLUMN_COUNT, sizeof *values);
    memory_read_and_clear(memory, values, row_count * COLUMN_COUNT * sizeof *values);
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
        fetch_rows(table, row_count, memory.data);
        seconds[i] = seconds_now() - start;
        if (i == 0 || i == repeats)
            check_and_clear(memory, row_count);
    }
    char name[32];
    snprintf(name, sizeof name, "%zu rows", row_count);
    double gigabytes = (double)(row_count * COLUMN_COUNT * sizeof(int32_t)) / 1e9;
    print_rate(name, seconds, repeats, gigabytes, "GB");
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
    struct table table = {.client = connect_to_cluster(worker_count, &cluster),
                          .row_count = row_count};
    if (cluster->worker_count > MAX_WORKERS)
        errx(EXIT_FAILURE, "the cluster must have at most %d workers", MAX_WORKERS);
    struct memory memory =
        memory_allocate(row_count * COLUMN_COUNT * sizeof(int32_t), cluster->workers[0]->is_gpu);
    generate_table(&table, cluster);
    for (size_t i = 0; i < sizeof percentages / sizeof *percentages; i++) {
        size_t rows_wanted = (row_count * percentages[i] + 99) / 100; /* rounded up */
        time_fetches(&table, rows_wanted, memory, repeats);
    }
    printf("checked: %" PRIu64 " rows in %s memory\n", row_count, memory.is_gpu ? "GPU" : "host");
    print_links(table.client);

    treadle_cluster_free(cluster);
    treadle_disconnect(table.client);
    memory_free(memory);
    return EXIT_SUCCESS;
}
