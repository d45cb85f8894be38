#include "tests/simulator/world.h"

#include <msgpack.h>
#include <signal.h>
#include <stdio.h>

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

static const struct world *current_world;

/* An assertion in a core has failed. It has said where, and this adds the seed that repeats it. */
static void on_abort(int signal_number)
{
    (void)signal_number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): abort() is synchronous, so printing is safe */
    world_fail(current_world, "a core has aborted");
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

static void print_messages(const struct world *world, const char *prefix, struct span messages)
{
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    size_t offset = 0;
    while (msgpack_unpack_next(&message, messages.data, messages.size, &offset) > 0) {
        printf("%.6f %s ", (double)world->now / SECOND, prefix);
        msgpack_object_print(stdout, message.data);
        putchar('\n');
    }
    msgpack_unpacked_destroy(&message);
}

void trace(const struct party *party, const char *how, struct span messages)
{
    if (!party->world->scenario->is_traced)
        return;
    char prefix[64];
    snprintf(prefix, sizeof prefix, "peer %lu %s", party->id, how);
    print_messages(party->world, prefix, messages);
}

void trace_journal(const struct world *world, struct span records)
{
    if (world->scenario->is_traced)
        print_messages(world, "the journal gets", records);
}

void trace_line(const struct party *party, const char *format, ...)
{
    if (!party->world->scenario->is_traced)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%.6f peer %lu ", (double)party->world->now / SECOND, party->id);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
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

uint64_t some_time(struct world *world)
{
    return draw(&world->random, MILLISECOND << draw(&world->random, 14));
}

/* ---- A run ---- */

static void on_machine_due(void *subject, struct span index)
{
    machine_start(subject, *(const size_t *)index.data);
}

static void on_client_due(void *subject, struct span graph)
{
    const struct graph *wanted = *(const struct graph *const *)graph.data;
    (wanted->is_job ? job_client_start : client_start)(subject, wanted);
}

static void on_locker_due(void *subject, struct span data)
{
    (void)data;
    locker_start(subject);
}

static size_t populate(struct world *world)
{
    const struct scenario *scenario = world->scenario;
    size_t task_count = scenario->followed_commands * COMMAND_PIECES;
    if (scenario->followed_commands > 0)
        later(world, 0, follower_start, world, NO_BYTES);
    for (size_t i = 0; i < scenario->worker_count; i++)
        later(world, i < scenario->late_worker_count ? some_time(world) : 0, on_machine_due, world,
              DATA(i));
    for (const struct graph *graph = scenario->graphs.items;
         graph < scenario->graphs.items + scenario->graphs.count; graph++) {
        later(world, MILLISECOND + graph->delay, on_client_due, world,
              (struct span){&graph, sizeof(void *)});
        task_count += graph->plans.count;
    }
    for (size_t i = 0; i < scenario->locker_count; i++)
        later(world, MILLISECOND + some_time(world) / 8, on_locker_due, world, NO_BYTES);
    if (scenario->has_namer)
        later(world, MILLISECOND, namer_start, world, NO_BYTES);
    faults_plan(world);
    return task_count;
}

struct outcome_summary simulate(const struct scenario *scenario)
{
    struct world world = {
        .scenario = scenario, .now = SECOND, .random = scenario->seed, .turn_at = NEVER};
    world.may_lose_data = scenario->read_failures > 0;
    current_world = &world;
    sighandler_t usual_handler = signal(SIGABRT, on_abort);
    server_start(&world);
    uint64_t step_limit = (populate(&world) + scenario->worker_count) * STEPS_PER_TASK;

    for (struct event *event; (event = heap_first(&world.events, struct event, node));
         free(event)) {
        world.now = heap_top(&world.events)->key;
        heap_remove(&world.events, &event->node);
        expect(&world, ++world.summary.steps < step_limit, "it never ends");
        event->handle(event->subject, (struct span){event->data, event->size});
    }

    if (scenario->is_timed)
        world.summary.scheduler_time = server_time(&world);
    vec_each(party, &world.parties) {
        party_forget_up_to(*party, UINT64_MAX);
        vec_free(&(*party)->undurable);
        (*party)->finish(*party);
    }
    const char *flaw = scheduler_flaw(world.scheduler, true);
    expect(&world, !flaw, "in the scheduler at the end, %s", flaw);
    scheduler_destroy(world.scheduler);
    vec_free(&world.parties);
    bytes_free(&world.journal);
    map_free(&world.successes);
    heap_free(&world.events);
    decoder_free(&world.decoder);
    signal(SIGABRT, usual_handler);
    current_world = NULL;
    return world.summary;
}
