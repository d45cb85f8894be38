/*
 * The CUDA versions of the task functions that tables.h describes. Each kernel has a thread for
 * each row. `split` and `join` each wait for the GPU once, to learn the sizes of their outputs.
 */
#include "../common/cuda.h"
#include "tasks.h"

static __global__ void generate_rows(generation work)
{
    size_t i = thread_index();
    if (i < work.count)
        work.rows[i] = row_at(work.side, work.first + i, work.row_count);
}

/*
 * Adds the number of each owner's rows to that owner's cursor, with one atomic addition for each
 * block. If the pieces in `to` have been allocated, it also copies the rows into them. So a first
 * kernel launch counts the rows, and a second one moves them.
 */
static __global__ void deal_rows(chunk from, uint32_t owner_count, uint32_t *cursors, pieces to)
{
    __shared__ uint32_t counts[MAX_CHUNKS], starts[MAX_CHUNKS];
    size_t i = thread_index();
    if (threadIdx.x < owner_count)
        counts[threadIdx.x] = 0;
    __syncthreads();
    uint32_t owner = i < from.count ? owner_of(from.rows[i].key, owner_count) : 0;
    uint32_t place = atomicAdd(&counts[owner], i < from.count);
    __syncthreads();
    if (threadIdx.x < owner_count)
        starts[threadIdx.x] = atomicAdd(&cursors[threadIdx.x], counts[threadIdx.x]);
    __syncthreads();
    if (i < from.count && to.rows[owner])
        to.rows[owner][starts[owner] + place] = from.rows[i];
}

/*
 * Puts each left row in the first empty slot that its thread can claim. The left keys are unique.
 */
static __global__ void insert_rows(join work, chunk left)
{
    size_t i = thread_index();
    if (i >= left.count)
        return;
    row *slot = first_slot(&work, left.rows[i].key);
    while (atomicCAS((unsigned long long *)&slot->key, ~0ULL, left.rows[i].key) != ~0ULL)
        slot = next_slot(&work, slot);
    slot->payload = left.rows[i].payload;
}

/* Looks up each right row, and appends the matches to the output. */
static __global__ void probe_rows(join work, chunk right, uint32_t *match_count)
{
    size_t i = thread_index();
    row left = i < right.count ? *find_slot(&work, right.rows[i].key) : row{NO_KEY};
    uint32_t place = claim(match_count, left.key != NO_KEY);
    if (left.key != NO_KEY)
        work.matches[place] = match{left.key, {left.payload, right.rows[i].payload}};
}

TREADLE_CUDA(generate, call)
{
    generation work;
    if (!generation_prepare(call, &work))
        return TREADLE_FAILED;
    generate_rows<<<blocks_for(work.count), BLOCK_SIZE, 0, stream_of(call)>>>(work);
    return cuda_status(call);
}

static void deal(treadle_call *call, uint32_t owner_count, uint32_t *cursors, const pieces &to)
{
    chunk from = input_chunk(call, 0);
    cudaMemsetAsync(cursors, 0, owner_count * sizeof *cursors, stream_of(call));
    deal_rows<<<blocks_for(from.count), BLOCK_SIZE, 0, stream_of(call)>>>(from, owner_count,
                                                                          cursors, to);
}

TREADLE_CUDA(split, call)
{
    uint32_t owner_count = count_owners(call), counts[MAX_CHUNKS];
    uint32_t *cursors = (uint32_t *)treadle_scratch(call, sizeof counts);
    if (owner_count == 0 || !cursors)
        return TREADLE_FAILED;
    pieces to = {};
    deal(call, owner_count, cursors, to);
    if (read_back(call, counts, cursors, owner_count * sizeof *counts) != TREADLE_OK ||
        !allocate_pieces(call, counts, &to))
        return TREADLE_FAILED;
    deal(call, owner_count, cursors, to);
    return cuda_status(call);
}

TREADLE_CUDA(join, call)
{
    join work;
    uint32_t count, *match_count = (uint32_t *)treadle_scratch(call, sizeof count);
    if (!match_count || !join_prepare(call, &work))
        return TREADLE_FAILED;
    cudaStream_t stream = stream_of(call);
    cudaMemsetAsync(match_count, 0, sizeof count, stream);
    cudaMemsetAsync(work.slots, NO_KEY, work.slot_count * sizeof *work.slots, stream);
    for (size_t piece = 0; piece < work.piece_count; piece++) {
        chunk left = input_chunk(call, piece);
        insert_rows<<<blocks_for(left.count), BLOCK_SIZE, 0, stream>>>(work, left);
    }
    for (size_t piece = 0; piece < work.piece_count; piece++) {
        chunk right = input_chunk(call, work.piece_count + piece);
        probe_rows<<<blocks_for(right.count), BLOCK_SIZE, 0, stream>>>(work, right, match_count);
    }
    if (read_back(call, &count, match_count, sizeof count) != TREADLE_OK)
        return TREADLE_FAILED;
    return treadle_shrink(call, 0, count * sizeof *work.matches);
}
