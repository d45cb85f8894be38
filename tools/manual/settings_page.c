/*
 * Writes a table for each section of settings. A setting's help is plain text, so the words in it
 * that look like code are found by their characters, and put in backquotes.
 */
#include "tools/manual/settings_page.h"

#include "common/config/settings_table.h"
#include "tools/manual/usage.h"

#define START_MARK "<!-- \"make docs\" writes this part, from common/config/settings_table.c. -->\n"
#define END_MARK "<!-- End of the written part. -->\n"

/* Whether a word is something that a user would type, or that Markdown might take for markup. */
static bool looks_like_code(const char *word, size_t length)
{
    bool has_symbol = strcspn(word, "$~/_=<>[*|\\") < length;
    bool is_flag = length > strlen("--") && starts_with(word, "--");
    bool has_inner_colon = strcspn(word, ":") + 1 < length;
    return has_symbol || is_flag || has_inner_colon;
}

static void write_code(FILE *out, const char *text, size_t length)
{
    fputc('`', out);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '|')
            fputc('\\', out); /* or the bar would end the table's cell */
        fputc(text[i], out);
    }
    fputc('`', out);
}

/* The punctuation around a word stays outside its backquotes. */
static void write_help(FILE *out, const char *text)
{
    while (*text) {
        size_t lead_length = strspn(text, " (");
        const char *word = text + lead_length;
        size_t full_length = strcspn(word, " "), length = full_length;
        while (length > 0 && strchr(".,;:)", word[length - 1]))
            length--;

        fwrite(text, 1, lead_length, out);
        if (looks_like_code(word, length))
            write_code(out, word, length);
        else
            fwrite(word, 1, length, out);
        fwrite(word + length, 1, full_length - length, out);
        text = word + full_length;
    }
}

static void write_row(FILE *out, const struct setting *setting)
{
    struct usage_flag flag = usage_flag_of_setting(setting);
    fprintf(out, "| `%s` | ", flag.name);
    write_code(out, flag.placeholder, strlen(flag.placeholder));
    fputs(" | ", out);
    if (*flag.default_value)
        write_code(out, flag.default_value, strlen(flag.default_value));
    fputs(" | ", out);
    write_help(out, flag.help);
    fputs(" |\n", out);
}

/* Writes nothing for a section that has no settings. */
static void write_section(FILE *out, const struct usage_section *section)
{
    bool has_title = false;
    for (size_t row = 0; row < setting_count; row++) {
        if (setting_table[row].programs != section->programs)
            continue;
        if (!has_title) {
            fprintf(out, "\n### %s\n\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n",
                    section->title);
            has_title = true;
        }
        write_row(out, &setting_table[row]);
    }
}

bool settings_page_refresh(FILE *out, const char *page, struct error *err)
{
    const char *start = strstr(page, START_MARK);
    const char *end = start ? strstr(start, END_MARK) : NULL;
    if (!end)
        return fail(err, TREADLE_INVALID, "the page needs these lines:\n" START_MARK END_MARK);
    fprintf(out, "%.*s" START_MARK, (int)(start - page), page);
    for (size_t i = 0; i < usage_section_count; i++)
        write_section(out, &usage_sections[i]);
    fprintf(out, "\n%s", end);
    return true;
}
