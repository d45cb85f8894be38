/*
 * The journal has each client's batches whole. A message that changes what the scheduler must
 * remember is either replayed from there, or has its effects recorded by its handler.
 */
#include "scheduler/core/turn/client_messages.h"

#include "scheduler/core/data/client_copies.h"
#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/names.h"
#include "scheduler/core/handlers/link_reports.h"
#include "scheduler/core/handlers/locks.h"
#include "scheduler/core/handlers/nesting.h"
#include "scheduler/core/handlers/rejoin.h"
#include "scheduler/core/handlers/replica_reports.h"
#include "scheduler/core/jobs/job_spec.h"
#include "scheduler/core/model/alias.h"
#include "scheduler/core/model/attempt.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/reply.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"
#include "scheduler/core/policy/availability.h"
#include "scheduler/core/policy/evacuation.h"
#include "scheduler/core/requests/explain.h"
#include "scheduler/core/requests/inspect.h"
#include "scheduler/core/requests/job_queries.h"
#include "scheduler/core/requests/job_requests.h"
#include "scheduler/core/requests/name_requests.h"
#include "scheduler/core/requests/saving.h"
#include "scheduler/core/requests/timeline_query.h"
#include "scheduler/core/steps/followers.h"
#include "scheduler/core/tasks/actors.h"
#include "scheduler/core/tasks/submit.h"
#include "scheduler/core/tasks/uploads.h"

bool client_messages_are_replayed(enum message_type type)
{
    switch (type) {
    case MSG_code:
    case MSG_function:
    case MSG_submit:
    case MSG_put:
    case MSG_discard_copy:
    case MSG_release:
    case MSG_cancel:
    case MSG_start_actor:
    case MSG_attach:
    case MSG_keep_actor:
    case MSG_nest:
    case MSG_unnest:
    case MSG_lock:
    case MSG_publish:
    case MSG_lookup:
    case MSG_stamp_names:
    case MSG_restore_name:
    case MSG_freeze_names:
    case MSG_job_spec:
    case MSG_stage:
    case MSG_step:
        return true;
    default:
        return false;
    }
}

/* To a client, buffers, aliases and requests for locks are all futures, which it releases alike. */
static void on_release(struct scheduler *scheduler, struct client *client,
                       const struct msg_release *release)
{
    for (size_t i = 0; i < release->buffers.count; i++) {
        gc_release_buffer(scheduler, client, release->buffers.items[i]);
        locks_release(scheduler, client, release->buffers.items[i]);
    }
}

static void on_cancel(struct scheduler *scheduler, const struct client *client,
                      const struct msg_cancel *cancel)
{
    const struct buffer *buffer = alias_resolve(scheduler, client, cancel->buffer);
    if (!buffer)
        return;
    struct task *task = buffer->task;
    const struct worker *worker = task->attempt ? task->attempt->worker : NULL;
    if (task->actor)
        actors_cancel(scheduler, task->actor);
    else
        fail_task(scheduler, task, worker, TREADLE_CANCELLED, "cancelled by its client");
}

static void on_drain(struct scheduler *scheduler, const struct client *client,
                     const struct msg_drain *request)
{
    struct reply_to to = reply_to(client, request->request);
    struct worker *worker = worker_by_name(scheduler, request->worker);
    if (!worker)
        worker = rejoin_find_worker(scheduler, request->worker);
    if (!worker) {
        reply_error(scheduler, to, TREADLE_NOT_FOUND, "no worker is named '%s'", request->worker);
        return;
    }
    evacuation_add_waiter(worker, to);
    availability_drain(scheduler, worker);
}

