/*
 * Arguments reach a kernel's parameters by name. The compiler tells their types but not their
 * names, so those are read from the source here, with no preprocessor.
 */
#include "client/lib/code/kernel_source.h"

#include <limits.h>
#include <stdio.h>

/* ---- Tokens: words, quoted text, and single signs. An empty one is the end. ---- */

static bool is_word_letter(char c)
{
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
           c & 0x80;
}

static const char *end_of_line(const char *c)
{
    for (; *c && *c != '\n'; c++)
        if (*c == '\\' && c[1])
            c += c[1] == '\r' && c[2] ? 2 : 1;
    return c;
}

static const char *end_of_comment(const char *c)
{
    while (*c && strncmp(c, "*/", 2) != 0)
        c++;
    return *c ? c + 2 : c;
}

static const char *end_of_quote(const char *c)
{
    char quote = *c++;
    for (; *c && *c != quote && *c != '\n'; c++)
        c += *c == '\\' && c[1];
    return c + (*c == quote);
}

/* With comments and the preprocessor's lines. */
static const char *skip_blanks(const char *c)
{
    for (;;) {
        if (*c && strchr(" \t\r\n\f\v", *c))
            c++;
        else if (*c == '#' || strncmp(c, "//", 2) == 0)
            c = end_of_line(c);
        else if (strncmp(c, "/*", 2) == 0)
            c = end_of_comment(c + 2);
        else
            return c;
    }
}

static struct span next_token(const char **text)
{
    const char *start = skip_blanks(*text), *end = start;
    while (is_word_letter(*end))
        end++;
    if (end == start && *start)
        end = *start == '"' || *start == '\'' ? end_of_quote(start) : start + 1;
    *text = end;
    return (struct span){start, end - start};
}

static bool is(struct span token, const char *text)
{
    return span_equal(token, (struct span){text, strlen(text)});
}

static bool is_sign(struct span token, const char *signs)
{
    return token.size == 1 && strchr(signs, *(const char *)token.data);
}

static bool is_word(struct span token)
{
    return token.size > 0 && is_word_letter(*(const char *)token.data);
}

/* Moves past the ')' that closes a '(' which has just been read. */
static void skip_parentheses(const char **text)
{
    struct span token;
    for (size_t depth = 1; depth > 0 && (token = next_token(text)).size > 0;)
        depth = depth + is(token, "(") - is(token, ")");
}

/* ---- Kernels ---- */

struct definition_site {
    struct span name;
    const char *parameters; /* after the '(' */
};

/* As in `__launch_bounds__(256)`. */
static bool is_attribute(struct span word)
{
    return word.size > 2 && memcmp(word.data, "__", 2) == 0;
}

/* Finds the next __global__ function that is not just declared. */
static bool next_kernel(const char **text, struct definition_site *site)
{
    bool is_global = false;
    struct span last = {0};
    for (struct span token; (token = next_token(text)).size > 0; last = token) {
        is_global |= is(token, "__global__");
        if (!is_global || !is(token, "("))
            continue;
        *site = (struct definition_site){last, *text};
        skip_parentheses(text);
        if (is_attribute(last))
            continue;
        if (is_word(last) && *skip_blanks(*text) != ';')
            return true;
        is_global = false;
    }
    return false;
}

static bool add_parameter(struct kernel_package *package, struct span name)
{
    char *copy = strndup(name.size > 0 ? name.data : "", name.size);
    if (copy && vec_push(&package->parameters, copy))
        return true;
    free(copy);
    return false;
}

