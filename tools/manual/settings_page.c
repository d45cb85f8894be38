/* The tables of docs/configuration.md. */
#include "tools/manual/manual.h"

#define START_MARK "<!-- \"make docs\" writes this part, from common/config/settings_table.c. -->\n"
#define END_MARK "<!-- End of the written part. -->\n"

/* A word that would be typed, and that Markdown might take for markup, is set as code. */
static bool is_code(const char *word, size_t length)
{
    return strcspn(word, "$~/_=<>[*|\\") < length || (length > 2 && strncmp(word, "--", 2) == 0) ||
           strcspn(word, ":") + 1 < length;
}

static void put_code(FILE *out, const char *text, size_t length)
{
    fputc('`', out);
    for (size_t i = 0; i < length; i++)
        fprintf(out, "%s%c", text[i] == '|' ? "\\" : "", text[i]);
    fputc('`', out);
}

static void put_prose(FILE *out, const char *text)
{
    while (*text) {
        size_t gap = strspn(text, " (");
        const char *word = text + gap;
        size_t whole = strcspn(word, " "), length = whole;
        while (length > 0 && strchr(".,;:)", word[length - 1]))
            length--;
        fwrite(text, 1, gap, out);
        if (is_code(word, length))
            put_code(out, word, length);
        else
            fwrite(word, 1, length, out);
        fwrite(word + length, 1, whole - length, out);
        text = word + whole;
    }
}

static void put_row(FILE *out, const struct setting *row)
{
    fprintf(out, "| `%s` | ", row->name);
    put_code(out, row->type->placeholder, strlen(row->type->placeholder));
    fputs(" | ", out);
    if (*row->fallback)
        put_code(out, row->fallback, strlen(row->fallback));
    fputs(" | ", out);
    put_prose(out, row->help);
    fputs(" |\n", out);
}

static void put_section(FILE *out, const struct section *section)
{
    size_t count = 0;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        if (row->programs != section->programs)
            continue;
        if (count++ == 0)
            fprintf(out, "\n### %s\n\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n",
                    section->title);
        put_row(out, row);
    }
}

bool refresh_settings_page(FILE *out, const char *page, struct error *err)
{
    const char *start = strstr(page, START_MARK), *end = start ? strstr(start, END_MARK) : NULL;
    if (!end)
        return fail(err, TREADLE_INVALID, "the page needs these lines:\n" START_MARK END_MARK);
    fprintf(out, "%.*s" START_MARK, (int)(start - page), page);
    for (size_t i = 0; i < section_count; i++)
        put_section(out, &sections[i]);
    fprintf(out, "\n%s", end);
    return true;
}
