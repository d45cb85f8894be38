/*
 * The unconfirmed pieces are kept as one run of encoded messages. Sending copies from that run,
 * confirming removes from its front, and repeating only has to start the sending again from there.
 */
#include "worker/shell/feed.h"

#include "common/base/must.h"
#include "proto/codec/extent.h"

void feed_open(struct feed *feed, uint64_t launch_id)
{
    *feed = (struct feed){.is_open = true, .launch_id = launch_id};
    feed_add(feed, STREAM_STDOUT, (struct span){0});
}

void feed_close(struct feed *feed)
{
    bytes_free(&feed->pieces);
    *feed = (struct feed){0};
}

bool feed_is_full(const struct feed *feed)
{
    return feed->pieces.size >= OUTPUT_WINDOW;
}

bool feed_is_empty(const struct feed *feed)
{
    return feed->pieces.size == 0;
}

void feed_add(struct feed *feed, enum stream stream, struct span text)
{
    if (!feed->is_open)
        return;
    feed->last_added++;
    must(ENCODE(&feed->pieces, piece, .attempt = feed->launch_id, .number = feed->last_added,
                .stream = stream, .text = text));
}

void feed_finish(struct feed *feed)
{
    if (!feed->is_open)
        return;
    feed->last_added++;
    must(ENCODE(&feed->pieces, piece, .attempt = feed->launch_id, .number = feed->last_added,
                .is_last = true));
}

void feed_report(struct feed *feed, struct bytes *reports)
{
    size_t unsent_size = feed->pieces.size - feed->sent_size;
    if (unsent_size > 0)
        must(bytes_append(reports, feed->pieces.data + feed->sent_size, unsent_size));
    feed->sent_size = feed->pieces.size;
}

/* The follower discards a piece that comes after a gap, so only the oldest can be confirmed. */
static void confirm_piece(struct feed *feed, uint64_t number)
{
    if (number != feed->last_confirmed + 1 || feed_is_empty(feed))
        return;
    size_t size = message_extent(bytes_span(&feed->pieces));
    bytes_consume(&feed->pieces, size);
    feed->sent_size -= min_u64(feed->sent_size, size);
    feed->last_confirmed++;
}

void feed_handle_message(struct feed *feed, const struct message *message)
{
    switch (message->type) {
    case MSG_piece_taken:
        if (message->piece_taken.attempt == feed->launch_id)
            confirm_piece(feed, message->piece_taken.number);
        break;
    case MSG_unfollowed:
        if (message->unfollowed.attempt == feed->launch_id)
            feed_close(feed);
        break;
    case MSG_repeat_pieces:
        feed->sent_size = 0;
        break;
    default:
        break;
    }
}
