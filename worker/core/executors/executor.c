/*
 * An executor has one runtime: a language, an interpreter and an import path. A Python executor
 * also serves only one client, because the modules and the state that it holds belong to that
 * client's program, and only one generation of those modules.
 */
#include "worker/core/executors/executor.h"

#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "proto/messages/ids.h"

#include <assert.h>

/* ---- The list ---- */

void executors_init(struct executors *executors, struct worker_context *context,
                    const struct attempt_table *attempts)
{
    *executors = (struct executors){.context = context, .attempts = attempts};
    list_init(&executors->all);
}

struct executor *executors_get(const struct executors *executors, uint64_t id)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (executor->id == id)
            return executor;
    assert(!"the driver names only executors that exist");
    return NULL;
}

void executors_add(struct executors *executors, const struct attempt *attempt)
{
    struct worker_context *context = executors->context;
    const struct msg_function *function = &attempt->function->definition.message;
    struct executor *executor = NEW(struct executor);
    executor->id = context_new_id(context);
    executor->state = EXECUTOR_STARTING;
    executor->runtime = (struct msg_function){
        .id = function->id,
        .language = must_copy_text(function->language),
        .interpreter = must_copy_text(function->interpreter),
        .import_path = must_copy_text(function->import_path),
        .generation = function->generation,
        .hash_seed = function->hash_seed,
    };
    executor->is_shell = attempt->is_command;
    executor->is_cpu_only = attempt->is_cpu_task;
    executor->cpus = attempt->cpus;
    executor->kill_at = NEVER;
    executor->idle_since = context->now;
    room_request_init(&executor->lease.request);
    list_push_back(&executors->all, &executor->entry);

    context_add_action(context, (struct worker_action){.kind = START_EXECUTOR,
                                                       .id = executor->id,
                                                       .function = &executor->runtime,
                                                       .cpus = executor->cpus,
                                                       .is_cpu_only = executor->is_cpu_only});
}

void executor_on_started(struct executors *executors, struct executor *executor,
                         struct claims *claims)
{
    assert(executor->state == EXECUTOR_STARTING && claims);
    const struct worker_options *options = &executors->context->options;
    executor->state = EXECUTOR_RUNNING;
    executor->claims = claims;
    const char *device = executor->is_cpu_only ? "cpu" : options->device;
    uint64_t spin = executor->is_cpu_only ? 0 : options->spin; /* its core is for the next task */
    SEND_TO_EXECUTOR(executor, start_executor, .device = device, .worker = options->name,
                     .spin = spin, .nvrtc_library = options->nvrtc_library,
                     .kernel_cache = options->kernel_cache);
}

void executor_on_failed(struct executor *executor, const struct msg_executor_failed *failed)
{
    error_set(&executor->fatal_error, message_failure_status(failed->status), "%s",
              failed->message);
    executor->lacks_gpu_memory = failed->lacks_gpu_memory;
}

void executor_remove(struct executor *executor)
{
    assert(executor->in_flight == 0 && executor->revoked_count == 0 && !executor->lanes[0]);
    assert(!executor->lease.block && list_is_empty(&executor->lease.request.entry));
    assert(executor->slabs.count == 0 && executor->retained_blocks.count == 0);
    assert(executor->results.count == 0);
    list_remove(&executor->entry);
    map_free(&executor->functions);
    vec_free(&executor->codes);
    bytes_free(&executor->outboxes.control);
    bytes_free(&executor->outboxes.work);
    free((char *)executor->runtime.language);
    free((char *)executor->runtime.interpreter);
    free((char *)executor->runtime.import_path);
    free(executor);
}

/* ---- Runtimes ---- */

static bool are_of_one_python_program(const struct msg_function *a, const struct msg_function *b)
{
    return is_python(a) && is_python(b) && owner_of_id(a->id) == owner_of_id(b->id);
}

static bool have_same_runtime(const struct msg_function *a, const struct msg_function *b)
{
    if (strcmp(a->language, b->language) != 0 || strcmp(a->interpreter, b->interpreter) != 0 ||
        strcmp(a->import_path, b->import_path) != 0)
        return false;
    if (is_python(a))
        return are_of_one_python_program(a, b) && a->generation == b->generation;
    return true;
}

bool executor_can_run(const struct executor *executor, const struct task_function *function)
{
    const struct msg_function *wanted = &function->definition.message;
    if (executor_is_leaving(executor) || executor->is_spent)
        return false;
    /* The lookup saves comparing strings for each task. */
    return map_get(&executor->functions, wanted->id) ||
           have_same_runtime(&executor->runtime, wanted);
}

bool executor_has_busy_successor(const struct executors *executors, const struct executor *executor)
{
    list_each(other, &executors->all, struct executor, entry) {
        bool is_newer = other->runtime.generation > executor->runtime.generation;
        if (is_newer && other->in_flight > 0 &&
            are_of_one_python_program(&other->runtime, &executor->runtime))
            return true;
    }
    return false;
}

/* ---- Functions ---- */

static bool has_code(const struct executor *executor, const struct code *code)
{
    vec_each(hash, &executor->codes)
        if (memcmp(hash, &code->hash, sizeof *hash) == 0)
            return true;
    return false;
}

void executor_send_function(struct executor *executor, const struct definition *function)
{
    if (map_get(&executor->functions, function->message.id))
        return;
    const struct code *code = function->code;
    if (!has_code(executor, code)) {
        must(code_encode(&executor->outboxes.control, &code->hash, bytes_span(&code->contents)));
        must(vec_push(&executor->codes, code->hash));
    }
    must(message_encode(&executor->outboxes.control, MSG_function, &function->message));
    must(map_put(&executor->functions, function->message.id, executor)); /* any value but NULL */
}

void executors_forget_function(struct executors *executors, uint64_t id)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (map_remove(&executor->functions, id))
            SEND_TO_EXECUTOR(executor, forget_function, .id = id);
}

/* ---- Memory ---- */

void executor_limit_memory(struct executors *executors, struct executor *executor, uint64_t bytes)
{
    if (executor->host_memory == bytes)
        return;
    executor->host_memory = bytes;
    context_add_action(
        executors->context,
        (struct worker_action){.kind = LIMIT_EXECUTOR, .id = executor->id, .size = bytes});
}

bool executors_recall_leases(struct executors *executors)
{
    bool one_returns_soon = false;
    list_each(executor, &executors->all, struct executor, entry) {
        struct lease *lease = &executor->lease;
        if (lease->block && !lease->is_recalled)
            SEND_TO_EXECUTOR(executor, end_lease, );
        lease->is_recalled = lease->block != NULL;
        if (lease->block && executor->in_flight == 0)
            one_returns_soon = true;
    }
    return one_returns_soon;
}

bool executors_may_hold_device_memory(const struct executors *executors)
{
    list_each(executor, &executors->all, struct executor, entry)
        if (!executor->is_cpu_only && (!executor->is_shell || executor->in_flight > 0))
            return true;
    return false;
}
