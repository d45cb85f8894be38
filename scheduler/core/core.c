/*
 * Creates the modules, turns events into calls on them, and runs them in order at the end of each
 * turn. docs/architecture.md describes the folders below this one.
 */
#include "scheduler/core/core.h"

#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/data/replication.h"
#include "scheduler/core/data/spread.h"
#include "scheduler/core/data/updates.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/departures.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/jobs/jobs.h"
#include "scheduler/core/journal/entries.h"
#include "scheduler/core/journal/recovery.h"
#include "scheduler/core/journal/replay.h"
#include "scheduler/core/model/actor.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/estimates.h"
#include "scheduler/core/model/fair_share.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/model/journal_log.h"
#include "scheduler/core/model/lane_table.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/prefetch.h"
#include "scheduler/core/model/queue.h"
#include "scheduler/core/model/reservation.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/monitor.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/policy/calls.h"
#include "scheduler/core/policy/crowding.h"
#include "scheduler/core/policy/dispatch.h"
#include "scheduler/core/policy/group_starts.h"
#include "scheduler/core/policy/reservations.h"
#include "scheduler/core/requests/pending_replies.h"
#include "scheduler/core/tasks/assign.h"
#include "scheduler/core/tasks/consumers.h"
#include "scheduler/core/tasks/demands.h"
#include "scheduler/core/tasks/group_runs.h"
#include "scheduler/core/tasks/placement.h"
#include "scheduler/core/tasks/uploads.h"
#include "scheduler/core/turn/background.h"
#include "scheduler/core/turn/router.h"

enum {
    DEFAULT_SLICE = 4096
};

/* ---- Creating and destroying ---- */

struct scheduler *scheduler_create(const struct scheduler_options *options)
{
    struct scheduler *scheduler = NEW(struct scheduler);
    *scheduler = (struct scheduler){
        .options = *options,
        .phase = options->has_journal ? PHASE_REPLAYING : PHASE_RUNNING,
        .peers = peer_table_create(),
        .workers = worker_table_create(),
        .functions = function_table_create(),
        .tasks = task_table_create(),
        .attempts = attempt_table_create(),
        .jobs = job_table_create(),
        .actors = actor_table_create(),
        .groups = group_table_create(),
        .families = families_create(),
        .queues = queues_create(),
        .reservations = reservation_table_create(),
        .lanes = lane_table_create(),
        .estimates = estimates_create(),
        .fair_share = fair_share_create(),
        .journal_log = journal_log_create(),
        .monitor = monitor_create(),
        .spreads = spreads_create(),
        .replication = replication_create(),
        .client_copies = client_copies_create(),
        .failing = failing_create(),
        .lineage = lineage_create(),
        .names = names_create(),
        .demands = demands_create(),
        .placement = placement_create(),
        .assign = assign_create(),
        .consumers = consumers_create(),
        .uploads = uploads_create(),
        .dispatch = dispatch_create(),
        .crowding = crowding_create(),
        .availability = availability_create(),
        .locks = locks_create(),
        .membership = membership_create(),
        .pending_replies = pending_replies_create(),
        .router = router_create(),
    };
    if (options->slice == 0)
        scheduler->options.slice = DEFAULT_SLICE;
    if (!options->has_journal)
        scheduler->identity =
            (struct scheduler_identity){.epoch = options->epoch, .incarnation = options->epoch};
    return scheduler;
}

/*
 * Records are freed in the usual way, by letting go of them. Each module then asserts that it has
 * none left, so every test also looks for leaks.
 */
static void remove_all_records(struct scheduler *scheduler)
{
    scheduler->phase = PHASE_REPLAYING; /* so that nothing is sent or placed */
    scheduler->journal_log->is_on = false;
    scheduler->options.lineage_limit = 0;
    jobs_forget_all(scheduler);
    struct map *peers = &scheduler->peers->by_id;
    for (size_t cursor = 0; peers->count > 0;)
        membership_remove(scheduler, map_any(peers, &cursor));
    names_remove_all(scheduler);
    background_finish(scheduler);
    rejoin_end(scheduler);
}

void scheduler_destroy(struct scheduler *scheduler)
{
    remove_all_records(scheduler);
    router_destroy(scheduler->router);
    pending_replies_destroy(scheduler->pending_replies);
    membership_destroy(scheduler->membership);
    locks_destroy(scheduler->locks);
    availability_destroy(scheduler->availability);
    crowding_destroy(scheduler->crowding);
    dispatch_destroy(scheduler->dispatch);
    uploads_destroy(scheduler->uploads);
    consumers_destroy(scheduler->consumers);
    assign_destroy(scheduler->assign);
    placement_destroy(scheduler->placement);
    demands_destroy(scheduler->demands);
    names_destroy(scheduler->names);
    lineage_destroy(scheduler->lineage);
    failing_destroy(scheduler->failing);
    client_copies_destroy(scheduler->client_copies);
    replication_destroy(scheduler->replication);
    spreads_destroy(scheduler->spreads);
    monitor_destroy(scheduler->monitor);
    journal_log_destroy(scheduler->journal_log);
    fair_share_destroy(scheduler->fair_share);
    estimates_destroy(scheduler->estimates);
    lane_table_destroy(scheduler->lanes);
    reservation_table_destroy(scheduler->reservations);
    queues_destroy(scheduler->queues);
    families_destroy(scheduler->families);
    group_table_destroy(scheduler->groups);
    actor_table_destroy(scheduler->actors);
    job_table_destroy(scheduler->jobs);
    attempt_table_destroy(scheduler->attempts);
    task_table_destroy(scheduler->tasks);
    function_table_destroy(scheduler->functions);
    worker_table_destroy(scheduler->workers);
    peer_table_destroy(scheduler->peers);
    free(scheduler);
}

