#include "common/config/settings.h"
#include "proto/codec/code.h"
#include "tests/simulator/world.h"

#include <stdio.h>

/* ---- Memory ---- */

uint64_t unfinished_tag(struct world *world)
{
    return ++world->event_count | (uint64_t)1 << 63;
}

static void check_bounds(const struct machine *machine, struct extent where)
{
    const struct world *world = machine->party.world;
    const uint64_t *slab_size = map_get(&machine->slabs, where.slab);
    uint64_t size = where.medium == IN_POOL   ? (slab_size ? *slab_size : 0)
                    : where.medium == IN_HOST ? world->scenario->host_limit
                                              : UINT64_MAX;
    expect(world, range_fits(where.offset, where.size, size),
           "%s uses memory that it does not have", machine->name);
}

void machine_write(struct machine *machine, struct extent where, uint64_t tag)
{
    check_bounds(machine, where);
    contents_write(&machine->contents, where, tag);
}

void machine_check(const struct machine *machine, struct extent where, uint64_t tag,
                   const char *who)
{
    check_bounds(machine, where);
    expect(machine->party.world, contents_at(&machine->contents, where) == tag,
           "on %s, %s finds the wrong bytes for %lx", machine->name, who, tag);
}

static void create_slab(struct machine *machine, uint64_t id, uint64_t size)
{
    struct world *world = machine->party.world;
    uint64_t *record = NEW(uint64_t);
    *record = size;
    must(map_put(&machine->slabs, id, record));
    machine->pool_bytes += size;
    expect(world, machine->pool_bytes <= machine->memory_limit, "%s exceeds its limit",
           machine->name);
    machine_tell(machine,
                 (struct worker_event){.kind = SLAB_CREATED, .id = id, .handle = {"handle", 6}});
}

static void on_slab_destroyed(void *subject, struct span data)
{
    struct machine *machine = subject;
    uint64_t id = *(const uint64_t *)data.data;
    uint64_t *size = map_remove(&machine->slabs, id);
    contents_write(&machine->contents, (struct extent){IN_POOL, id, 0, *size, NULL}, 0);
    machine->pool_bytes -= *size;
    free(size);
    machine_tell(machine, (struct worker_event){.kind = SLAB_DESTROYED, .id = id});
}

/* ---- Turns ---- */

void trace_outboxes(const struct machine *machine, const struct executor_outboxes *outboxes)
{
    trace(&machine->party, "tells an executor", bytes_span(&outboxes->control));
    trace(&machine->party, "gives an executor", bytes_span(&outboxes->work));
}

static void trace_action(const struct machine *machine, const struct worker_action *action)
{
    trace_line(&machine->party, "takes action %d: id %lu, size %lu, buffer %lu", action->kind,
               action->id, action->size, action->buffer);
    if (action->kind != MOVE)
        return;
    const struct extent *from = &action->move->from, *to = &action->move->to;
    trace_line(&machine->party, "moves %lu bytes from %d:%lu:%lu to %d:%lu:%lu", from->size,
               from->medium, from->slab, from->offset, to->medium, to->slab, to->offset);
}

static void perform(struct machine *machine, const struct worker_action *action)
{
    struct world *world = machine->party.world;
    trace_action(machine, action);
    switch (action->kind) {
    case START_EXECUTOR:
        (is_command(action->function) ? shell_start : process_start)(machine, action->id);
        break;
    case KILL_EXECUTOR:
        process_kill(machine, action->id);
        break;
    case CREATE_SLAB:
        create_slab(machine, action->id, action->size);
        break;
    case DESTROY_SLAB:
        later(world, link_delay(world), on_slab_destroyed, machine, DATA(action->id));
        break;
    case FETCH:
        transfer_start((struct fetch){world, action->id, action->buffer, action->pin->size, machine,
                                      action->pin, .done = NULL});
        break;
    case MOVE:
        move_start(machine, action->move);
        break;
    case RELEASE_HOST:
        contents_write(&machine->contents, (struct extent){IN_HOST, .size = UINT64_MAX}, 0);
        break;
    }
}

static void on_turn(void *subject, struct span data);

static void plan_turn(struct machine *machine, uint64_t time)
{
    struct world *world = machine->party.world;
    if (time < machine->turn_at && !machine->party.is_gone) {
        machine->turn_at = max_u64(time, world->now);
        later(world, machine->turn_at - world->now, on_turn, machine, NO_BYTES);
    }
}

/* A dead machine's core still hears of what was under way, so that it can be freed. */
void machine_tell(struct machine *machine, struct worker_event event)
{
    struct world *world = machine->party.world;
    struct error err;
    event.now = world->now;
    if (event.kind == EXECUTOR_SENT)
        trace(&machine->party, "has from an executor", event.messages);
    bool accepted = worker_step(machine->core, &event, &err);
    expect(world, accepted, "%s refused a message: %s", machine->name, err.message);
    if (event.kind != WORKER_TURN_ENDED)
        plan_turn(machine, world->now + draw(&world->random, world->scenario->jitter / 64 + 1));
}

