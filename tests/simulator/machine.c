/*
 * The simulator's driver of a worker's core. It performs the core's actions on models of executors,
 * transfers and memory, and checks that the core uses only memory that it has.
 */
#include "tests/simulator/machine.h"

#include "common/base/must.h"
#include "proto/codec/definition.h"
#include "tests/simulator/memory_checks.h"
#include "tests/simulator/progress_checks.h"
#include "tests/simulator/shell_executor.h"
#include "tests/simulator/task_executor.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/transfers.h"
#include "tests/simulator/worker_invariants.h"
#include "tests/simulator/world.h"

#include <stdio.h>

/* ---- Memory ---- */

#define SLAB_HANDLE ((struct span){"handle", sizeof "handle"})

enum {
    FREE_PORT = 29500
};

/* No buffer's id has this bit set. */
#define UNFINISHED_BIT ((uint64_t)1 << 63)

uint64_t machine_make_unfinished_tag(struct world *world)
{
    return ++world->event_count | UNFINISHED_BIT;
}

/* The size of the slab or tier that `where` claims to lie in; 0 if there is no such slab. */
static uint64_t size_around(const struct machine *machine, struct extent where)
{
    if (where.tier == IN_POOL) {
        const uint64_t *slab_size = map_get(&machine->slabs, where.slab);
        return slab_size ? *slab_size : 0;
    }
    if (where.tier == IN_HOST_MEMORY)
        return machine->peer.world->scenario->host_limit;
    return UINT64_MAX;
}

static void check_bounds(const struct machine *machine, struct extent where)
{
    EXPECT(machine->peer.world, range_fits(where.offset, where.size, size_around(machine, where)),
           "%s uses memory that it does not have", machine->name);
}

void machine_write(struct machine *machine, struct extent where, uint64_t tag)
{
    check_bounds(machine, where);
    memory_checks_on_write(machine, where, tag);
    contents_write(&machine->contents, where, tag);
}

void machine_check(const struct machine *machine, struct extent where, uint64_t tag,
                   const char *who)
{
    check_bounds(machine, where);
    EXPECT(machine->peer.world, contents_at(&machine->contents, where) == tag,
           "on %s, %s finds the wrong bytes for %lx", machine->name, who, tag);
}

static void create_slab(struct machine *machine, uint64_t id, uint64_t size)
{
    static const struct error full_gpu = {TREADLE_NO_MEMORY, "the GPU is full"};
    memory_checks_on_growth(machine, size);
    struct worker_event event = {.kind = SLAB_CREATED, .id = id, .handle = SLAB_HANDLE};
    if (gpu_allocate(machine, size)) {
        uint64_t *slab_size = NEW(uint64_t);
        *slab_size = size;
        must(map_put(&machine->slabs, id, slab_size));
        machine->pool_bytes += size;
    } else {
        event.failure = &full_gpu;
    }
    machine_notify(machine, event);
}

static void on_slab_destroyed(void *subject, struct span data)
{
    struct machine *machine = subject;
    uint64_t id = event_number(data);
    uint64_t *size = map_remove(&machine->slabs, id);
    contents_write(&machine->contents, (struct extent){.tier = IN_POOL, .slab = id, .size = *size},
                   0);
    machine->pool_bytes -= *size;
    gpu_free(machine, *size);
    free(size);
    machine_notify(machine, (struct worker_event){.kind = SLAB_DESTROYED, .id = id});
}

/* ---- Turns ---- */

void machine_trace_outboxes(const struct machine *machine, const struct executor_outboxes *outboxes)
{
    trace_messages(&machine->peer, "tells an executor", bytes_span(&outboxes->control));
    trace_messages(&machine->peer, "gives an executor", bytes_span(&outboxes->work));
}

static void trace_action(const struct machine *machine, const struct worker_action *action)
{
    trace_line(&machine->peer, "takes action %d: id %lu, size %lu, buffer %lu", action->kind,
               action->id, action->size, action->buffer);
    if (action->kind != MOVE)
        return;
    const struct extent *from = &action->move->from, *to = &action->move->to;
    trace_line(&machine->peer, "moves %lu bytes from %d:%lu:%lu to %d:%lu:%lu", from->size,
               from->tier, from->slab, from->offset, to->tier, to->slab, to->offset);
}

