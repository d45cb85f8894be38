/*
 * Finds a kernel in CUDA source, and reads the names of its parameters. A task's arguments reach
 * the parameters by name, but the compiler reports only their types. So the names are read from the
 * source's tokens, without a preprocessor.
 */
#include "client/lib/code/kernel_package.h"

#include "client/lib/code/token.h"

#include <limits.h>
#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Where the source defines a __global__ function. */
struct kernel_definition {
    struct span name;
    const char *parameters; /* the text after the '(' */
};

/* ---- Finding the kernel ---- */

/* Whether a word before a '(' is an attribute, as in `__launch_bounds__(256)`. */
static bool is_attribute(struct span word)
{
    return word.size > 2 && memcmp(word.data, "__", 2) == 0;
}

/* Moves past the parameters of the next kernel that has a body. Returns false if there is none. */
static bool next_kernel(const char **cursor, struct kernel_definition *kernel)
{
    bool is_global = false;
    struct span token = {"", 0};
    for (;;) {
        struct span previous = token;
        token = token_next(cursor);
        if (token.size == 0)
            return false;
        if (token_equals(token, "__global__"))
            is_global = true;
        if (!is_global || !token_equals(token, "("))
            continue;

        *kernel = (struct kernel_definition){.name = previous, .parameters = *cursor};
        token_skip_parentheses(cursor);
        if (is_attribute(previous))
            continue;
        bool is_declaration = token_equals(token_peek(*cursor), ";");
        if (token_is_word(previous) && !is_declaration)
            return true;
        is_global = false;
    }
}

/* An entry without its namespaces and template arguments: "scale" for "ops::scale<float>". */
static struct span unqualified_name(const char *entry)
{
    struct span name = {0};
    for (;;) {
        struct span token = token_next(&entry);
        if (token.size == 0 || token_equals(token, "<"))
            return name;
        name = token;
    }
}

/* Explains why `entry` matches no kernel or several, and lists the kernels that there are. */
static void explain_bad_entry(const char *text, const char *entry, size_t match_count,
                              struct error *err)
{
    char list[512] = "";
    size_t length = 0;
    struct kernel_definition kernel;
    while (length < sizeof list && next_kernel(&text, &kernel)) {
        const char *separator = length > 0 ? ", " : "";
        length += snprintf(list + length, sizeof list - length, "%s%.*s", separator,
                           (int)kernel.name.size, (const char *)kernel.name.data);
    }

    if (length == 0)
        error_set(err, TREADLE_NOT_FOUND, "the source defines no __global__ function");
    else if (!entry)
        error_set(err, TREADLE_INVALID, "the source has several kernels; name one of %s", list);
    else if (match_count > 1)
        error_set(err, TREADLE_INVALID, "the source defines '%s' more than once", entry);
    else
        error_set(err, TREADLE_NOT_FOUND, "the source has no kernel '%s'; it has %s", entry, list);
}

/* Finds the one kernel that `entry` names or, if `entry` is NULL, the source's only kernel. */
static bool find_kernel(const char *text, const char *entry, struct kernel_definition *found,
                        struct error *err)
{
    struct span wanted = unqualified_name(entry ? entry : "");
    size_t match_count = 0;
    const char *cursor = text;
    struct kernel_definition kernel;
    while (next_kernel(&cursor, &kernel)) {
        if (!entry || span_equal(kernel.name, wanted)) {
            *found = kernel;
            match_count++;
        }
    }
    if (match_count == 1)
        return true;
    explain_bad_entry(text, entry, match_count, err);
    return false;
}

/* ---- Reading its parameters ---- */

/*
 * Moves past one parameter, and returns the token that ends it: a ',', a ')', or the empty token at
 * the end of the source. The parameter's name is its last word that is outside brackets and before
 * any default value.
 */
