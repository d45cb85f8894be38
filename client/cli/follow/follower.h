/*
 * Passes on all that a job's commands print, to this process's standard output and standard error.
 * If the job has several steps, each line starts with its step's name. The job must have been
 * submitted as followed, which makes its commands wait for the follower when it falls behind.
 */
#pragma once

#include "client/cli/jobs/job_view.h"
#include "common/base/error.h"
#include "proto/messages/streams.h"

#include <signal.h>

struct follower;

/* The mode with which to submit a followed job, given where this process's output goes. */
enum following follower_mode(void);

/*
 * Returns a follower of the job in `view`, which the caller ends with follower_finish(). The view
 * must outlive the follower. `is_command` says that the job came from "-- COMMAND" and not from a
 * file. `is_interrupted` is as for sink_open().
 */
struct follower *follower_create(const struct job_view *view, bool is_command,
                                 const volatile sig_atomic_t *is_interrupted);

/*
 * Passes on some of the output that is waiting, and sets `*has_read` to whether there was any. The
 * view must have all of the job's steps by now.
 */
bool follower_read(struct follower *follower, bool *has_read, struct error *err);

/* Returns once there may be more to read, or after `timeout`. */
void follower_wait(const struct follower *follower, uint64_t timeout);

/* The caller calls this whenever the view shows that a step has ended. */
void follower_on_step_ended(struct follower *follower, const struct step_view *step);

/* Whether writing to standard output has failed. A reader that has left does not count. */
bool follower_is_stdout_unwritable(const struct follower *follower);

/*
 * Writes what is left, and frees the follower. Fails if some output has been lost, or if standard
 * output holds data from an attempt that was cut off.
 */
bool follower_finish(struct follower *follower, struct error *err);
