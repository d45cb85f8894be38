/* Checks and converts the values of a job file, with errors that point at them. */
#include "client/jobs/parse/reader.h"

#include "client/jobs/parse/scalar.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "proto/messages/limits.h"

#include <inttypes.h>

bool reader_expect(const struct reader *reader, const struct yaml_node *node, enum yaml_kind kind)
{
    return yaml_expect(reader->yaml, node, kind, reader->err);
}

bool reader_expect_text(const struct reader *reader, const struct yaml_node *node)
{
    return node->kind == YAML_NULL || reader_expect(reader, node, YAML_SCALAR);
}

bool reader_check_name(const struct reader *reader, const struct yaml_node *node, size_t limit)
{
    size_t length = strlen(node->text);
    if (length == 0 || length > limit)
        return reader_fail(reader, node, "this name has %zu bytes; it may have 1 to %zu", length,
                           limit);
    if (scalar_has_control_character(node->text))
        return reader_fail(reader, node, "a name cannot have a line break or a control character");
    return true;
}

/* ---- Single values ---- */

bool reader_count(const struct reader *reader, const struct yaml_node *node, uint64_t minimum,
                  uint64_t maximum, uint64_t *value)
{
    if (!node)
        return true;
    if (!reader_expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_count(node->text, value, reader->err))
        return reader_fail_within(reader, node);
    if (*value < minimum || *value > maximum)
        return reader_fail(reader, node, "%" PRIu64 " is not from %" PRIu64 " to %" PRIu64, *value,
                           minimum, maximum);
    return true;
}

bool reader_size(const struct reader *reader, const struct yaml_node *node, uint64_t *value)
{
    if (!node)
        return true;
    if (!reader_expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_bytes(node->text, value, reader->err))
        return reader_fail_within(reader, node);
    if (*value > ALLOCATION_LIMIT)
        return reader_fail(reader, node, "no worker can hold %s", format_size(*value).text);
    return true;
}

bool reader_duration(const struct reader *reader, const struct yaml_node *node, uint64_t *value)
{
    if (!node)
        return true;
    if (!reader_expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_duration(node->text, value, reader->err))
        return reader_fail_within(reader, node);
    return true;
}

bool reader_priority(const struct reader *reader, const struct yaml_node *node, int32_t *value)
{
    if (node && !scalar_parse_priority(node->text, value))
        return reader_fail(reader, node, "'priority' " PRIORITY_RULE);
    return true;
}

bool reader_flag(const struct reader *reader, const struct yaml_node *node, bool *value)
{
    if (!node)
        return true;
    if (!reader_expect(reader, node, YAML_SCALAR))
        return false;
    if (!parse_boolean(node->text, value, reader->err))
        return reader_fail_within(reader, node);
    return true;
}

/* ---- Lists and maps ---- */

struct node_list reader_items(const struct yaml_node *const *node)
{
    if (!*node)
        return (struct node_list){node, 0};
    if ((*node)->kind != YAML_LIST)
        return (struct node_list){node, 1};
    return (struct node_list){(*node)->list.items, (*node)->list.count};
}

/* As in Compose files, such a key is only there to hold YAML anchors. */
static bool is_extension_key(const char *key)
{
    return starts_with(key, "x-");
}

bool reader_keys(const struct reader *reader, const struct yaml_node *map, const char *const *names,
                 size_t count, const struct yaml_node **values)
{
    if (!reader_expect(reader, map, YAML_MAP))
        return false;
    vec_each(pair, &map->map) {
        if (is_extension_key(pair->key->text))
            continue;
        size_t i = 0;
        while (i < count && !word_equal(pair->key->text, names[i]))
            i++;
        if (i == count)
            return fail_unknown_key(reader->yaml, pair->key, names, count, reader->err);
        if (values[i]) /* under another spelling, such as for_each and for-each */
            return reader_fail(reader, pair->key, "'%s' is given twice", names[i]);
        values[i] = pair->value;
    }
    return true;
}
