/* Reads the list of tasks. This file names the keys, and says which kinds of task may have each. */
#include "client/jobs/parse/task_list.h"

#include "common/base/must.h"
#include "common/text/spelling.h"

/* ---- The keys ---- */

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
    [KEY_CPUS] = "cpus",
    [KEY_HOST_MEMORY] = "host_memory",
    [KEY_WORKERS] = "workers",
    [KEY_RESOURCES] = "resources",
    [KEY_ENV] = "env",
    [KEY_STDOUT] = "stdout",
    [KEY_STDERR] = "stderr",
    [KEY_NODES] = "nodes",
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

static const enum task_key kinds[] = {KEY_RUN, KEY_CALL, KEY_KERNEL};

static const enum task_key keys_without_default[] = {KEY_RUN,  KEY_CALL,     KEY_KERNEL,
                                                     KEY_NAME, KEY_FOR_EACH, KEY_AFTER};

static bool applies_to(enum task_key key, enum task_key kind)
{
    switch (key) {
    case KEY_ENV:
    case KEY_STDOUT:
    case KEY_STDERR:
    case KEY_NODES:
        return kind == KEY_RUN;
    case KEY_INPUTS:
    case KEY_ARGS:
    case KEY_OUTPUTS:
    case KEY_SAVE:
    case KEY_MEMORY:
        return kind == KEY_CALL || kind == KEY_KERNEL;
    case KEY_LIBRARY_PATH:
        return kind == KEY_CALL;
    case KEY_ENTRY:
    case KEY_GRID:
    case KEY_BLOCK:
    case KEY_SHARED_MEMORY:
        return kind == KEY_KERNEL;
    default:
        return true;
    }
}

static bool has_value(const struct yaml_node *node)
{
    return node && node->kind != YAML_NULL;
}

/* ---- Defaults ---- */

static bool read_defaults(const struct reader *reader, const struct yaml_node *map,
                          const struct yaml_node **defaults)
{
    if (!reader_keys(reader, map, key_names, KEY_COUNT, defaults))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys_without_default); i++) {
        enum task_key key = keys_without_default[i];
        if (defaults[key])
            return reader_fail(reader, defaults[key], "'%s' cannot have a default", key_names[key]);
    }
    return true;
}

/* A key that the task has with an empty value gets no default, which is how one is turned off. */
static void apply_defaults(struct job_task *task, const struct yaml_node *const *defaults)
{
    /* `gpus` and `share` both give the task's share, so either overrides the default of both. */
    bool has_own_share = task->values[KEY_GPUS] || task->values[KEY_SHARE];
    for (enum task_key key = 0; key < KEY_COUNT; key++) {
        bool is_share = key == KEY_GPUS || key == KEY_SHARE;
        bool is_overridden = is_share ? has_own_share : task->values[key] != NULL;
        if (!is_overridden && applies_to(key, task->kind))
            task->values[key] = defaults[key];
        if (!has_value(task->values[key]))
            task->values[key] = NULL;
    }
    task->default_env = defaults[KEY_ENV];
}

/* ---- One task ---- */

static bool read_kind(const struct reader *reader, struct job_task *task)
{
    bool has_kind = false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        enum task_key kind = kinds[i];
        if (!has_value(task->values[kind]))
            continue;
        if (has_kind)
            return reader_fail(reader, task->values[kind], "a task cannot have both '%s' and '%s'",
                               key_names[task->kind], key_names[kind]);
        task->kind = kind;
        has_kind = true;
    }
    if (!has_kind)
        return reader_fail(reader, task->node,
                           "this task has nothing to do: give it 'run', 'call' or 'kernel'");
    return true;
}

