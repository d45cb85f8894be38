/*
 * Stands for the scheduler's daemon and the disk that holds its journal. It passes events to the
 * real core, ends a turn shortly after each event or at the core's deadline, and performs the
 * core's actions. The journal is kept in memory. A write to it takes a random time, and may fail.
 *
 * It checks that the core accepts what peers send, that it ends no session without cause, and that
 * its records are consistent after every turn and empty at the end.
 */
#include "tests/simulator/server.h"

#include "common/base/must.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/requests/explain.h"
#include "tests/simulator/blame_checks.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/scheduler_invariants.h"
#include "tests/simulator/sim_peer.h"
#include "tests/simulator/trace.h"
#include "tests/simulator/world.h"

#include <time.h>

#define WRITE_RETRY_DELAY SECOND

enum {
    TIMED_REPLAYS = 5
};

struct server {
    struct world *world;
    struct scheduler *scheduler;
    uint64_t incarnation;
    uint64_t turn_at;                            /* when the next turn ends, or NEVER */
    VEC(struct scheduler_event) recorded_events; /* only if the scenario is timed */

    struct bytes journal;       /* what is on the disk */
    struct journal_entry entry; /* what is on its way there */
    bool is_writing;            /* `entry` is being written, or is waiting to be tried again */
    bool has_write_failed;      /* `entry` has failed to be written at least once */
    uint64_t disk_full_until;
};

/* ---- Events ---- */

static void on_turn_due(void *subject, struct span data);

/* Has a turn end no later than `time`. on_turn_due() ignores a turn that another has overtaken. */
static void schedule_turn(struct server *server, uint64_t time)
{
    struct world *world = server->world;
    if (time < server->turn_at) {
        server->turn_at = max_u64(time, world->now);
        world_schedule(world, server->turn_at - world->now, on_turn_due, server, NO_BYTES);
    }
}

bool server_notify(struct server *server, struct scheduler_event event)
{
    struct world *world = server->world;
    struct error err;
    event.now = world->now;
    bool is_accepted = scheduler_step(server->scheduler, &event, &err);
    EXPECT(world, is_accepted || err.status == TREADLE_LOST, "the scheduler refused peer %lu: %s",
           event.peer, err.message);

    if (world->scenario->is_timed) {
        event.messages = must_copy(event.messages);
        must(vec_push(&server->recorded_events, event));
    }
    if (event.kind != TURN_ENDED) {
        /* A short delay lets several events fall into one turn. */
        uint64_t delay = world_draw(world, world->scenario->jitter / 16 + 1);
        schedule_turn(server, world->now + delay);
    }
    return is_accepted;
}

uint64_t server_incarnation(const struct server *server)
{
    return server->incarnation;
}

/* ---- The journal ---- */

static void store_entry(struct server *server, const struct journal_entry *entry)
{
    if (entry->is_snapshot) {
        server->journal.size = 0;
        server->world->summary.snapshots++;
    }
    trace_journal(server->world, bytes_span(&entry->records));
    must(bytes_append(&server->journal, entry->records.data, entry->records.size));
}

static void discard_entry(struct server *server)
{
    journal_entry_free(&server->entry);
    server->is_writing = false;
    server->has_write_failed = false;
}

/* The next turn fills the failed entry up, and writes it again. */
static void on_write_retry_due(void *subject, struct span incarnation)
{
    struct server *server = subject;
    if (event_number(incarnation) != server->incarnation)
        return;
    server->is_writing = false;
    schedule_turn(server, server->world->now);
}

static void on_write_ended(void *subject, struct span incarnation)
{
    struct server *server = subject;
    struct world *world = server->world;
    if (event_number(incarnation) != server->incarnation)
        return;
    if (world->now < server->disk_full_until) {
        server->has_write_failed = true;
        server_notify(server,
                      (struct scheduler_event){.kind = JOURNAL_FAILED, .name = "the disk is full"});
        world_schedule(world, WRITE_RETRY_DELAY, on_write_retry_due, server, incarnation);
        return;
    }
    store_entry(server, &server->entry);
    vec_each(mark, &server->entry.marks)
        sim_peer_confirm_batches(world_peer(world, mark->peer), mark->batch);
    discard_entry(server);
    server_notify(server, (struct scheduler_event){.kind = JOURNAL_WRITTEN});
}

static void start_write_if_needed(struct server *server)
{
    if (server->is_writing)
        return;
    if (!server->has_write_failed && scheduler_journal_need(server->scheduler) == NOTHING_TO_WRITE)
        return;
    scheduler_fill_entry(server->scheduler, &server->entry);
    server->is_writing = true;
    uint64_t duration = world_draw_duration(server->world) / 64;
    world_schedule(server->world, duration, on_write_ended, server, BYTES_OF(server->incarnation));
}

void server_block_journal(struct server *server, uint64_t duration)
{
    server->disk_full_until = server->world->now + duration;
}

/* ---- Turns ---- */

/* The core may give up on a task's client, and on a worker that a partition has cut off. */
static void end_session(struct sim_peer *peer)
{
    if (peer->is_gone)
        return;
    if (peer->on_dismissed) {
        peer->is_gone = true;
        peer->on_dismissed(peer);
        return;
    }
    EXPECT(peer->world, peer->machine && peer->world->scenario->partitions > 0,
           "the scheduler has ended the session of peer %lu without cause", peer->id);
    machine_replace(peer->machine, DEPARTURE_ABRUPT);
}

static void perform_action(struct server *server, const struct scheduler_action *action)
{
    struct sim_peer *peer = world_peer(server->world, action->peer);
    switch (action->kind) {
    case SEND_OUTBOX:
        sim_peer_deliver(peer, action->outbox);
        break;
    case END_SESSION:
        end_session(peer);
        break;
    }
}

