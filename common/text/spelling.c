#include "common/text/spelling.h"

/* Letters of a word. */
enum {
    MAX_COMPARED = 64
};

/* How many letters must be dropped or added. Unlike Levenshtein's, it favours shared letters. */
static size_t edit_distance(const char *word, const char *name)
{
    size_t length = strnlen(word, MAX_COMPARED);
    size_t row[MAX_COMPARED + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t above = row[i];
            row[i] = word[i - 1] == *name ? diagonal : 1 + min_u64(above, row[i - 1]);
            diagonal = above;
        }
    }
    return row[length];
}

const char *nearest_name(const char *word, const char *const *names, size_t count)
{
    const char *nearest = "";
    double least = 2;
    for (size_t i = 0; i < count; i++) {
        /* As a share of the letters, or the shortest name would be nearest to everything. */
        size_t letters = strnlen(word, MAX_COMPARED) + strlen(names[i]);
        double distance = (double)edit_distance(word, names[i]) / (double)max_u64(letters, 1);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    return nearest;
}
