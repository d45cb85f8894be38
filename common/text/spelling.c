/*
 * Ranks names by an edit distance that allows only insertions and deletions. Compared with the
 * Levenshtein distance, which also allows substitutions, this favours names that share more letters
 * with the word.
 */
#include "common/text/spelling.h"

#include <math.h>

enum {
    MAX_WORD_LENGTH = 64 /* the rest of a longer word is ignored */
};

/* Returns how many letters must be deleted or inserted to turn `word` into `name`. */
static size_t edit_distance(const char *word, const char *name)
{
    /* row[i] is the distance from the first i letters of `word` to the letters of `name` so far. */
    size_t row[MAX_WORD_LENGTH + 1];
    size_t length = strnlen(word, MAX_WORD_LENGTH);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;

    for (const char *letter = name; *letter; letter++) {
        size_t diagonal = row[0];
        row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t above = row[i];
            row[i] = word[i - 1] == *letter ? diagonal : 1 + min_u64(above, row[i - 1]);
            diagonal = above;
        }
    }
    return row[length];
}

const char *nearest_name(const char *word, const char *const *names, size_t count)
{
    const char *nearest = "";
    double least_distance = INFINITY;
    for (size_t i = 0; i < count; i++) {
        /* Without dividing by the length, the shortest name would be the nearest to everything. */
        size_t letters = strnlen(word, MAX_WORD_LENGTH) + strlen(names[i]);
        double distance = (double)edit_distance(word, names[i]) / (double)max_u64(letters, 1);
        if (distance < least_distance) {
            least_distance = distance;
            nearest = names[i];
        }
    }
    return nearest;
}