static void on_turn_due(void *subject, struct span data)
{
    (void)data;
    struct server *server = subject;
    struct world *world = server->world;
    if (server->turn_at != world->now)
        return;
    server->turn_at = NEVER;
    server_notify(server, (struct scheduler_event){.kind = TURN_ENDED});
    struct scheduler_action action;
    while (scheduler_next_action(server->scheduler, &action))
        perform_action(server, &action);
    start_write_if_needed(server);

    if (world->scenario->checks_invariants) {
        const char *violation =
            scheduler_invariants_check(server->scheduler, /* should_be_empty */ false);
        EXPECT(world, !violation, "in the scheduler, %s", violation);
    }
    schedule_turn(server, scheduler_deadline(server->scheduler));
}

/* ---- Starting, restarting and finishing ---- */

static struct scheduler *create_core(const struct scenario *scenario)
{
    return scheduler_create(&(struct scheduler_options){
        .epoch = 1,
        .client_grace = 10 * SECOND,
        .worker_grace = 2 * SECOND,
        .worker_loss_limit = WORKER_LOSS_LIMIT,
        .slice = scenario->slice,
        .lineage_limit = scenario->lineage_limit,
        .history_limit = MIB,
        .timeline_limit = 100 * KIB,
        .has_journal = scenario->has_journal,
        .compaction_floor = 1 << (scenario->seed % 16), /* so that some seeds compact very often */
    });
}

/* The core replays the journal, and its first entry is written before any peer may connect. */
static void open_journal(struct server *server)
{
    struct span records = bytes_span(&server->journal);
    server_notify(server, (struct scheduler_event){.kind = JOURNAL_READ, .messages = records});
    server_notify(server, (struct scheduler_event){.kind = JOURNAL_OPENED});
    struct journal_entry entry = {0};
    scheduler_fill_entry(server->scheduler, &entry);
    store_entry(server, &entry);
    journal_entry_free(&entry);
    server_notify(server, (struct scheduler_event){.kind = JOURNAL_WRITTEN});
}

static void start_core(struct server *server)
{
    server->scheduler = create_core(server->world->scenario);
    if (server->world->scenario->has_journal)
        open_journal(server);
    server->incarnation = scheduler_identity(server->scheduler).incarnation;
}

struct server *server_start(struct world *world)
{
    struct server *server = NEW(struct server);
    *server = (struct server){.world = world, .turn_at = NEVER};
    start_core(server);
    return server;
}

static void crash_core(struct server *server)
{
    /*
     * What the core refused while it could not write is not in the journal. So the next core may
     * take up tasks that were refused, and whose inputs have since been freed.
     */
    if (server->has_write_failed)
        server->world->may_lose_data = true;

    /* A write that is under way may reach the disk, although no peer gets a confirmation. */
    if (server->is_writing && world_draw_chance(server->world, 500))
        store_entry(server, &server->entry);
    discard_entry(server);
    scheduler_destroy(server->scheduler);
}

static bool find_session(const struct server *server, uint64_t peer_id, struct session_mark *mark)
{
    size_t cursor = 0;
    while (scheduler_next_session(server->scheduler, &cursor, mark))
        if (mark->peer == peer_id)
            return true;
    return false;
}

void server_restart(struct server *server)
{
    crash_core(server);
    start_core(server);
    vec_each(peer, &server->world->peers) {
        struct session_mark mark;
        bool is_in_journal = find_session(server, (*peer)->id, &mark);
        sim_peer_schedule_reconnect(*peer, is_in_journal ? &mark : NULL);
    }
}

void server_explain_tasks(const struct server *server)
{
    struct task **tasks = task_list_in_order(server->scheduler);
    for (struct task **task = tasks; *task; task++) {
        if ((*task)->state == TASK_ENDED || !(*task)->function)
            continue;
        printf("task %lu ", (*task)->id);
        explain_task(stdout, server->scheduler, *task);
        printf("\n");
    }
    free(tasks);
}

void server_finish(struct server *server)
{
    const char *violation =
        scheduler_invariants_check(server->scheduler, /* should_be_empty */ true);
    EXPECT(server->world, !violation, "in the scheduler at the end, %s", violation);
    scheduler_destroy(server->scheduler);
    vec_each(event, &server->recorded_events)
        span_free(event->messages);
    vec_free(&server->recorded_events);
    bytes_free(&server->journal);
    free(server);
}

/* ---- Timing ---- */

static void discard_actions(struct scheduler *scheduler)
{
    struct scheduler_action action;
    while (scheduler_next_action(scheduler, &action))
        if (action.kind == SEND_OUTBOX)
            bytes_clear(action.outbox);
}

/* Replays the events to a second core, which has no simulated workers to share the caches with. */
static uint64_t time_replay(const struct server *server)
{
    struct scheduler *scheduler = create_core(server->world->scenario);
    struct error err;
    clock_t start = clock();
    vec_each(event, &server->recorded_events) {
        scheduler_step(scheduler, event, &err);
        if (event->kind == TURN_ENDED)
            discard_actions(scheduler);
    }
    uint64_t elapsed = (uint64_t)(clock() - start) * (SECOND / CLOCKS_PER_SEC);

    const char *violation = scheduler_invariants_check(scheduler, /* should_be_empty */ true);
    EXPECT(server->world, !violation, "after a replay of the same events, %s", violation);
    scheduler_destroy(scheduler);
    return elapsed;
}

/* The fastest replay counts, since whatever else the computer is doing can only add time. */
uint64_t server_measure_time(const struct server *server)
{
    uint64_t fastest = NEVER;
    for (int i = 0; i < TIMED_REPLAYS; i++)
        fastest = min_u64(fastest, time_replay(server));
    return fastest;
}
