#include "worker/shell/shell.h"

static void keep_only_the_end(struct tail *tail)
{
    size_t excess = tail->text.size - min_u64(tail->text.size, LOG_LIMIT);
    bytes_consume(&tail->text, excess);
    tail->skipped += excess;
}

void tail_add(struct tail *tail, struct span text)
{
    if (tail->text.size > 4 * (size_t)LOG_LIMIT)
        keep_only_the_end(tail);
    must(bytes_append(&tail->text, text.data, text.size));
}

void tail_report(struct tail *tail, uint64_t launch, struct bytes *reports)
{
    keep_only_the_end(tail);
    if (tail->text.size > 0)
        must(ENCODE(reports, printed, .attempt = launch, .text = bytes_span(&tail->text),
                    .skipped = tail->skipped));
    tail->text.size = tail->skipped = 0;
}
