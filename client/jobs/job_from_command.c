/*
 * Builds the YAML tree that a job file with this one task would have, and hands that to the
 * planner. So a flag means exactly what its key means in a file, and is checked in the same way.
 */
#include "client/jobs/job_from_command.h"

#include "client/jobs/parse/reader.h"
#include "client/jobs/parse/scalar.h"
#include "client/jobs/parse/task_list.h"
#include "client/jobs/plan/planner.h"
#include "common/base/must.h"
#include "common/config/yaml.h"
#include "common/text/text.h"
#include "common/text/units.h"

/* ---- Nodes ---- */

/* Owns all the nodes of the tree. */
struct node_store {
    VEC(struct yaml_node *) nodes; /* that were made here */
    VEC(struct yaml) documents;    /* that were parsed from options' values */
};

/* The node only borrows `text`. */
static struct yaml_node *make_node(struct node_store *store, enum yaml_kind kind, const char *text)
{
    struct yaml_node *node = NEW(struct yaml_node);
    *node = (struct yaml_node){.kind = kind, .text = text};
    must(vec_push(&store->nodes, node));
    return node;
}

static void add_pair(struct node_store *store, struct yaml_node *map, const char *key,
                     const struct yaml_node *value)
{
    struct yaml_pair pair = {.key = make_node(store, YAML_SCALAR, key), .value = value};
    must(vec_push(&map->map, pair));
}

static void free_nodes(struct node_store *store)
{
    vec_each(document, &store->documents)
        yaml_destroy(document);
    vec_each(node, &store->nodes) {
        vec_free(&(*node)->list);
        vec_free(&(*node)->map);
        free(*node);
    }
    vec_free(&store->documents);
    vec_free(&store->nodes);
}

/* ---- Options ---- */

static bool takes_list_or_map(const char *key)
{
    static const char *const keys[] = {"for_each", "workers", "resources", "env"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (word_equal(key, keys[i]))
            return true;
    return false;
}

/* Only a value that may be a list or a map is parsed as YAML. Any other is taken as it is. */
static const struct yaml_node *make_value(struct node_store *store, const struct job_option *option,
                                          struct error *err)
{
    if (!takes_list_or_map(option->key))
        return make_node(store, YAML_SCALAR, option->value);
    struct yaml document;
    struct span text = {option->value, strlen(option->value)};
    if (!yaml_parse(&document, option->key, text, err))
        return NULL;
    must(vec_push(&store->documents, document));
    return document.root;
}

/* Adds the pairs of a map to a map, or the items of anything else to a list. */
static bool merge_into(struct yaml_node *merged, const struct yaml_node *value, const char *key,
                       struct error *err)
{
    bool is_map = value->kind == YAML_MAP;
    if (is_map != (merged->kind == YAML_MAP))
        return fail(err, TREADLE_INVALID, "'%s' is given twice, and only once as a map", key);

    if (!is_map) {
        struct node_list items = reader_items(&value);
        for (size_t i = 0; i < items.count; i++)
            must(vec_push(&merged->list, items.items[i]));
        return true;
    }
    vec_each(pair, &value->map) {
        if (yaml_get(merged, pair->key->text))
            return fail(err, TREADLE_INVALID, "'%s' is given twice with '%.64s'", key,
                        pair->key->text);
        must(vec_push(&merged->map, *pair));
    }
    return true;
}

/* Replaces the value of `earlier` with a combination of that and `value`. */
static bool merge_repeated(struct node_store *store, struct yaml_pair *earlier,
                           const struct yaml_node *value, struct error *err)
{
    const char *key = earlier->key->text;
    const struct yaml_node *first = earlier->value;
    if (!takes_list_or_map(key))
        return fail(err, TREADLE_INVALID, "'%s' is given twice, as '%s' and as '%s'", key,
                    first->text, value->text);

    struct yaml_node *merged = make_node(store, first->kind == YAML_MAP ? YAML_MAP : YAML_LIST, "");
    earlier->value = merged;
    return merge_into(merged, first, key, err) && merge_into(merged, value, key, err);
}

static bool add_option(struct node_store *store, struct yaml_node *task,
                       const struct job_option *option, struct error *err)
{
    const struct yaml_node *value = make_value(store, option, err);
    if (!value)
        return false;
    vec_each(pair, &task->map)
        if (strcmp(pair->key->text, option->key) == 0)
            return merge_repeated(store, pair, value, err);
    add_pair(store, task, option->key, value);
    return true;
}

/* ---- The job ---- */

/* The program's file name, made valid as the name of a task. The caller frees it. */
static char *default_task_name(const char *program)
{
    char *name = scalar_to_name(basename(program), TASK_NAME_LIMIT);
    for (char *c = name; *c; c++)
        if (*c == '[' || *c == ']')
            *c = '_';
    return name;
}

static struct yaml_node *make_task(struct node_store *store, char *const *argv)
{
    struct yaml_node *run = make_node(store, YAML_LIST, "");
    for (char *const *word = argv; *word; word++)
        must(vec_push(&run->list, make_node(store, YAML_SCALAR, *word)));
    struct yaml_node *task = make_node(store, YAML_MAP, "");
    add_pair(store, task, "run", run);
    return task;
}

/* The job takes the name of its task. */
static struct job *make_job(struct node_store *store, struct yaml_node *task, const char *program,
                            struct error *err)
{
    char *default_name = default_task_name(program);
    if (!yaml_get(task, "name"))
        add_pair(store, task, "name", make_node(store, YAML_SCALAR, default_name));

    struct yaml_node *tasks = make_node(store, YAML_LIST, "");
    must(vec_push(&tasks->list, task));
    struct yaml_node *root = make_node(store, YAML_MAP, "");
    add_pair(store, root, "tasks", tasks);

    struct yaml tree = {.root = root};
    struct job *job = planner_make_job(&tree, yaml_get(task, "name")->text, err);
    free(default_name);
    return job;
}

struct job *job_from_command(char *const *argv, const struct job_option *options,
                             size_t option_count, struct error *err)
{
    struct node_store store = {0};
    struct yaml_node *task = make_task(&store, argv);
    bool ok = true;
    for (size_t i = 0; ok && i < option_count; i++)
        ok = add_option(&store, task, &options[i], err);

    const char *program = argv[0] ? argv[0] : "";
    struct job *job = ok ? make_job(&store, task, program, err) : NULL;
    free_nodes(&store);
    return job;
}
