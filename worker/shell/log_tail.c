/* The text is allowed to grow well past LOG_LIMIT, so that it is seldom moved to drop its front. */
#include "worker/shell/log_tail.h"

#include "common/base/must.h"
#include "proto/codec/message.h"

#define TRIM_THRESHOLD (4 * (size_t)LOG_LIMIT)

static void trim_to_limit(struct log_tail *tail)
{
    size_t excess = tail->text.size - min_u64(tail->text.size, LOG_LIMIT);
    bytes_consume(&tail->text, excess);
    tail->skipped += excess;
}

void log_tail_add(struct log_tail *tail, struct span text)
{
    if (tail->text.size > TRIM_THRESHOLD)
        trim_to_limit(tail);
    must(bytes_append(&tail->text, text.data, text.size));
}

void log_tail_report(struct log_tail *tail, uint64_t launch_id, struct bytes *reports)
{
    trim_to_limit(tail);
    if (!log_tail_is_empty(tail))
        must(ENCODE(reports, printed, .attempt = launch_id, .text = bytes_span(&tail->text),
                    .skipped = tail->skipped));
    tail->text.size = 0;
    tail->skipped = 0;
}

void log_tail_free(struct log_tail *tail)
{
    bytes_free(&tail->text);
    tail->skipped = 0;
}