/* ---- The end of a turn ---- */

static void end_turn(struct scheduler *scheduler)
{
    departures_run(scheduler);
    pending_replies_run(scheduler);
    locks_run(scheduler);
    if (scheduler->phase == PHASE_RECOVERING)
        recovery_run(scheduler);
    group_runs_review_doubts(scheduler);
    background_run_slice(scheduler);
    client_copies_run(scheduler);
    if (scheduler->phase != PHASE_RUNNING)
        return;

    jobs_trim(scheduler);
    availability_run(scheduler);
    spreads_run(scheduler);
    assign_run_deferred(scheduler);
    group_runs_send_commits(scheduler);
    uploads_run(scheduler);
    calls_run(scheduler);
    reservations_run(scheduler);
    crowding_run(scheduler);
    group_starts_run(scheduler);
    dispatch_run(scheduler);
    demands_run(scheduler);
}

uint64_t scheduler_deadline(const struct scheduler *scheduler)
{
    if (background_has_work(scheduler))
        return scheduler->now;
    uint64_t deadline = departures_deadline(scheduler);
    deadline = min_u64(deadline, spreads_deadline(scheduler));
    deadline = min_u64(deadline, dispatch_deadline(scheduler));
    if (scheduler->phase != PHASE_RUNNING)
        return min_u64(deadline, rejoin_deadline(scheduler));
    deadline = min_u64(deadline, availability_deadline(scheduler));
    deadline = min_u64(deadline, reservations_deadline(scheduler));
    deadline = min_u64(deadline, crowding_deadline(scheduler));
    deadline = min_u64(deadline, group_runs_deadline(scheduler));
    deadline = min_u64(deadline, group_starts_deadline(scheduler));
    return min_u64(deadline, demands_deadline(scheduler));
}

/* ---- Events and actions ---- */

static bool on_peer_arrived(struct scheduler *scheduler, const struct scheduler_event *event,
                            struct error *err)
{
    struct msg_arrived arrival = {.peer = event->peer,
                                  .role = event->role,
                                  .name = event->name,
                                  .is_returning = event->is_returning};
    return membership_on_arrived(scheduler, &arrival, err);
}

static bool on_session_event(struct scheduler *scheduler, const struct scheduler_event *event,
                             struct error *err)
{
    struct peer *peer = peer_by_id(scheduler, event->peer);
    if (!peer || !peer->has_session)
        return fail(err, TREADLE_LOST, "the session has ended");
    prefetch(peer, sizeof(struct worker)); /* the larger of the records that start with a peer */

    if (event->kind == PEER_SENT) {
        journal_log_batch(scheduler, peer, event->batch, event->messages);
        return router_deliver(scheduler, peer, event->messages, err);
    }
    if (event->kind == PEER_DISCONNECTED)
        departures_on_disconnected(scheduler, peer);
    else if (event->kind == PEER_RECONNECTED)
        membership_on_reconnected(scheduler, peer);
    else
        departures_on_session_ended(scheduler, peer);
    return true;
}

bool scheduler_step(struct scheduler *scheduler, const struct scheduler_event *event,
                    struct error *err)
{
    scheduler->now = event->now;
    switch (event->kind) {
    case PEER_ARRIVED:
        return on_peer_arrived(scheduler, event, err);
    case PEER_SENT:
    case PEER_DISCONNECTED:
    case PEER_RECONNECTED:
    case PEER_LEFT:
        return on_session_event(scheduler, event, err);
    case JOURNAL_READ:
        return replay_records(scheduler, event->messages, err);
    case JOURNAL_OPENED:
        recovery_begin(scheduler);
        break;
    case JOURNAL_WRITTEN:
        journal_log_on_outcome(scheduler, NULL);
        break;
    case JOURNAL_FAILED:
        journal_log_on_outcome(scheduler, event->name);
        break;
    case TURN_ENDED:
        end_turn(scheduler);
        break;
    }
    return true;
}

bool scheduler_next_action(struct scheduler *scheduler, struct scheduler_action *action)
{
    uint64_t ended = membership_pop_ended_session(scheduler);
    if (ended) {
        *action = (struct scheduler_action){.kind = END_SESSION, .peer = ended};
        return true;
    }
    struct peer *peer = list_pop(&scheduler->peers->senders, struct peer, outbox_entry);
    if (!peer)
        return false;
    if (peer->role == PROGRAM_WORKER)
        updates_flush(worker_of_peer(peer));
    *action =
        (struct scheduler_action){.kind = SEND_OUTBOX, .peer = peer->id, .outbox = &peer->outbox};
    return true;
}

const char *scheduler_worker_address(const struct scheduler *scheduler, uint64_t id)
{
    const struct worker *worker = worker_by_id(scheduler, id);
    return worker ? worker->address : NULL;
}

/* ---- The journal ---- */

struct scheduler_identity scheduler_identity(const struct scheduler *scheduler)
{
    return scheduler->identity;
}

bool scheduler_next_session(const struct scheduler *scheduler, size_t *cursor,
                            struct session_mark *mark)
{
    const struct peer *peer;
    do {
        peer = map_next(&scheduler->peers->by_id, cursor);
    } while (peer && !peer->has_session);
    if (!peer)
        return false;
    *mark = (struct session_mark){
        .peer = peer->id, .batch = peer->batch, .role = peer->role, .name = peer->name};
    return true;
}

enum journal_need scheduler_journal_need(const struct scheduler *scheduler)
{
    return entries_need(scheduler);
}

void scheduler_fill_entry(struct scheduler *scheduler, struct journal_entry *entry)
{
    entries_fill(scheduler, entry);
}
