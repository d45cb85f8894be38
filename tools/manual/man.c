/* Man pages, in roff. */
#include "tools/manual/manual.h"

#include <treadle/types.h>

/* So that it can be copied into a shell, and so that no line of it is taken for a request. */
static void put_text(FILE *out, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n'))
            fputs("\\&", out);
        const char *escape = *c == '\\'   ? "\\e"
                             : *c == '-'  ? "\\-"
                             : *c == '\'' ? "\\(aq"
                             : *c == '~'  ? "\\(ti"
                                          : NULL;
        escape ? fputs(escape, out) : fputc(*c, out);
    }
}

static void put_line(FILE *out, const char *before, const char *text, const char *after)
{
    fputs(before, out);
    put_text(out, text);
    fprintf(out, "%s\n", after);
}

static void put_head(FILE *out, const char *name, int section, const char *summary)
{
    fprintf(out, ".TH %s %d \"\" \"Treadle " TREADLE_VERSION "\" \"Treadle Manual\"\n", name,
            section);
    put_line(out, ".nh\n.ad l\n.SH NAME\n", name, "");
    put_line(out, "\\- ", summary, "");
}

static void put_verbatim(FILE *out, const char *heading, const char *lines)
{
    if (!lines)
        return;
    fprintf(out, ".SH %s\n.nf\n", heading);
    put_text(out, lines);
    fputs(".fi\n", out);
}

static void put_flag(FILE *out, const char *dashes, const struct flag *flag)
{
    fputs(".TP\n\\fB", out);
    if (flag->letter)
        fprintf(out, "\\-%c\\fR, \\fB", flag->letter);
    put_text(out, dashes);
    put_text(out, flag->name);
    put_line(out, flag->placeholder ? "\\fR \\fI" : "", flag->placeholder ? flag->placeholder : "",
             "\\fR");
    put_line(out, "", flag->help, "");
    if (flag->fallback && *flag->fallback)
        put_line(out, "The default is \\fB", flag->fallback, "\\fR.");
}

static void put_references(FILE *out, const char *own_name)
{
    static const struct {
        const char *name;
        int section;
    } pages[] = {
        {"treadle", 1}, {"treadle-scheduler", 1}, {"treadle-worker", 1}, {"treadle-config", 5}};
    fputs(".SH SEE ALSO\n", out);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (strcmp(pages[i].name, own_name) != 0)
            fprintf(out, ".BR %s (%d),\n", pages[i].name, pages[i].section);
    fputs("and the manual in\n.IR share/doc/treadle .\n", out);
}

static void put_subcommands(FILE *out, const struct usage *usage)
{
    if (usage->subcommand_count > 0)
        fputs(".SH COMMANDS\n", out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        fprintf(out, ".TP\n.BR treadle-%s (1)\n", usage->subcommands[i].subcommand);
        put_line(out, "", usage->subcommands[i].summary, "");
    }
}

void write_man_page(FILE *out, const struct usage *usage)
{
    char name[64], call[64];
    const char *subcommand = usage->subcommand ? usage->subcommand : "";
    snprintf(name, sizeof name, "%s%s%s", usage->program, *subcommand ? "-" : "", subcommand);
    snprintf(call, sizeof call, "%s%s%s", usage->program, *subcommand ? " " : "", subcommand);

    put_head(out, name, 1, usage->summary);
    put_line(out, ".SH SYNOPSIS\n\\fB", call, usage->subcommand_count ? "\\fR COMMAND" : "\\fR");
    put_line(out, "[OPTION]...", "", "");
    if (usage->operands)
        put_line(out, "", usage->operands, "");
    if (usage->description) {
        fputs(".SH DESCRIPTION\n", out);
        put_text(out, usage->description);
    }
    put_subcommands(out, usage);
    fputs(".SH OPTIONS\n", out);
    for (const struct flag *flag = usage->flags; flag->name; flag++)
        put_flag(out, "--", flag);
    put_verbatim(out, "EXIT STATUS", usage->exit_codes);
    put_verbatim(out, "EXAMPLES", usage->examples);
    put_references(out, name);
}

void write_config_man_page(FILE *out)
{
    put_head(out, "treadle-config", 5, "the settings of Treadle's programs");
    put_line(out, ".SH DESCRIPTION\n",
             "A setting such as memory-limit is taken from the first of these that gives it: a "
             "daemon's flag (--memory-limit), a variable (TREADLE_MEMORY_LIMIT), the program's "
             "section of the YAML file that --config or TREADLE_CONFIG names (scheduler, worker or "
             "client), and the top level of that file. 'treadle settings' prints the outcome.",
             "");
    put_line(out, ".PP\n",
             "A SIZE is written as 512, 4GB, 4GiB or 80%, and a TIME as 250ms, 10s, 2h or never.",
             "\n.SH SETTINGS");
    for (const struct section *section = sections; section < sections + section_count; section++) {
        size_t count = 0;
        for (const struct setting *row = setting_table; row < setting_table + setting_count;
             row++) {
            if (row->programs != section->programs)
                continue;
            if (count++ == 0)
                put_line(out, ".SS ", section->title, "");
            struct flag flag = flag_of(row);
            put_flag(out, "", &flag);
        }
    }
    put_references(out, "treadle-config");
}
