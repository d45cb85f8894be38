/*
 * The task graph. With two partitions, it is:
 *
 *     seeds --> hop 0 on worker A --. .--> hop 1 on worker A
 *                                    X                          every task's edges --> client
 *     seeds --> hop 0 on worker B --' '--> hop 1 on worker B
 *
 * All of it is submitted before any result is awaited. The client holds futures for the frontier's
 * pieces, but never their bytes, which go straight from worker to worker.
 */
#include "sample.h"

#include "../common/must.h"

/* What a hop samples from: for each partition, a piece from each sender. */
struct frontier {
    treadle_future **pieces;
    size_t sender_count;
};

static struct frontier frontier_create(const struct sampler *sampler, size_t sender_count)
{
    size_t piece_count = sampler->partition_count * sender_count;
    return (struct frontier){must_allocate(piece_count, sizeof(treadle_future *)), sender_count};
}

static treadle_future **piece(struct frontier frontier, size_t sender, size_t owner)
{
    return &frontier.pieces[owner * frontier.sender_count + sender];
}

/* Safe while tasks still need the pieces: each is freed when its reader has finished. */
static void frontier_release(const struct sampler *sampler, struct frontier frontier)
{
    size_t piece_count = sampler->partition_count * frontier.sender_count;
    treadle_release_many(sampler->client, frontier.pieces, piece_count);
    free(frontier.pieces);
}

/* The first frontier has one sender, the client. */
static struct frontier put_seeds(const struct sampler *sampler, const struct vertex_list *seeds)
{
    struct frontier frontier = frontier_create(sampler, 1);
    uint32_t *owned = must_allocate(seeds->count, sizeof *owned);
    for (uint32_t p = 0; p < sampler->partition_count; p++) {
        size_t count = 0;
        for (size_t i = 0; i < seeds->count; i++) {
            owned[count] = seeds->items[i];
            count += owner_of(seeds->items[i], sampler->partition_count) == p;
        }
        treadle_put_options there = TREADLE_PUT(.worker = sampler->partitions[p].worker);
        must(treadle_put_with(sampler->client, owned, count * sizeof *owned, &there,
                              piece(frontier, 0, p)));
    }
    free(owned);
    return frontier;
}

/* Submits partition p's task, fills in its pieces of `next`, and returns its edges. */
static treadle_future *submit_hop(const struct sampler *sampler, uint32_t hop, uint32_t p,
                                  struct frontier frontier, struct frontier next)
{
    const struct partition *partition = &sampler->partitions[p];
    size_t receiver_count = next.sender_count > 0 ? sampler->partition_count : 0;

    treadle_future *inputs[INPUT_PIECES + MAX_PARTITIONS];
    inputs[INPUT_OFFSETS] = partition->offsets;
    inputs[INPUT_TARGETS] = partition->targets;
    for (size_t sender = 0; sender < frontier.sender_count; sender++)
        inputs[INPUT_PIECES + sender] = *piece(frontier, sender, p);

    treadle_arg args[] = {
        TREADLE_INT("hop", hop),
        TREADLE_INT("partitions", sampler->partition_count),
    };
    treadle_task task = {
        .struct_size = sizeof task,
        .fn = sampler->sample_hop,
        .worker = partition->worker,
        .args = args,
        .arg_count = sizeof args / sizeof *args,
        .inputs = inputs,
        .input_count = INPUT_PIECES + frontier.sender_count,
        .output_count = OUTPUT_PIECES + receiver_count,
    };
    treadle_future *outputs[OUTPUT_PIECES + MAX_PARTITIONS];
    must(treadle_submit(sampler->client, &task, outputs));

    for (size_t owner = 0; owner < receiver_count; owner++)
        *piece(next, p, owner) = outputs[OUTPUT_PIECES + owner];
    return outputs[OUTPUT_EDGES];
}

/* Only the tasks knew how many edges there would be, so ask before making room for them. */
static void fetch_edges(const struct sampler *sampler, treadle_future **futures,
                        struct edge_list *list)
{
    treadle_part parts[MAX_PARTITIONS];
    size_t count = sampler->partition_count, size = 0;
    for (size_t p = 0; p < count; p++) {
        treadle_info info = TREADLE_INFO();
        must(treadle_describe(sampler->client, futures[p], &info, TREADLE_FOREVER));
        parts[p] = TREADLE_PART(.future = futures[p], .size = info.size);
        size += info.size;
    }

    list->count = 0;
    char *room = (char *)edge_list_extend(list, size / sizeof(struct edge));
    for (size_t p = 0; p < count; room += parts[p++].size)
        parts[p].out = room;
    must(treadle_get_many(sampler->client, parts, count, TREADLE_FOREVER));
    treadle_release_many(sampler->client, futures, count);
}

void sample_draw(const struct sampler *sampler, const struct vertex_list *seeds,
                 struct sample *sample)
{
    uint32_t count = sampler->partition_count;
    treadle_future *edges[HOP_COUNT][MAX_PARTITIONS];

    struct frontier frontier = put_seeds(sampler, seeds);
    for (uint32_t hop = 0; hop < HOP_COUNT; hop++) {
        struct frontier next = frontier_create(sampler, hop + 1 < HOP_COUNT ? count : 0);
        for (uint32_t p = 0; p < count; p++)
            edges[hop][p] = submit_hop(sampler, hop, p, frontier, next);
        frontier_release(sampler, frontier);
        frontier = next;
    }
    frontier_release(sampler, frontier);

    for (uint32_t hop = 0; hop < HOP_COUNT; hop++)
        fetch_edges(sampler, edges[hop], &sample->hops[hop]);
}

void sample_free(struct sample *sample)
{
    for (uint32_t hop = 0; hop < HOP_COUNT; hop++)
        free(sample->hops[hop].items);
}
