/*
 * The check works from the plain list of edges. It knows nothing of partitions, CSRs or how edges
 * are drawn, so it cannot share a mistake with the code that it checks.
 */
#include "check.h"

#include "../common/must.h"

#define MISMATCH(hop, format, ...) \
    errx(EXIT_FAILURE, "wrong sample: hop %u: " format, hop, __VA_ARGS__)

/* What the check has counted for one vertex of the frontier. */
struct tally {
    uint32_t vertex;
    uint32_t degree; /* its edges in the graph, so far */
    uint32_t drawn;  /* its edges in the sample */
    uint32_t unmatched_count;
    uint32_t unmatched[MAX_FAN_OUT]; /* targets of sampled edges not yet found in the graph */
};

/* The check of one hop. */
struct audit {
    uint32_t hop;
    struct tally *tallies; /* one for each distinct vertex of the frontier */
    size_t tally_count;
    uint32_t *places; /* for each vertex, one more than its tally's index, or 0 */
    size_t vertex_count;
};

/* Returns a vertex's tally, or NULL if the vertex is not in the frontier. */
static struct tally *tally_of(const struct audit *audit, uint32_t vertex)
{
    if (vertex >= audit->vertex_count || audit->places[vertex] == 0)
        return NULL;
    return &audit->tallies[audit->places[vertex] - 1];
}

static void note_frontier_vertex(struct audit *audit, uint32_t vertex)
{
    if (tally_of(audit, vertex))
        return;
    audit->tallies[audit->tally_count++].vertex = vertex;
    audit->places[vertex] = (uint32_t)audit->tally_count;
}

static void note_sampled_edge(struct audit *audit, struct edge edge)
{
    struct tally *tally = tally_of(audit, edge.source);
    if (!tally)
        MISMATCH(audit->hop, "vertex %u has an edge, but is not in the frontier", edge.source);
    tally->drawn++;
    if (tally->drawn > fan_out_of(audit->hop))
        MISMATCH(audit->hop, "vertex %u has more edges than the fan-out", edge.source);
    tally->unmatched[tally->unmatched_count++] = edge.target;
}

/* An edge of the graph accounts for at most one sampled edge. */
static void note_graph_edge(struct audit *audit, struct edge edge)
{
    struct tally *tally = tally_of(audit, edge.source);
    if (!tally)
        return;
    tally->degree++;
    for (uint32_t i = 0; i < tally->unmatched_count; i++) {
        if (tally->unmatched[i] == edge.target) {
            tally->unmatched[i] = tally->unmatched[--tally->unmatched_count];
            return;
        }
    }
}

/*
 * Notes every edge of the graph. An edge leads to an entry of `places`, and that to a tally. Both
 * are likely to miss the cache, so the loop prefetches them for edges that are still to come.
 */
static void note_graph(struct audit *audit, const struct edge_list *edges)
{
    enum {
        AHEAD = 16,
        FURTHER_AHEAD = 32
    };
    for (size_t i = 0; i < edges->count; i++) {
        if (i + FURTHER_AHEAD < edges->count) {
            __builtin_prefetch(&audit->places[edges->items[i + FURTHER_AHEAD].source]);
            const struct tally *soon = tally_of(audit, edges->items[i + AHEAD].source);
            if (soon) {
                __builtin_prefetch(&soon->degree);
                __builtin_prefetch(&soon->unmatched[MAX_FAN_OUT / 2]);
                __builtin_prefetch(&soon->unmatched[MAX_FAN_OUT - 1]);
            }
        }
        note_graph_edge(audit, edges->items[i]);
    }
}

/* Exits unless the vertex has the right number of sampled edges, and all are in the graph. */
static void check_tally(const struct tally *tally, uint32_t hop)
{
    if (tally->unmatched_count > 0)
        MISMATCH(hop, "edge %u -> %u is sampled more often than the graph has it", tally->vertex,
                 tally->unmatched[0]);
    uint32_t expected = tally->degree < fan_out_of(hop) ? tally->degree : fan_out_of(hop);
    if (tally->drawn != expected)
        MISMATCH(hop, "vertex %u has %u edges instead of %u", tally->vertex, tally->drawn,
                 expected);
}

static void check_hop(const struct sample *sample, const struct graph *graph,
                      const struct vertex_list *seeds, uint32_t hop)
{
    /* The first hop's frontier is the seeds. A later hop's is the targets of the hop before it. */
    const struct edge_list *previous = hop > 0 ? &sample->hops[hop - 1] : NULL;
    size_t frontier_length = previous ? previous->count : seeds->count;
    struct audit audit = {
        .hop = hop,
        .tallies = must_allocate(frontier_length, sizeof *audit.tallies),
        .places = must_allocate(graph->vertex_count, sizeof *audit.places),
        .vertex_count = graph->vertex_count,
    };

    for (size_t i = 0; i < frontier_length; i++)
        note_frontier_vertex(&audit, previous ? previous->items[i].target : seeds->items[i]);
    for (size_t i = 0; i < sample->hops[hop].count; i++)
        note_sampled_edge(&audit, sample->hops[hop].items[i]);
    note_graph(&audit, &graph->edges);
    for (size_t i = 0; i < audit.tally_count; i++)
        check_tally(&audit.tallies[i], hop);

    free(audit.places);
    free(audit.tallies);
}

void check_sample(const struct sample *sample, const struct graph *graph,
                  const struct vertex_list *seeds)
{
    for (uint32_t hop = 0; hop < HOP_COUNT; hop++)
        check_hop(sample, graph, seeds, hop);
}

uint64_t checksum_sample(const struct sample *sample)
{
    uint64_t sum = 0;
    for (uint32_t hop = 0; hop < HOP_COUNT; hop++) {
        for (size_t i = 0; i < sample->hops[hop].count; i++) {
            struct edge edge = sample->hops[hop].items[i];
            sum += random_bits((uint64_t)edge.source << 32 | edge.target, hop);
        }
    }
    return sum;
}
