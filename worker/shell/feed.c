#include "worker/shell/feed.h"

#include "common/base/must.h"

void feed_open(struct feed *feed, uint64_t launch)
{
    *feed = (struct feed){.is_open = true, .launch = launch};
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
    if (feed->is_open)
        must(ENCODE(&feed->pieces, piece, .attempt = feed->launch, .number = ++feed->last_added,
                    .stream = stream, .text = text));
}

void feed_seal(struct feed *feed)
{
    if (feed->is_open)
        must(ENCODE(&feed->pieces, piece, .attempt = feed->launch, .number = ++feed->last_added,
                    .is_last = true));
}

void feed_report(struct feed *feed, struct bytes *reports)
{
    if (feed->sent < feed->pieces.size)
        must(bytes_append(reports, feed->pieces.data + feed->sent, feed->pieces.size - feed->sent));
    feed->sent = feed->pieces.size;
}

/* The follower passes over a piece that comes after a gap, so only the oldest can be confirmed. */
static void confirm(struct feed *feed, uint64_t number)
{
    if (number != feed->last_confirmed + 1 || feed_is_empty(feed))
        return;
    size_t size = message_extent(bytes_span(&feed->pieces));
    bytes_consume(&feed->pieces, size);
    feed->sent -= min_u64(feed->sent, size);
    feed->last_confirmed++;
}

void feed_obey(struct feed *feed, const struct message *message)
{
    if (message->type == MSG_repeat_pieces)
        feed->sent = 0;
    else if (message->type == MSG_unfollowed && message->unfollowed.attempt == feed->launch)
        feed_close(feed);
    else if (message->type == MSG_piece_taken && message->piece_taken.attempt == feed->launch)
        confirm(feed, message->piece_taken.number);
}
