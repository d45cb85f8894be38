/*
 * What a shell offers for a value is worked out from the value's placeholder in --help, in the same
 * way for each shell. Only the syntax of the scripts differs.
 */
#include "tools/manual/completion.h"

#include "common/text/text.h"
#include "common/text/units.h"

/* ---- What to offer ---- */

struct candidates {
    enum {
        OFFER_WORDS,
        OFFER_FILES,
        OFFER_FOLDERS,
    } kind;
    char words[256]; /* separated by spaces; there may be none */
};

static void add_word(struct candidates *candidates, const char *word)
{
    text_append(candidates->words, sizeof candidates->words, "%s%s", *candidates->words ? " " : "",
                word);
}

static bool is_lower_case_word(const char *word)
{
    return *word && strspn(word, "abcdefghijklmnopqrstuvwxyz") == strlen(word);
}

/*
 * `placeholder` is a flag's, such as "auto|TIME", or a list of operands, such as "[ID [TASK]]", of
 * which only the first counts. It may be NULL. A choice in lower case stands for itself.
 */
static struct candidates candidates_for(const char *placeholder)
{
    struct candidates candidates = {.kind = OFFER_WORDS};
    if (!placeholder)
        return candidates;
    if (*placeholder == '[')
        placeholder++;
    char choices[128];
    snprintf(choices, sizeof choices, "%.*s", (int)strcspn(placeholder, "] "), placeholder);

    for (char *rest = choices; rest;) {
        const char *choice = strsep(&rest, "|");
        if (strcmp(choice, "FILE") == 0 || strstr(choice, ".yaml"))
            candidates.kind = OFFER_FILES;
        else if (strcmp(choice, "DIR") == 0)
            candidates.kind = OFFER_FOLDERS;
        else if (strcmp(choice, "ID") == 0)
            add_word(&candidates, "last");
        else if (is_lower_case_word(choice))
            add_word(&candidates, choice);
    }
    return candidates;
}

static struct candidates candidates_for_operands(const struct usage *usage)
{
    struct candidates candidates = candidates_for(usage->operands);
    for (size_t i = 0; i < usage->subcommand_count; i++)
        add_word(&candidates, usage->subcommands[i].subcommand);
    return candidates;
}

static bool is_end_of_sentence(const char *text)
{
    return text[0] == '.' && (text[1] == ' ' || text[1] == '\0');
}

/*
 * Writes the first sentence of `help`, for use inside single quotes. Each character that is in
 * `special` gets a backslash.
 */
static void write_hint(FILE *out, const char *help, const char *special)
{
    for (const char *c = help; *c && !is_end_of_sentence(c); c++) {
        if (*c == '\'')
            fputs("'\\''", out);
        else if (strchr(special, *c))
            fprintf(out, "\\%c", *c);
        else
            fputc(*c, out);
    }
}

/* ---- bash ---- */

/* Writes the body of an arm of the script's `case`. */
static void write_bash_candidates(FILE *out, struct candidates candidates)
{
    switch (candidates.kind) {
    case OFFER_WORDS:
        fprintf(out, "words='%s' ;;\n", candidates.words);
        break;
    case OFFER_FILES:
        fputs("compopt -o default ;;\n", out);
        break;
    case OFFER_FOLDERS:
        fputs("compopt -o dirnames ;;\n", out);
        break;
    }
}

/*
 * The script's `case` matches three words: the subcommand, the previous word, and the first
 * character of the word that is being completed. Its arms are for a flag's value, then for a flag,
 * and then for an operand.
 */
static void write_bash_cases(FILE *out, const struct usage *usage)
{
    const char *subcommand = usage->subcommand ? usage->subcommand : "";
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct usage_flag *flag = &usage->flags[i];
        if (flag->placeholder) {
            fprintf(out, "    \"%s --%s \"*) ", subcommand, flag->name);
            write_bash_candidates(out, candidates_for(flag->placeholder));
        }
    }

    fprintf(out, "    \"%s \"*\" -\") words='", subcommand);
    for (size_t i = 0; i < usage->flag_count; i++)
        fprintf(out, "%s--%s", i > 0 ? " " : "", usage->flags[i].name);
    fputs("' ;;\n", out);

    fprintf(out, "    \"%s \"*) ", subcommand);
    write_bash_candidates(out, candidates_for_operands(usage));
}

void completion_write_bash(FILE *out, const struct usage *usage)
{
    fprintf(out,
            "# shellcheck shell=bash\n"
            "_%s() {\n"
            "    local subcommand='' words='' word=$2 previous=$3\n"
            "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
            "    [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" != *' -- '* ]] || "
            "{ compopt -o default; return; }\n",
            usage->program);
    if (usage->subcommand_count > 0)
        fputs("    ((COMP_CWORD == 1)) || subcommand=${COMP_WORDS[1]}\n", out);
    fputs("    case \"$subcommand $previous ${word:0:1}\" in\n", out);
    write_bash_cases(out, usage);
    for (size_t i = 0; i < usage->subcommand_count; i++)
        write_bash_cases(out, &usage->subcommands[i]);
    fprintf(out,
            "    esac\n"
            "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
            "}\n"
            "complete -F _%s %s\n",
            usage->program, usage->program);
}

