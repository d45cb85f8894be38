/*
 * A YAML or JSON file as a read-only tree. Aliases and merge keys are resolved, and the limits hold
 * for the result, so a reader may walk all of it. Errors read "file:line:column: cause".
 */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

enum {
    YAML_MAX_DEPTH = 64,
    YAML_MAX_NODES = 8000000,
    YAML_MAX_TEXT = 256 << 20, /* bytes, in all scalars together */
};

enum yaml_kind {
    YAML_NULL, /* nothing, `~` or `null` */
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAP,
};

struct yaml_pair {
    const struct yaml_node *key, *value; /* keys have text, and no two in a map have the same */
};

struct yaml_node {
    enum yaml_kind kind;
    uint32_t line, column; /* from 1 */
    bool is_quoted;        /* or a block, or tagged !!str: it is text, whatever it looks like */
    bool is_literal;       /* a `|` block, whose lines are the file's from the next one on */
    const char *text;      /* UTF-8, spelled as typed; "" for a list or a map */
    VEC(const struct yaml_node *) list;
    VEC(struct yaml_pair) map; /* in the file's order, with merged keys last */
};

struct yaml {
    const char *path;             /* borrowed, for messages; NULL if they are to name no place */
    const struct yaml_node *root; /* YAML_NULL in an empty file */
    struct yaml_storage *storage;
};

/* On success the caller ends with yaml_destroy(). A file of more than `limit` bytes is refused. */
bool yaml_read(struct yaml *yaml, const char *path, size_t limit, struct error *err);
bool yaml_parse(struct yaml *yaml, const char *path, struct span text, struct error *err);

/* Not "yaml_free", which libyaml exports and calls. */
void yaml_destroy(struct yaml *yaml);

/* ---- For readers of the tree ---- */

/* The value under exactly `key`, or NULL. */
const struct yaml_node *yaml_get(const struct yaml_node *map, const char *key);

/* Fails unless `node` is of that kind. Nothing counts as an empty list or map. */
bool yaml_expect(const struct yaml *yaml, const struct yaml_node *node, enum yaml_kind kind,
                 struct error *err);

/* Sets "unknown key", with the nearest of the valid `names`. */
void yaml_set_unknown_key(const struct yaml *yaml, const struct yaml_node *key,
                          const char *const *names, size_t count, struct error *err);

/* Puts the node's "file:line:column: " before the message. */
void yaml_locate(const struct yaml *yaml, const struct yaml_node *node, struct error *err);

/* As expressions that are false, like fail() and fail_within(). */
#define fail_within_node(yaml, node, err) (yaml_locate(yaml, node, err), always_false())
#define fail_at_node(yaml, node, err, ...) \
    (error_set(err, TREADLE_INVALID, __VA_ARGS__), fail_within_node(yaml, node, err))
#define fail_unknown_key(...) (yaml_set_unknown_key(__VA_ARGS__), always_false())
