/* Sends a job to the scheduler, which from then on runs it without the client. */
#pragma once

#include "client/jobs/plan/job.h"
#include "proto/messages/streams.h"

#include <treadle/treadle.h>

/*
 * Starts a job, and stores its id once the scheduler's journal has it. After a failure, nothing of
 * the job runs. The caller keeps `job`, and must not hold the client's lock.
 *
 * Unless `following` is FOLLOW_NOTHING, the client must then read the job's output, since the
 * commands wait for that.
 */
bool job_submit(const struct job *job, treadle_client *client, enum following following,
                uint64_t *id, struct error *err);