static void start_executor(struct machine *machine, const struct worker_action *action)
{
    struct process_setup *process = NEW(struct process_setup);
    *process = (struct process_setup){
        .id = action->id, .cpus = action->cpus, .is_cpu_only = action->is_cpu_only};
    must(map_put(&machine->processes, process->id, process));
    if (is_command(action->function))
        shell_executor_start(machine, process);
    else
        task_executor_start(machine, process);
}

static void perform_action(struct machine *machine, const struct worker_action *action)
{
    struct world *world = machine->peer.world;
    trace_action(machine, action);
    switch (action->kind) {
    case START_EXECUTOR:
        start_executor(machine, action);
        break;
    case LIMIT_EXECUTOR:
        running_set_limit(machine, map_get(&machine->processes, action->id), action->size);
        break;
    case KILL_EXECUTOR:
        task_executor_kill(machine, action->id);
        shell_executor_kill(machine, action->id);
        break;
    case CREATE_SLAB:
        create_slab(machine, action->id, action->size);
        break;
    case DESTROY_SLAB:
        world_schedule(world, world_draw_link_delay(world), on_slab_destroyed, machine,
                       BYTES_OF(action->id));
        break;
    case FETCH:
        transfers_start_fetch((struct fetch){.world = world,
                                             .from = action->id,
                                             .buffer = action->buffer,
                                             .size = action->pin->size,
                                             .to = machine,
                                             .pin = action->pin});
        break;
    case MOVE:
        transfers_start_move(machine, action->move);
        break;
    case MEASURE_DEVICE:
        machine_notify(machine, (struct worker_event){.kind = DEVICE_MEASURED,
                                                      .size = machine->gpu.free_bytes});
        break;
    case FIND_PORT:
        machine_notify(machine, (struct worker_event){
                                    .kind = PORT_FOUND, .id = action->id, .size = FREE_PORT});
        break;

    case LOG_RERUN:
        break;
    case RELEASE_HOST_MEMORY:
        contents_write(
            &machine->contents,
            (struct extent){.tier = IN_HOST_MEMORY, .slab = HOST_SLAB, .size = UINT64_MAX}, 0);
        break;
    }
}

static void on_turn_due(void *subject, struct span data);

/*
 * Has a turn end no later than `time`. on_turn_due() ignores the event of a turn that was
 * overtaken.
 */
static void schedule_turn(struct machine *machine, uint64_t time)
{
    struct world *world = machine->peer.world;
    if (time < machine->turn_at && !machine->peer.is_gone) {
        machine->turn_at = max_u64(time, world->now);
        world_schedule(world, machine->turn_at - world->now, on_turn_due, machine, NO_BYTES);
    }
}

/* Even a dead machine's core gets the events for what was under way, so that it can be freed. */
void machine_notify(struct machine *machine, struct worker_event event)
{
    struct world *world = machine->peer.world;
    struct error err;
    event.now = world->now;
    if (event.kind == EXECUTOR_SENT)
        trace_messages(&machine->peer, "has from an executor", event.messages);
    bool is_accepted = worker_step(machine->core, &event, &err);
    EXPECT(world, is_accepted, "%s refused a message: %s", machine->name, err.message);
    if (event.kind == WORKER_TURN_ENDED)
        return;

    /* A short delay lets several events fall into one turn. */
    uint64_t delay = world_draw(world, world->scenario->jitter / 64 + 1);
    schedule_turn(machine, world->now + delay);
}

void machine_deliver_reports(struct machine *machine, uint64_t executor_id, struct bytes *reports)
{
    if (reports->size == 0)
        return;
    struct worker_event event = {
        .kind = EXECUTOR_SENT, .id = executor_id, .messages = bytes_span(reports)};
    machine_notify(machine, event);
    reports->size = 0;
}

/* A task may succeed twice only after a loss, and not because of a restart or a drain. */
static void check_success(struct world *world, uint64_t task)
{
    if (map_get(&world->successes, task)) {
        bool is_excused =
            world->may_lose_data || world->may_repeat || world->scenario->partitions > 0;
        EXPECT(world, is_excused, "%lx has been run twice", task);
        world->summary.repeats++;
    }
    must(map_put(&world->successes, task, world));
}

static bool check_report(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct machine *machine = context;
    program_checks_on_report(machine->peer.world, message);
    if (message->type != MSG_ended)
        return true;
    if (message->ended.status == TREADLE_OK)
        check_success(machine->peer.world, message->ended.task);
    memory_checks_on_ended(machine, &message->ended);
    return true;
}

