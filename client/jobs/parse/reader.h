/*
 * Reads typed values from the YAML tree of a job file, and reports a mistake with its file, line
 * and column. Any function that takes a reader and fails has filled in the reader's error.
 */
#pragma once

#include "common/config/yaml.h"

struct reader {
    const struct yaml *yaml;
    struct error *err;
};

/*
 * Both macros give false, and put the place of `node` in front of the error. reader_fail() first
 * sets a new message, while reader_fail_within() keeps the message that the error has.
 */
#define reader_fail(reader, node, ...) \
    fail_at_node((reader)->yaml, node, (reader)->err, __VA_ARGS__)
#define reader_fail_within(reader, node) fail_within_node((reader)->yaml, node, (reader)->err)

/* Fails unless the node is of that kind. An empty value passes as a list or a map. */
bool reader_expect(const struct reader *reader, const struct yaml_node *node, enum yaml_kind kind);

/* Fails if the node is a list or a map. An empty value passes, and stands for its own text. */
bool reader_expect_text(const struct reader *reader, const struct yaml_node *node);

/* Fails unless the node's text has 1 to `limit` bytes, and no control character. */
bool reader_check_name(const struct reader *reader, const struct yaml_node *node, size_t limit);

/* ---- Single values. Each of these succeeds, and leaves `*value` alone, if `node` is NULL. ---- */

bool reader_count(const struct reader *reader, const struct yaml_node *node, uint64_t minimum,
                  uint64_t maximum, uint64_t *value);
bool reader_size(const struct reader *reader, const struct yaml_node *node, uint64_t *value);
bool reader_duration(const struct reader *reader, const struct yaml_node *node, uint64_t *value);
bool reader_priority(const struct reader *reader, const struct yaml_node *node, int32_t *value);
bool reader_flag(const struct reader *reader, const struct yaml_node *node, bool *value);

/* ---- Lists and maps ---- */

struct node_list {
    const struct yaml_node *const *items;
    size_t count;
};

/*
 * The items of a value that may be a list. Any other value counts as a list of one, and NULL as an
 * empty list. The result may point at `*node` itself, so that pointer must outlive it.
 */
struct node_list reader_items(const struct yaml_node *const *node);

/*
 * Stores the value of each key `names[i]` of a map in `values[i]`, which must start as NULL. Fails
 * on a key that is unknown or is given twice. Keys that start with "x-" are ignored.
 */
bool reader_keys(const struct reader *reader, const struct yaml_node *map, const char *const *names,
                 size_t count, const struct yaml_node **values);