static struct span scan_parameter(const char **cursor, struct span *name)
{
    *name = (struct span){"", 0};
    bool is_in_default = false;
    long depth = 0;
    for (;;) {
        struct span token = token_next(cursor);
        if (token.size == 0 || (depth == 0 && token_is_one_of(token, ",)")))
            return token;

        /* In a type, '<' and '>' enclose template arguments. In a default, they are operators. */
        const char *openers = is_in_default ? "([{" : "([{<";
        const char *closers = is_in_default ? ")]}" : ")]}>";
        if (token_is_one_of(token, openers))
            depth++;
        else if (token_is_one_of(token, closers))
            depth--;
        else if (depth == 0 && token_equals(token, "="))
            is_in_default = true;
        else if (depth == 0 && !is_in_default && token_is_word(token))
            *name = token;
    }
}

static bool add_parameter(struct kernel_package *package, struct span name)
{
    char *copy = strndup(name.data, name.size);
    if (!copy || !vec_push(&package->parameters, copy)) {
        free(copy);
        return false;
    }
    return true;
}

/* Returns false if memory runs out. */
static bool read_parameters(const char *cursor, struct kernel_package *package)
{
    for (;;) {
        struct span name;
        struct span end = scan_parameter(&cursor, &name);
        if (end.size == 0)
            return true;
        bool is_last = token_equals(end, ")");
        if (is_last && (name.size == 0 || token_equals(name, "void")))
            return true;
        if (!add_parameter(package, name))
            return false;
        if (is_last)
            return true;
    }
}

/* ---- Building the package ---- */

/*
 * Returns the source after a #line directive, so that compile errors name the user's file and line.
 * The caller frees the text. Returns NULL if memory runs out.
 */
static char *with_line_directive(const struct kernel_source *source)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s", source->file);
    for (char *c = file; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            *c = '_';

    /* A byte order mark is valid only at the very start, where the directive goes. */
    struct span text = source->text.size > 0 ? source->text : (struct span){"", 0};
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (text.size >= mark_size && memcmp(text.data, BYTE_ORDER_MARK, mark_size) == 0)
        span_skip(&text, mark_size);

    char *result;
    int length = asprintf(&result, "#line %u \"%s\"\n%.*s", source->first_line, file,
                          (int)text.size, (const char *)text.data);
    return length >= 0 ? result : NULL;
}

static bool fill_package(const char *text, const char *entry, struct kernel_package *package,
                         struct error *err)
{
    struct kernel_definition kernel = {0};
    if (!find_kernel(text, entry, &kernel, err))
        return false;
    struct span name = entry ? (struct span){entry, strlen(entry)} : kernel.name;
    if (name.size > NAME_MAX)
        return fail(err, TREADLE_INVALID, "a kernel's name may have %d bytes", NAME_MAX);

    package->entry = strndup(name.data, name.size);
    if (!package->entry || !read_parameters(kernel.parameters, package))
        return fail_memory(err);

    struct texts parameters = {(const char *const *)package->parameters.items,
                               package->parameters.count};
    if (!ENCODE(&package->code, kernel, .source = text, .parameters = parameters))
        return fail_memory(err);
    return true;
}

bool kernel_package_build(const struct kernel_source *source, struct kernel_package *package,
                          struct error *err)
{
    *package = (struct kernel_package){0};
    if (source->text.size > KERNEL_SOURCE_LIMIT)
        return fail(err, TREADLE_INVALID, "a kernel's source may have %lu MiB",
                    KERNEL_SOURCE_LIMIT / MIB);
    if (source->text.size > 0 && memchr(source->text.data, '\0', source->text.size))
        return fail(err, TREADLE_INVALID, "the source has a NUL byte; it must be text, in UTF-8");

    char *text = with_line_directive(source);
    if (!text)
        return fail_memory(err);
    bool ok = fill_package(text, source->entry, package, err);
    free(text);
    return ok;
}

void kernel_package_free(struct kernel_package *package)
{
    free(package->entry);
    vec_each(name, &package->parameters)
        free(*name);
    vec_free(&package->parameters);
    bytes_free(&package->code);
}