static bool check_keys_apply(const struct reader *reader, const struct job_task *task)
{
    if (task->kind == KEY_RUN && task->values[KEY_MEMORY])
        return reader_fail(reader, task->values[KEY_MEMORY],
                           "'memory' is not for 'run' tasks; for a command's RAM, write "
                           "'host_memory'");
    for (enum task_key key = 0; key < KEY_COUNT; key++)
        if (task->values[key] && !applies_to(key, task->kind))
            return reader_fail(reader, task->values[key], "'%s' is not for '%s' tasks",
                               key_names[key], key_names[task->kind]);
    return true;
}

static bool read_name(const struct reader *reader, struct job_task *task)
{
    const struct yaml_node *name = task->values[KEY_NAME];
    if (!name) {
        task->name = must_format("task-%zu", task->position + 1);
        return true;
    }
    if (!reader_expect(reader, name, YAML_SCALAR) ||
        !reader_check_name(reader, name, TASK_NAME_LIMIT))
        return false;
    if (strpbrk(name->text, "[]"))
        return reader_fail(reader, name,
                           "a task's name cannot have brackets, which name a sweep's runs");
    task->name = must_copy_text(name->text);
    return true;
}

static bool index_by_name(struct task_list *list, const struct reader *reader,
                          const struct job_task *task)
{
    const struct job_task *earlier = task_list_find(list, task->name);
    if (earlier) {
        const struct yaml_node *name = task->values[KEY_NAME];
        return reader_fail(reader, name ? name : task->node,
                           "duplicate task name '%s', first on line %u", task->name,
                           earlier->node->line);
    }
    text_index_add(&list->by_name, task->name, task->position);
    return true;
}

static bool add_task(struct task_list *list, const struct reader *reader,
                     const struct yaml_node *node, const struct yaml_node *const *defaults)
{
    size_t position = list->all.count;
    must(vec_push(&list->all, (struct job_task){0}));
    struct job_task *task = &list->all.items[position];
    task->node = node;
    task->position = position;

    if (!reader_keys(reader, node, key_names, KEY_COUNT, task->values) || !read_kind(reader, task))
        return false;
    apply_defaults(task, defaults);
    if (!check_keys_apply(reader, task) || !read_name(reader, task))
        return false;
    return index_by_name(list, reader, task);
}

/* ---- The list ---- */

bool task_list_read(struct task_list *list, const struct reader *reader,
                    const struct yaml_node *tasks, const struct yaml_node *defaults)
{
    if (!reader_expect(reader, tasks, YAML_LIST))
        return false;
    const struct yaml_node *default_values[KEY_COUNT] = {0};
    if (defaults && !read_defaults(reader, defaults, default_values))
        return false;
    size_t count = tasks->list.count;
    if (count == 0 || count > STEP_LIMIT)
        return reader_fail(reader, tasks, "there are %zu tasks; a job has 1 to %d", count,
                           STEP_LIMIT);

    must(vec_reserve(&list->all, count));
    vec_each(node, &tasks->list)
        if (!add_task(list, reader, *node, default_values))
            return false;
    return true;
}

void task_list_free(struct task_list *list)
{
    vec_each(task, &list->all)
        free(task->name);
    vec_free(&list->all);
    text_index_free(&list->by_name);
}

const struct job_task *task_list_find(const struct task_list *list, const char *name)
{
    uint64_t position;
    if (!text_index_find(&list->by_name, name, &position))
        return NULL;
    return &list->all.items[position];
}

static const char *nearest_task_name(const struct task_list *list, const char *wanted)
{
    VEC(const char *) names = {0};
    vec_each(task, &list->all)
        must(vec_push(&names, task->name));
    const char *nearest = nearest_name(wanted, names.items, names.count);
    vec_free(&names);
    return nearest;
}

const struct job_task *task_list_resolve(const struct task_list *list, const struct reader *reader,
                                         const struct yaml_node *name)
{
    if (!reader_expect(reader, name, YAML_SCALAR))
        return NULL;
    const struct job_task *task = task_list_find(list, name->text);
    if (!task)
        (void)reader_fail(reader, name, "no task is named '%.255s'; the nearest name is '%s'",
                          name->text, nearest_task_name(list, name->text));
    return task;
}
