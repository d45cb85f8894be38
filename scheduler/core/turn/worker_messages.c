/*
 * The journal does not have workers' messages. Their handlers record whatever must outlast a
 * restart, and the workers report the rest again when they rejoin.
 */
#include "scheduler/core/turn/worker_messages.h"

#include "scheduler/core/handlers/attempt_reports.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/handlers/meetings.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/handlers/replica_reports.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/monitor/worker_stats.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/policy/evacuation.h"
#include "scheduler/core/policy/steal.h"
#include "scheduler/core/steps/followers.h"
#include "scheduler/core/tasks/gang.h"
#include "scheduler/core/tasks/instances.h"
#include "scheduler/core/tasks/uploads.h"

static void on_usage(struct scheduler *scheduler, struct worker *worker,
                     const struct msg_usage *usage)
{
    worker->usage = *usage;

    /* A stuck worker needs tasks that free memory, or to be rid of the tasks that it has. */
    if (worker_is_stuck(worker)) {
        worker_wake(scheduler, worker);
        worker_mark_as_victim(scheduler, worker);
    }
}

static void on_problem(struct worker *worker, const struct msg_problem *problem)
{
    free(worker->problem);
    worker->problem = must_copy_text(problem->message);
}

bool worker_messages_handle(struct scheduler *scheduler, struct worker *worker,
                            const struct message *message, struct error *err)
{
    switch (message->type) {
    /* Attempts */
    case MSG_started:
        return attempt_reports_on_started(scheduler, worker, &message->started, err);
    case MSG_printed:
        return attempt_reports_on_printed(scheduler, worker, &message->printed, err);
    case MSG_piece:
        return followers_on_piece(scheduler, worker, &message->piece, err);
    case MSG_output:
        return attempt_reports_on_output(scheduler, worker, &message->output, err);
    case MSG_ended:
        return attempt_reports_on_ended(scheduler, worker, &message->ended, err);
    case MSG_waiting:
        return attempt_reports_on_waiting(scheduler, worker, &message->waiting, err);
    case MSG_attempt_settled:
        return attempt_reports_on_settled(scheduler, worker, &message->attempt_settled, err);
    case MSG_meet:
        return meetings_on_meet(scheduler, worker, &message->meet, err);
    case MSG_recall_calls:
        instances_on_recalled(scheduler, worker, &message->recall_calls);
        return true;
    case MSG_recalled:
        return steal_on_recalled(scheduler, worker, &message->recalled, err);

    /* Buffers */
    case MSG_fetched:
        replica_reports_on_fetched(scheduler, worker, &message->fetched);
        return true;
    case MSG_locate:
        replica_reports_on_worker_locate(scheduler, worker, &message->locate);
        return true;
    case MSG_replica_lost:
        replica_reports_on_replica_lost(scheduler, worker, &message->replica_lost);
        return true;
    case MSG_echo:
        uploads_on_echo(scheduler, worker, &message->echo);
        return true;
    case MSG_moved:
        worker_stats_on_moved(scheduler, worker, &message->moved);
        return true;

    /* The worker itself */
    case MSG_join:
        return membership_on_join(scheduler, worker, &message->join, err);
    case MSG_pause:
        availability_set_pause(scheduler, worker, message->pause.reason);
        return true;
    case MSG_drain:
        evacuation_note_stopping(worker);
        availability_drain(scheduler, worker);
        return true;
    case MSG_vacate:
        gang_on_vacated(worker, &message->vacate);
        return true;
    case MSG_usage:
        on_usage(scheduler, worker, &message->usage);
        return true;
    case MSG_gpu_usage:
        worker->gpu = message->gpu_usage;
        return true;
    case MSG_problem:
        on_problem(worker, &message->problem);
        return true;
    case MSG_linked:
        link_reports_on_linked(scheduler, &worker->peer, &message->linked);
        return true;
    default:
        return message_unexpected(message, err);
    }
}
