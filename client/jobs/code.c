/*
 * The functions of `call` and `kernel` tasks. Each file is read once, however many tasks name it.
 */
#include "client/jobs/reader.h"
#include "client/lib/code/kernel_source.h"
#include "client/lib/code/symbols.h"
#include "common/os/file.h"
#include "common/text/units.h"

#include <limits.h>
#include <sys/stat.h>

/* Of one job. */
enum {
    FUNCTION_LIMIT = 10000
};

/* ---- Files ---- */

/* The job takes `code`, even if that is too much. */
static bool keep_code(struct reader *reader, const struct yaml_node *node, struct bytes code)
{
    must(vec_push(&reader->job->codes, bytes_span(&code)));
    reader->stage_bytes += code.size;
    return reader->stage_bytes <= JOB_LIMIT ||
           fail_at(reader, node, "this takes the job past the limit of %s",
                   format_size(JOB_LIMIT).text);
}

static bool read_regular_file(const char *path, size_t limit, struct bytes *contents,
                              struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(err, TREADLE_INVALID, "%s is not a regular file", path);
    return file_read(path, limit, contents, err);
}

static bool read_code(struct reader *reader, const struct yaml_node *node, const char *path,
                      size_t limit, struct span *code)
{
    uint64_t position = reader->job->codes.count;
    struct bytes contents = {0};
    if (index_add(&reader->codes, path, &position) &&
        !((read_regular_file(path, limit, &contents, reader->err) ||
           fail_within_at(reader, node)) &&
          keep_code(reader, node, contents)))
        return false;
    *code = reader->job->codes.items[position];
    return true;
}

/* Its first `length` bytes, with variables of the environment put in. The caller frees it. */
static char *path_in(struct reader *reader, const struct task *task, const struct yaml_node *node,
                     size_t length)
{
    char *text = must_format("%.*s", (int)length, node->text);
    struct yaml_node start = *node;
    start.text = text;
    char *path = path_expand(reader, task, &(struct sweep){.count = 1}, &start);
    free(text);
    return path;
}

/* ---- Plugins ---- */

static bool add_call(struct reader *reader, const struct task *task, const char *path,
                     const char *name)
{
    const struct yaml_node *node = task->values[KEY_CALL],
                           *libraries = task->values[KEY_LIBRARY_PATH];
    struct msg_function function = {
        .name = name, .language = "c", .import_path = libraries ? libraries->text : ""};
    struct span plugin;
    if (!read_code(reader, node, path, CODE_LIMIT, &plugin))
        return false;
    if (!symbols_find_versions(plugin, &function, reader->err)) {
        error_add_context(reader->err, "plugin %s", path);
        return fail_within_at(reader, node);
    }
    add_function(reader, function, plugin);
    return true;
}

static bool read_call(struct reader *reader, const struct task *task)
{
    const struct yaml_node *node = task->values[KEY_CALL],
                           *libraries = task->values[KEY_LIBRARY_PATH];
    const char *colon = strrchr(node->text, ':');
    if (!colon || !colon[1] || strlen(colon + 1) > NAME_MAX)
        return fail_at(reader, node, "expected a plugin and its function, such as ./ops.so:scale");
    if (libraries && strlen(libraries->text) > PATH_MAX)
        return fail_at(reader, libraries, "a library path may have %d bytes", PATH_MAX);
    char *path = path_in(reader, task, node, colon - node->text);
    bool ok = path && add_call(reader, task, path, colon + 1);
    free(path);
    return ok;
}

/* ---- Kernels ---- */

static bool add_kernel(struct reader *reader, const struct task *task, struct kernel_source source)
{
    const struct yaml_node *node = task->values[KEY_KERNEL], *entry = task->values[KEY_ENTRY];
    source.entry = entry ? entry->text : NULL;
    struct kernel_package package;
    bool ok = kernel_pack(&source, &package, reader->err);
    if (ok) {
        uint64_t position =
            add_function(reader, kernel_package_function(&package), bytes_span(&package.code));
        reader->job->functions.items[position].parameters =
            (struct texts){(const char *const *)package.parameters.items, package.parameters.count};
        ok = keep_code(reader, node, package.code);
        package = (struct kernel_package){.entry = package.entry}; /* the job has the rest */
    } else {
        yaml_locate(reader->yaml, entry ? entry : node, reader->err);
    }
    kernel_package_free(&package);
    return ok;
}

static bool read_inline_kernel(struct reader *reader, const struct task *task)
{
    const struct yaml_node *node = task->values[KEY_KERNEL];
    struct kernel_source source = {
        {node->text, strlen(node->text)}, reader->yaml->path, node->line + node->is_literal};
    if (node->is_literal || !strchr(node->text, '\n'))
        return add_kernel(reader, task, source);

    /* Its lines are not the file's. */
    char *place = must_format("%s:%u: in the kernel's own line", source.file, node->line);
    bool ok = add_kernel(reader, task, (struct kernel_source){source.text, place, 1});
    free(place);
    return ok;
}

static bool read_kernel(struct reader *reader, const struct task *task)
{
    const struct yaml_node *node = task->values[KEY_KERNEL];
    if (strpbrk(node->text, "\n;") || strstr(node->text, "__global__"))
        return read_inline_kernel(reader, task);
    char *path = path_in(reader, task, node, strlen(node->text));
    struct kernel_source source = {.file = path, .first_line = 1};
    bool ok = path && read_code(reader, node, path, KERNEL_SOURCE_LIMIT, &source.text) &&
              add_kernel(reader, task, source);
    free(path);
    return ok;
}

/* ---- Either ---- */

static bool find_function(struct reader *reader, const struct task *task, uint64_t *position)
{
    const struct yaml_node *node = task->values[task->kind];
    const struct yaml_node *detail =
        task->values[task->kind == KEY_CALL ? KEY_LIBRARY_PATH : KEY_ENTRY];
    if (!expect(reader, node, YAML_SCALAR) || (detail && !expect(reader, detail, YAML_SCALAR)))
        return false;

    const char *text = detail ? detail->text : "";
    char *key = must_format("%d %zu %s%s", task->kind, strlen(text), text, node->text);
    *position = reader->job->functions.count;
    bool is_new = index_add(&reader->functions, key, position);
    free(key);
    if (is_new && *position >= FUNCTION_LIMIT)
        return fail_at(reader, node, "a job may have %d different functions", FUNCTION_LIMIT);
    return !is_new || (task->kind == KEY_CALL ? read_call : read_kernel)(reader, task);
}

bool read_callee(struct reader *reader, struct task *task)
{
    if (!find_function(reader, task, &task->function))
        return false;
    const struct job_function *function = &reader->job->functions.items[task->function];
    task->needs_gpu = function->message.needs_gpu;
    task->parameters = function->parameters;
    return true;
}
