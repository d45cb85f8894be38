/* An actor is a `start_actor`, followed by a `submit` for the life of each instance. */
#include "client/lib/calls/actors.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"
#include "client/lib/calls/submission.h"
#include "client/lib/code/function.h"
#include "proto/codec/handle.h"
#include "proto/codec/layout.h"

#include <sys/random.h>

struct plan {
    treadle_task constructor;
    treadle_actor_options options;
    bool is_generator;
    treadle_cluster *cluster; /* for one instance on each worker; otherwise NULL */
    VEC(const char *) homes;  /* the names of those workers */
};

/* ---- One instance on each worker ---- */

static bool is_named(const treadle_task *task, const char *name)
{
    for (size_t i = 0; i < task->worker_count; i++)
        if (strcmp(task->workers[i], name) == 0)
            return true;
    if (task->worker && *task->worker)
        return strcmp(task->worker, name) == 0;
    return task->worker_count == 0;
}

static bool list_homes(struct plan *plan, bool needs_gpu, struct error *err)
{
    for (size_t i = 0; i < plan->cluster->worker_count; i++) {
        const treadle_worker_info *worker = plan->cluster->workers[i];
        bool is_home = (worker->is_gpu || !needs_gpu) && strcmp(worker->state, "draining") != 0 &&
                       is_named(&plan->constructor, worker->name);
        if (is_home && !vec_push(&plan->homes, worker->name))
            return fail_memory(err);
    }
    return true;
}

static bool choose_homes(struct plan *plan, struct error *err)
{
    const treadle_task *task = &plan->constructor;
    bool needs_gpu = task->device == TREADLE_GPU_WORKER || task->fn->needs_gpu;
    if (!list_homes(plan, task->device != TREADLE_CPU_WORKER, err) ||
        (plan->homes.count == 0 && !list_homes(plan, needs_gpu, err)))
        return false;
    plan->options.instances = plan->homes.count;
    return plan->homes.count > 0 ||
           fail(err, TREADLE_NOT_FOUND,
                "no worker could have it: give the pool's size to wait for some");
}

/* ---- Starting ---- */

static bool check_plan(const struct plan *plan, struct error *err)
{
    const treadle_task *task = &plan->constructor;
    if (task->actor || task->output_count > 1 || task->cancel_if_unwanted)
        return fail(err, TREADLE_INVALID,
                    "a constructor has no actor, outputs or cancel_if_unwanted");
    if (plan->options.instances > POOL_LIMIT || plan->options.concurrency > ACTOR_CONCURRENCY_LIMIT)
        return fail(err, TREADLE_INVALID, "it may have %d instances, with %d calls at once",
                    POOL_LIMIT, ACTOR_CONCURRENCY_LIMIT);
    if (plan->options.concurrency > 1 && !task->fn->is_python)
        return fail(err, TREADLE_INVALID, "only Python's calls can be under way at once");
    if (task->ranks > 0 && plan->options.instances > 1)
        return fail(err, TREADLE_INVALID, "it can be a pool or a group, but not both");
    if (plan->is_generator && (task->retries > 0 || task->ranks > 0))
        return fail(err, TREADLE_INVALID, "a generator has no ranks, and is never run again");
    return true;
}

static bool add_handle(struct submission *submission, const struct plan *plan, uint64_t *id,
                       struct error *err)
{
    struct {
        struct handle_header header;
        char name[HANDLE_NAME_LIMIT];
    } handle = {0};
    if (!client_allocate_ids(submission->client, 1, id, err))
        return false;
    handle.header.actor = *id;
    if (getrandom(&handle.header.nonce, sizeof handle.header.nonce, 0) < 0)
        return fail(err, TREADLE_SYSTEM, "there are no random numbers");
    const treadle_function *function = plan->constructor.fn;
    const char *name = plan->options.name ? plan->options.name : function->name;
    size_t length = strnlen(name, sizeof handle.name);
    memcpy(handle.name, name, length);

