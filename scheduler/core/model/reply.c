/* Sends replies, to clients that are still there. */
#include "scheduler/core/model/reply.h"

#include "scheduler/core/model/peer.h"

void reply_value(struct scheduler *scheduler, struct reply_to to, struct span value)
{
    struct client *client = client_by_id(scheduler, to.client);
    if (client)
        SEND(scheduler, &client->peer, ready, .buffer = to.request, .size = value.size,
             .value = value);
}

void reply_done(struct scheduler *scheduler, struct reply_to to)
{
    reply_value(scheduler, to, (struct span){0});
}

void reply_text(struct scheduler *scheduler, struct reply_to to, const char *text)
{
    reply_value(scheduler, to, (struct span){text, strlen(text)});
}

void reply_messages(struct scheduler *scheduler, struct reply_to to, struct bytes *messages)
{
    reply_value(scheduler, to, bytes_span(messages));
    bytes_free(messages);
}

void reply_error(struct scheduler *scheduler, struct reply_to to, treadle_status status,
                 const char *format, ...)
{
    struct client *client = client_by_id(scheduler, to.client);
    if (!client)
        return;

    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&cause, status, format, arguments);
    va_end(arguments);
    SEND(scheduler, &client->peer, failed, .buffer = to.request, .status = status,
         .message = cause.message);
}
