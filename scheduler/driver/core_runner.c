/*
 * The timer is only ever moved to an earlier time. If the core's deadline moves the other way, the
 * timer fires early, which costs one turn in which nothing happens.
 */
#include "scheduler/driver/core_runner.h"

void core_runner_init(struct core_runner *runner, struct loop *loop,
                      const struct scheduler_options *options)
{
    *runner = (struct core_runner){
        .core = scheduler_create(options),
        .loop = loop,
        .timer_deadline = NEVER,
    };
    uv_timer_init(&loop->uv, &runner->timer);
}

void core_runner_free(struct core_runner *runner)
{
    scheduler_destroy(runner->core);
}

bool core_runner_step(struct core_runner *runner, struct scheduler_event event, struct error *err)
{
    event.now = uv_hrtime();
    runner->is_turn_due = true;
    return scheduler_step(runner->core, &event, err);
}

void core_runner_notify(struct core_runner *runner, struct scheduler_event event)
{
    struct error ignored;
    core_runner_step(runner, event, &ignored);
}

bool core_runner_end_turn(struct core_runner *runner)
{
    if (!runner->is_turn_due)
        return false;
    core_runner_notify(runner, (struct scheduler_event){.kind = TURN_ENDED});
    runner->is_turn_due = false;
    return true;
}

static void on_deadline(uv_timer_t *timer)
{
    struct core_runner *runner = CONTAINER_OF(timer, struct core_runner, timer);
    runner->timer_deadline = NEVER;
    runner->is_turn_due = true;
}

void core_runner_schedule_turn(struct core_runner *runner)
{
    uint64_t deadline = scheduler_deadline(runner->core);
    if (deadline <= uv_hrtime()) {
        /* The core has more to do at once, but the loop reads the peers' messages first. */
        runner->is_turn_due = true;
        loop_note_activity(runner->loop);
    } else if (deadline < runner->timer_deadline) {
        loop_set_timer(&runner->timer, on_deadline, deadline);
        runner->timer_deadline = deadline;
    }
}
