/*
 * A duty waits behind one input at a time: first until it is known where each will come from, and
 * then, once it has been admitted to memory, until each is usable. An input is usable if it is
 * resident, or if its producer has a launch that the duty can follow in stream order.
 */
#include "common/text/units.h"
#include "worker/core/internal.h"

/* ---- Waiting ---- */

/* So it has its room in the pool, or will get it from its producer. */
static bool is_on_its_way(const struct copy *input)
{
    return input->state == COPY_FETCHING || input->state >= COPY_LOADING ||
           (input->producer && input->producer->stage == DUTY_ADMITTED);
}

bool input_is_known(const struct copy *input)
{
    return input->state >= COPY_REMOTE || is_on_its_way(input);
}

/* Stream order is for functions that share an executor. */
static bool may_be_chained(const struct duty *duty)
{
    return !duty->is_command && !duty->time_limit;
}

/* `*lane` is that of the producers so far. A duty can follow only one. */
static bool is_usable(const struct copy *input, const struct duty *duty, struct lane **lane)
{
    if (input->state == COPY_RESIDENT)
        return true;
    const struct duty *producer = input->producer;
    if (!producer || !producer->lane || producer->is_revoked || !may_be_chained(producer) ||
        !may_be_chained(duty) || (*lane && *lane != producer->lane) ||
        !executor_suits(producer->lane->executor, duty->function))
        return false;
    *lane = producer->lane;
    return true;
}

void duty_wake(struct worker_core *core, struct duty *duty)
{
    duty->checked = 0;
    list_move_back(&core->woken, &duty->entry);
}

void duties_wake(struct worker_core *core, struct copy *copy)
{
    list_append_all(&core->woken, &copy->waiters);
}

void duty_wake_followers(struct worker_core *core, const struct duty *duty)
{
    for (uint32_t i = 0; i < duty->output_count; i++)
        duties_wake(core, duty->outputs[i]);
}

/* A duty that may have to wait for room must hold none meanwhile, nor may those that follow it. */
static void send_back(struct worker_core *core, struct duty *duty)
{
    admission_withdraw(core, duty);
    duty_wake(core, duty);
    duty_wake_followers(core, duty);
}

/* True if all its inputs will do. Otherwise it has been put where it is to wait. */
static bool check_inputs(struct worker_core *core, struct duty *duty, struct lane **lane)
{
    for (; duty->checked < duty->input_count; duty->checked++) {
        struct copy *input = duty->inputs[duty->checked];
        if (duty->stage == DUTY_ADMITTED ? is_usable(input, duty, lane) : input_is_known(input))
            continue;
        if (duty->stage == DUTY_ADMITTED && !is_on_its_way(input))
            send_back(core, duty);
        else
            list_move_back(&input->waiters, &duty->entry);
        return false;
    }
    return true;
}

static bool review_woken(struct worker_core *core)
{
    bool had_any = !list_is_empty(&core->woken);
    for (struct duty *duty; (duty = list_pop(&core->woken, struct duty, entry));) {
        struct lane *lane = NULL;
        if (!check_inputs(core, duty, &lane))
            continue;
        if (duty->stage == DUTY_ADMITTED)
            list_push_back(&core->ready, &duty->entry);
        else
            admission_enqueue(core, duty);
    }
    return had_any;
}

static bool issue_launches(struct worker_core *core)
{
    bool has_advanced = false;
    for (struct duty *duty; (duty = list_first(&core->ready, struct duty, entry));
         has_advanced = true) {
        struct lane *lane = NULL;
        duty->checked = 0; /* a producer may have lost its launch since */
        if (!check_inputs(core, duty, &lane))
            continue;
        if (!(lane = lane_for(core, duty, lane)))
            break;
        list_remove(&duty->entry);
        launch_issue(core, lane, duty);
        duty_wake_followers(core, duty);
        review_woken(core);
    }
    return has_advanced;
}

void duties_run(struct worker_core *core)
{
    admission_unpark(core);
    do
        review_woken(core);
    while (admission_run(core) || issue_launches(core));

    bool is_stuck = !list_is_empty(&core->parked) && core->admitted_count == 0;
    core->usage.stuck_count = is_stuck ? core->duties.count : 0;
    if (!list_is_empty(&core->parked) && is_due(core, core->unpark_at))
        core->deadline = core->now;
}

/* ---- Beginning ---- */

