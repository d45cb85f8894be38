/* A map is searched from its start, so a reader of a large map should loop over its pairs. */
#include "common/config/yaml_tree.h"

#include "common/text/spelling.h"

void yaml_locate(const struct yaml *yaml, const struct yaml_node *node, struct error *err)
{
    if (yaml->path)
        error_add_context(err, "%s:%u:%u", yaml->path, node->line, node->column);
}

const struct yaml_node *yaml_get(const struct yaml_node *map, const char *key)
{
    vec_each(pair, &map->map)
        if (strcmp(pair->key->text, key) == 0)
            return pair->value;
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

void yaml_set_unknown_key(const struct yaml *yaml, const struct yaml_node *key,
                          const char *const *names, size_t count, struct error *err)
{
    error_set(err, TREADLE_INVALID, "unknown key '%.64s'; the nearest valid one is '%s'", key->text,
              nearest_name(key->text, names, count));
    yaml_locate(yaml, key, err);
}
