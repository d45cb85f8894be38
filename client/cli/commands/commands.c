/*
 * To add a subcommand, define its `struct subcommand` in a file of this folder, and name it in both
 * lists below. That file needs no header.
 */
#include "client/cli/commands/commands.h"

#include "common/base/base.h"

extern const struct subcommand up_command, down_command, run_command, submit_command, wait_command,
    cancel_command, rerun_command, status_command, explain_command, logs_command, trace_command,
    drain_command, doctor_command, settings_command;

const struct subcommand *const commands_table[] = {
    &up_command,     &down_command,  &run_command,    &submit_command,   &wait_command,
    &cancel_command, &rerun_command, &status_command, &explain_command,  &logs_command,
    &trace_command,  &drain_command, &doctor_command, &settings_command,
};

const size_t commands_count = COUNT_OF(commands_table);
_Static_assert(COUNT_OF(commands_table) <= MAX_SUBCOMMANDS, "raise MAX_SUBCOMMANDS");

const struct commands_overview commands_overview = {
    .description = "Runs jobs on the GPUs of one machine, or of many.\n",
    .exit_codes = "  0 success   1 failure   2 a mistake in the arguments or in a file\n"
                  "  3 no cluster answers    124 timed out    130 interrupted\n",
    .examples = "  treadle up\n"
                "  treadle run sweep.yaml\n"
                "  treadle submit --retries 2 -- python train.py\n",
};
