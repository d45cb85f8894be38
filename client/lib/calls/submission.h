/*
 * One call that submits tasks. The lock is held throughout, which lets an invalid task take the
 * call's earlier tasks back before any has been sent.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/vec.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

struct submission {
    treadle_client *client;
    treadle_future **outputs; /* the caller's array */
    size_t output_count;      /* of the futures that have been stored there so far */
    size_t outbox_size;       /* before the call's first message */

    /* What has been made of the present task */
    VEC(uint64_t) input_ids;
    VEC(const char *) arg_names;
    struct bytes args, needs;
};

/* Takes the lock, and waits for room. Call submission_end() even if this fails. */
bool submission_begin(struct submission *submission, treadle_client *client,
                      treadle_future **outputs, struct error *err);

/* Sends all that has been added or, unless `is_ok`, takes it all back. Returns `is_ok`. */
bool submission_end(struct submission *submission, bool is_ok);

/* Checks a task that the program has given, copies it to `task`, and makes it the present one. */
bool submission_read_task(struct submission *submission, const void *given, treadle_task *task,
                          struct error *err);

/*
 * Adds a `submit` of the present task, with new ids. `message` has the fields about actors and
 * groups, and gets the others. Rank 0 of a group leaves its id in `group`, for the next.
 */
bool submission_add_task(struct submission *submission, const treadle_task *task,
                         struct msg_submit *message, struct error *err);

/* Stores futures for `count` ids in the caller's array. */
bool submission_add_outputs(struct submission *submission, uint64_t first_id, size_t count,
                            struct error *err);
