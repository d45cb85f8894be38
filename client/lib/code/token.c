/* Any text is accepted. A comment or a parenthesis that is left open ends with the source. */
#include "client/lib/code/token.h"

/* This does not use <ctype.h>, whose answers depend on the program's locale. */
static bool is_word_character(char c)
{
    bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    bool is_digit = c >= '0' && c <= '9';
    bool is_beyond_ascii = (unsigned char)c >= 0x80;
    return is_letter || is_digit || is_beyond_ascii || c == '_';
}

/* A backslash at the end of a line continues it, also where lines end with CR LF. */
static const char *end_of_line(const char *c)
{
    while (*c && *c != '\n') {
        if (c[0] == '\\' && c[1] == '\r' && c[2])
            c += 3;
        else if (c[0] == '\\' && c[1])
            c += 2;
        else
            c++;
    }
    return c;
}

static const char *end_of_block_comment(const char *c)
{
    c += strlen("/*");
    while (*c && !starts_with(c, "*/"))
        c++;
    return *c ? c + strlen("*/") : c;
}

/* A literal that is not closed ends with its line. */
static const char *end_of_literal(const char *c)
{
    char quote = *c++;
    while (*c && *c != quote && *c != '\n') {
        bool is_escape = c[0] == '\\' && c[1];
        c += is_escape ? 2 : 1;
    }
    return *c == quote ? c + 1 : c;
}

static const char *start_of_token(const char *c)
{
    for (;;) {
        if (*c && strchr(" \t\r\n\f\v", *c))
            c++;
        else if (*c == '#' || starts_with(c, "//"))
            c = end_of_line(c);
        else if (starts_with(c, "/*"))
            c = end_of_block_comment(c);
        else
            return c;
    }
}

static const char *end_of_token(const char *c)
{
    if (!*c)
        return c;
    if (*c == '"' || *c == '\'')
        return end_of_literal(c);
    if (!is_word_character(*c))
        return c + 1;
    while (is_word_character(*c))
        c++;
    return c;
}

struct span token_next(const char **cursor)
{
    const char *start = start_of_token(*cursor);
    *cursor = end_of_token(start);
    return (struct span){start, *cursor - start};
}

struct span token_peek(const char *cursor)
{
    return token_next(&cursor);
}

void token_skip_parentheses(const char **cursor)
{
    size_t depth = 1;
    while (depth > 0) {
        struct span token = token_next(cursor);
        if (token.size == 0)
            return;
        if (token_equals(token, "("))
            depth++;
        else if (token_equals(token, ")"))
            depth--;
    }
}

bool token_equals(struct span token, const char *text)
{
    return span_equal(token, (struct span){text, strlen(text)});
}

bool token_is_word(struct span token)
{
    return token.size > 0 && is_word_character(*(const char *)token.data);
}

bool token_is_one_of(struct span token, const char *characters)
{
    return token.size == 1 && strchr(characters, *(const char *)token.data);
}
