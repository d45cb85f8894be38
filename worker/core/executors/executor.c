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
    executor_index_init(&executors->index);
}

void executors_free(struct executors *executors)
{
    executor_index_free(&executors->index);
}

struct executor *executors_get(const struct executors *executors, uint64_t id)
{
    struct executor *executor = map_get(&executors->index.by_id, id);
    assert(executor); /* the driver names only executors that exist */
    return executor;
}

static bool are_of_one_python_program(const struct msg_function *a, const struct msg_function *b)
{
    return is_python(a) && is_python(b) && program_of(a) == program_of(b);
}

/* Whether the first has a later generation of the same client's modules. */
static bool succeeds(const struct executor *executor, const struct executor *other)
{
    return executor->runtime.generation > other->runtime.generation &&
           are_of_one_python_program(&executor->runtime, &other->runtime);
}

/* Generations are seldom mixed, and these flags spare all other executors a search in each turn. */
static void note_generations(struct executors *executors, struct executor *added)
{
    list_each(other, &executors->all, struct executor, entry) {
        if (succeeds(added, other))
            added->has_predecessor = other->has_had_successor = true;
        else if (succeeds(other, added))
            other->has_predecessor = added->has_had_successor = true;
    }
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
        .program = function->program,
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
    executor->first_launch_at = NEVER;
    executor->idle_since = context->now;
    room_request_init(&executor->lease.request);
    note_generations(executors, executor);
    list_push_back(&executors->all, &executor->entry);
    executor_index_add(&executors->index, executor, attempt);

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
    executor_index_update(executor);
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
    executor_index_remove(executor);
    map_free(&executor->functions);
    digest_map_free(&executor->codes);
    bytes_free(&executor->outboxes.control);
    bytes_free(&executor->outboxes.work);
    free((char *)executor->runtime.language);
    free((char *)executor->runtime.interpreter);
    free((char *)executor->runtime.import_path);
    free(executor);
}

/* ---- Runtimes ---- */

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
    if (executor_is_leaving(executor) || executor->is_spent || executor->life)
        return false;
    /* The lookup saves comparing strings for each task. */
    return map_get(&executor->functions, wanted->id) ||
           have_same_runtime(&executor->runtime, wanted);
}

bool executor_has_busy_successor(const struct executors *executors, const struct executor *executor)
{
    list_each(other, &executors->all, struct executor, entry)
        if (other->in_flight > 0 && succeeds(other, executor))
            return true;
    return false;
}

void executor_review_predecessors(struct executors *executors, struct executor *executor)
{
    executor->has_predecessor = false;
    list_each(other, &executors->all, struct executor, entry) {
        if (succeeds(executor, other)) {
            executor->has_predecessor = true;
            executor_review_soon(other);
        }
    }
}

/* ---- Functions ---- */

/* The executor itself stands for "present" in its sets, since any value but NULL will do. */
void executor_send_function(struct executor *executor, struct task_function *function)
{
    const struct msg_function *message = &function->definition.message;
    if (map_get(&executor->functions, message->id))
        return;
    struct bytes *control = &executor_outboxes(executor)->control;
    const struct code *code = function->definition.code;
    if (!digest_map_get(&executor->codes, code->hash.bytes)) {
        must(code_encode(control, &code->hash, bytes_span(&code->contents)));
        must(digest_map_add(&executor->codes, code->hash.bytes, executor));
    }
    must(message_encode(control, MSG_function, message));
    must(map_put(&executor->functions, message->id, executor));
    must(vec_push(&function->holders, executor->id));
    executor->serves_subtasks |= message->program != 0;
}

void executors_forget_function(struct executors *executors, const struct task_function *function)
{
    uint64_t id = function->definition.message.id;
    vec_each(holder, &function->holders) {
        struct executor *executor = map_get(&executors->index.by_id, *holder);
        if (!executor) /* it has exited */
            continue;
        map_remove(&executor->functions, id);
        SEND_TO_EXECUTOR(executor, forget_function, .id = id);
        executor_review_soon(executor);
    }
}

void executors_forget_program(struct executors *executors, uint64_t program)
{
    list_each(executor, &executors->all, struct executor, entry) {
        if (executor->serves_subtasks && program_of(&executor->runtime) == program) {
            executor->serves_subtasks = false;
            executor_review_soon(executor);
        }
    }
}

/* ---- Memory ---- */

void executor_limit_memory(struct executors *executors, struct executor *executor, uint64_t bytes)
{
    if (executor->host_memory == 0 && bytes == 0)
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
