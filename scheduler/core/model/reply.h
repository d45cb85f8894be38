/*
 * Replies to clients' requests. A client treats a request as a future, so the reply is the `ready`
 * or `failed` message of a buffer that has the request's id.
 */
#pragma once

#include "scheduler/core/model/client.h"

/* Where a reply goes. It holds ids and no pointers, so it may be kept after the client has left. */
struct reply_to {
    uint64_t client, request;
};

static inline struct reply_to reply_to(const struct client *client, uint64_t request)
{
    return (struct reply_to){client->peer.id, request};
}

/* Each of these does nothing if the client has left. */
void reply_done(struct scheduler *scheduler, struct reply_to to);
void reply_value(struct scheduler *scheduler, struct reply_to to, struct span value);
void reply_text(struct scheduler *scheduler, struct reply_to to, const char *text);
void reply_error(struct scheduler *scheduler, struct reply_to to, treadle_status status,
                 const char *format, ...) PRINTF_LIKE(4);

/* Replies with encoded messages as the value, and frees `messages`. */
void reply_messages(struct scheduler *scheduler, struct reply_to to, struct bytes *messages);