/* A parameter's name is its last word, outside brackets and before any default value. */
static bool read_parameters(const char *text, struct kernel_package *package)
{
    struct span name = {0};
    bool is_in_default = false;
    long depth = 0;
    for (struct span token; (token = next_token(&text)).size > 0;) {
        if (depth == 0 && is_sign(token, ",)")) {
            if (is(token, ")") && (name.size == 0 || is(name, "void")))
                return true;
            if (!add_parameter(package, name))
                return false;
            if (is(token, ")"))
                return true;
            name = (struct span){0};
            is_in_default = false;
        }
        depth += is_sign(token, is_in_default ? "([{" : "([{<");
        depth -= is_sign(token, is_in_default ? ")]}" : ")]}>");
        is_in_default |= depth == 0 && is(token, "=");
        if (depth == 0 && !is_in_default && is_word(token))
            name = token;
    }
    return true;
}

/* "scale", of "ops::scale<float>". */
static struct span plain_name(const char *entry)
{
    struct span name = {0};
    for (struct span token; (token = next_token(&entry)).size > 0 && !is(token, "<");)
        name = token;
    return name;
}

static bool fail_entry(const char *text, const char *entry, size_t matches, struct error *err)
{
    char list[512] = "";
    size_t length = 0;
    for (struct definition_site site; length < sizeof list && next_kernel(&text, &site);)
        length += snprintf(list + length, sizeof list - length, "%s%.*s", length ? ", " : "",
                           (int)site.name.size, (const char *)site.name.data);
    if (length == 0)
        return fail(err, TREADLE_NOT_FOUND, "the source defines no __global__ function");
    if (!entry)
        return fail(err, TREADLE_INVALID, "the source has several kernels; name one of %s", list);
    if (matches > 1)
        return fail(err, TREADLE_INVALID, "the source defines '%s' more than once", entry);
    return fail(err, TREADLE_NOT_FOUND, "the source has no kernel '%s'; it has %s", entry, list);
}

static bool read_entry(const char *text, const char *entry, struct kernel_package *package,
                       struct error *err)
{
    struct span wanted = plain_name(entry ? entry : "");
    struct definition_site site, found;
    size_t matches = 0;
    for (const char *rest = text; next_kernel(&rest, &site);) {
        if (!entry || span_equal(site.name, wanted)) {
            found = site;
            matches++;
        }
    }
    if (matches != 1)
        return fail_entry(text, entry, matches, err);
    if ((entry ? strlen(entry) : found.name.size) > NAME_MAX)
        return fail(err, TREADLE_INVALID, "a kernel's name may have %d bytes", NAME_MAX);
    package->entry = entry ? strdup(entry) : strndup(found.name.data, found.name.size);
    return (package->entry && read_parameters(found.parameters, package)) || fail_memory(err);
}

/* ---- Packing ---- */

/* The source after a #line directive, for the caller to free. NULL if memory runs out. */
static char *locate(const struct kernel_source *source)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s", source->file);
    for (char *c = file; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            *c = '_';

    struct span text = source->text.size > 0 ? source->text : (struct span){"", 0};
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        span_skip(&text, 3); /* a byte order mark, which only a file's start may have */
    char *located;
    int length = asprintf(&located, "#line %u \"%s\"\n%.*s", source->first_line, file,
                          (int)text.size, (const char *)text.data);
    return length >= 0 ? located : NULL;
}

bool kernel_pack(const struct kernel_source *source, struct kernel_package *package,
                 struct error *err)
{
    *package = (struct kernel_package){0};
    if (source->text.size > KERNEL_SOURCE_LIMIT)
        return fail(err, TREADLE_INVALID, "a kernel's source may have %d MiB",
                    KERNEL_SOURCE_LIMIT >> 20);
    if (source->text.size > 0 && memchr(source->text.data, '\0', source->text.size))
        return fail(err, TREADLE_INVALID, "the source has a NUL byte; it must be text, in UTF-8");

    char *text = locate(source);
    bool ok = (text || fail_memory(err)) && read_entry(text, source->entry, package, err) &&
              (ENCODE(&package->code, kernel, .source = text,
                      .parameters = {(const char *const *)package->parameters.items,
                                     package->parameters.count}) ||
               fail_memory(err));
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
