/*
 * Executors start on demand, for one runtime each, and retire when idle or to make way. A Python
 * executor serves one client, since the modules and the state that it holds are that program's.
 */
#include "worker/core/internal.h"

#define RETIRE_PATIENCE (5 * SECOND)

/* Plugins cannot be unloaded safely, so an executor that has loaded this many is replaced. */
enum {
    CODE_COUNT_LIMIT = 64
};

struct executor *executor_by_id(const struct worker_core *core, uint64_t id)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (executor->id == id)
            return executor;
    return NULL;
}

static bool serves_same_program(const struct msg_function *a, const struct msg_function *b)
{
    return is_python(a) && is_python(b) && owner_of_id(a->id) == owner_of_id(b->id);
}

bool executor_suits(const struct executor *executor, const struct task_function *function)
{
    const struct msg_function *ours = &executor->runtime;
    const struct msg_function *wanted = &function->definition.message;
    return executor->state <= EXECUTOR_RUNNING &&
           (map_get(&executor->functions, wanted->id) ||
            (strcmp(ours->language, wanted->language) == 0 &&
             strcmp(ours->interpreter, wanted->interpreter) == 0 &&
             strcmp(ours->import_path, wanted->import_path) == 0 &&
             (!is_python(ours) ||
              (serves_same_program(ours, wanted) && ours->generation == wanted->generation))));
}

void executors_forget_function(struct worker_core *core, uint64_t id)
{
    list_each(executor, &core->executors, struct executor, entry)
        if (map_remove(&executor->functions, id))
            COMMAND(executor, forget_function, .id = id);
}

/* ---- Starting and retiring ---- */

static void start(struct worker_core *core, const struct msg_function *function)
{
    struct executor *executor = NEW(struct executor);
    executor->id = ++core->last_id;
    executor->runtime.id = function->id;
    executor->runtime.language = must_copy_text(function->language);
    executor->runtime.interpreter = must_copy_text(function->interpreter);
    executor->runtime.import_path = must_copy_text(function->import_path);
    executor->runtime.generation = function->generation;
    executor->runtime.hash_seed = function->hash_seed;
    executor->is_shell = is_command(function);
    executor->kill_at = NEVER;
    executor->idle_since = core->now;
    list_init(&executor->request.entry);
    list_push_back(&core->executors, &executor->entry);
    act(core, (struct worker_action){
                  .kind = START_EXECUTOR, .id = executor->id, .function = &executor->runtime});
}

void executor_started(struct worker_core *core, struct executor *executor, struct claims *claims)
{
    executor->state = EXECUTOR_RUNNING;
    executor->claims = claims;
    COMMAND(executor, start_executor, .device = core->options.device, .worker = core->options.name,
            .spin = core->options.spin, .nvrtc_library = core->options.nvrtc_library,
            .kernel_cache = core->options.kernel_cache);
    slabs_share(core, executor);
}

static void retire(struct worker_core *core, struct executor *executor)
{
    executor->state = EXECUTOR_RETIRING;
    executor->kill_at = core->now + RETIRE_PATIENCE;
    COMMAND(executor, retire, );
}

/* Shell executors are cheap, so they are counted apart, and may be as many as the shares allow. */
void executor_wanted(struct worker_core *core, const struct task_function *function)
{
    bool is_shell = is_command(&function->definition.message);
    struct executor *longest_idle = NULL;
    size_t count = 0;
    bool one_is_leaving = false;
    list_each(executor, &core->executors, struct executor, entry) {
        if (executor->is_shell != is_shell)
            continue;
        if (executor->state == EXECUTOR_STARTING)
            return;
        if (executor->state != EXECUTOR_RUNNING)
            one_is_leaving = true;
        else if (executor->in_flight == 0 &&
                 (!longest_idle || executor->idle_since < longest_idle->idle_since))
            longest_idle = executor;
        count++;
    }
    if (count < (is_shell ? CONCURRENCY_LIMIT : core->options.max_executors))
        start(core, &function->definition.message);
    else if (longest_idle && !one_is_leaving)
        retire(core, longest_idle);
}

