#include "tests/simulator/world.h"

#include <msgpack.h>
#include <stdio.h>
#include <time.h>

/* More than any scenario needs for each task, unless something goes round in circles. */
enum {
    STEPS_PER_TASK = 20000
};

struct event {
    struct heap_node node;
    event_handler *handle;
    void *subject;
    size_t size;
    _Alignas(8) char data[];
};

void world_fail(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fprintf(stderr, "seed %lu, at %.6f s: ", world->scenario->seed, (double)world->now / SECOND);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void later(struct world *world, uint64_t delay, event_handler *handle, void *subject,
           struct span data)
{
    struct event *event = must_alloc(sizeof *event + data.size);
    *event = (struct event){.handle = handle, .subject = subject, .size = data.size};
    if (data.size > 0)
        memcpy(event->data, data.data, data.size);
    must(heap_set(&world->events, &event->node, world->now + delay, ++world->event_count));
}

void trace(const struct party *party, const char *how, struct span messages)
{
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    for (size_t at = 0; party->world->scenario->is_traced &&
                        msgpack_unpack_next(&message, messages.data, messages.size, &at) > 0;) {
        printf("%.6f peer %lu %s ", (double)party->world->now / SECOND, party->id, how);
        msgpack_object_print(stdout, message.data);
        putchar('\n');
    }
    msgpack_unpacked_destroy(&message);
}

/* Most messages are prompt, and a few are very late. */
uint64_t link_delay(struct world *world)
{
    uint64_t jitter = draw(&world->random, world->scenario->jitter + 1);
    return world->scenario->latency + (draw(&world->random, 8) ? jitter / 64 : jitter);
}

bool is_unlucky(struct world *world, uint64_t in_a_thousand)
{
    return draw(&world->random, 1000) < in_a_thousand;
}

/* ---- Links to the scheduler, which keep their order ---- */

enum direction {
    UP,
    DOWN
};

static void transmit(struct party *party, enum direction direction, event_handler *handle,
                     struct span data)
{
    struct world *world = party->world;
    uint64_t *arrival = &party->arrivals[direction];
    *arrival = max_u64(*arrival, world->now + link_delay(world));
    later(world, *arrival - world->now, handle, party, data);
}

static void transmit_all(struct party *party, enum direction direction, event_handler *handle,
                         struct bytes *outbox)
{
    for (struct span rest = bytes_span(outbox); rest.size > 0;) {
        struct span batch = message_take_batch(&rest);
        size_t first = message_extent(batch);
        if (first < batch.size && party->world->scenario->jitter && is_unlucky(party->world, 100)) {
            transmit(party, direction, handle, (struct span){batch.data, first});
            span_skip(&batch, first); /* a batch may be cut anywhere */
        }
        transmit(party, direction, handle, batch);
    }
    bytes_clear(outbox);
}

static void on_received(void *subject, struct span messages)
{
    struct party *party = subject;
    trace(party, "hears", messages);
    if (!party->is_gone)
        party->receive(party, messages);
}

/* ---- The scheduler's driver ---- */

static void on_turn(void *subject, struct span data);

static void plan_turn(struct world *world, uint64_t time)
{
    if (time < world->turn_at) {
        world->turn_at = max_u64(time, world->now);
        later(world, world->turn_at - world->now, on_turn, world, NO_BYTES);
    }
}

static void tell_scheduler(struct world *world, struct scheduler_event event)
{
    struct error err;
    event.now = world->now;
    bool accepted = scheduler_step(world->scheduler, &event, &err);
    if (world->scenario->is_timed) {
        event.messages = must_copy(event.messages);
        must(vec_push(&world->record, event));
    }
    expect(world, accepted || err.status == TREADLE_LOST, "the scheduler refused peer %lu: %s",
           event.peer, err.message);
    if (event.kind != TURN_ENDED)
        plan_turn(world, world->now + draw(&world->random, world->scenario->jitter / 16 + 1));
}

static void on_turn(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    if (world->turn_at != world->now)
        return;
    world->turn_at = NEVER;
    tell_scheduler(world, (struct scheduler_event){.kind = TURN_ENDED});
    for (struct scheduler_action action; scheduler_next_action(world->scheduler, &action);)
        if (action.kind == SEND_OUTBOX)
            transmit_all(world->parties.items[action.peer - 1], DOWN, on_received, action.outbox);

    const char *flaw =
        world->scenario->checks_invariants ? scheduler_flaw(world->scheduler, false) : NULL;
    expect(world, !flaw, "in the scheduler, %s", flaw);
    plan_turn(world, scheduler_deadline(world->scheduler));
}

static void on_sent(void *subject, struct span messages)
{
    struct party *party = subject;
    trace(party, "says", messages);
    tell_scheduler(party->world,
                   (struct scheduler_event){PEER_SENT, .peer = party->id, .messages = messages});
}

static void on_disconnected(void *subject, struct span data)
{
    (void)data;
    struct party *party = subject;
    tell_scheduler(party->world, (struct scheduler_event){PEER_DISCONNECTED, .peer = party->id});
}

void party_join(struct world *world, struct party *party, int role, const char *name)
{
    must(vec_push(&world->parties, party));
    party->world = world;
    party->id = world->parties.count;
    tell_scheduler(world, (struct scheduler_event){PEER_ARRIVED, .peer = party->id, .role = role,
                                                   .name = name});
}

void party_send(struct party *party, struct bytes *outbox)
{
    transmit_all(party, UP, on_sent, outbox);
}

void party_leave(struct party *party)
{
    party->is_gone = true;
    transmit(party, UP, on_disconnected, NO_BYTES);
}

static struct scheduler *create_scheduler(const struct scenario *scenario)
{
    return scheduler_create(
        &(struct scheduler_options){1, 10 * SECOND, 2 * SECOND, scenario->slice});
}

/* Plays its events to a second scheduler, with no simulated workers to share the caches with. */
static uint64_t time_replay(const struct world *world)
{
    struct scheduler *scheduler = create_scheduler(world->scenario);
    struct error err;
    clock_t start = clock();
    vec_each(event, &world->record) {
        scheduler_step(scheduler, event, &err);
        for (struct scheduler_action action;
             event->kind == TURN_ENDED && scheduler_next_action(scheduler, &action);)
            if (action.kind == SEND_OUTBOX)
                bytes_clear(action.outbox);
    }
    uint64_t time = (uint64_t)(clock() - start) * (SECOND / CLOCKS_PER_SEC);
    expect(world, !scheduler_flaw(scheduler, true), "the same events have had another effect");
    scheduler_destroy(scheduler);
    return time;
}

/* The least of several, since whatever else the machine does can only add to it. */
static uint64_t time_scheduler(struct world *world)
{
    uint64_t time = NEVER;
    for (int i = 0; i < 5; i++)
        time = min_u64(time, time_replay(world));
    vec_each(event, &world->record)
        span_free(event->messages);
    vec_free(&world->record);
    return time;
}

/* ---- A run ---- */

static void on_machine_due(void *subject, struct span index)
{
    machine_start(subject, *(const size_t *)index.data);
}

/* Another takes its name, so that the tasks which name it can end. */
static void on_death_due(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    struct party *party = world->parties.items[draw(&world->random, world->parties.count)];
    if (!party->machine || party->is_gone)
        return;
    machine_kill(party->machine);
    later(world, party->arrivals[UP] - world->now + 1 + draw(&world->random, 4 * SECOND),
          on_machine_due, world, DATA(party->machine->index));
}

static uint64_t some_time(struct world *world)
{
    return draw(&world->random, MILLISECOND << draw(&world->random, 14));
}

static void on_client_due(void *subject, struct span graph)
{
    client_start(subject, *(const struct graph *const *)graph.data);
}

static size_t populate(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    size_t task_count = 0;
    for (size_t i = 0; i < scenario->worker_count; i++)
        later(world, i < scenario->late_worker_count ? some_time(world) : 0, on_machine_due, world,
              DATA(i));
    for (const struct graph *graph = scenario->graphs.items;
         graph < scenario->graphs.items + scenario->graphs.count; graph++) {
        later(world, MILLISECOND + graph->delay, on_client_due, world,
              (struct span){&graph, sizeof(void *)});
        task_count += graph->plans.count;
    }
    for (size_t i = 0; i < scenario->worker_deaths; i++)
        later(world, MILLISECOND + 1 + some_time(world), on_death_due, world, NO_BYTES);
    return task_count;
}

struct outcome_summary simulate(const struct scenario *scenario)
{
    struct world world = {
        .scenario = scenario, .now = SECOND, .random = scenario->seed, .turn_at = NEVER};
    world.scheduler = create_scheduler(scenario);
    uint64_t step_limit = (populate(&world) + scenario->worker_count) * STEPS_PER_TASK;

    for (struct event *event; (event = heap_first(&world.events, struct event, node));
         free(event)) {
        world.now = heap_top(&world.events)->key;
        heap_remove(&world.events, &event->node);
        expect(&world, ++world.summary.steps < step_limit, "it never ends");
        event->handle(event->subject, (struct span){event->data, event->size});
    }

    if (scenario->is_timed)
        world.summary.scheduler_time = time_scheduler(&world);
    vec_each(party, &world.parties)
        (*party)->finish(*party);
    const char *flaw = scheduler_flaw(world.scheduler, true);
    expect(&world, !flaw, "in the scheduler at the end, %s", flaw);
    scheduler_destroy(world.scheduler);
    vec_free(&world.parties);
    heap_free(&world.events);
    decoder_free(&world.decoder);
    return world.summary;
}
