/*
 * A parsed YAML or JSON document as a read-only tree, with helpers for code that reads the tree and
 * reports mistakes in it. Errors have the form "file:line:column: cause". yaml.h makes the tree.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum yaml_kind {
    YAML_NULL, /* a missing value, `~` or `null` */
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAP,
};

/* A key is never a list or a map, and no two keys of one map have the same text. */
struct yaml_pair {
    const struct yaml_node *key, *value;
};

/* A node that is the target of aliases appears at several places in the tree. */
struct yaml_node {
    enum yaml_kind kind;
    uint32_t line, column; /* counted from 1 */
    const char *text;      /* UTF-8, with numbers spelled as typed; "" for a list or a map */

    /* The scalar is in quotes, is a block, or is tagged !!str. So it is text, even if it is "1". */
    bool is_quoted;

    /* The scalar is a `|` block, so the lines of `text` are those of the file from `line` + 1. */
    bool is_literal;

    VEC(const struct yaml_node *) list; /* empty unless this is a list */
    VEC(struct yaml_pair) map; /* empty unless this is a map; in file order, merged keys last */
};

/* A document, which owns all of its nodes. */
struct yaml {
    const char *path;             /* borrowed; if it is NULL, errors give no location */
    const struct yaml_node *root; /* of kind YAML_NULL if the document is empty */
    struct yaml_storage *storage; /* the parser's list of allocations */
};

/* Returns the value whose key is exactly `key`, or NULL if `map` has none or is not a map. */
const struct yaml_node *yaml_get(const struct yaml_node *map, const char *key);

/* Fails unless `node` is of that kind. A YAML_NULL node passes as an empty list or map. */
bool yaml_expect(const struct yaml *yaml, const struct yaml_node *node, enum yaml_kind kind,
                 struct error *err);

/* Sets an error which says that `key` is unknown, and suggests the nearest of the valid `names`. */
void yaml_set_unknown_key(const struct yaml *yaml, const struct yaml_node *key,
                          const char *const *names, size_t count, struct error *err);

/* Puts the node's "file:line:column: " in front of the error's message. */
void yaml_locate(const struct yaml *yaml, const struct yaml_node *node, struct error *err);

/* Like fail_within() and fail(), these macros fill in the error and evaluate to false. */
#define fail_within_node(yaml, node, err) (yaml_locate(yaml, node, err), always_false())
#define fail_at_node(yaml, node, err, ...) \
    (error_set(err, TREADLE_INVALID, __VA_ARGS__), fail_within_node(yaml, node, err))
#define fail_unknown_key(...) (yaml_set_unknown_key(__VA_ARGS__), always_false())
