/*
 * An inner hash join of two tables, each of which has one chunk on every worker.
 *
 * A hash of each key chooses the worker that owns the key. A `split` task cuts a chunk into one
 * piece for each owner. Each owner's `join` task then takes its pieces of both tables, and matches
 * their rows. With two workers, A and B, the graph is:
 *
 *     left and right chunks on A --> split --. .--> join on A
 *                                             X
 *     left and right chunks on B --> split --' '--> join on B
 *
 * The pieces go straight from worker to worker. The matches stay on the workers until the client
 * fetches them for the check, which is not timed. tables.h describes the tables and the tasks.
 */
#include "../common/program.h"
#include "../common/timing.h"
#include "check.h"
#include "tables.h"

struct tables {
    treadle_client *client;
    treadle_cluster *cluster;
    size_t chunk_count; /* in each table; chunk i is on worker i */
    treadle_future *chunks[SIDE_COUNT][MAX_CHUNKS];
    treadle_function *split, *join;
};

static void submit_on(const struct tables *tables, size_t worker, treadle_task task,
                      treadle_future **outputs)
{
    task.worker = tables->cluster->workers[worker]->name;
    must(treadle_submit(tables->client, &task, outputs));
}

/* Makes the chunks of one table, and waits for them. */
static void generate_table(struct tables *tables, enum side side, size_t row_count)
{
    treadle_function *fn = load_function(tables->client, "generate");
    for (size_t i = 0; i < tables->chunk_count; i++) {
        size_t first = row_count * i / tables->chunk_count;
        size_t end = row_count * (i + 1) / tables->chunk_count;
        treadle_arg args[] = {TREADLE_INT("side", side), TREADLE_INT("rows", row_count),
                              TREADLE_INT("first", first), TREADLE_INT("count", end - first)};
        submit_on(tables, i, TREADLE_TASK(.fn = fn, .args = args, .arg_count = 4),
                  &tables->chunks[side][i]);
    }
    must(treadle_wait_all(tables->client, tables->chunks[side], tables->chunk_count,
                          TREADLE_FOREVER));
}

/* Submits the whole join, and stores a future for each worker's matches in `results`. */
static void submit_join(const struct tables *tables, treadle_future **results)
{
    size_t count = tables->chunk_count;
    if (count == 1) { /* there is nothing to shuffle */
        treadle_future *both[] = {tables->chunks[LEFT][0], tables->chunks[RIGHT][0]};
        submit_on(tables, 0, TREADLE_TASK(.fn = tables->join, .inputs = both, .input_count = 2),
                  results);
        return;
    }

    /* A source is a chunk of either table, the left ones first. Each has a piece for each owner. */
    size_t source_count = SIDE_COUNT * count;
    treadle_future **pieces = must_allocate(source_count * count, sizeof(treadle_future *));
    for (size_t source = 0; source < source_count; source++) {
        size_t side = source / count, worker = source % count;
        treadle_task task =
            TREADLE_TASK(.fn = tables->split, .inputs = &tables->chunks[side][worker],
                         .input_count = 1, .output_count = count);
        submit_on(tables, worker, task, &pieces[source * count]);
    }
    for (size_t owner = 0; owner < count; owner++) {
        treadle_future *owned[SIDE_COUNT * MAX_CHUNKS];
        for (size_t source = 0; source < source_count; source++)
            owned[source] = pieces[source * count + owner];
        treadle_task task =
            TREADLE_TASK(.fn = tables->join, .inputs = owned, .input_count = source_count);
        submit_on(tables, owner, task, &results[owner]);
    }
    /* Once released, a piece is freed as soon as the task that reads it has finished. */
    treadle_release_many(tables->client, pieces, source_count * count);
    free(pieces);
}

int main(int argc, char **argv)
{
    uint64_t row_count = 10000000, worker_count = 1, repeats = 7;
    struct number_option options[] = {
        {"rows", &row_count, MAX_ROWS, "in each table, of 16 bytes each"},
        WORKERS_OPTION(&worker_count),
        REPEAT_OPTION(&repeats),
        {0},
    };
    parse_options(
        argc, argv,
        "Joins two tables on a Treadle cluster, and checks the matches. The left keys are\n"
        "unique, and 30% of the right keys are among them.",
        options);

    struct tables tables;
    treadle_client *client = connect_to_cluster(worker_count, &tables.cluster);
    size_t count = tables.cluster->worker_count;
    if (count > MAX_CHUNKS)
        count = MAX_CHUNKS;
    tables.client = client;
    tables.chunk_count = count;
    tables.split = load_function(client, "split");
    tables.join = load_function(client, "join");
    generate_table(&tables, LEFT, row_count);
    generate_table(&tables, RIGHT, row_count);

    double seconds[1 + MAX_REPEATS];
    treadle_future *results[MAX_CHUNKS] = {0};
    for (size_t i = 0; i <= repeats; i++) {
        treadle_release_many(client, results, count); /* the previous run's, if there was one */
        double start = seconds_now();
        submit_join(&tables, results);
        must(treadle_wait_all(client, results, count, TREADLE_FOREVER));
        seconds[i] = seconds_now() - start;
    }
    print_times("time", seconds, repeats);
    printf("checked: %zu matches\n", check_join(client, results, count, (uint32_t)row_count));
    print_links(client);

    treadle_cluster_free(tables.cluster);
    treadle_disconnect(client);
    return EXIT_SUCCESS;
}