    int64_t size = (int64_t)(sizeof handle.header + length);
    treadle_layout layout = TREADLE_LAYOUT(.code = TREADLE_TYPE_UINT, .bits = 8, .ndim = 1,
                                           .shape = &size, .tag = HANDLE_TAG);
    struct bytes encoded = {0};
    bool ok =
        layout_encode(&layout, size, &encoded, err) &&
        (ENCODE(&submission->client->outbox, start_actor, .actor = *id, .handle = {&handle, size},
                .layout = bytes_span(&encoded), .concurrency = plan->options.concurrency,
                .is_generator = plan->is_generator, .is_python = function->is_python,
                .is_cpu_task = plan->constructor.device == TREADLE_CPU_WORKER) ||
         fail_memory(err));
    bytes_free(&encoded);
    return ok && submission_add_outputs(submission, *id, 1, err);
}

/* Each rank of a group is an actor of its own. */
static bool add_actors(struct submission *submission, const struct plan *plan, struct error *err)
{
    struct msg_submit life = {.is_life = true};
    for (; life.rank < max_u64(plan->constructor.ranks, 1); life.rank++) {
        if (!add_handle(submission, plan, &life.actor, err))
            return false;
        for (size_t i = 0; i < max_u64(plan->options.instances, 1); i++) {
            life.home = plan->cluster ? plan->homes.items[i] : NULL;
            if (!submission_add_task(submission, &plan->constructor, &life, err))
                return false;
        }
    }
    return true;
}

bool actors_start(treadle_client *client, const treadle_task *constructor,
                  const treadle_actor_options *options, bool is_generator, treadle_future **handles,
                  struct error *err)
{
    struct plan plan = {.is_generator = is_generator};
    if (!client_check(client, err) || !api_require(constructor, "the constructor", err) ||
        !api_require(handles, "the place for the handle", err) ||
        !api_read_struct(&plan.options, sizeof plan.options, options, "treadle_actor_options", err))
        return false;
    if (plan.options.instances == TREADLE_ONE_PER_WORKER) {
        treadle_status status = treadle_inspect(client, 0, TREADLE_FOREVER, &plan.cluster);
        if (status != TREADLE_OK)
            return fail(err, status, "%s", treadle_error());
    }

    struct submission submission;
    bool ok = submission_begin(&submission, client, handles, err) &&
              submission_read_task(&submission, constructor, &plan.constructor, err) &&
              (!plan.cluster || choose_homes(&plan, err)) && check_plan(&plan, err) &&
              add_actors(&submission, &plan, err);
    submission_end(&submission, ok);
    vec_free(&plan.homes);
    treadle_cluster_free(plan.cluster);
    return ok || fail_within(err, "cannot start the %s", is_generator ? "generator" : "actor");
}

treadle_status treadle_start_actor(treadle_client *client, const treadle_task *constructor,
                                   const treadle_actor_options *options, treadle_future **handles)
{
    struct error err;
    return api_finish(actors_start(client, constructor, options, false, handles, &err), &err);
}

/* ---- Handles that have travelled ---- */

treadle_status treadle_attach(treadle_client *client, const void *data, size_t size,
                              treadle_future **handle)
{
    struct error err;
    if (!client_check(client, &err) || !api_require(data, "the handle's data", &err) ||
        !api_require(handle, "the place for the handle", &err))
        return api_finish(false, &err);
    struct msg_attach message = {.handle = {data, size}};
    if (!handle_is_well_formed(message.handle))
        return api_finish(
            fail(&err, TREADLE_INVALID, "these %zu bytes are no actor's handle", size), &err);
    *handle = request_send(client, MSG_attach, &message, &message.request, &err);
    return api_finish(*handle != NULL, &err);
}

treadle_status treadle_keep_actor(treadle_client *client, treadle_future *handle)
{
    struct error err;
    if (!futures_check(client, &handle, 1, &err))
        return api_finish(false, &err);
    client_lock(client);
    bool ok = client_await_room(client, &err) &&
              (ENCODE(&client->outbox, keep_actor, .actor = handle->id) || fail_memory(&err));
    client_unlock_and_send(client);
    return api_finish(ok, &err);
}
