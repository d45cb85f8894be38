/*
 * A discrete-event simulation. The events wait in a heap, and the clock jumps to the time of each
 * one as it is handled, so waiting costs nothing.
 */
#include "tests/simulator/world.h"

#include "common/base/must.h"
#include "tests/simulator/random.h"
#include "tests/simulator/server.h"

#include <stdio.h>

struct event {
    struct heap_node node;
    event_handler *handle;
    void *subject;
    size_t size;
    _Alignas(8) char data[];
};

void world_init(struct world *world, const struct scenario *scenario)
{
    *world = (struct world){
        .scenario = scenario,
        .now = START_TIME,
        .random = scenario->seed,
        .may_lose_data = scenario->read_failures > 0,
    };
    vec_each(graph, &scenario->graphs)
        if (graph->rounds != ENDLESS)
            world->finite_runs_left += graph->rounds * graph->plans.count;
}

void world_free(struct world *world)
{
    vec_free(&world->peers);
    vec_free(&world->machines);
    vec_free(&world->open_tasks);
    vec_free(&world->commands);
    vec_free(&world->killers);
    map_free(&world->successes);
    program_ledger_free(&world->ledger);
    map_free(&world->host_only_buffers);
    heap_free(&world->events);
    decoder_free(&world->decoder);
}

struct sim_peer *world_peer(const struct world *world, uint64_t id)
{
    return world->peers.items[id - 1];
}

void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (world->scenario->is_traced && world->server)
        server_explain_tasks(world->server);
    fflush(stdout); /* so that a trace is whole, and comes before the message */
    fprintf(stderr, "seed %lu, at %.6f s: ", world->scenario->seed, (double)world->now / SECOND);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

static void each_message(const struct world *world, struct decoder *decoder, struct span messages,
                         message_handler *handle, void *context)
{
    struct error err;
    if (!message_each(decoder, messages, handle, context, &err))
        world_fail(world, "%s", err.message);
}

void world_each_message(struct world *world, struct span messages, message_handler *handle,
                        void *context)
{
    each_message(world, &world->decoder, messages, handle, context);
}

void world_each_inner_message(const struct world *world, struct span messages,
                              message_handler *handle, void *context)
{
    struct decoder decoder = {0};
    each_message(world, &decoder, messages, handle, context);
    decoder_free(&decoder);
}

/* ---- Events ---- */

void world_schedule(struct world *world, uint64_t delay, event_handler *handle, void *subject,
                    struct span data)
{
    struct event *event = must_alloc(sizeof *event + data.size);
    *event = (struct event){.handle = handle, .subject = subject, .size = data.size};
    if (data.size > 0)
        memcpy(event->data, data.data, data.size);
    world->event_count++;
    must(heap_set(&world->events, &event->node, world->now + delay, world->event_count));
}

void world_run(struct world *world, uint64_t step_limit)
{
    for (;;) {
        struct event *event = heap_first(&world->events, struct event, node);
        if (!event)
            return;
        world->now = heap_top(&world->events)->key;
        heap_remove(&world->events, &event->node);
        world->summary.steps++;
        EXPECT(world, world->summary.steps < step_limit, "the simulation never ends");
        event->handle(event->subject, (struct span){event->data, event->size});
        free(event);
    }
}

/* ---- Random draws ---- */

uint64_t world_draw(struct world *world, uint64_t limit)
{
    return random_below(&world->random, limit);
}

bool world_draw_chance(struct world *world, uint64_t per_thousand)
{
    return world_draw(world, 1000) < per_thousand;
}

uint64_t world_draw_link_delay(struct world *world)
{
    uint64_t jitter = world_draw(world, world->scenario->jitter + 1);
    bool is_late = world_draw(world, 8) == 0;
    return world->scenario->latency + (is_late ? jitter : jitter / 64);
}

uint64_t world_draw_duration(struct world *world)
{
    uint64_t limit = MILLISECOND << world_draw(world, 14);
    return world_draw(world, limit);
}
