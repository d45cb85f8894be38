/* Looking things up in a tree, and saying what is wrong with it. */
#include "common/yaml.h"

enum {
    MAX_COMPARED = 64
}; /* letters of a word */

void yaml_locate(const struct yaml *yaml, const struct yaml_node *node, struct error *err)
{
    if (yaml->path)
        error_add_context(err, "%s:%u:%u", yaml->path, node->line, node->column);
}

const struct yaml_node *yaml_get(const struct yaml_node *map, const char *key)
{
    for (size_t i = 0; i < map->map.count; i++)
        if (strcmp(map->map.items[i].key->text, key) == 0)
            return map->map.items[i].value;
    return NULL;
}

bool yaml_expect(const struct yaml *yaml, const struct yaml_node *node, enum yaml_kind kind,
                 struct error *err)
{
    static const char *const names[] = {
        [YAML_NULL] = "nothing",
        [YAML_SCALAR] = "a single value",
        [YAML_LIST] = "a list",
        [YAML_MAP] = "'key: value' pairs",
    };
    if (node->kind == kind || (node->kind == YAML_NULL && kind != YAML_SCALAR))
        return true;
    return fail_at_node(yaml, node, err, "expected %s, found %s", names[kind], names[node->kind]);
}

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

void yaml_set_unknown_key(const struct yaml *yaml, const struct yaml_node *key,
                          const char *const *names, size_t count, struct error *err)
{
    error_set(err, TREADLE_INVALID, "unknown key '%.64s'; the nearest valid one is '%s'", key->text,
              nearest_name(key->text, names, count));
    yaml_locate(yaml, key, err);
}
