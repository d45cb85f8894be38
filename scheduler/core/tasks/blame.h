/*
 * Decides what becomes of a task whose attempt has gone wrong, and is to pay for that: it spends a
 * retry, or fails. The ranks of a group spend their retries together.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

struct attempt;
struct scheduler;

/* For an attempt that its worker still has. It is revoked. */
void blame_running(struct scheduler *scheduler, struct attempt *attempt, const struct error *cause);

/*
 * For an attempt that has ended, which is freed. `detail` is for the client. `is_final` says that a
 * retry would not help.
 */
void blame_ended(struct scheduler *scheduler, struct attempt *attempt, const struct error *cause,
                 struct span detail, bool is_final);
