/* The list of tasks: which keys each has, and what it is called. */
#include "client/jobs/reader.h"
#include "common/text/spelling.h"

static const char *const key_names[KEY_COUNT] = {
    [KEY_RUN] = "run",
    [KEY_CALL] = "call",
    [KEY_KERNEL] = "kernel",
    [KEY_NAME] = "name",
    [KEY_FOR_EACH] = "for_each",
    [KEY_AFTER] = "after",
    [KEY_RETRIES] = "retries",
    [KEY_TIMEOUT] = "timeout",
    [KEY_RUNS_ONCE] = "runs_once",
    [KEY_PRIORITY] = "priority",
    [KEY_GPUS] = "gpus",
    [KEY_SHARE] = "share",
    [KEY_WORKERS] = "workers",
    [KEY_RESOURCES] = "resources",
    [KEY_ENV] = "env",
    [KEY_STDOUT] = "stdout",
    [KEY_STDERR] = "stderr",
    [KEY_INPUTS] = "inputs",
    [KEY_ARGS] = "args",
    [KEY_OUTPUTS] = "outputs",
    [KEY_SAVE] = "save",
    [KEY_MEMORY] = "memory",
    [KEY_LIBRARY_PATH] = "library_path",
    [KEY_ENTRY] = "entry",
    [KEY_GRID] = "grid",
    [KEY_BLOCK] = "block",
    [KEY_SHARED_MEMORY] = "shared_memory",
};

/* ---- Keys ---- */

static bool suits(enum key key, enum key kind)
{
    switch (key) {
    case KEY_ENV ... KEY_STDERR:
        return kind == KEY_RUN;
    case KEY_INPUTS ... KEY_MEMORY:
        return kind != KEY_RUN;
    case KEY_LIBRARY_PATH:
        return kind == KEY_CALL;
    case KEY_ENTRY ... KEY_SHARED_MEMORY:
        return kind == KEY_KERNEL;
    default:
        return true;
    }
}

static bool is_given(const struct yaml_node *value)
{
    return value && value->kind != YAML_NULL;
}

static bool read_kind(struct reader *reader, struct task *task)
{
    task->kind = KEY_COUNT;
    for (enum key key = KEY_RUN; key <= KEY_KERNEL; key++) {
        if (!is_given(task->values[key]))
            continue;
        if (task->kind != KEY_COUNT)
            return fail_at(reader, task->values[key], "a task cannot have both '%s' and '%s'",
                           key_names[task->kind], key_names[key]);
        task->kind = key;
    }
    return task->kind != KEY_COUNT ||
           fail_at(reader, task->node,
                   "this task has nothing to do: give it 'run', 'call' or 'kernel'");
}

static bool read_defaults(struct reader *reader, const struct yaml_node *defaults)
{
    if (!read_keys(reader, defaults, key_names, KEY_COUNT, reader->defaults))
        return false;
    for (enum key key = 0; key <= KEY_AFTER; key++)
        if (reader->defaults[key])
            return fail_at(reader, reader->defaults[key], "'%s' cannot have a default",
                           key_names[key]);
    return true;
}

/* An empty value turns a default off. */
static bool settle_keys(struct reader *reader, struct task *task)
{
    const struct yaml_node **values = task->values;
    bool has_own_share = values[KEY_GPUS] || values[KEY_SHARE]; /* the two say one thing */
    for (enum key key = 0; key < KEY_COUNT; key++) {
        bool is_overridden =
            values[key] || (has_own_share && (key == KEY_GPUS || key == KEY_SHARE));
        if (!is_overridden && suits(key, task->kind))
            values[key] = reader->defaults[key];
        if (!is_given(values[key]))
            values[key] = NULL;
        else if (!suits(key, task->kind))
            return fail_at(reader, values[key], "'%s' is not for '%s' tasks", key_names[key],
                           key_names[task->kind]);
    }
    return true;
}

/* ---- Names ---- */

static bool read_name(struct reader *reader, struct task *task)
{
    const struct yaml_node *name = task->values[KEY_NAME];
    task->name = name ? must_copy_text(name->text) : must_format("task-%zu", reader->tasks.count);
    if (name && !(expect(reader, name, YAML_SCALAR) &&
                  check_name(reader, name, name->text, TASK_NAME_LIMIT)))
        return false;
    if (name && strpbrk(name->text, "[]"))
        return fail_at(reader, name,
                       "a task's name cannot have brackets, which name a sweep's runs");

    uint64_t position = reader->tasks.count - 1;
    return index_add(&reader->task_names, task->name, &position) ||
           fail_at(reader, name ? name : task->node, "duplicate task name '%s', first on line %u",
                   task->name, reader->tasks.items[position].node->line);
}

struct task *task_named(const struct reader *reader, const char *name)
{
    uint64_t position;
    return index_find(&reader->task_names, name, &position) ? &reader->tasks.items[position] : NULL;
}

struct task *find_task(struct reader *reader, const struct yaml_node *node)
{
    if (!expect(reader, node, YAML_SCALAR))
        return NULL;
    struct task *found = task_named(reader, node->text);
    if (found)
        return found;

    text_list names = {0};
    vec_each(task, &reader->tasks)
        must(vec_push(&names, task->name));
    (void)fail_at(reader, node, "no task is named '%.255s'; the nearest name is '%s'", node->text,
                  nearest_name(node->text, names.items, names.count));
    vec_free(&names);
    return NULL;
}

/* ---- The list ---- */

bool read_tasks(struct reader *reader, const struct yaml_node *list,
                const struct yaml_node *defaults)
{
    if (!expect(reader, list, YAML_LIST) || (defaults && !read_defaults(reader, defaults)))
        return false;
    if (list->list.count == 0 || list->list.count > STEP_LIMIT)
        return fail_at(reader, list, "there are %zu tasks; a job has 1 to %d", list->list.count,
                       STEP_LIMIT);

    must(vec_reserve(&reader->tasks, list->list.count));
    vec_each(node, &list->list) {
        struct task *task = &reader->tasks.items[reader->tasks.count++];
        *task = (struct task){.node = *node};
        if (!read_keys(reader, *node, key_names, KEY_COUNT, task->values) ||
            !read_kind(reader, task) || !settle_keys(reader, task) || !read_name(reader, task))
            return false;
    }
    return true;
}

void free_tasks(struct reader *reader)
{
    vec_each(task, &reader->tasks)
        free(task->name);
    vec_free(&reader->tasks);
}
