/*
 * Builds every partition's CSR in the client's memory, and puts each on its worker. protocol.h
 * describes a CSR. Treadle's part is in upload().
 */
#include "partition.h"

#include "../common/must.h"

/* Placing an edge touches scattered memory, which is prefetched this many edges early. */
#define AHEAD 16UL

/*
 * All the partitions' CSRs, end to end. Until upload(), offsets count from the start of `targets`.
 */
struct csrs {
    uint32_t partition_count;
    size_t stride; /* how many offsets a partition has: one for each row, and one for the end */
    uint32_t *offsets;
    uint32_t *targets;
};

static uint32_t *offset_of(const struct csrs *csrs, uint32_t vertex)
{
    size_t owner = owner_of(vertex, csrs->partition_count);
    return &csrs->offsets[owner * csrs->stride + row_of(vertex, csrs->partition_count)];
}

/*
 * Groups the edges by their source with a counting sort. That sort is stable, so a vertex's
 * neighbours have the same order, and give the same sample, however many partitions there are.
 */
static struct csrs build_csrs(const struct graph *graph, uint32_t partition_count)
{
    const struct edge *edges = graph->edges.items;
    size_t row_count = (graph->vertex_count + partition_count - 1) / partition_count;
    size_t offset_count = (row_count + 1) * partition_count;
    struct csrs csrs = {
        .partition_count = partition_count,
        .stride = row_count + 1,
        .offsets = must_allocate(offset_count, sizeof *csrs.offsets),
        .targets = must_allocate(graph->edges.count, sizeof *csrs.targets),
    };

#pragma omp parallel for
    for (size_t i = 0; i < graph->edges.count; i++)
        __atomic_fetch_add(offset_of(&csrs, edges[i].source), 1, __ATOMIC_RELAXED);
    for (size_t i = 1; i < offset_count; i++)
        csrs.offsets[i] += csrs.offsets[i - 1];
    /* Each offset is now at its row's end. Filling the row backwards moves it to the start. */
    for (size_t i = graph->edges.count; i-- > 0;) {
        if (i >= 2 * AHEAD) {
            __builtin_prefetch(offset_of(&csrs, edges[i - 2 * AHEAD].source));
            __builtin_prefetch(&csrs.targets[*offset_of(&csrs, edges[i - AHEAD].source) - 1]);
        }
        uint32_t *offset = offset_of(&csrs, edges[i].source);
        *offset -= 1;
        csrs.targets[*offset] = edges[i].target;
    }
    return csrs;
}

/* Makes partition `p`'s offsets count from its own first target, and puts its CSR on `worker`. */
static struct partition upload(treadle_client *client, const char *worker, struct csrs *csrs,
                               uint32_t p)
{
    uint32_t *offsets = csrs->offsets + p * csrs->stride;
    uint32_t start = offsets[0];
    for (size_t i = 0; i < csrs->stride; i++)
        offsets[i] -= start;
    const uint32_t *targets = csrs->targets + start;
    size_t offsets_size = csrs->stride * sizeof *offsets;
    size_t targets_size = offsets[csrs->stride - 1] * sizeof *targets;

    struct partition partition = {.worker = worker};
    treadle_put_options on_worker = TREADLE_PUT(.worker = worker);
    must(treadle_put_with(client, offsets, offsets_size, &on_worker, &partition.offsets));
    must(treadle_put_with(client, targets, targets_size, &on_worker, &partition.targets));

    /* Tasks could be submitted at once, but then the first run's time would include the upload. */
    treadle_future *both[] = {partition.offsets, partition.targets};
    must(treadle_wait_all(client, both, 2, TREADLE_FOREVER));
    return partition;
}

struct partition *partitions_upload(treadle_client *client, const treadle_cluster *cluster,
                                    const struct graph *graph)
{
    uint32_t count = (uint32_t)cluster->worker_count;
    if (count < 1 || count > MAX_PARTITIONS)
        errx(EXIT_FAILURE, "the cluster must have 1 to %d workers", MAX_PARTITIONS);

    struct csrs csrs = build_csrs(graph, count);
    struct partition *partitions = must_allocate(count, sizeof *partitions);
    for (uint32_t p = 0; p < count; p++)
        partitions[p] = upload(client, cluster->workers[p]->name, &csrs, p);
    free(csrs.offsets);
    free(csrs.targets);
    return partitions;
}

void partitions_release(treadle_client *client, struct partition *partitions, size_t count)
{
    for (size_t p = 0; p < count; p++) {
        treadle_release(client, partitions[p].offsets);
        treadle_release(client, partitions[p].targets);
    }
    free(partitions);
}
