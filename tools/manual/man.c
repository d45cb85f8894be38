/*
 * The pages are roff, with the macros of man(7). Markup is written as it is, and all other text
 * goes through write_text(), which escapes it.
 */
#include "tools/manual/man.h"

#include <treadle/types.h>

enum {
    SECTION_COMMANDS = 1,
    SECTION_FILE_FORMATS = 5,
};

/*
 * Returns NULL for a character that needs no escape. roff would typeset the dash, the quote and the
 * tilde as other characters, which a shell would not accept when an example is pasted.
 */
static const char *escape_for(char character)
{
    switch (character) {
    case '\\':
        return "\\e";
    case '-':
        return "\\-";
    case '\'':
        return "\\(aq";
    case '~':
        return "\\(ti";
    default:
        return NULL;
    }
}

static void write_text(FILE *out, const char *text)
{
    for (const char *c = text; *c; c++) {
        bool starts_line = c == text || c[-1] == '\n';
        if (starts_line && *c == '.')
            fputs("\\&", out); /* or roff would take the line for a request */
        const char *escape = escape_for(*c);
        if (escape)
            fputs(escape, out);
        else
            fputc(*c, out);
    }
}

static void write_line(FILE *out, const char *text)
{
    write_text(out, text);
    fputc('\n', out);
}

static void write_bold(FILE *out, const char *text)
{
    fputs("\\fB", out);
    write_text(out, text);
    fputs("\\fR", out);
}

/* ---- Parts of a page ---- */

static void write_head(FILE *out, const char *name, int section, const char *summary)
{
    fprintf(out, ".TH %s %d \"\" \"Treadle " TREADLE_VERSION "\" \"Treadle Manual\"\n", name,
            section);
    fputs(".nh\n.ad l\n", out); /* no hyphenation, and no justified lines */
    fputs(".SH NAME\n", out);
    write_line(out, name);
    fputs("\\- ", out);
    write_line(out, summary);
}

/* Writes a section whose lines are not refilled, unless `lines` is NULL. */
static void write_verbatim_section(FILE *out, const char *heading, const char *lines)
{
    if (!lines)
        return;
    fprintf(out, ".SH %s\n.nf\n", heading);
    write_text(out, lines);
    fputs(".fi\n", out);
}

/* `dashes` goes before the name: "--" for a flag, and "" for a key of the settings file. */
static void write_flag(FILE *out, const char *dashes, const struct usage_flag *flag)
{
    fputs(".TP\n", out);
    if (flag->letter)
        fprintf(out, "\\fB\\-%c\\fR, ", flag->letter);
    fputs("\\fB", out);
    write_text(out, dashes);
    write_text(out, flag->name);
    if (flag->placeholder) {
        fputs("\\fR \\fI", out);
        write_text(out, flag->placeholder);
    }
    fputs("\\fR\n", out);

    write_line(out, flag->help);
    if (flag->default_value && *flag->default_value) {
        fputs("The default is ", out);
        write_bold(out, flag->default_value);
        fputs(".\n", out);
    }
}

static void write_see_also(FILE *out, const char *own_name)
{
    static const struct {
        const char *name;
        int section;
    } pages[] = {
        {"treadle", SECTION_COMMANDS},
        {"treadle-scheduler", SECTION_COMMANDS},
        {"treadle-worker", SECTION_COMMANDS},
        {"treadle-config", SECTION_FILE_FORMATS},
    };
    fputs(".SH SEE ALSO\n", out);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (strcmp(pages[i].name, own_name) != 0)
            fprintf(out, ".BR %s (%d),\n", pages[i].name, pages[i].section);
    fputs("and the manual in\n.IR share/doc/treadle .\n", out);
}

/* ---- A program's page ---- */

struct full_name {
    char text[64];
};

/* The program's name, followed by `separator` and the subcommand's name if there is one. */
static struct full_name full_name_of(const struct usage *usage, char separator)
{
    struct full_name name;
    if (usage->subcommand)
        snprintf(name.text, sizeof name.text, "%s%c%s", usage->program, separator,
                 usage->subcommand);
    else
        snprintf(name.text, sizeof name.text, "%s", usage->program);
    return name;
}

static void write_synopsis(FILE *out, const struct usage *usage)
{
    fputs(".SH SYNOPSIS\n", out);
    write_bold(out, full_name_of(usage, ' ').text);
    if (usage->subcommand_count > 0)
        fputs(" COMMAND", out);
    fputs("\n[OPTION]...\n", out);
    if (usage->operands)
        write_line(out, usage->operands);
}

static void write_subcommands(FILE *out, const struct usage *usage)
{
    if (usage->subcommand_count > 0)
        fputs(".SH COMMANDS\n", out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        fprintf(out, ".TP\n.BR treadle-%s (1)\n", usage->subcommands[i].subcommand);
        write_line(out, usage->subcommands[i].summary);
    }
}

void man_write_program_page(FILE *out, const struct usage *usage)
{
    struct full_name name = full_name_of(usage, '-');
    write_head(out, name.text, SECTION_COMMANDS, usage->summary);
    write_synopsis(out, usage);
    if (usage->description) {
        fputs(".SH DESCRIPTION\n", out);
        write_text(out, usage->description);
    }
    write_subcommands(out, usage);
    fputs(".SH OPTIONS\n", out);
    for (size_t i = 0; i < usage->flag_count; i++)
        write_flag(out, "--", &usage->flags[i]);
    write_verbatim_section(out, "EXIT STATUS", usage->exit_codes);
    write_verbatim_section(out, "EXAMPLES", usage->examples);
    write_see_also(out, name.text);
}

/* ---- The page of settings ---- */

/* Writes nothing for a section that has no settings. */
static void write_settings_section(FILE *out, const struct usage_section *section)
{
    bool has_title = false;
    for (size_t row = 0; row < setting_count; row++) {
        if (setting_table[row].programs != section->programs)
            continue;
        if (!has_title) {
            fputs(".SS ", out);
            write_line(out, section->title);
            has_title = true;
        }
        struct usage_flag flag = usage_flag_of_setting(&setting_table[row]);
        write_flag(out, "", &flag);
    }
}

void man_write_config_page(FILE *out)
{
    write_head(out, "treadle-config", SECTION_FILE_FORMATS, "the settings of Treadle's programs");
    fputs(".SH DESCRIPTION\n", out);
    write_line(
        out, "A setting such as memory-limit is taken from the first of these that gives it: a "
             "daemon's flag (--memory-limit), a variable (TREADLE_MEMORY_LIMIT), the program's "
             "section of the YAML file that --config or TREADLE_CONFIG names (scheduler, worker or "
             "client), and the top level of that file. 'treadle settings' prints the outcome.");
    fputs(".PP\n", out);
    write_line(
        out, "A SIZE is written as 512, 4GB, 4GiB or 80%, and a TIME as 250ms, 10s, 2h or never.");
    fputs(".SH SETTINGS\n", out);
    for (size_t i = 0; i < usage_section_count; i++)
        write_settings_section(out, &usage_sections[i]);
    write_see_also(out, "treadle-config");
}
