/*
 * Parses YAML or JSON into the tree of yaml_tree.h. Aliases and merge keys are resolved, and the
 * limits below apply to the expanded result. So a reader may safely walk the whole tree, even by
 * recursion, whatever the file held.
 */
#pragma once

#include "common/base/error.h"
#include "common/config/yaml_tree.h"

enum {
    YAML_MAX_DEPTH = 64, /* of nested lists and maps */
    YAML_MAX_NODES = 8000000,
    YAML_MAX_TEXT = 256 << 20, /* bytes, in all scalars together */
};

/*
 * Parses `text`, which the tree does not refer to afterwards. `path` is used only in errors; it may
 * be NULL, and must outlive the document. On success the caller must call yaml_destroy().
 */
bool yaml_parse(struct yaml *yaml, const char *path, struct span text, struct error *err);

/* Like yaml_parse(), but reads the file at `path`. Fails if it has more than `limit` bytes. */
bool yaml_read(struct yaml *yaml, const char *path, size_t limit, struct error *err);

/* Frees every node. The name is not yaml_free(), because libyaml exports and calls that symbol. */
void yaml_destroy(struct yaml *yaml);