bool client_messages_handle(struct scheduler *scheduler, struct client *client,
                            const struct message *message, struct error *err)
{
    switch (message->type) {
    /* Tasks and buffers */
    case MSG_code:
        return function_receive_code(scheduler, client, &message->code, err);
    case MSG_function:
        return function_define(scheduler, client, &message->function, err);
    case MSG_submit:
        return submit_task(scheduler, client, &message->submit, err);
    case MSG_release:
        on_release(scheduler, client, &message->release);
        return true;
    case MSG_cancel:
        on_cancel(scheduler, client, &message->cancel);
        return true;
    case MSG_locate:
        replica_reports_on_client_locate(scheduler, client, &message->locate);
        return true;
    case MSG_explain:
        return explain_on_explain(scheduler, client, &message->explain, err);

    /* Actors and nested tasks */
    case MSG_start_actor:
        return actors_on_start_actor(scheduler, client, &message->start_actor, err);
    case MSG_attach:
        return actors_on_attach(scheduler, client, &message->attach, err);
    case MSG_keep_actor:
        actors_on_keep_actor(scheduler, client, &message->keep_actor);
        return true;
    case MSG_nest:
        nesting_on_nest(scheduler, client, &message->nest);
        return true;
    case MSG_unnest:
        nesting_on_unnest(scheduler, client, &message->unnest);
        return true;
    case MSG_barrier:
        reply_done(scheduler, reply_to(client, message->barrier.request));
        return true;

    /* Puts */
    case MSG_put:
        return uploads_on_put(scheduler, client, &message->put, err);
    case MSG_fetched:
        uploads_on_fetched(scheduler, client, &message->fetched);
        return true;
    case MSG_discard_copy:
        uploads_on_discard_copy(scheduler, client, &message->discard_copy);
        return true;
    case MSG_kept_copies:
        client_copies_review(scheduler, client, message->kept_copies.buffers);
        return true;

    /* Locks and names */
    case MSG_lock:
        return locks_on_lock(scheduler, client, &message->lock, err);
    case MSG_publish:
        return name_requests_on_publish(scheduler, client, &message->publish, err);
    case MSG_lookup:
        return name_requests_on_lookup(scheduler, client, &message->lookup, err);
    case MSG_stamp_names:
        saving_on_stamp_names(scheduler, client, &message->stamp_names);
        return true;
    case MSG_list_names:
        saving_on_list_names(scheduler, client, &message->list_names);
        return true;
    case MSG_restore_name:
        return saving_on_restore_name(scheduler, client, &message->restore_name, err);
    case MSG_freeze_names:
        names_freeze(scheduler, client);
        return true;

    /* Jobs */
    case MSG_job_spec:
    case MSG_stage:
    case MSG_step:
        return job_spec_append(client, message, err);
    case MSG_start_job:
        return job_requests_on_start_job(scheduler, client, &message->start_job, err);
    case MSG_cancel_job:
        job_requests_on_cancel_job(scheduler, client, &message->cancel_job);
        return true;
    case MSG_rerun_job:
        job_requests_on_rerun_job(scheduler, client, &message->rerun_job);
        return true;
    case MSG_list_jobs:
        job_queries_on_list_jobs(scheduler, client, &message->list_jobs);
        return true;
    case MSG_list_steps:
        job_queries_on_list_steps(scheduler, client, &message->list_steps);
        return true;
    case MSG_explain_step:
        job_queries_on_explain_step(scheduler, client, &message->explain_step);
        return true;
    case MSG_check_needs:
        return job_queries_on_check_needs(scheduler, client, &message->check_needs, err);
    case MSG_read_log:
        job_queries_on_read_log(scheduler, client, &message->read_log);
        return true;
    case MSG_read_pieces:
        followers_on_read_pieces(scheduler, client, &message->read_pieces);
        return true;
    case MSG_await_pieces:
        followers_on_await_pieces(scheduler, client, &message->await_pieces);
        return true;

    /* The cluster */
    case MSG_inspect:
        inspect_on_inspect(scheduler, client, &message->inspect);
        return true;
    case MSG_read_timeline:
        timeline_query_on_read_timeline(scheduler, client, &message->read_timeline);
        return true;
    case MSG_drain:
        on_drain(scheduler, client, &message->drain);
        return true;
    case MSG_linked:
        link_reports_on_linked(scheduler, &client->peer, &message->linked);
        return true;
    case MSG_caught_up:
        if (message->caught_up.incarnation == scheduler->identity.incarnation)
            client->has_missed_recovery = false;
        return true;
    default:
        return message_unexpected(message, err);
    }
}
