/*
 * Replies that wait for the journal. A client that starts a job or publishes a name may exit as
 * soon as it has the reply, and would not be there to repeat the request after a restart. So the
 * reply is sent only once the request is durable.
 */
#pragma once

#include "scheduler/core/model/reply.h"

struct pending_replies;

struct pending_replies *pending_replies_create(void);
void pending_replies_destroy(struct pending_replies *pending);

/* Replies, with no value, once the journal has all the records so far. */
void pending_replies_add(struct scheduler *scheduler, struct reply_to to);

/*
 * Replies with the description of the job with that number, once the journal has all the records so
 * far. A job that has not begun begins then, or is forgotten if the journal cannot be written.
 */
void pending_replies_add_for_job(struct scheduler *scheduler, struct reply_to to, uint64_t job);

/*
 * Sends the replies that are due, or refuses them if the journal cannot be written. It runs at the
 * end of a turn.
 */
void pending_replies_run(struct scheduler *scheduler);

size_t pending_replies_count(const struct scheduler *scheduler);