static void send_to_scheduler(struct machine *machine)
{
    struct world *world = machine->peer.world;
    struct bytes *outbox = worker_outbox(machine->core);
    struct error err;
    must(message_each(&world->decoder, bytes_span(outbox), check_report, machine, &err));
    sim_peer_send(&machine->peer, outbox);
}

static void on_turn_due(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = subject;
    struct world *world = machine->peer.world;
    if (machine->turn_at != world->now || machine->peer.is_gone)
        return;
    machine->turn_at = NEVER;
    machine_notify(machine, (struct worker_event){.kind = WORKER_TURN_ENDED});
    struct worker_action action;
    while (worker_next_action(machine->core, &action))
        perform_action(machine, &action);
    task_executors_flush(machine);
    shell_executors_flush(machine);
    send_to_scheduler(machine);
    if (machine->is_unaccounted && worker_is_idle(machine->core))
        machine->is_unaccounted = !machine->peer.is_connected;
    if (worker_is_dismissed(machine->core))
        machine_replace(machine, DEPARTURE_GRACEFUL);

    if (world->scenario->checks_invariants) {
        const char *violation = worker_invariants_check(machine->core, false);
        EXPECT(world, !violation, "in %s, %s", machine->name, violation);
    }
    schedule_turn(machine, worker_deadline(machine->core));
}

/* ---- Joining and leaving ---- */

static void on_scheduler_messages(struct sim_peer *peer, struct span messages)
{
    progress_checks_on_sent_to_worker(peer->world, messages);
    machine_notify(peer->machine,
                   (struct worker_event){.kind = SCHEDULER_SENT, .messages = messages});
}

static void encode_introduction(const struct machine *machine, struct bytes *out)
{
    const struct scenario *scenario = machine->peer.world->scenario;
    uint64_t licences = scenario_licences_of(scenario, machine->index);
    size_t resource_count = licences > 0 ? 1 : 0;
    struct host_plan host = machine->host ? *machine->host : (struct host_plan){0};
    char device_id[24], host_name[24] = "";
    if (machine->host)
        snprintf(host_name, sizeof host_name, "h%td", machine->host - scenario->hosts);
    snprintf(device_id, sizeof device_id, "%lu", machine->peer.id);
    must(ENCODE(
        out, join, .device = machine->model, .device_id = device_id, .is_gpu = machine->is_gpu,
        .task_limit = machine->task_limit, .host_limit = scenario->host_limit, .host = host_name,
        .cpus = host.cpus, .near_cpus = host.cpus, .host_memory = host.memory,
        .disk_limit = scenario->disk_limit, .memory_limit = machine->memory_limit,
        .address = machine->name, .resources = {(const char *[]){"licence"}, resource_count},
        .amounts = {&licences, resource_count}));
    if (machine->is_paused)
        must(ENCODE(out, pause, .reason = "its GPU is full"));
    if (machine->is_draining)
        must(ENCODE(out, drain, ));
}

struct machine *machine_with_device(const struct world *world, const char *device_id)
{
    return world_peer(world, strtoull(device_id, NULL, 10))->machine;
}

static void on_scheduler_restarted(struct sim_peer *peer, uint64_t incarnation)
{
    struct bytes introduction = {0};
    encode_introduction(peer->machine, &introduction);
    machine_notify(peer->machine, (struct worker_event){.kind = SCHEDULER_RESTARTED,
                                                        .id = incarnation,
                                                        .messages = bytes_span(&introduction)});
    bytes_free(&introduction);
}

static void finish_machine(struct sim_peer *peer)
{
    struct machine *machine = peer->machine;
    const char *violation = peer->is_gone ? NULL : worker_invariants_check(machine->core, true);
    EXPECT(peer->world, !violation, "in %s at the end, %s", machine->name, violation);
    peer->world->summary.peak_bytes += worker_peak_bytes(machine->core);
    worker_core_destroy(machine->core);
    task_executors_free(machine);
    shell_executors_free(machine);
    map_each(process, &machine->processes, struct process_setup)
        free(process);
    map_free(&machine->processes);
    vec_free(&machine->running);
    contents_free(&machine->contents);
    map_each(size, &machine->slabs, uint64_t)
        free(size);
    map_free(&machine->slabs);
    map_each(count, &machine->out_of_memory_counts, uint64_t)
        free(count);
    map_free(&machine->out_of_memory_counts);
    free(machine);
}

