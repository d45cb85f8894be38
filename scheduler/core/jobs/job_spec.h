/*
 * A job's *spec* is the messages that define it: a `job_spec`, and then each `stage` followed by
 * its `step` messages. A client sends the whole spec before it starts the job.
 */
#pragma once

#include "proto/codec/message.h"

struct client;
struct job;
struct scheduler;

/* Adds one of those messages to the client's spec. A `job_spec` begins a new one. */
bool job_spec_append(struct client *client, const struct message *message, struct error *err);

/*
 * Makes the records of a job from the client's spec, which the job takes over. The job has no
 * number and no client yet. Returns NULL if the spec is not valid.
 */
struct job *job_spec_read(struct scheduler *scheduler, struct client *client, struct error *err);

/* Frees a job that is in no list, with its spec and its logs. */
void job_spec_free_job(struct scheduler *scheduler, struct job *job);
