/*
 * Reads plugins and kernels with libtreadle's own code, so a job file accepts just what
 * treadle_load() and treadle_load_kernel() do.
 */
#include "client/jobs/plan/callees.h"

#include "client/jobs/parse/path_template.h"
#include "client/lib/code/kernel_package.h"
#include "client/lib/code/symbols.h"
#include "common/base/must.h"
#include "common/os/file.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    FUNCTION_LIMIT = 10000 /* of one job */
};

void callees_free(struct callees *callees)
{
    text_index_free(&callees->files);
    text_index_free(&callees->functions);
}

/* ---- Files ---- */

/* Reading a pipe or a device might never end. */
static bool read_regular_file(const char *path, size_t limit, struct bytes *contents,
                              struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(err, TREADLE_INVALID, "%s is not a regular file", path);
    return file_read(path, limit, contents, err);
}

/* Stores the contents of a file, which the job owns. An error points at `node`. */
static bool read_file_once(struct callees *callees, const struct yaml_node *node, const char *path,
                           size_t limit, struct span *contents)
{
    struct builder *builder = callees->builder;
    uint64_t position;
    if (!text_index_find(&callees->files, path, &position)) {
        position = builder->job->codes.count;
        struct bytes code = {0};
        if (!read_regular_file(path, limit, &code, builder->reader->err))
            return reader_fail_within(builder->reader, node);
        if (!builder_add_code(builder, node, code))
            return false;
        text_index_add(&callees->files, path, position);
    }
    *contents = builder->job->codes.items[position];
    return true;
}

/*
 * Expands the first `length` bytes of a node as a path, which the caller frees. All steps of a task
 * run one function, so the path cannot use the variables of a sweep.
 */
static char *expand_path(const struct reader *reader, const struct job_task *task,
                         const struct yaml_node *node, size_t length)
{
    char *text = must_format("%.*s", (int)length, node->text);
    struct yaml_node prefix = *node;
    prefix.text = text;
    struct sweep no_sweep = {.step_count = 1};
    char *path = path_template_expand(reader, task, &no_sweep, &prefix);
    free(text);
    return path;
}

/* ---- Plugins ---- */

static bool add_plugin_function(struct callees *callees, const struct yaml_node *node,
                                const char *path, struct msg_function message)
{
    const struct reader *reader = callees->builder->reader;
    struct span plugin;
    if (!read_file_once(callees, node, path, CODE_LIMIT, &plugin))
        return false;
    if (!symbols_find_versions(plugin, &message, reader->err)) {
        error_add_context(reader->err, "plugin %s", path);
        return reader_fail_within(reader, node);
    }
    job_add_function(callees->builder->job, message, plugin);
    return true;
}

/* The value of `call` is PATH:FUNCTION. */
static bool add_call(struct callees *callees, const struct job_task *task)
{
    const struct reader *reader = callees->builder->reader;
    const struct yaml_node *node = task->values[KEY_CALL];
    const char *colon = strrchr(node->text, ':');
    const char *name = colon ? colon + 1 : "";
    if (!*name || strlen(name) > NAME_MAX)
        return reader_fail(reader, node,
                           "expected a plugin and its function, such as ./ops.so:scale");
    const struct yaml_node *library_path = task->values[KEY_LIBRARY_PATH];
    if (library_path && strlen(library_path->text) > PATH_MAX)
        return reader_fail(reader, library_path, "a library path may have %d bytes", PATH_MAX);

    char *path = expand_path(reader, task, node, colon - node->text);
    if (!path)
        return false;
    struct msg_function message = {
        .name = name,
        .language = "c",
        .import_path = library_path ? library_path->text : "",
    };
    bool ok = add_plugin_function(callees, node, path, message);
    free(path);
    return ok;
}

/* ---- Kernels ---- */

/* Moves the package's code and parameters into the job, and leaves the package to be freed. */
static bool add_package(struct builder *builder, const struct yaml_node *node,
                        struct kernel_package *package)
{
    struct job *job = builder->job;
    struct bytes code = package->code;
    uint64_t position = job_add_function(job, kernel_package_function(package), bytes_span(&code));
    job->functions.items[position].parameters = (struct texts){
        .items = (const char *const *)package->parameters.items,
        .count = package->parameters.count,
    };
    *package = (struct kernel_package){.entry = package->entry};
    return builder_add_code(builder, node, code);
}

