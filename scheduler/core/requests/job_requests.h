/*
 * Handles clients' requests to start, cancel and rerun jobs, in the messages of the same names.
 * Each is answered with the job's description once the journal has it.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct scheduler;

bool job_requests_on_start_job(struct scheduler *scheduler, struct client *client,
                               const struct msg_start_job *request, struct error *err);
void job_requests_on_cancel_job(struct scheduler *scheduler, const struct client *client,
                                const struct msg_cancel_job *request);
void job_requests_on_rerun_job(struct scheduler *scheduler, const struct client *client,
                               const struct msg_rerun_job *request);
