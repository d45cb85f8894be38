/* An actor's life on the worker, from the end of its constructor to the exit of its executor. */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

struct actor;
struct attempt;
struct executor;
struct pipeline;

/* Gives the executor to the actor that a life has just constructed there. */
void actors_on_constructed(struct pipeline *pipeline, struct attempt *life,
                           struct executor *executor);

/* Lines up a new call, or returns it to the scheduler if its actor has gone. */
void actors_accept_call(struct pipeline *pipeline, struct attempt *call);

/* Handles the scheduler's `recall_calls`. */
void actors_recall_calls(struct pipeline *pipeline, uint64_t life);

/*
 * Ends an actor whose life has been revoked. The life is reported once the executor is rid of it.
 */
void actors_stop(struct pipeline *pipeline, struct actor *actor);

/* ---- Calls that go on in the background ---- */

/* Sets aside a call whose launch has ended with OUTCOME_SUSPENDED. */
void actors_suspend_call(struct pipeline *pipeline, struct attempt *call);

/* Handles an executor's `resumable`. */
bool actors_on_resumable(struct pipeline *pipeline, const struct executor *executor,
                         const struct msg_resumable *resumable, struct error *err);

/* Launches what the actor has room for, after one of its launches has ended. */
void actors_on_launch_ended(struct pipeline *pipeline, struct actor *actor);

/* ---- The end ---- */

/*
 * Ends a call whose executor has exited. It fails with `cause` if it had started, and otherwise
 * goes back to the scheduler.
 */
void actors_end_orphan(struct pipeline *pipeline, struct attempt *call, const struct error *cause);

/* Ends the other calls of an actor whose executor has exited, and then its life, and frees it. */
void actors_on_executor_exited(struct pipeline *pipeline, struct actor *actor,
                               const struct error *cause);
