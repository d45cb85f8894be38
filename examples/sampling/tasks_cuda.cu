/*
 * The CUDA version of sample_hop, which protocol.h describes. It waits for the GPU once, to learn
 * the sizes of its outputs. The outputs hold the same elements as the CPU version's, in no
 * particular order.
 */
#include "../common/cuda.h"
#include "tasks.h"

/* Counters in GPU memory, which the kernels advance. */
struct counts {
    uint32_t edges;                     /* how many edges have been drawn */
    uint32_t owned[MAX_PARTITIONS];     /* how many of their targets each partition owns */
    uint32_t forwarded[MAX_PARTITIONS]; /* how many have been copied to each partition's piece */
};

/* ---- On the GPU ---- */

/* Marks a row as visited. Of all the threads that visit a row, exactly one gets true. */
static __device__ bool visit(uint32_t *visited, uint32_t row)
{
    uint32_t bit = 1U << row % 32;
    return !(atomicOr(&visited[row / 32], bit) & bit);
}

/* Draws the edges for one piece of the frontier, with a thread for each vertex. */
static __global__ void sample_piece(struct hop hop, const uint32_t *piece, size_t length,
                                    struct counts *counts)
{
    size_t i = thread_index();
    uint32_t draws = 0;
    if (i < length) {
        uint32_t row = row_of(piece[i], hop.partition_count);
        if (visit(hop.visited, row))
            draws = count_draws(&hop, row);
    }
    uint32_t place = claim(&counts->edges, draws);
    if (draws > 0)
        draw_edges(&hop, piece[i], hop.edges + place);
}

/*
 * Counts the targets that each partition owns. The grid has a row of blocks for each partition, and
 * the row has a thread for each edge that could have been drawn.
 */
static __global__ void count_owned(struct hop hop, struct counts *counts)
{
    size_t i = thread_index();
    uint32_t owner = blockIdx.y;
    bool is_owned =
        i < counts->edges && owner_of(hop.edges[i].target, hop.partition_count) == owner;
    claim(&counts->owned[owner], is_owned);
}

/* Copies the targets that `owner` owns into its piece, with a thread for each edge. */
static __global__ void forward_owned(struct hop hop, uint32_t owner, uint32_t *piece,
                                     struct counts *counts)
{
    size_t i = thread_index();
    bool is_owned =
        i < counts->edges && owner_of(hop.edges[i].target, hop.partition_count) == owner;
    uint32_t place = claim(&counts->forwarded[owner], is_owned);
    if (is_owned)
        piece[place] = hop.edges[i].target;
}

/* ---- On the host ---- */

static void sample_frontier(treadle_call *call, const struct hop &hop, struct counts *counts)
{
    cudaStream_t stream = stream_of(call);
    cudaMemsetAsync(hop.visited, 0, hop.visited_size, stream);
    cudaMemsetAsync(counts, 0, sizeof *counts, stream);
    for (size_t input = INPUT_PIECES; input < treadle_input_count(call); input++) {
        size_t size = 0;
        const uint32_t *piece = (const uint32_t *)treadle_input(call, input, &size);
        size_t length = size / sizeof *piece;
        if (length > 0)
            sample_piece<<<blocks_for(length), BLOCK_SIZE, 0, stream>>>(hop, piece, length, counts);
    }
    if (!hop.is_last) {
        dim3 grid(blocks_for(hop.max_edges), hop.partition_count);
        count_owned<<<grid, BLOCK_SIZE, 0, stream>>>(hop, counts);
    }
}

/*
 * Makes the next frontier's pieces. The kernels are still running when this returns, and Treadle
 * sends the pieces on once they have ended.
 */
static treadle_status forward_targets(treadle_call *call, const struct hop &hop,
                                      struct counts *counts, const struct counts &host_counts)
{
    cudaStream_t stream = stream_of(call);
    unsigned blocks = blocks_for(host_counts.edges);
    for (uint32_t owner = 0; owner < hop.partition_count; owner++) {
        size_t size = host_counts.owned[owner] * sizeof(uint32_t);
        if (size == 0)
            continue;
        uint32_t *piece = (uint32_t *)treadle_output(call, OUTPUT_PIECES + owner, size);
        if (!piece)
            return TREADLE_FAILED;
        forward_owned<<<blocks, BLOCK_SIZE, 0, stream>>>(hop, owner, piece, counts);
    }
    return cuda_status(call);
}

TREADLE_CUDA(sample_hop, call)
{
    struct hop hop;
    treadle_status status = hop_prepare(call, &hop);
    if (status != TREADLE_OK || !hop.edges)
        return status;
    struct counts *counts = (struct counts *)treadle_scratch(call, sizeof *counts);
    if (!counts)
        return TREADLE_FAILED;

    sample_frontier(call, hop, counts);
    struct counts host_counts;
    status = read_back(call, &host_counts, counts, sizeof host_counts);
    if (status != TREADLE_OK)
        return status;

    status = treadle_shrink(call, OUTPUT_EDGES, host_counts.edges * sizeof *hop.edges);
    if (status != TREADLE_OK || hop.is_last)
        return status;
    return forward_targets(call, hop, counts, host_counts);
}
