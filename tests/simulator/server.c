#include "tests/simulator/world.h"

#include <time.h>

static void on_turn(void *subject, struct span data);

static void plan_turn(struct world *world, uint64_t time)
{
    if (time < world->turn_at) {
        world->turn_at = max_u64(time, world->now);
        later(world, world->turn_at - world->now, on_turn, world, NO_BYTES);
    }
}

bool server_tell(struct world *world, struct scheduler_event event)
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
    return accepted;
}

/* ---- The journal ---- */

static void drop_entry(struct world *world)
{
    journal_entry_free(&world->entry);
    world->is_writing = world->has_failed_to_write = false;
}

static void write_entry(struct world *world)
{
    if (world->entry.is_snapshot)
        world->journal.size = 0;
    trace_journal(world, bytes_span(&world->entry.records));
    world->summary.snapshots += world->entry.is_snapshot;
    must(bytes_append(&world->journal, world->entry.records.data, world->entry.records.size));
}

static void on_retry(void *subject, struct span incarnation)
{
    struct world *world = subject;
    if (*(const uint64_t *)incarnation.data != world->incarnation)
        return;
    world->is_writing = false;
    plan_turn(world, world->now);
}

static void on_written(void *subject, struct span incarnation)
{
    struct world *world = subject;
    if (*(const uint64_t *)incarnation.data != world->incarnation)
        return;
    if (world->now < world->journal_full_until) {
        world->has_failed_to_write = true;
        server_tell(world,
                    (struct scheduler_event){.kind = JOURNAL_FAILED, .name = "the disk is full"});
        later(world, SECOND, on_retry, world, incarnation);
        return;
    }
    write_entry(world);
    vec_each(mark, &world->entry.marks)
        party_forget_up_to(world->parties.items[mark->peer - 1], mark->batch);
    drop_entry(world);
    server_tell(world, (struct scheduler_event){.kind = JOURNAL_WRITTEN});
}

static void start_writing(struct world *world)
{
    scheduler_fill_entry(world->scheduler, &world->entry);
    world->is_writing = true;
    later(world, some_time(world) / 64, on_written, world, DATA(world->incarnation));
}

/* ---- Turns ---- */

static void end_session(struct party *party)
{
    if (party->is_gone)
        return;
    expect(party->world, party->machine && party->world->scenario->partitions > 0,
           "peer %lu has been sent away", party->id);
    machine_replace(party->machine, false);
}

static void on_turn(void *subject, struct span data)
{
    (void)data;
    struct world *world = subject;
    if (world->turn_at != world->now)
        return;
    world->turn_at = NEVER;
    server_tell(world, (struct scheduler_event){.kind = TURN_ENDED});
    for (struct scheduler_action action; scheduler_next_action(world->scheduler, &action);) {
        if (action.kind == SEND_OUTBOX)
            party_hear(world->parties.items[action.peer - 1], action.outbox);
        else
            end_session(world->parties.items[action.peer - 1]);
    }
    if (!world->is_writing && (world->has_failed_to_write ||
                               scheduler_journal_need(world->scheduler) != NOTHING_TO_WRITE))
        start_writing(world);

    const char *flaw =
        world->scenario->checks_invariants ? scheduler_flaw(world->scheduler, false) : NULL;
    expect(world, !flaw, "in the scheduler, %s", flaw);
    plan_turn(world, scheduler_deadline(world->scheduler));
}

/* ---- A life ---- */

static struct scheduler *create(const struct scenario *scenario)
{
    return scheduler_create(&(struct scheduler_options){
        .epoch = 1,
        .client_grace = 10 * SECOND,
        .worker_grace = 2 * SECOND,
        .slice = scenario->slice,
        .lineage_limit = scenario->lineage_limit,
        .history_limit = MIB,
        .timeline_limit = 100 * KIB,
        .has_journal = scenario->has_journal,
        .compaction_floor = 1 << scenario->seed % 16,
    });
}

void server_start(struct world *world)
{
    /* Refusals are forgotten, so tasks come back whose inputs have been freed. */
    world->may_lose_data |= world->has_failed_to_write;
    if (world->is_writing && is_unlucky(world, 500)) /* and nobody has heard so */
        write_entry(world);
    drop_entry(world);
    if (world->scheduler)
        scheduler_destroy(world->scheduler);
    world->scheduler = create(world->scenario);
    if (world->scenario->has_journal) {
        server_tell(world, (struct scheduler_event){.kind = JOURNAL_READ,
                                                    .messages = bytes_span(&world->journal)});
        server_tell(world, (struct scheduler_event){.kind = JOURNAL_OPENED});
        scheduler_fill_entry(world->scheduler, &world->entry);
        write_entry(world);
        drop_entry(world);
        server_tell(world, (struct scheduler_event){.kind = JOURNAL_WRITTEN});
    }
    world->incarnation = scheduler_identity(world->scheduler).incarnation;
    vec_each(party, &world->parties)
        party_come_back(*party);
}

/* ---- Timing, with no simulated workers to share the caches with ---- */

static uint64_t time_replay(const struct world *world)
{
    struct scheduler *scheduler = create(world->scenario);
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
uint64_t server_time(struct world *world)
{
    uint64_t time = NEVER;
    for (int i = 0; i < 5; i++)
        time = min_u64(time, time_replay(world));
    vec_each(event, &world->record)
        span_free(event->messages);
    vec_free(&world->record);
    return time;
}
