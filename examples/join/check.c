/*
 * The check needs no hash table, because partner_of() says which left row each right row matches.
 */
#include "check.h"

#include "../common/must.h"
#include "tables.h"

#include <inttypes.h>

/* Exits unless this is a true match, and a new one. `is_matched` has a flag for each right row. */
static void check_match(struct match match, uint32_t row_count, bool *is_matched)
{
    uint64_t left = (uint64_t)match.payloads[LEFT], right = (uint64_t)match.payloads[RIGHT];
    bool rows_exist = left < row_count && right < row_count;
    if (!rows_exist || partner_of(right, row_count) != left || match.key != key_number(left))
        errx(EXIT_FAILURE, "rows %" PRIu64 " and %" PRIu64 " do not match", left, right);
    if (is_matched[right])
        errx(EXIT_FAILURE, "right row %" PRIu64 " is matched twice", right);
    is_matched[right] = true;
}

size_t check_join(treadle_client *client, treadle_future *const *results, size_t result_count,
                  uint32_t row_count)
{
    bool *is_matched = must_allocate(row_count, sizeof *is_matched);
    size_t found = 0, expected = 0;
    for (size_t r = 0; r < result_count; r++) {
        treadle_info info = TREADLE_INFO();
        must(treadle_describe(client, results[r], &info, TREADLE_FOREVER));
        struct match *matches = must_allocate(info.size, 1);
        must(treadle_get(client, results[r], matches, info.size, TREADLE_FOREVER));
        size_t match_count = info.size / sizeof *matches;
        for (size_t i = 0; i < match_count; i++)
            check_match(matches[i], row_count, is_matched);
        found += match_count;
        free(matches);
    }
    free(is_matched);

    for (uint32_t right = 0; right < row_count; right++)
        if (partner_of(right, row_count) < row_count)
            expected++;
    if (found != expected)
        errx(EXIT_FAILURE, "there are %zu matches, not %zu", found, expected);
    return found;
}
