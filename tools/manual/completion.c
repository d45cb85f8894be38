/* Completion for bash, zsh and fish. */
#include "tools/manual/manual.h"

/* What a shell should offer for a value. */
struct offer {
    enum {
        OFFER_WORDS,
        OFFER_FILES,
        OFFER_FOLDERS,
    } kind;
    char words[256]; /* with spaces between; there may be none */
};

/*
 * In a placeholder, or the first of some operands, choices in small letters stand for themselves.
 */
static struct offer offer_for(const char *placeholder)
{
    struct offer offer = {OFFER_WORDS};
    char choices[128] = "";
    if (placeholder)
        sscanf(placeholder + (*placeholder == '['), "%127[^] ]", choices);
    for (char *rest = choices, *choice; (choice = strsep(&rest, "|"));) {
        const char *word = strcmp(choice, "ID") == 0 ? "last" : choice;
        if (strcmp(word, "FILE") == 0 || strstr(word, ".yaml"))
            offer.kind = OFFER_FILES;
        else if (strcmp(word, "DIR") == 0)
            offer.kind = OFFER_FOLDERS;
        else if (*word && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz")])
            append_text(offer.words, sizeof offer.words, "%s%s", *offer.words ? " " : "", word);
    }
    return offer;
}

static struct offer offer_for_operands(const struct usage *usage)
{
    struct offer offer = offer_for(usage->operands);
    for (size_t i = 0; i < usage->subcommand_count; i++)
        append_text(offer.words, sizeof offer.words, "%s%s", i ? " " : "",
                    usage->subcommands[i].subcommand);
    return offer;
}

/* Its first sentence, inside single quotes, with a backslash before each of `special`. */
static void put_hint(FILE *out, const char *help, const char *special)
{
    for (const char *c = help; *c && !(c[0] == '.' && (c[1] == ' ' || c[1] == '\0')); c++) {
        if (*c == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr(special, *c) ? "\\" : "", *c);
    }
}

/* ---- bash ---- */

static void put_bash_offer(FILE *out, struct offer offer)
{
    if (offer.kind == OFFER_WORDS)
        fprintf(out, "words='%s' ;;\n", offer.words);
    else
        fprintf(out, "compopt -o %s ;;\n", offer.kind == OFFER_FILES ? "default" : "dirnames");
}

static void put_bash_cases(FILE *out, const struct usage *usage)
{
    const char *name = usage->subcommand ? usage->subcommand : "";
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        if (flag->placeholder) {
            fprintf(out, "    \"%s --%s \"*) ", name, flag->name);
            put_bash_offer(out, offer_for(flag->placeholder));
        }
    }
    fprintf(out, "    \"%s \"*\" -\") words='", name);
    for (const struct flag *flag = usage->flags; flag->name; flag++)
        fprintf(out, "%s--%s", flag == usage->flags ? "" : " ", flag->name);
    fprintf(out, "' ;;\n    \"%s \"*) ", name);
    put_bash_offer(out, offer_for_operands(usage));
}

void write_bash_completion(FILE *out, const struct usage *usage)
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
    put_bash_cases(out, usage);
    for (size_t i = 0; i < usage->subcommand_count; i++)
        put_bash_cases(out, &usage->subcommands[i]);
    fprintf(out,
            "    esac\n"
            "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
            "}\n"
            "complete -F _%s %s\n",
            usage->program, usage->program);
}

/* ---- zsh ---- */

static void put_zsh_offer(FILE *out, struct offer offer)
{
    if (offer.kind != OFFER_WORDS)
        fputs(offer.kind == OFFER_FILES ? ": :_files" : ": :_files -/", out);
    else
        fprintf(out, ": :(%s)", offer.words);
}

/* Leaves the call open for its operands. */
static void put_zsh_flags(FILE *out, const struct usage *usage)
{
    fputs("_arguments -S", out);
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        fprintf(out, " \\\n    '--%s%s[", flag->name, flag->placeholder ? "=" : "");
        put_hint(out, flag->help, "[]\\");
        fputc(']', out);
        if (flag->placeholder)
            put_zsh_offer(out, offer_for(flag->placeholder));
        fputc('\'', out);
    }
}

void write_zsh_completion(FILE *out, const struct usage *usage)
{
    fprintf(out, "#compdef %s\n", usage->program);
    if (usage->subcommand_count == 0) {
        put_zsh_flags(out, usage);
        fputc('\n', out);
        return;
    }
    fputs("if ((CURRENT == 2)); then\n    local -a subcommands=(\n", out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        fprintf(out, "        '%s:", usage->subcommands[i].subcommand);
        put_hint(out, usage->subcommands[i].summary, "");
        fputs("'\n", out);
    }
    fputs("    )\n    _describe command subcommands\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          out);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        fprintf(out, "%s) ", usage->subcommands[i].subcommand);
        put_zsh_flags(out, &usage->subcommands[i]);
        fputs(" \\\n    '*", out);
        put_zsh_offer(out, offer_for_operands(&usage->subcommands[i]));
        fputs("' ;;\n", out);
    }
    fputs("esac\n", out);
}

/* ---- fish ---- */

static void put_fish_start(FILE *out, const struct usage *usage)
{
    fprintf(out, "complete -c %s", usage->program);
    if (usage->subcommand)
        fprintf(out, " -n '__fish_seen_subcommand_from %s'", usage->subcommand);
    else if (usage->subcommand_count > 0)
        fputs(" -n __fish_use_subcommand", out);
}

static void put_fish_offer(FILE *out, struct offer offer)
{
    if (offer.kind == OFFER_FILES)
        fputs(" -F", out);
    else
        fprintf(out, " -f -a '%s'",
                offer.kind == OFFER_FOLDERS ? "(__fish_complete_directories)" : offer.words);
}

static void put_fish_hint(FILE *out, const char *help)
{
    fputs(" -d '", out);
    put_hint(out, help, "\\");
    fputs("'\n", out);
}

static void put_fish_flags(FILE *out, const struct usage *usage)
{
    for (const struct flag *flag = usage->flags; flag->name; flag++) {
        put_fish_start(out, usage);
        fprintf(out, " -l %s", flag->name);
        if (flag->letter)
            fprintf(out, " -s %c", flag->letter);
        if (flag->placeholder) {
            fputs(" -r", out);
            put_fish_offer(out, offer_for(flag->placeholder));
        }
        put_fish_hint(out, flag->help);
    }
}

void write_fish_completion(FILE *out, const struct usage *usage)
{
    fprintf(out, "complete -c %s -f\n", usage->program);
    put_fish_flags(out, usage);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        const struct usage *part = &usage->subcommands[i];
        put_fish_start(out, usage);
        fprintf(out, " -a %s", part->subcommand);
        put_fish_hint(out, part->summary);
        put_fish_flags(out, part);
        put_fish_start(out, part);
        put_fish_offer(out, offer_for_operands(part));
        fputc('\n', out);
    }
}
