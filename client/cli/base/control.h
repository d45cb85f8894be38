/*
 * Control clients, which send the scheduler requests and move no buffers, and the requests that
 * several subcommands make. The requests work on an ordinary client too.
 */
#pragma once

#include "common/base/error.h"
#include "proto/codec/message.h"

#include <treadle/treadle.h>

/* A control client's name is this prefix and its process id. */
#define CONTROL_NAME_PREFIX "treadle-command-"

/*
 * How long a request waits for its answer. A scheduler that has died is noticed sooner; this limit
 * is for a scheduler that hangs.
 */
enum {
    REQUEST_TIMEOUT_MS = 60000
};

/*
 * Connects a control client, which the caller ends with treadle_disconnect(). Starting UCX would
 * take most of a command's time, so the client stays on TCP unless the settings or the scheduler
 * demand UCX. The name and the transport in `options` are ignored.
 */
bool control_connect(treadle_options options, treadle_client **client, struct error *err);

/* Returns a snapshot of the cluster, to be freed with treadle_cluster_free(); or NULL. */
treadle_cluster *control_inspect(treadle_client *client, struct error *err);

/* Asks how many buffers are published under names. */
bool control_count_names(treadle_client *client, size_t *count, struct error *err);

/* Whether a snapshot has a worker of that name. */
bool control_has_worker(const treadle_cluster *cluster, const char *name);

/*
 * Sends the request `body`, and waits for the answer. `request_id` points to the field of `body`
 * that gets the request's id. Returns a future whose value is the answer, which the caller
 * releases; or NULL. A scheduler that does not answer in time gives TREADLE_UNREACHABLE, so that
 * its fault does not look like the end of the user's --timeout.
 */
treadle_future *control_request(treadle_client *client, enum message_type type, void *body,
                                uint64_t *request_id, struct error *err);

/*
 * Like control_request(), for an answer that consists of messages. Calls `handle` with each
 * message, which is valid only during that call.
 */
bool control_query(treadle_client *client, enum message_type type, void *body, uint64_t *request_id,
                   message_handler *handle, void *context, struct error *err);

/* Sends a message that has no answer. */
bool control_send(treadle_client *client, enum message_type type, const void *body,
                  struct error *err);
