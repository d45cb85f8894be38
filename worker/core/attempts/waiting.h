/* Lets other attempts have the worker while a running task waits for its subtasks. */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct executor;
struct pipeline;

/* Handles an executor's `waiting`, and passes it on to the scheduler. */
bool waiting_on_report(struct pipeline *pipeline, struct executor *executor,
                       const struct msg_waiting *waiting, struct error *err);
