/*
 * Handles what workers report of their attempts, in the messages of the same names. Each call fails
 * if the worker has no such attempt, or if the report makes no sense.
 */
#pragma once

#include "proto/codec/message.h"

struct scheduler;
struct worker;

bool attempt_reports_on_started(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_started *started, struct error *err);
bool attempt_reports_on_printed(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_printed *printed, struct error *err);
bool attempt_reports_on_output(struct scheduler *scheduler, struct worker *worker,
                               const struct msg_output *output, struct error *err);

bool attempt_reports_on_waiting(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_waiting *waiting, struct error *err);
bool attempt_reports_on_settled(struct scheduler *scheduler, struct worker *worker,
                                const struct msg_attempt_settled *settled, struct error *err);

/* Frees the attempt. Its task succeeds, fails, or is placed again. */
bool attempt_reports_on_ended(struct scheduler *scheduler, struct worker *worker,
                              const struct msg_ended *ended, struct error *err);
