/* Starts a command's first process. */
#pragma once

#include "worker/shell/capture.h"
#include "worker/shell/command_spec.h"

/*
 * Starts the command as the leader of a new process group, with its output going to `capture`. The
 * group's id is stored in `*process_group` before the program runs. This process itself enters the
 * command's folder and takes its umask, since they apply to the output files too. Even after a
 * failure, the caller must call capture_close().
 */
bool spawn_command(const struct command_spec *spec, uint64_t launch_id, struct capture *capture,
                   _Atomic int *process_group, struct error *err);