/* ---- zsh ---- */

static void write_zsh_candidates(FILE *out, struct candidates candidates)
{
    switch (candidates.kind) {
    case OFFER_WORDS:
        fprintf(out, ": :(%s)", candidates.words);
        break;
    case OFFER_FILES:
        fputs(": :_files", out);
        break;
    case OFFER_FOLDERS:
        fputs(": :_files -/", out);
        break;
    }
}

/* Writes a call of _arguments without ending its line, so that the caller can add the operands. */
static void write_zsh_flags(FILE *out, const struct usage *usage)
{
    fputs("_arguments -S", out);
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct usage_flag *flag = &usage->flags[i];
        fprintf(out, " \\\n    '--%s%s[", flag->name, flag->placeholder ? "=" : "");
        write_hint(out, flag->help, "[]\\");
        fputc(']', out);
        if (flag->placeholder)
            write_zsh_candidates(out, candidates_for(flag->placeholder));
        fputc('\'', out);
    }
}

/* Writes the part of the script that completes the first word, which is a subcommand's name. */
static void write_zsh_subcommand_names(FILE *out, const struct usage *usage)
{
    fputs("if ((CURRENT == 2)); then\n    local -a subcommands=(\n", out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        fprintf(out, "        '%s:", usage->subcommands[i].subcommand);
        write_hint(out, usage->subcommands[i].summary, "");
        fputs("'\n", out);
    }
    fputs("    )\n    _describe command subcommands\n    return\nfi\n", out);
}

/* Writes the part of the script that completes the words after a subcommand's name. */
static void write_zsh_subcommand_arguments(FILE *out, const struct usage *usage)
{
    fputs("shift words\n((CURRENT--))\ncase $words[1] in\n", out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        const struct usage *subcommand = &usage->subcommands[i];
        fprintf(out, "%s) ", subcommand->subcommand);
        write_zsh_flags(out, subcommand);
        fputs(" \\\n    '*", out);
        write_zsh_candidates(out, candidates_for_operands(subcommand));
        fputs("' ;;\n", out);
    }
    fputs("esac\n", out);
}

void completion_write_zsh(FILE *out, const struct usage *usage)
{
    fprintf(out, "#compdef %s\n", usage->program);
    if (usage->subcommand_count > 0) {
        write_zsh_subcommand_names(out, usage);
        write_zsh_subcommand_arguments(out, usage);
    } else {
        write_zsh_flags(out, usage);
        fputc('\n', out);
    }
}

/* ---- fish ---- */

/* Begins a `complete` command, with the condition under which it applies. */
static void begin_fish_rule(FILE *out, const struct usage *usage)
{
    fprintf(out, "complete -c %s", usage->program);
    if (usage->subcommand)
        fprintf(out, " -n '__fish_seen_subcommand_from %s'", usage->subcommand);
    else if (usage->subcommand_count > 0)
        fputs(" -n __fish_use_subcommand", out);
}

static void end_fish_rule_with_hint(FILE *out, const char *help)
{
    fputs(" -d '", out);
    write_hint(out, help, "\\");
    fputs("'\n", out);
}

static void write_fish_candidates(FILE *out, struct candidates candidates)
{
    switch (candidates.kind) {
    case OFFER_WORDS:
        fprintf(out, " -f -a '%s'", candidates.words);
        break;
    case OFFER_FILES:
        fputs(" -F", out);
        break;
    case OFFER_FOLDERS:
        fputs(" -f -a '(__fish_complete_directories)'", out);
        break;
    }
}

static void write_fish_flags(FILE *out, const struct usage *usage)
{
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct usage_flag *flag = &usage->flags[i];
        begin_fish_rule(out, usage);
        fprintf(out, " -l %s", flag->name);
        if (flag->letter)
            fprintf(out, " -s %c", flag->letter);
        if (flag->placeholder) {
            fputs(" -r", out);
            write_fish_candidates(out, candidates_for(flag->placeholder));
        }
        end_fish_rule_with_hint(out, flag->help);
    }
}

void completion_write_fish(FILE *out, const struct usage *usage)
{
    fprintf(out, "complete -c %s -f\n", usage->program);
    write_fish_flags(out, usage);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        const struct usage *subcommand = &usage->subcommands[i];
        begin_fish_rule(out, usage);
        fprintf(out, " -a %s", subcommand->subcommand);
        end_fish_rule_with_hint(out, subcommand->summary);

        write_fish_flags(out, subcommand);
        begin_fish_rule(out, subcommand);
        write_fish_candidates(out, candidates_for_operands(subcommand));
        fputc('\n', out);
    }
}
