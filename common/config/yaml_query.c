/* Looking things up in a tree, and saying what is wrong with it. */
#include "common/config/yaml.h"
#include "common/text/spelling.h"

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

void yaml_set_unknown_key(const struct yaml *yaml, const struct yaml_node *key,
                          const char *const *names, size_t count, struct error *err)
{
    error_set(err, TREADLE_INVALID, "unknown key '%.64s'; the nearest valid one is '%s'", key->text,
              nearest_name(key->text, names, count));
    yaml_locate(yaml, key, err);
}
