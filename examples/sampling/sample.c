/*
 * Submits the graph of tasks, and fetches its results. With two partitions, the graph is:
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

#include <stdbool.h>

/*
 * The vertices that a hop starts from. Each partition gets one piece from each sender, which is the
 * client for the first hop, and a task of the previous hop otherwise.
 */
struct frontier {
    treadle_future **pieces;
    size_t sender_count;
};

static struct frontier frontier_create(const struct sampler *sampler, size_t sender_count)
{
    size_t piece_count = sampler->partition_count * sender_count;
    return (struct frontier){must_allocate(piece_count, sizeof(treadle_future *)), sender_count};
}

static treadle_future **piece_at(struct frontier frontier, size_t sender, size_t owner)
{
    return &frontier.pieces[owner * frontier.sender_count + sender];
}

/* This is safe while tasks still need the pieces: a piece is freed once its reader has finished. */
static void frontier_release(const struct sampler *sampler, struct frontier frontier)
{
    size_t piece_count = sampler->partition_count * frontier.sender_count;
    treadle_release_many(sampler->client, frontier.pieces, piece_count);
    free(frontier.pieces);
}

/* Makes the first frontier, by putting on each worker the seeds that its partition owns. */
static struct frontier put_seeds(const struct sampler *sampler, const struct vertex_list *seeds)
{
    struct frontier frontier = frontier_create(sampler, 1);
    uint32_t *owned = must_allocate(seeds->count, sizeof *owned);
    for (uint32_t p = 0; p < sampler->partition_count; p++) {
        size_t count = 0;
        for (size_t i = 0; i < seeds->count; i++) {
            /* Every seed is written, but only an owned one is kept. This needs no branch. */
            owned[count] = seeds->items[i];
            count += owner_of(seeds->items[i], sampler->partition_count) == p;
        }
        treadle_put_options on_worker = TREADLE_PUT(.worker = sampler->partitions[p].worker);
        must(treadle_put_with(sampler->client, owned, count * sizeof *owned, &on_worker,
                              piece_at(frontier, 0, p)));
    }
    free(owned);
    return frontier;
}

/*
 * Submits partition `p`'s task for one hop. Stores the futures of the pieces that the task sends in
 * `next`, and returns the future of its edges. After the last hop, `next` has no senders.
 */
static treadle_future *submit_hop(const struct sampler *sampler, uint32_t hop, uint32_t p,
                                  struct frontier frontier, struct frontier next)
{
    const struct partition *partition = &sampler->partitions[p];
    size_t receiver_count = next.sender_count > 0 ? sampler->partition_count : 0;

    treadle_future *inputs[INPUT_PIECES + MAX_PARTITIONS];
    inputs[INPUT_OFFSETS] = partition->offsets;
    inputs[INPUT_TARGETS] = partition->targets;
    for (size_t sender = 0; sender < frontier.sender_count; sender++)
        inputs[INPUT_PIECES + sender] = *piece_at(frontier, sender, p);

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
        *piece_at(next, p, owner) = outputs[OUTPUT_PIECES + owner];
    return outputs[OUTPUT_EDGES];
}

/*
 * Replaces the contents of `list` with one hop's edges from all the partitions, and releases their
 * futures. Only the tasks knew how many edges there would be, so this asks for the sizes first.
 */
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
    for (size_t p = 0; p < count; p++) {
        parts[p].out = room;
        room += parts[p].size;
    }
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
        bool is_last = hop + 1 == HOP_COUNT;
        struct frontier next = frontier_create(sampler, is_last ? 0 : count);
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