/* Short of a loss, nothing that has finished is run again: not for a restart, nor for a drain. */
static bool note_success(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct world *world = context;
    if (message->type != MSG_ended || message->ended.status != TREADLE_OK)
        return true;
    if (map_get(&world->successes, message->ended.task)) {
        expect(world, world->may_lose_data || world->may_repeat || world->scenario->partitions > 0,
               "%lx has been run twice", message->ended.task);
        world->summary.repeats++;
    }
    must(map_put(&world->successes, message->ended.task, world));
    return true;
}

static void on_turn(void *subject, struct span data)
{
    (void)data;
    struct machine *machine = subject;
    struct world *world = machine->party.world;
    if (machine->turn_at != world->now || machine->party.is_gone)
        return;
    machine->turn_at = NEVER;
    machine_tell(machine, (struct worker_event){.kind = WORKER_TURN_ENDED});
    for (struct worker_action action; worker_next_action(machine->core, &action);)
        perform(machine, &action);
    processes_flush(machine);
    struct error err;
    must(message_each(&world->decoder, bytes_span(worker_outbox(machine->core)), note_success,
                      world, &err));
    party_send(&machine->party, worker_outbox(machine->core));
    if (worker_is_dismissed(machine->core))
        machine_replace(machine, true);

    const char *flaw =
        world->scenario->checks_invariants ? worker_flaw(machine->core, false) : NULL;
    expect(world, !flaw, "in %s, %s", machine->name, flaw);
    plan_turn(machine, worker_deadline(machine->core));
}

/* ---- A life ---- */

static void receive(struct party *party, struct span messages)
{
    machine_tell(party->machine,
                 (struct worker_event){.kind = SCHEDULER_SENT, .messages = messages});
}

static void introduce(const struct machine *machine, struct bytes *out)
{
    bool has_licence = machine->index % 3 == 0;
    must(ENCODE(out, join, .device = "model", .is_gpu = machine->is_gpu,
                .memory_limit = machine->memory_limit, .address = machine->name,
                .resources = {(const char *[]){"licence"}, has_licence},
                .amounts = {(uint64_t[]){1}, has_licence}));
    if (machine->is_paused)
        must(ENCODE(out, pause, .reason = "its GPU is full"));
    if (machine->is_draining)
        must(ENCODE(out, drain, ));
}

static void restarted(struct party *party, uint64_t incarnation)
{
    struct bytes introduction = {0};
    introduce(party->machine, &introduction);
    machine_tell(party->machine, (struct worker_event){.kind = SCHEDULER_RESTARTED,
                                                       .id = incarnation,
                                                       .messages = bytes_span(&introduction)});
    bytes_free(&introduction);
}

static void finish(struct party *party)
{
    struct machine *machine = party->machine;
    const char *flaw = party->is_gone ? NULL : worker_flaw(machine->core, true);
    expect(party->world, !flaw, "in %s at the end, %s", machine->name, flaw);
    party->world->summary.peak_bytes += worker_peak_bytes(machine->core);
    worker_core_destroy(machine->core);
    processes_free(machine);
    contents_free(&machine->contents);
    map_each(size, &machine->slabs, uint64_t)
        free(size);
    map_free(&machine->slabs);
    free(machine);
}

void machine_start(struct world *world, size_t index)
{
    const struct scenario *scenario = world->scenario;
    struct machine *machine = NEW(struct machine);
    *machine = (struct machine){
        {.receive = receive, .restarted = restarted, .finish = finish, .machine = machine},
        .index = index,
        .is_gpu = scenario->checks_invariants && draw(&world->random, 2),
        .turn_at = NEVER};
    snprintf(machine->name, sizeof machine->name, "w%zu", index);
    machine->memory_limit = scenario->memory_limit >> (scenario->has_small_workers && index % 2);
    list_init(&machine->processes);
    machine->core = worker_core_create(&(struct worker_options){
        .name = machine->name,
        .device = "model",
        .memory_limit = machine->memory_limit,
        .memory_timeout = 10 * SECOND,
        .idle_timeout =
            scenario->checks_invariants ? MILLISECOND << draw(&world->random, 18) : 60 * SECOND,
        .max_executors = 1 + draw(&world->random, 4),
        .is_gpu = machine->is_gpu,
        .host_limit = scenario->host_limit,
        .disk_limit = scenario->disk_limit,
        .spill_dir = "the model",
    });
    party_join(world, &machine->party, PROGRAM_WORKER, machine->name);
    introduce(machine, worker_outbox(machine->core));
    plan_turn(machine, world->now);
}

void machine_pause(struct machine *machine, bool is_paused)
{
    machine->is_paused = is_paused;
    must(ENCODE(worker_outbox(machine->core), pause, .reason = is_paused ? "its GPU is full" : ""));
    plan_turn(machine, machine->party.world->now);
}
