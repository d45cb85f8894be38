/* Indexes the files of a job by their normalized paths. */
#include "client/jobs/plan/file_uses.h"

#include "common/base/must.h"

void file_uses_init(struct file_uses *uses, const struct reader *reader,
                    const struct task_list *tasks, const char *folder)
{
    *uses = (struct file_uses){.reader = reader, .tasks = tasks, .folder = folder};
}

void file_uses_free(struct file_uses *uses)
{
    text_index_free(&uses->writers);
    text_index_free(&uses->read_files);
    vec_each(loads, &uses->loads)
        vec_free(&loads->outputs);
    vec_free(&uses->loads);
}

/* ---- Paths ---- */

static bool component_is(struct span component, const char *text)
{
    return span_equal(component, (struct span){text, strlen(text)});
}

/* The caller frees the result. It is built in place, since it is never longer than the input. */
static char *normalize_path(const struct file_uses *uses, const char *path)
{
    char *result = must_format("%s/%s", *path == '/' ? "" : uses->folder, path);
    char *end = result;
    const char *rest = result;
    while (*rest) {
        struct span component = {rest, 1 + strcspn(rest + 1, "/")}; /* with the slash before it */
        rest += component.size;
        if (component_is(component, "/..")) {
            if (end > result)
                end = memrchr(result, '/', end - result);
        } else if (!component_is(component, "/") && !component_is(component, "/.")) {
            memmove(end, component.data, component.size);
            end += component.size;
        }
    }
    *end = '\0';
    return result;
}

static bool is_null_device(const char *normalized)
{
    return strcmp(normalized, "/dev/null") == 0;
}

bool file_uses_is_same_file(const struct file_uses *uses, const char *left, const char *right)
{
    char *normalized_left = normalize_path(uses, left);
    char *normalized_right = normalize_path(uses, right);
    bool is_same = strcmp(normalized_left, normalized_right) == 0;
    free(normalized_left);
    free(normalized_right);
    return is_same;
}

/* ---- Writes ---- */

static bool fail_second_write(const struct file_uses *uses, const struct job_task *task,
                              const struct job_task *first_writer, const struct yaml_node *node,
                              const char *path)
{
    if (first_writer != task)
        return reader_fail(uses->reader, node, "'%s' and '%s', on line %u, would both write %.255s",
                           task->name, first_writer->name, first_writer->node->line, path);
    const char *advice = "";
    if (task->values[KEY_NODES])
        advice = "; put ${node} in the path, and each variable of 'for_each'";
    else if (task->values[KEY_FOR_EACH])
        advice = "; put each variable of 'for_each' in the path, as ${name}";
    return reader_fail(uses->reader, node, "'%s' would write %.255s more than once%s", task->name,
                       path, advice);
}

bool file_uses_add_write(struct file_uses *uses, const struct job_task *task,
                         const struct yaml_node *node, const char *path)
{
    char *normalized = normalize_path(uses, path);
    uint64_t writer;
    bool has_writer = text_index_find(&uses->writers, normalized, &writer);
    if (!has_writer && !is_null_device(normalized))
        text_index_add(&uses->writers, normalized, task->position);
    free(normalized);
    if (has_writer)
        return fail_second_write(uses, task, &uses->tasks->all.items[writer], node, path);
    return true;
}

/* ---- Loads ---- */

void file_uses_add_load(struct file_uses *uses, const char *path, uint64_t output)
{
    char *normalized = normalize_path(uses, path);
    uint64_t position;
    if (!text_index_find(&uses->read_files, normalized, &position)) {
        position = uses->loads.count;
        must(vec_push(&uses->loads, (struct file_loads){0}));
        text_index_add(&uses->read_files, normalized, position);
    }
    free(normalized);
    must(vec_push(&uses->loads.items[position].outputs, output));
}

struct numbers file_uses_overwritten_loads(const struct file_uses *uses, const char *path)
{
    char *normalized = normalize_path(uses, path);
    uint64_t position;
    bool is_loaded =
        !is_null_device(normalized) && text_index_find(&uses->read_files, normalized, &position);
    free(normalized);
    if (!is_loaded)
        return (struct numbers){0};
    const struct file_loads *loads = &uses->loads.items[position];
    return (struct numbers){loads->outputs.items, loads->outputs.count};
}