static bool check_assignment(const struct worker_core *core, const struct msg_assign *assign,
                             struct error *err)
{
    bool is_valid = map_get(&core->functions, assign->function) &&
                    !id_map_get(&core->duties, assign->attempt) &&
                    assign->inputs.count <= INPUT_LIMIT && assign->output_count <= OUTPUT_LIMIT &&
                    assign->memory <= ALLOCATION_LIMIT && assign->share <= WHOLE_SHARE;
    for (size_t i = 0; is_valid && i < assign->last_uses.count; i++)
        is_valid = assign->last_uses.items[i] < assign->inputs.count;
    for (size_t i = 0; is_valid && i < assign->output_count; i++) {
        const struct copy *output = id_map_get(&core->copies, assign->task + i);
        is_valid = !output || !output->producer;
    }
    return is_valid ||
           fail(err, TREADLE_PROTOCOL, "the attempt %lu makes no sense", assign->attempt);
}

static void count_reader(struct worker_core *core, struct copy *input, int change)
{
    input->readers += change;
    spill_refile(core, input);
    fetch_reconsider(core, input);
}

bool duty_assign(struct worker_core *core, const struct msg_assign *assign, struct error *err)
{
    if (!check_assignment(core, assign, err))
        return false;

    size_t input_count = assign->inputs.count;
    size_t copy_count = input_count + assign->output_count;
    struct duty *duty = must_alloc(sizeof *duty + copy_count * sizeof(struct copy *) + input_count);
    duty->attempt = assign->attempt;
    duty->task = assign->task;
    duty->function = map_get(&core->functions, assign->function);
    duty->args = must_copy(assign->args);
    duty->share = assign->share ? assign->share : WHOLE_SHARE;
    duty->time_limit = assign->time_limit;
    duty->is_command = is_command(&duty->function->definition.message);
    duty->need = duty->is_command ? 0 : assign->memory;
    duty->is_suspect = assign->is_suspect;
    duty->kill_at = NEVER;
    duty->input_count = input_count;
    duty->output_count = assign->output_count;
    duty->inputs = (struct copy **)(duty + 1);
    duty->outputs = duty->inputs + input_count;
    duty->is_last_use = (bool *)(duty->inputs + copy_count);

    for (size_t i = 0; i < input_count; i++) {
        duty->inputs[i] = copy_acquire(core, assign->inputs.items[i]);
        count_reader(core, duty->inputs[i], 1);
    }
    for (size_t i = 0; i < assign->last_uses.count; i++)
        duty->is_last_use[assign->last_uses.items[i]] = true;
    for (size_t i = 0; i < duty->output_count; i++) {
        copy_drop(core, assign->task + i); /* one from an earlier attempt */
        duty->outputs[i] = copy_acquire(core, assign->task + i);
        duty->outputs[i]->producer = duty;
    }
    must(id_map_put(&core->duties, duty->attempt, duty));
    list_push_back(&core->woken, &duty->entry);
    return true;
}

/* ---- Ending ---- */

static void end_run(struct worker_core *core, struct duty *duty)
{
    vec_each(block, &duty->blocks)
        pool_free(&core->pool, *block);
    vec_free(&duty->blocks);
    for (uint32_t i = 0; i < duty->input_count && !duty->has_overwritten; i++)
        if (duty->is_last_use[i])
            duty->inputs[i]->is_promised = false;
}

/* The scheduler may want it still, if this duty's result does not count. */
static void spoil_overwritten(struct worker_core *core, const struct duty *duty)
{
    for (uint32_t i = 0; i < duty->input_count && duty->has_overwritten; i++) {
        struct copy *input = duty->inputs[i];
        input->is_promised &= !input->producer; /* which will make it afresh */
        if (duty->is_last_use[i] && input->is_promised) {
            copy_forget(core, input);
            copy_spoil(core, input, "it was overwritten by a task that did not finish");
        }
    }
}

static void destroy(struct worker_core *core, struct duty *duty)
{
    end_run(core, duty);
    spoil_overwritten(core, duty);
    admission_withdraw(core, duty);
    list_remove(&duty->entry);
    for (uint32_t i = 0; i < duty->input_count; i++) {
        count_reader(core, duty->inputs[i], -1);
        copy_release(core, duty->inputs[i]);
    }
    for (uint32_t i = 0; i < duty->output_count; i++) {
        duty->outputs[i]->producer = NULL;
        copy_release(core, duty->outputs[i]);
    }
    span_free(duty->args);
    id_map_remove(&core->duties, duty->attempt);
    free(duty);
}

