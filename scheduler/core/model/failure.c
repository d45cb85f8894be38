/*
 * A failure may reach millions of buffers, and its detail may be large. So the journal gets the
 * detail only with the buffer that failed first, and a client gets it once for a run of buffers.
 */
#include "scheduler/core/model/failure.h"

#include "scheduler/core/model/client.h"
#include "scheduler/core/model/function.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/peer.h"
#include "scheduler/core/model/task.h"
#include "scheduler/core/model/worker.h"

#include <assert.h>

struct failure *failure_from_message(const struct msg_failed *message)
{
    struct failure *failure = NEW(struct failure);
    *failure = (struct failure){
        .references = 1,
        .status = message_failure_status(message->status),
        .task = message->task,
        .rank = message->rank,
        .ranks = message->ranks,
        .function = must_copy_text(message->function),
        .worker = must_copy_text(message->worker),
        .message = must_copy_text(message->message),
        .detail = must_copy(message->detail),
    };
    return failure;
}

struct failure *failure_create(const struct task *task, const struct worker *worker,
                               const struct error *cause)
{
    return failure_from_message(&(struct msg_failed){
        .status = cause->status,
        .task = task->id,
        .rank = task->rank,
        .ranks = task->group ? task->group->size : 0,
        .function = task->function ? task->function->definition.message.name : "",
        .worker = worker ? worker->peer.name : "",
        .message = cause->message,
    });
}

void failure_release(struct failure *failure)
{
    if (!failure)
        return;
    assert(failure->references > 0);
    if (--failure->references > 0)
        return;
    free(failure->function);
    free(failure->worker);
    free(failure->message);
    span_free(failure->detail);
    free(failure);
}

static void encode_failed(struct bytes *out, uint64_t id, const struct failure *failure,
                          bool with_detail)
{
    must(ENCODE(out, failed, .buffer = id, .status = failure->status, .task = failure->task,
                .rank = failure->rank, .ranks = failure->ranks, .function = failure->function,
                .worker = failure->worker, .message = failure->message,
                .detail = with_detail ? failure->detail : (struct span){0}));
}

void failure_encode(struct bytes *out, uint64_t id, const struct failure *failure)
{
    bool is_first_cause = id == failure->task;
    encode_failed(out, id, failure, is_first_cause);
}

void failure_send(struct scheduler *scheduler, struct client *client, uint64_t id,
                  const struct failure *failure)
{
    bool lacks_detail = client->last_detailed != failure->task;
    encode_failed(peer_outbox(scheduler, &client->peer), id, failure, lacks_detail);
    if (failure->detail.size > 0)
        client->last_detailed = failure->task;
}
