/* Reads a job, from a file or from a command line. */
#include "client/jobs/reader.h"
#include "common/os/file.h"
#include "common/text/units.h"

#include <sys/stat.h>
#include <unistd.h>

#define JOB_FILE_LIMIT (128 * MIB)

/* ---- From a tree ---- */

static bool capture_context(struct reader *reader)
{
    reader->folder = getcwd(NULL, 0);
    if (!reader->folder)
        return fail_errno(reader->err, "cannot find the current folder");
    size_t count = 0;
    while (environ && environ[count])
        count++;
    mode_t mask = umask(077); /* it can be read only by setting it */
    umask(mask);
    must(ENCODE(&reader->job->context, context, .folder = reader->folder,
                .environment = {(const char *const *)environ, count}, .umask = mask));
    return true;
}

static bool plan_task(struct reader *reader, struct task *task)
{
    struct sweep sweep;
    bool ok = sweep_read(reader, task, &sweep);
    task->step_count = sweep.count;
    ok = ok && (task->kind == KEY_RUN ? plan_command : plan_call)(reader, task, &sweep);
    vec_free(&sweep.axes);
    return ok;
}

static bool read_root(struct reader *reader, const char *default_name)
{
    static const char *const keys[] = {"name", "defaults", "tasks"};
    const struct yaml_node *root = reader->yaml->root, *values[COUNT_OF(keys)] = {0};
    if (root->kind == YAML_MAP && !read_keys(reader, root, keys, COUNT_OF(keys), values))
        return false;
    const struct yaml_node *name = values[0], *defaults = values[1], *tasks = values[2];
    if (!tasks)
        return fail_at(reader, root, "a job file needs 'tasks:', with a list of them under it");

    bool is_named = name && name->kind != YAML_NULL;
    if (is_named && !(expect(reader, name, YAML_SCALAR) &&
                      check_name(reader, name, name->text, STEP_NAME_LIMIT)))
        return false;
    reader->job->name = name_from(is_named ? name->text : default_name, STEP_NAME_LIMIT);
    return read_tasks(reader, tasks, defaults);
}

static struct job *job_from_tree(const struct yaml *yaml, const char *default_name,
                                 struct error *err)
{
    struct reader reader = {yaml, NEW(struct job), err};
    bool ok = capture_context(&reader) && read_root(&reader, default_name) &&
              visit_in_order(&reader, plan_task);
    free(reader.folder);
    free_tasks(&reader);
    index_free(&reader.task_names);
    index_free(&reader.written_files);
    index_free(&reader.read_files);
    vec_each(outputs, &reader.loads)
        vec_free(outputs);
    vec_free(&reader.loads);
    index_free(&reader.functions);
    index_free(&reader.codes);
    if (ok)
        return reader.job;
    job_destroy(reader.job);
    return NULL;
}

/* ---- From a file ---- */

struct job *job_parse(const char *path, struct span text, struct error *err)
{
    struct yaml yaml;
    if (!yaml_parse(&yaml, path, text, err))
        return NULL;
    const char *base = basename(path), *extension = strrchr(base, '.');
    char *stem = name_from(base, extension ? (size_t)(extension - base) : STEP_NAME_LIMIT);
    struct job *job = job_from_tree(&yaml, stem, err);
    free(stem);
    yaml_destroy(&yaml);
    return job;
}

struct job *job_read_file(const char *path, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct bytes text = {0};
    path = is_stdin ? "stdin" : path;
    bool ok = is_stdin ? file_read_all(STDIN_FILENO, path, JOB_FILE_LIMIT, &text, err)
                       : file_read(path, JOB_FILE_LIMIT, &text, err);
    struct job *job = ok ? job_parse(path, bytes_span(&text), err) : NULL;
    bytes_free(&text);
    return job;
}

/* ---- From a command line, by way of the tree that a file would give ---- */

struct made_tree {
    VEC(struct yaml_node *) nodes;
    VEC(struct yaml) parsed;
};

static struct yaml_node *make_node(struct made_tree *tree, enum yaml_kind kind, const char *text)
{
    struct yaml_node *node = NEW(struct yaml_node);
    *node = (struct yaml_node){.kind = kind, .text = text};
    must(vec_push(&tree->nodes, node));
    return node;
}

static void add_pair(struct made_tree *tree, struct yaml_node *map, const char *key,
                     const struct yaml_node *value)
{
    struct yaml_pair pair = {make_node(tree, YAML_SCALAR, key), value};
    must(vec_push(&map->map, pair));
}