static void publish(struct worker_core *core, const struct duty *duty)
{
    for (uint32_t i = 0; i < duty->output_count; i++) {
        struct copy *output = duty->outputs[i];
        copy_list(output);
        if (output->size > 0 || output->layout.size > 0)
            REPORT(core, output, .attempt = duty->attempt, .index = i, .size = output->size,
                   .layout = output->layout, .value = output->value);
    }
    duty->function->appetite = duty->appetite;
}

void duty_end(struct worker_core *core, struct duty *duty, uint64_t duration,
              const struct error *failure)
{
    struct error why;
    if (duty->is_revoked) {
        why.status = TREADLE_CANCELLED;
        *why.message = '\0';
        failure = &why;
    } else if (failure && duty->is_overdue) {
        error_set(&why, TREADLE_FAILED, "it ran past its time limit of %s",
                  format_duration(duty->time_limit).text);
        duration = core->now - duty->started_at;
        failure = &why;
    } else if (!failure) {
        publish(core, duty);
    }
    REPORT(core, ended, .attempt = duty->attempt, .duration = duration,
           .status = failure ? failure->status : TREADLE_OK,
           .message = failure ? failure->message : NULL, .footprint = duty->outgrown_by,
           .is_unproven = duty->is_unproven, .task = duty->task,
           .detail = failure == &why ? (struct span){0} : duty->detail,
           .ended_at = duty->ended_at ? duty->ended_at : core->now);
    if (duty->stage == DUTY_ADMITTED)
        note_movement(core);
    destroy(core, duty);
}

/* One that has started is left to stopping.c. */
void duty_revoke(struct worker_core *core, uint64_t attempt)
{
    struct duty *duty = id_map_get(&core->duties, attempt);
    if (!duty || duty->is_revoked)
        return;
    duty->is_revoked = true;
    for (uint32_t i = 0; i < duty->output_count; i++)
        copy_forget(core, duty->outputs[i]);
    if (!duty->lane || launch_take_back(duty))
        duty_end(core, duty, 0, NULL);
    else
        duty->lane->executor->revoked_count++;
}

static bool is_followed(const struct duty *duty)
{
    for (uint32_t i = 0; i < duty->output_count; i++)
        if (duty->outputs[i]->readers > 0)
            return true;
    return false;
}

void duties_recall(struct worker_core *core, struct numbers attempts)
{
    core->scratch.count = 0;
    for (size_t i = 0; i < attempts.count; i++) {
        struct duty *duty = id_map_get(&core->duties, attempts.items[i]);
        if (duty && !is_followed(duty) && (!duty->lane || launch_take_back(duty))) {
            must(vec_push(&core->scratch, duty->attempt));
            destroy(core, duty);
        }
    }
    REPORT(core, recalled, .attempts = {core->scratch.items, core->scratch.count});
}

/*
 * One that gives blocks back as it runs may starve with no more than it had reserved. What it needs
 * is then a guess, which must not skip over the most that it could have.
 */
static uint64_t larger_need(const struct worker_core *core, const struct duty *duty)
{
    if (duty->appetite > duty->need)
        return min_u64(duty->appetite, ALLOCATION_LIMIT);
    uint64_t most = admission_room_for(core, duty);
    return min_u64(duty->need + duty->need / 4 + 1, duty->need < most ? most : ALLOCATION_LIMIT);
}

void duty_rerun(struct worker_core *core, struct duty *duty, bool is_starved)
{
    if (duty->is_revoked || duty->is_overdue || duty->has_overwritten) {
        struct error why;
        error_set(&why, is_starved ? TREADLE_NO_MEMORY : TREADLE_LOST,
                  "it cannot run again, since it had taken over an input when %s",
                  is_starved ? "memory ran out" : "its executor ended");
        duty->is_unproven = !is_starved && !duty->is_overdue;
        duty_end(core, duty, 0, &why);
        return;
    }
    end_run(core, duty);
    if (is_starved) {
        duty->has_starved = true;
        duty->need = larger_need(core, duty);
    }
    if (duty->need > 0) { /* this run has used up its reservation */
        send_back(core, duty);
    } else {
        duty_wake(core, duty);
    }
}