/* This fills in the `entry` of `source`. */
static bool add_kernel_source(struct builder *builder, const struct job_task *task,
                              struct kernel_source source)
{
    const struct yaml_node *node = task->values[KEY_KERNEL];
    const struct yaml_node *entry = task->values[KEY_ENTRY];
    source.entry = entry ? entry->text : NULL;

    struct kernel_package package;
    bool ok = kernel_package_build(&source, &package, builder->reader->err);
    if (ok)
        ok = add_package(builder, node, &package);
    else
        (void)reader_fail_within(builder->reader, entry ? entry : node);
    kernel_package_free(&package);
    return ok;
}

/* Compile errors point into the job file, wherever the source's lines are also the file's lines. */
static bool add_inline_kernel(struct builder *builder, const struct job_task *task)
{
    const struct yaml_node *node = task->values[KEY_KERNEL];
    struct kernel_source source = {
        .text = {node->text, strlen(node->text)},
        .file = builder->reader->yaml->path,
        .first_line = node->is_literal ? node->line + 1 : node->line,
    };
    if (node->is_literal || !strchr(node->text, '\n'))
        return add_kernel_source(builder, task, source);

    /* YAML has folded or unescaped the line breaks, so errors count lines within the kernel. */
    char *place = must_format("%s:%u: in the kernel's own line", source.file, node->line);
    source.file = place;
    source.first_line = 1;
    bool ok = add_kernel_source(builder, task, source);
    free(place);
    return ok;
}

static bool add_kernel_file(struct callees *callees, const struct job_task *task)
{
    const struct yaml_node *node = task->values[KEY_KERNEL];
    char *path = expand_path(callees->builder->reader, task, node, strlen(node->text));
    if (!path)
        return false;
    struct kernel_source source = {.file = path, .first_line = 1};
    bool ok = read_file_once(callees, node, path, KERNEL_SOURCE_LIMIT, &source.text) &&
              add_kernel_source(callees->builder, task, source);
    free(path);
    return ok;
}

/* The value of `kernel` is either CUDA source or the path of a file. */
static bool add_kernel(struct callees *callees, const struct job_task *task)
{
    const char *text = task->values[KEY_KERNEL]->text;
    bool is_source = strpbrk(text, "\n;") || strstr(text, "__global__");
    if (is_source)
        return add_inline_kernel(callees->builder, task);
    return add_kernel_file(callees, task);
}

/* ---- Either kind ---- */

static bool add_function(struct callees *callees, const struct job_task *task)
{
    struct builder *builder = callees->builder;
    if (builder->job->functions.count >= FUNCTION_LIMIT)
        return reader_fail(builder->reader, task->values[task->kind],
                           "a job may have %d different functions", FUNCTION_LIMIT);
    if (task->kind == KEY_CALL)
        return add_call(callees, task);
    return add_kernel(callees, task);
}

bool callees_resolve(struct callees *callees, const struct job_task *task, uint64_t *function)
{
    /* A function is identified by the task's `call` and `library_path`, or `kernel` and `entry`. */
    const struct reader *reader = callees->builder->reader;
    const struct yaml_node *node = task->values[task->kind];
    const struct yaml_node *qualifier =
        task->values[task->kind == KEY_CALL ? KEY_LIBRARY_PATH : KEY_ENTRY];
    if (!reader_expect(reader, node, YAML_SCALAR))
        return false;
    if (qualifier && !reader_expect(reader, qualifier, YAML_SCALAR))
        return false;

    /* The length in the key tells where one text ends and the other starts. */
    const char *qualifier_text = qualifier ? qualifier->text : "";
    char *key =
        must_format("%d %zu %s%s", task->kind, strlen(qualifier_text), qualifier_text, node->text);
    bool ok = true;
    if (!text_index_find(&callees->functions, key, function)) {
        *function = callees->builder->job->functions.count;
        text_index_add(&callees->functions, key, *function);
        ok = add_function(callees, task);
    }
    free(key);
    return ok;
}
