#include "client/cli/commands.h"

extern const struct subcommand up_command, down_command, run_command, submit_command, wait_command,
    cancel_command, rerun_command, status_command, explain_command, logs_command, trace_command,
    drain_command, doctor_command, settings_command;

const struct subcommand *const subcommands[] = {
    &up_command,     &down_command,  &run_command,    &submit_command,   &wait_command,
    &cancel_command, &rerun_command, &status_command, &explain_command,  &logs_command,
    &trace_command,  &drain_command, &doctor_command, &settings_command,
};

const size_t subcommand_count = COUNT_OF(subcommands);
_Static_assert(COUNT_OF(subcommands) <= MAX_SUBCOMMANDS, "raise MAX_SUBCOMMANDS");

const struct overview overview = {
    .description = "Runs jobs on the GPUs of one machine, or of many.\n",
    .exit_codes = "  0 success   1 failure   2 a mistake in the arguments or in a file\n"
                  "  3 no cluster answers    124 timed out    130 interrupted\n",
    .examples = "  treadle up\n"
                "  treadle run sweep.yaml\n"
                "  treadle submit --retries 2 -- python train.py\n",
};
