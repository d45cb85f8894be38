/*
 * Submits a job in three parts: its functions, then its job spec of stages and steps, and last the
 * request that starts it. The scheduler runs nothing until that request has come.
 */
#include "client/jobs/job_submit.h"

#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"
#include "client/lib/code/function.h"
#include "common/base/must.h"
#include "proto/codec/extent.h"
#include "proto/messages/ids.h"

/* Stores the id that the client gives each function. */
static bool register_functions(const struct job *job, treadle_client *client, uint64_t *ids,
                               struct error *err)
{
    for (size_t i = 0; i < job->functions.count; i++) {
        const struct job_function *function = &job->functions.items[i];
        treadle_function *registered;
        if (!function_register(client, function->message, function->code, &registered, err))
            return false;
        ids[i] = registered->id;
    }
    return true;
}

/* Sending a batch at a time lets the client wait whenever the scheduler has fallen behind. */
static bool send_in_batches(treadle_client *client, struct span messages, struct error *err)
{
    while (messages.size > 0) {
        struct span batch = message_take_batch(&messages);
        if (!client_send(client, batch, err))
            return false;
    }
    return true;
}

static bool send_job_spec(const struct job *job, treadle_client *client,
                          const uint64_t *function_ids, enum following following, struct error *err)
{
    /* Every job has a function, and every id that a client gives out contains the client's own. */
    uint64_t client_id = owner_of_id(function_ids[0]);
    uint64_t follower = following == FOLLOW_NOTHING ? 0 : client_id;
    struct bytes spec = {0};
    must(ENCODE(&spec, job_spec, .name = job->name, .follower = follower, .following = following,
                .priority = (uint32_t)job->priority));

    size_t steps_start = 0;
    vec_each(stage, &job->stages) {
        struct msg_stage message = stage->message;
        message.function = function_ids[message.function];
        must(message_encode(&spec, MSG_stage, &message));
        must(bytes_append(&spec, job->steps.data + steps_start, stage->steps_end - steps_start));
        steps_start = stage->steps_end;
    }
    bool ok = send_in_batches(client, bytes_span(&spec), err);
    bytes_free(&spec);
    return ok;
}

static bool decode_job_id(struct span answer, uint64_t *id, struct error *err)
{
    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &answer, &message, err);
    if (ok && message.type != MSG_job_info)
        ok = message_unexpected(&message, err);
    if (ok)
        *id = message.job_info.job;
    decoder_free(&decoder);
    return ok;
}

static bool start_job(treadle_client *client, uint64_t *id, struct error *err)
{
    struct msg_start_job message = {};
    treadle_future *answer =
        request_send_and_wait(client, MSG_start_job, &message, &message.request, NEVER, err);
    if (!answer)
        return false;
    bool ok = decode_job_id(future_inline_value(answer), id, err);
    treadle_release(client, answer);
    return ok;
}

bool job_submit(const struct job *job, treadle_client *client, enum following following,
                uint64_t *id, struct error *err)
{
    uint64_t *function_ids = must_alloc(job->functions.count * sizeof *function_ids);
    bool ok = register_functions(job, client, function_ids, err) &&
              send_job_spec(job, client, function_ids, following, err) &&
              start_job(client, id, err);
    free(function_ids);
    if (!ok)
        return fail_within(err, "cannot submit the job");
    return true;
}
