/* The public calls that submit tasks. */
#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/calls/submission.h"

static bool add_task(struct submission *submission, const void *given, struct error *err)
{
    treadle_task task;
    if (!submission_read_task(submission, given, &task, err))
        return false;
    struct msg_submit message = {.actor = task.actor ? task.actor->id : 0};
    for (; message.rank < max_u64(task.ranks, 1); message.rank++)
        if (!submission_add_task(submission, &task, &message, err) ||
            !submission_add_outputs(submission, message.task, message.output_count, err))
            return false;
    return true;
}

static bool add_tasks(struct submission *submission, const treadle_task *tasks, size_t count,
                      struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        /* The program may have been compiled against a release whose struct has another size. */
        const void *task = (const char *)tasks + i * tasks->struct_size;
        if (add_task(submission, task, err))
            continue;
        if (count == 1)
            return fail_within(err, "cannot submit the task");
        return fail_within(err, "cannot submit task %zu of %zu", i + 1, count);
    }
    return true;
}

static bool submit_tasks(treadle_client *client, const treadle_task *tasks, size_t count,
                         treadle_future **outputs, struct error *err)
{
    if (!client_check(client, err))
        return false;
    if (count > 0 && !api_require(tasks, "the task", err))
        return false;
    if (count > 0 && !api_require(outputs, "the place for the outputs", err))
        return false;

    struct submission submission;
    bool ok = submission_begin(&submission, client, outputs, err) &&
              add_tasks(&submission, tasks, count, err);
    return submission_end(&submission, ok);
}

treadle_status treadle_submit_many(treadle_client *client, const treadle_task *tasks, size_t count,
                                   treadle_future **outputs)
{
    struct error err;
    return api_finish(submit_tasks(client, tasks, count, outputs, &err), &err);
}

treadle_status treadle_submit(treadle_client *client, const treadle_task *task,
                              treadle_future **outputs)
{
    return treadle_submit_many(client, task, 1, outputs);
}