bool make_way_for_command(struct worker_core *core)
{
    if (!core->options.is_gpu)
        return true;
    bool one_is_leaving = false;
    list_each(executor, &core->executors, struct executor, entry) {
        if (executor->is_shell)
            continue;
        if (executor->state == EXECUTOR_RUNNING && executor->in_flight == 0)
            retire(core, executor);
        one_is_leaving |= executor->state > EXECUTOR_RUNNING;
    }
    return slabs_shed(core) && !one_is_leaving;
}

/* Its client has reloaded a module, and a newer executor has work from it already. */
static bool is_superseded(const struct worker_core *core, const struct executor *executor)
{
    list_each(other, &core->executors, struct executor, entry)
        if (other->runtime.generation > executor->runtime.generation && other->in_flight > 0 &&
            serves_same_program(&other->runtime, &executor->runtime))
            return executor->has_worked;
    return false;
}

static bool is_spent(const struct worker_core *core, const struct executor *executor)
{
    bool has_lost_client = executor->codes.count > 0 && executor->functions.count == 0;
    return is_python(&executor->runtime) ? has_lost_client || is_superseded(core, executor)
                                         : executor->codes.count >= CODE_COUNT_LIMIT;
}

void executors_run(struct worker_core *core)
{
    list_each(executor, &core->executors, struct executor, entry) {
        if (executor->state == EXECUTOR_RUNNING && executor->in_flight == 0 &&
            (is_spent(core, executor) ||
             is_due(core, time_after(executor->idle_since, core->options.idle_timeout))))
            retire(core, executor);

        if (executor->state != EXECUTOR_KILLED &&
            is_due(core, min_u64(executor->kill_at, stopping_run(core, executor)))) {
            executor->state = EXECUTOR_KILLED;
            act(core, (struct worker_action){.kind = KILL_EXECUTOR, .id = executor->id});
        }
    }
}

/* ---- Dying ---- */

/* Takes every duty out of its lanes, oldest first. Returns how many had been started. */
static size_t empty_lanes(struct worker_core *core, struct executor *executor, struct list *duties)
{
    size_t started = 0;
    for (size_t i = 0; i < LANE_COUNT && executor->lanes[i]; i++) {
        while (in_flight(executor->lanes[i]) > 0) {
            struct duty *duty = lane_pop(core, executor->lanes[i]);
            if (!duty)
                continue;
            duty->was_started = !claim_launch(executor->claims, duty->launch, BY_WORKER);
            started += duty->was_started;
            list_push_back(duties, &duty->entry);
        }
        free(executor->lanes[i]);
    }
    return started;
}

/*
 * A task is blamed for a crash only if no other had been started. Otherwise each runs again alone,
 * and the guilty one shows itself. An executor that fails before any task would only fail again,
 * so then the duty that it was started for is failed. A command is never started twice.
 */
static void settle_duties(struct worker_core *core, struct executor *executor,
                          const struct error *cause)
{
    bool crashed = executor->state != EXECUTOR_KILLED;
    struct list duties;
    list_init(&duties);
    size_t started = empty_lanes(core, executor, &duties);

    struct list *waiting = executor->claims ? &duties : &core->ready;
    if (crashed && !executor->has_worked && started == 0 && !list_is_empty(waiting))
        duty_end(core, list_first(waiting, struct duty, entry), 0, cause);

    for (struct duty *duty; (duty = list_pop(&duties, struct duty, entry));) {
        duty->is_suspect |= crashed && duty->was_started;
        if (duty->was_started && (duty->is_command || (crashed && started == 1)))
            duty_end(core, duty, 0, cause);
        else
            duty_rerun(core, duty, false);
    }
}

/* Only now, with the process reaped, can its blocks be used for anything else. */
void executor_exited(struct worker_core *core, struct executor *executor,
                     const struct error *failure)
{
    list_remove(&executor->entry);
    list_remove(&executor->request.entry);
    settle_duties(core, executor, executor->last_words.status ? &executor->last_words : failure);
    lease_end(core, executor);
    keepsakes_free(core, executor);

    launch_forget_results(executor);
    vec_free(&executor->results);
    vec_free(&executor->codes);
    map_free(&executor->functions);
    map_free(&executor->slabs);
    bytes_free(&executor->outboxes.control);
    bytes_free(&executor->outboxes.work);
    free((char *)executor->runtime.language);
    free((char *)executor->runtime.interpreter);
    free((char *)executor->runtime.import_path);
    free(executor);
}
