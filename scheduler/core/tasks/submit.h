/* Adds tasks to the graph. A new task may fail at once, but none of these calls frees it. */
#pragma once

#include "proto/codec/message.h"

struct client;
struct function;
struct scheduler;
struct task;
struct task_class;

/* Handles a `submit` message. */
bool submit_task(struct scheduler *scheduler, struct client *client,
                 const struct msg_submit *submit, struct error *err);

/* Fails if the numbers in a `submit` message are past the protocol's limits. */
bool submit_check_limits(const struct msg_submit *submit, struct error *err);

/* Returns the task's class, with a reference for the caller, or NULL if its needs are not valid. */
struct task_class *submit_find_class(const struct scheduler *scheduler, struct client *client,
                                     struct function *function, const struct msg_submit *submit,
                                     struct error *err);

/*
 * Adds a task whose function and inputs are known to exist, and queues it if it can run. It takes
 * over the caller's reference to `task_class`.
 */
struct task *submit_checked_task(struct scheduler *scheduler, struct client *client,
                                 struct task_class *task_class, const struct msg_submit *submit);

/*
 * Makes an open task a consumer of each buffer that its edges name, and counts which are missing.
 * The task fails if one of them has failed.
 */
void submit_connect_inputs(struct scheduler *scheduler, struct task *task);
