/* The paths of `stdout`, `stderr`, `save` and input files. Nothing here looks at the disk. */
#include "client/jobs/reader.h"
#include "common/text/spelling.h"

#include <limits.h>

/* ---- Variables ---- */

static bool is_in_env(const struct yaml_node *env, const char *name)
{
    return env && yaml_get(env, name);
}

static bool fail_unknown_variable(struct reader *reader, const struct sweep *sweep,
                                  const struct yaml_node *node, const char *name)
{
    if (sweep->axes.count == 0)
        return fail_at(reader, node, "$%.64s is neither in 'for_each' nor in your environment",
                       name);
    text_list names = {0};
    vec_each(axis, &sweep->axes)
        must(vec_push(&names, axis->name));
    const char *nearest = nearest_name(name, names.items, names.count);
    vec_free(&names);
    return fail_at(
        reader, node,
        "$%.64s is neither in 'for_each' nor in your environment; the nearest is ${%.64s}", name,
        nearest);
}

/* As the command would see it. */
static const char *look_up(struct reader *reader, const struct task *task,
                           const struct sweep *sweep, const struct yaml_node *node,
                           const char *name)
{
    const char *value = sweep_value(sweep, name);
    if (value)
        return value;
    if (is_in_env(task->values[KEY_ENV], name))
        return yaml_get(task->values[KEY_ENV], name)->text;
    if (is_in_env(reader->defaults[KEY_ENV], name))
        return yaml_get(reader->defaults[KEY_ENV], name)->text;
    value = getenv(name);
    if (!value)
        (void)fail_unknown_variable(reader, sweep, node, name);
    return value;
}

/* Moves past the $name or ${name} at `*text`, and gives a copy of the name; or else NULL. */
static char *scan_variable(const char **text)
{
    bool is_braced = (*text)[1] == '{';
    const char *name = *text + 1 + is_braced;
    size_t length = identifier_length(name);
    if (length == 0 || (is_braced && name[length] != '}'))
        return NULL;
    *text = name + length + is_braced;
    return must_format("%.*s", (int)length, name);
}

/* Moves past one piece of the path, and gives what it stands for. After a failure, that is NULL. */
static struct span next_piece(struct reader *reader, const struct task *task,
                              const struct sweep *sweep, const struct yaml_node *node,
                              const char **text)
{
    const char *start = *text;
    char *name;
    if (start == node->text && strncmp(start, "~/", 2) == 0) {
        name = must_copy_text("HOME");
        *text += 1;
    } else if (strncmp(start, "$$", 2) == 0) {
        *text += 2;
        return (struct span){start, 1};
    } else if (*start != '$') {
        *text += strcspn(start, "$");
        return (struct span){start, *text - start};
    } else if (!(name = scan_variable(text))) {
        (void)fail_at(reader, node, "a '$' in a path must start $name or ${name}; '$$' is a '$'");
        return (struct span){0};
    }
    const char *value = look_up(reader, task, sweep, node, name);
    free(name);
    return (struct span){value, value ? strlen(value) : 0};
}

char *path_expand(struct reader *reader, const struct task *task, const struct sweep *sweep,
                  const struct yaml_node *node)
{
    if (!expect(reader, node, YAML_SCALAR))
        return NULL;
    char path[PATH_MAX];
    size_t size = 0;
    for (const char *text = node->text; *text;) {
        struct span piece = next_piece(reader, task, sweep, node, &text);
        if (!piece.data)
            return NULL;
        if (size + piece.size >= sizeof path || text - node->text >= PATH_MAX) {
            (void)fail_at(reader, node, "this path has more than %d bytes", PATH_MAX - 1);
            return NULL;
        }
        memcpy(path + size, piece.data, piece.size);
        size += piece.size;
    }
    path[size] = '\0';
    if (size > 0 && path[size - 1] != '/')
        return must_copy_text(path);
    (void)fail_at(reader, node, "'%.255s' is not the name of a file", path);
    return NULL;
}

/* ---- Who writes what ---- */

/* From the root, with no ".", ".." or doubled slash. The caller frees it. */
static char *normalize(const struct reader *reader, const char *path)
{
    char *whole = must_format("%s/%s", *path == '/' ? "" : reader->folder, path);
    char *end = whole;
    for (const char *part = whole; *part;) {
        size_t length = 1 + strcspn(part + 1, "/"); /* with its slash */
        if (length == 3 && strncmp(part, "/..", 3) == 0)
            end = end > whole ? memrchr(whole, '/', end - whole) : whole;
        else if (length > 2 || (length == 2 && part[1] != '.'))
            end = (char *)memmove(end, part, length) + length;
        part += length;
    }
    *end = '\0';
    return whole;
}

void path_note_load(struct reader *reader, const char *path, uint64_t output)
{
    char *whole = normalize(reader, path);
    uint64_t position = reader->loads.count;
    if (index_add(&reader->read_files, whole, &position))
        must(vec_push(&reader->loads, (number_list){0}));
    must(vec_push(&reader->loads.items[position], output));
    free(whole);
}

struct numbers path_loads(const struct reader *reader, const char *path)
{
    char *whole = normalize(reader, path);
    uint64_t position;
    bool is_read =
        strcmp(whole, "/dev/null") != 0 && index_find(&reader->read_files, whole, &position);
    free(whole);
    const number_list *outputs = is_read ? &reader->loads.items[position] : &(number_list){0};
    return (struct numbers){outputs->items, outputs->count};
}

bool path_equal(const struct reader *reader, const char *a, const char *b)
{
    char *first = normalize(reader, a), *second = normalize(reader, b);
    bool is_equal = strcmp(first, second) == 0;
    free(first);
    free(second);
    return is_equal;
}

bool path_claim(struct reader *reader, const struct task *task, const struct yaml_node *node,
                const char *path)
{
    char *whole = normalize(reader, path);
    uint64_t writer = task - reader->tasks.items;
    bool is_free =
        strcmp(whole, "/dev/null") == 0 || index_add(&reader->written_files, whole, &writer);
    free(whole);
    if (is_free)
        return true;
    const struct task *rival = &reader->tasks.items[writer];
    if (rival != task)
        return fail_at(reader, node, "'%s' and '%s', on line %u, would both write %.255s",
                       task->name, rival->name, rival->node->line, path);
    return fail_at(reader, node, "'%s' would write %.255s more than once%s", task->name, path,
                   task->values[KEY_FOR_EACH]
                       ? "; put each variable of 'for_each' in the path, as ${name}"
                       : "");
}
