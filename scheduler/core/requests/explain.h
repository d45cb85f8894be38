/* Says in words what a task or a step is waiting for. */
#pragma once

#include "proto/codec/message.h"

#include <stdio.h>

struct client;
struct scheduler;
struct step;
struct task;

/* Both write the rest of a sentence whose subject is the unfinished task or step. */
void explain_task(FILE *out, const struct scheduler *scheduler, const struct task *task);
void explain_step(FILE *out, const struct scheduler *scheduler, const struct step *step);

/* Handles the `explain` message. */
bool explain_on_explain(struct scheduler *scheduler, const struct client *client,
                        const struct msg_explain *request, struct error *err);
