/* Takes a command through its states, by driving its processes and the capture of its output. */
#include "worker/shell/shell_command.h"

#include "common/base/must.h"
#include "proto/codec/message.h"
#include "worker/shell/spawn.h"

#include <unistd.h>
#include <uv.h>

/* Together with LOG_LIMIT, this bounds what a noisy command costs the worker and the scheduler. */
#define TAIL_REPORT_INTERVAL (100 * MILLISECOND)

#define REPORT(command, ...) must(ENCODE((command)->reports, __VA_ARGS__))

void shell_command_init(struct shell_command *command, struct claims *claims, struct bytes *reports)
{
    *command = (struct shell_command){.claims = claims, .reports = reports};
    capture_init(&command->capture);
    oom_watch_init(&command->oom_watch, uv_hrtime());
}

/* Reports the command's end. `cause` has the status TREADLE_OK if the command has succeeded. */
static void finish_command(struct shell_command *command, const struct error *cause)
{
    struct capture *capture = &command->capture;
    feed_report(&capture->feed, command->reports);
    log_tail_report(&capture->tail, command->launch_id, command->reports);

    struct error failure = *cause;
    if (failure.status == TREADLE_OK && !capture_is_delivered(capture))
        error_set(&failure, TREADLE_FAILED, "it was stopped before all of its output was read");

    /* The failure of an output file replaces any other, since the command was stopped for it. */
    capture_close(capture, &failure);

    bool has_failed = failure.status != TREADLE_OK;
    REPORT(command, finished, .outcome = has_failed ? OUTCOME_FAILED : OUTCOME_DONE,
           .duration = uv_hrtime() - command->started_at,
           .status = has_failed ? TREADLE_FAILED : TREADLE_OK, .message = failure.message,
           .oom_peak = command->oom_peak);
    command->state = COMMAND_IDLE;
}

/* ---- Starting and stopping ---- */

bool shell_command_claim_next(struct shell_command *command)
{
    command->launch_id++;
    if (claim_launch(command->claims, command->launch_id, BY_EXECUTOR))
        return true;
    REPORT(command, finished, .outcome = OUTCOME_SKIPPED);
    return false;
}

void shell_command_start(struct shell_command *command, struct span context, struct span commands,
                         const struct worker_identity *worker)
{
    command->started_at = uv_hrtime();
    command->next_tail_report_at = command->started_at + TAIL_REPORT_INTERVAL;
    command->should_stop = false;
    command->oom_peak = 0;
    oom_watch_refresh(&command->oom_watch, command->started_at);

    _Atomic int *process_group = &command->claims->process_group;
    struct command_spec spec;
    struct error err;
    if (command_spec_read(&spec, context, commands, worker, environ, &err) &&
        spawn_command(&spec, command->launch_id, &command->capture, process_group, &err)) {
        command->state = COMMAND_RUNNING;
        process_tree_init(&command->processes, *process_group);
        REPORT(command, started, .attempt = command->launch_id);
    } else {
        finish_command(command, &err);
    }
    command_spec_free(&spec);
}

void shell_command_stop(struct shell_command *command)
{
    command->should_stop = true;
}

/* ---- Advancing. Each advance_ function returns when it should next be called. ---- */

static void on_processes_ended(struct shell_command *command)
{
    const struct process_tree *processes = &command->processes;
    struct capture *capture = &command->capture;
    command->claims->process_group = 0;
    command->state = COMMAND_DELIVERING;
    if (processes->state == TREE_ABANDONED)
        command->has_abandoned_processes = true;
    if (processes->has_met_sigkill && oom_watch_take_kill(&command->oom_watch))
        command->oom_peak = processes->peak_bytes;

    capture_read_rest(capture);
    if (processes->had_leftovers)
        capture_add_notice(
            capture, "treadle: the command left processes running, and they have been stopped\n");
    if (processes->failure.status == TREADLE_OK)
        feed_finish(&capture->feed);
    if (!capture_is_delivered(capture))
        REPORT(command, exited, .launch = command->launch_id);
}

static uint64_t advance_processes(struct shell_command *command, uint64_t now)
{
    if (command->should_stop || capture_has_failed(&command->capture))
        process_tree_stop(&command->processes, now);
    uint64_t due_at = process_tree_advance(&command->processes, now);
    if (process_tree_is_alive(&command->processes))
        return due_at;
    on_processes_ended(command);
    return now;
}

/* The tail is held back while earlier reports are unsent, so that the outbox stays bounded. */
static uint64_t advance_tail(struct shell_command *command, uint64_t now)
{
    struct log_tail *tail = &command->capture.tail;
    if (log_tail_is_empty(tail) || command->reports->size > 0)
        return NEVER;
    if (now < command->next_tail_report_at)
        return command->next_tail_report_at;
    log_tail_report(tail, command->launch_id, command->reports);
    command->next_tail_report_at = now + TAIL_REPORT_INTERVAL;
    return NEVER;
}

uint64_t shell_command_advance(struct shell_command *command)
{
    uint64_t now = uv_hrtime();
    uint64_t due_at = NEVER;
    if (command->state == COMMAND_RUNNING)
        due_at = advance_processes(command, now);

    bool can_finish = command->should_stop || capture_is_delivered(&command->capture);
    if (command->state == COMMAND_DELIVERING && can_finish) {
        finish_command(command, &command->processes.failure);
        return now;
    }

    due_at = min_u64(due_at, advance_tail(command, now));
    feed_report(&command->capture.feed, command->reports);
    return due_at;
}
