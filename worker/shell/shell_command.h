/*
 * The shell executor's current command, from the claim on its launch to its `finished` report. A
 * command is not finished until its output has been delivered, so a task that has succeeded has no
 * gap in its output. One record serves each command in turn.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/os/oom_watch.h"
#include "worker/ipc/claims.h"
#include "worker/shell/capture.h"
#include "worker/shell/command_spec.h"
#include "worker/shell/process_tree.h"

enum command_state {
    COMMAND_IDLE,       /* there is no command, or it has been reported */
    COMMAND_RUNNING,    /* some of its processes are alive */
    COMMAND_DELIVERING, /* its processes have ended, but some of its output is still on its way */
};

struct shell_command {
    struct claims *claims;
    struct bytes *reports; /* the executor's outbox */

    uint64_t launch_id; /* of the latest launch; a shell executor uses only lane 0 */
    enum command_state state;
    bool should_stop;
    uint64_t started_at;
    uint64_t next_tail_report_at;
    struct process_tree processes;
    struct capture capture;
    struct oom_watch oom_watch;
    uint64_t oom_peak; /* as in the `finished` message */

    /* Some command has left processes that cannot be killed. This is never cleared. */
    bool has_abandoned_processes;
};

/* The functions below append their reports to `reports`. Both pointers must stay valid. */
void shell_command_init(struct shell_command *command, struct claims *claims,
                        struct bytes *reports);

static inline bool shell_command_is_idle(const struct shell_command *command)
{
    return command->state == COMMAND_IDLE;
}

/*
 * Moves an idle record on to the next launch, and claims that launch. If the worker has taken the
 * launch back, it reports the launch as skipped and returns false.
 */
bool shell_command_claim_next(struct shell_command *command);

/*
 * Starts the command of the launch that has been claimed. `context` and `commands` are as for
 * command_spec_read(). If the command cannot be started, it is reported as failed at once. This
 * changes the working folder and the umask of this process.
 */
void shell_command_start(struct shell_command *command, struct span context, struct span commands,
                         const struct worker_identity *worker);

/* Makes shell_command_advance() stop the command, and not wait for its output to be delivered. */
void shell_command_stop(struct shell_command *command);

/*
 * Does what is due for a command that is not idle: it reaps or signals processes, reports output,
 * and at last reports the end. Returns when to call it again, if no event comes before then.
 */
uint64_t shell_command_advance(struct shell_command *command);