/* Only where a list or a map may stand is the value YAML: a path or a name is taken as it is. */
static bool is_compound(const char *key)
{
    static const char *const keys[] = {"for_each", "workers", "resources", "env"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (word_equal(key, keys[i]))
            return true;
    return false;
}

static const struct yaml_node *value_of(struct made_tree *tree, const struct job_option *option,
                                        struct error *err)
{
    struct yaml yaml;
    if (!is_compound(option->key))
        return make_node(tree, YAML_SCALAR, option->value);
    if (!yaml_parse(&yaml, option->key, (struct span){option->value, strlen(option->value)}, err))
        return NULL;
    must(vec_push(&tree->parsed, yaml));
    return yaml.root;
}

/* Adds a map's pairs to a map, and anything else to a list. */
static bool pour(struct yaml_node *whole, const char *key, const struct yaml_node *part,
                 struct error *err)
{
    if ((part->kind == YAML_MAP) != (whole->kind == YAML_MAP))
        return fail(err, TREADLE_INVALID, "'%s' is given twice, and only once as a map", key);
    if (part->kind != YAML_MAP) {
        struct nodes items = items_of(&part);
        for (size_t i = 0; i < items.count; i++)
            must(vec_push(&whole->list, items.items[i]));
        return true;
    }
    vec_each(pair, &part->map) {
        if (yaml_get(whole, pair->key->text))
            return fail(err, TREADLE_INVALID, "'%s' is given twice with '%.64s'", key,
                        pair->key->text);
        must(vec_push(&whole->map, *pair));
    }
    return true;
}

/* Lists and maps that are given for one key add up. Other values cannot. */
static bool add_option(struct made_tree *tree, struct yaml_node *task,
                       const struct job_option *option, struct error *err)
{
    const struct yaml_node *value = value_of(tree, option, err);
    if (!value)
        return false;
    vec_each(earlier, &task->map) {
        if (strcmp(earlier->key->text, option->key) != 0)
            continue;
        const struct yaml_node *first = earlier->value;
        if (!is_compound(option->key))
            return fail(err, TREADLE_INVALID, "'%s' is given twice, as '%s' and as '%s'",
                        option->key, first->text, option->value);
        struct yaml_node *whole =
            make_node(tree, first->kind == YAML_MAP ? YAML_MAP : YAML_LIST, "");
        earlier->value = whole;
        return pour(whole, option->key, first, err) && pour(whole, option->key, value, err);
    }
    add_pair(tree, task, option->key, value);
    return true;
}

static struct job *job_of_one_task(struct made_tree *tree, struct yaml_node *task,
                                   const char *program, struct error *err)
{
    char *name = name_from(basename(program), TASK_NAME_LIMIT);
    for (char *bracket; (bracket = strpbrk(name, "[]"));)
        *bracket = '_';
    if (!yaml_get(task, "name"))
        add_pair(tree, task, "name", make_node(tree, YAML_SCALAR, name));

    struct yaml_node *tasks = make_node(tree, YAML_LIST, ""), *root = make_node(tree, YAML_MAP, "");
    must(vec_push(&tasks->list, task));
    add_pair(tree, root, "tasks", tasks);
    struct job *job =
        job_from_tree(&(struct yaml){.root = root}, yaml_get(task, "name")->text, err);
    free(name);
    return job;
}

struct job *job_from_command(char *const *argv, const struct job_option *options,
                             size_t option_count, struct error *err)
{
    struct made_tree tree = {0};
    struct yaml_node *task = make_node(&tree, YAML_MAP, ""), *run = make_node(&tree, YAML_LIST, "");
    add_pair(&tree, task, "run", run);
    for (char *const *word = argv; *word; word++)
        must(vec_push(&run->list, make_node(&tree, YAML_SCALAR, *word)));
    bool ok = true;
    for (size_t i = 0; ok && i < option_count; i++)
        ok = add_option(&tree, task, &options[i], err);
    struct job *job = ok ? job_of_one_task(&tree, task, *argv ? *argv : "", err) : NULL;

    vec_each(yaml, &tree.parsed)
        yaml_destroy(yaml);
    vec_each(node, &tree.nodes) {
        vec_free(&(*node)->list);
        vec_free(&(*node)->map);
        free(*node);
    }
    vec_free(&tree.parsed);
    vec_free(&tree.nodes);
    return job;
}

void job_destroy(struct job *job)
{
    if (!job)
        return;
    vec_each(code, &job->codes)
        span_free(*code);
    vec_each(function, &job->functions) {
        free((char *)function->message.name);
        free((char *)function->message.import_path);
        free_texts(
            &(text_list){(const char **)function->parameters.items, function->parameters.count, 0});
    }
    vec_each(stage, &job->stages) {
        free((char *)stage->message.name);
        free((uint64_t *)stage->message.after.items);
        span_free(stage->message.args);
        span_free(stage->message.needs);
    }
    vec_free(&job->codes);
    vec_free(&job->functions);
    vec_free(&job->stages);
    bytes_free(&job->context);
    bytes_free(&job->steps);
    free(job->name);
    free(job);
}
