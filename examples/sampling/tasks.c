/*
 * The start of sample_hop, which both of its versions call. This code never reads or writes a
 * buffer's contents, so it works whether the buffers are in GPU memory or host memory.
 */
#include "tasks.h"

/* Returns the number of vertices in all the frontier's pieces, counting duplicates. */
static size_t frontier_length(treadle_call *call)
{
    size_t count = 0;
    for (size_t input = INPUT_PIECES; input < treadle_input_count(call); input++) {
        size_t size = 0;
        treadle_input(call, input, &size);
        count += size / sizeof(uint32_t);
    }
    return count;
}

treadle_status hop_prepare(treadle_call *call, struct hop *hop)
{
    int64_t partition_count = treadle_arg_int(call, "partitions", 1);
    if (partition_count < 1 || partition_count > MAX_PARTITIONS)
        return treadle_fail(call, "there must be 1 to %d partitions", MAX_PARTITIONS);

    size_t offsets_size, targets_size;
    *hop = (struct hop){
        .number = (uint32_t)treadle_arg_int(call, "hop", 0),
        .partition_count = (uint32_t)partition_count,
        .is_last = treadle_output_count(call) == OUTPUT_PIECES,
        .offsets = treadle_input(call, INPUT_OFFSETS, &offsets_size),
        .targets = treadle_input(call, INPUT_TARGETS, &targets_size),
    };
    if (!hop->offsets || !hop->targets)
        return TREADLE_FAILED;

    size_t wanted = frontier_length(call) * fan_out_of(hop->number);
    size_t available = targets_size / sizeof *hop->targets;
    hop->max_edges = wanted < available ? wanted : available;
    if (hop->max_edges == 0)
        return TREADLE_OK; /* outputs that are never made are empty */

    size_t row_count = offsets_size / sizeof *hop->offsets - 1;
    hop->visited_size = (row_count + 31) / 32 * sizeof *hop->visited;
    hop->visited = treadle_scratch(call, hop->visited_size);
    if (!hop->visited)
        return TREADLE_FAILED;

    hop->edges = treadle_output(call, OUTPUT_EDGES, hop->max_edges * sizeof *hop->edges);
    return hop->edges ? TREADLE_OK : TREADLE_FAILED;
}