static struct worker_core *create_core(struct world *world, const struct machine *machine)
{
    const struct scenario *scenario = world->scenario;
    uint64_t idle_timeout = 60 * SECOND;
    if (scenario->checks_invariants) /* from a millisecond to two minutes */
        idle_timeout = MILLISECOND << world_draw(world, 18);
    size_t max_executors = scenario->max_executors;
    if (max_executors == 0)
        max_executors = 1 + world_draw(world, 4);

    return worker_core_create(&(struct worker_options){
        .name = machine->name,
        .device = machine->model,
        .is_gpu = machine->is_gpu,
        .device_bytes = machine->is_gpu ? scenario->gpu_bytes : machine->task_limit,
        .memory_limit = machine->memory_limit,
        .task_limit = machine->task_limit,
        .host_limit = scenario->host_limit,
        .host_handle = SLAB_HANDLE,
        .disk_limit = scenario->disk_limit,
        .spill_dir = "the model",
        .memory_timeout = 10 * SECOND,
        .idle_timeout = idle_timeout,
        .max_executors = max_executors,
        .cpus = machine->host ? machine->host->cpus : 0,
    });
}

void machine_start(struct world *world, size_t index)
{
    const struct scenario *scenario = world->scenario;
    bool is_small = scenario->has_small_workers && index % 2 == 1;
    struct machine *machine = NEW(struct machine);
    *machine = (struct machine){
        .peer = {.on_messages = on_scheduler_messages,
                 .on_scheduler_restart = on_scheduler_restarted,
                 .finish = finish_machine,
                 .machine = machine},
        .index = index,
        .turn_at = NEVER,
        .host = scenario_host_of(scenario, index),
        .model = scenario_model_of(scenario, index),
        .is_gpu = scenario_has_gpu(scenario, index),
        .task_limit = is_small ? scenario->memory_limit / 2 : scenario->memory_limit,
    };
    machine->memory_limit = machine->task_limit;
    if (machine->is_gpu && scenario->soft_limit > 0)
        machine->memory_limit = min_u64(scenario->soft_limit, machine->task_limit);
    snprintf(machine->name, sizeof machine->name, "w%zu", index);
    list_init(&machine->task_executors);
    list_init(&machine->dead_task_executors);
    machine->core = create_core(world, machine);

    sim_peer_join(world, &machine->peer, PROGRAM_WORKER, machine->name);
    must(vec_push(&world->machines, machine));
    if (world->now > START_TIME)
        world->disturbed_at = world->now;
    gpu_init(machine);
    encode_introduction(machine, worker_outbox(machine->core));
    schedule_turn(machine, world->now);
}

void machine_drain(struct machine *machine)
{
    machine->is_draining = true;
    must(ENCODE(worker_outbox(machine->core), drain, ));
    send_to_scheduler(machine);
}

void machine_pause(struct machine *machine, bool is_paused)
{
    machine->is_paused = is_paused;
    must(ENCODE(worker_outbox(machine->core), pause, .reason = is_paused ? "its GPU is full" : ""));
    schedule_turn(machine, machine->peer.world->now);
}

static void on_replacement_due(void *world, struct span index)
{
    machine_start(world, event_number(index));
}

static void remove_from_world(const struct machine *machine)
{
    struct world *world = machine->peer.world;
    size_t index = 0;
    while (world->machines.items[index] != machine)
        index++;
    world->machines.items[index] = world->machines.items[--world->machines.count];
    world->disturbed_at = world->now;
}

void machine_replace(struct machine *machine, enum departure departure)
{
    struct world *world = machine->peer.world;
    if (departure == DEPARTURE_ABRUPT) {
        world->may_lose_data = true;
        world->summary.lost_workers++;
    }
    sim_peer_leave(&machine->peer, departure);
    remove_from_world(machine);
    task_executor_kill(machine, ALL_EXECUTORS);
    shell_executor_kill(machine, ALL_EXECUTORS);

    /* The replacement has the same name, so it starts only after the scheduler has seen this go. */
    uint64_t noticed_at = max_u64(machine->peer.last_arrival[TO_SCHEDULER], world->now);
    uint64_t delay = noticed_at - world->now + 1 + world_draw(world, 4 * SECOND);
    uint64_t index = machine->index;
    world_schedule(world, delay, on_replacement_due, world, BYTES_OF(index));
}
