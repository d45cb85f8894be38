/* Sends a job that has been read. */
#include "client/jobs/plan.h"
#include "client/lib/client.h"
#include "client/lib/code/function.h"
#include "common/base/must.h"

static bool register_functions(const struct job *job, treadle_client *client, uint64_t *ids,
                               struct error *err)
{
    vec_each(function, &job->functions) {
        treadle_function *registered;
        if (!function_register(client, function->message, function->code, &registered, err))
            return false;
        *ids++ = registered->id;
    }
    return true;
}

/* In pieces, so that the scheduler can push back. */
static bool send_all(treadle_client *client, struct span messages, struct error *err)
{
    while (messages.size > 0)
        if (!client_send(client, message_take_batch(&messages), err))
            return false;
    return true;
}

static bool send_draft(const struct job *job, treadle_client *client, const uint64_t *function_ids,
                       enum following following, struct error *err)
{
    struct bytes draft = {0};
    uint64_t own_id = owner_of_id(*function_ids);
    must(ENCODE(&draft, job_spec, .name = job->name, .follower = following ? own_id : 0,
                .following = following));
    size_t start = 0;
    vec_each(stage, &job->stages) {
        struct msg_stage message = stage->message;
        message.function = function_ids[message.function];
        must(message_encode(&draft, MSG_stage, &message) &&
             bytes_append(&draft, job->steps.data + start, stage->steps_end - start));
        start = stage->steps_end;
    }
    bool ok = send_all(client, bytes_span(&draft), err);
    bytes_free(&draft);
    return ok;
}

static bool start(treadle_client *client, uint64_t *id, struct error *err)
{
    struct msg_start_job request = {};
    treadle_future *answer =
        client_ask(client, MSG_start_job, &request, &request.request, NEVER, err);
    if (!answer)
        return false;

    struct decoder decoder = {0};
    struct message info;
    bool ok = message_decode(&decoder, &(struct span){answer->value, answer->size}, &info, err) &&
              (info.type == MSG_job_info || message_unexpected(&info, err));
    if (ok)
        *id = info.job_info.job;
    decoder_free(&decoder);
    treadle_release(client, answer);
    return ok;
}

bool job_submit(const struct job *job, treadle_client *client, enum following following,
                uint64_t *id, struct error *err)
{
    uint64_t *function_ids = must_alloc(job->functions.count * sizeof *function_ids);
    bool ok = register_functions(job, client, function_ids, err) &&
              send_draft(job, client, function_ids, following, err) && start(client, id, err);
    free(function_ids);
    return ok || fail_within(err, "cannot submit the job");
}
