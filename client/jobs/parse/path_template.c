/*
 * Expands a path piece by piece. A piece is plain text or one variable, and a variable's value is
 * not expanded again.
 */
#include "client/jobs/parse/path_template.h"

#include "client/jobs/parse/scalar.h"
#include "common/base/must.h"
#include "common/text/spelling.h"

#include <limits.h>

struct expansion {
    const struct reader *reader;
    const struct job_task *task;
    const struct sweep *sweep;
    const struct yaml_node *node;
    const char *cursor; /* in the node's text */
};

/* ---- Variables ---- */

/* `env` may be NULL. */
static const char *value_in_env(const struct yaml_node *env, const char *name)
{
    const struct yaml_node *value = env ? yaml_get(env, name) : NULL;
    return value ? value->text : NULL;
}

static const char *find_value(const struct expansion *expansion, const char *name)
{
    const char *value = sweep_value(expansion->sweep, name);
    if (!value)
        value = value_in_env(expansion->task->values[KEY_ENV], name);
    if (!value)
        value = value_in_env(expansion->task->default_env, name);
    if (!value)
        value = getenv(name);
    return value;
}

static const char *nearest_variable_name(const struct sweep *sweep, const char *wanted)
{
    VEC(const char *) names = {0};
    vec_each(variable, &sweep->variables)
        must(vec_push(&names, variable->name));
    const char *nearest = nearest_name(wanted, names.items, names.count);
    vec_free(&names);
    return nearest;
}

static bool look_up_variable(const struct expansion *expansion, const char *name,
                             struct span *piece)
{
    const char *value = find_value(expansion, name);
    if (!value && expansion->sweep->variables.count == 0)
        return reader_fail(expansion->reader, expansion->node,
                           "$%.64s is neither in 'for_each' nor in your environment", name);
    if (!value)
        return reader_fail(
            expansion->reader, expansion->node,
            "$%.64s is neither in 'for_each' nor in your environment; the nearest is ${%.64s}",
            name, nearest_variable_name(expansion->sweep, name));
    *piece = (struct span){value, strlen(value)};
    return true;
}

/* Moves past the $name or ${name} at the cursor, and stores its value. */
static bool expand_variable(struct expansion *expansion, struct span *piece)
{
    bool is_braced = starts_with(expansion->cursor, "${");
    const char *start = expansion->cursor + strlen(is_braced ? "${" : "$");
    const char *end = start + scalar_identifier_length(start);
    if (end == start || (is_braced && *end != '}'))
        return reader_fail(expansion->reader, expansion->node,
                           "a '$' in a path must start $name or ${name}; '$$' is a '$'");
    expansion->cursor = is_braced ? end + 1 : end;

    char *name = must_format("%.*s", (int)(end - start), start);
    bool ok = look_up_variable(expansion, name, piece);
    free(name);
    return ok;
}

/* ---- The path ---- */

/* Moves past one piece, and stores the text that it stands for. */
static bool expand_piece(struct expansion *expansion, struct span *piece)
{
    const char *start = expansion->cursor;
    if (start == expansion->node->text && starts_with(start, "~/")) {
        expansion->cursor += strlen("~");
        return look_up_variable(expansion, "HOME", piece);
    }
    if (starts_with(start, "$$")) {
        expansion->cursor += strlen("$$");
        *piece = (struct span){start, 1};
        return true;
    }
    if (*start == '$')
        return expand_variable(expansion, piece);

    *piece = (struct span){start, strcspn(start, "$")};
    expansion->cursor += piece->size;
    return true;
}

static bool expand_into(struct expansion *expansion, char path[PATH_MAX])
{
    const struct yaml_node *node = expansion->node;
    size_t length = 0;
    while (*expansion->cursor) {
        struct span piece;
        if (!expand_piece(expansion, &piece))
            return false;
        bool is_template_too_long = expansion->cursor - node->text >= PATH_MAX;
        if (length + piece.size >= PATH_MAX || is_template_too_long)
            return reader_fail(expansion->reader, node, "this path has more than %d bytes",
                               PATH_MAX - 1);
        memcpy(path + length, piece.data, piece.size);
        length += piece.size;
    }
    path[length] = '\0';

    if (length == 0 || path[length - 1] == '/')
        return reader_fail(expansion->reader, node, "'%.255s' is not the name of a file", path);
    return true;
}

char *path_template_expand(const struct reader *reader, const struct job_task *task,
                           const struct sweep *sweep, const struct yaml_node *node)
{
    if (!reader_expect(reader, node, YAML_SCALAR))
        return NULL;
    struct expansion expansion = {
        .reader = reader,
        .task = task,
        .sweep = sweep,
        .node = node,
        .cursor = node->text,
    };
    char path[PATH_MAX];
    return expand_into(&expansion, path) ? must_copy_text(path) : NULL;
}
