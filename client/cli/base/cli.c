/*
 * Parses with getopt_long(), whose tables are built from the subcommand's description. getopt's own
 * messages are turned off, so that a mistake can be answered with the nearest valid option.
 */
#include "client/cli/base/cli.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "common/base/must.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "common/text/units.h"

#include <getopt.h>
#include <stdio.h>

/* ---- Parsing ---- */

/* What getopt_long() returns, other than an option's letter. */
enum {
    CODE_END = -1,
    CODE_OPERAND = 1,
    CODE_FIRST_LONG_OPTION = 256, /* an option without a letter gets this plus its index */
};

/* Makes getopt_long() return operands in their place among the options, and print no messages. */
#define GETOPT_MODE "-:"

struct getopt_tables {
    struct option long_options[MAX_OPTIONS];
    char letters[sizeof GETOPT_MODE + MAX_OPTIONS * (sizeof "x:" - 1)];
};

static int code_of_option(const struct option_list *options, size_t index)
{
    char letter = options->items[index].letter;
    return letter ? letter : CODE_FIRST_LONG_OPTION + (int)index;
}

static const struct subcommand_option *option_with_code(const struct option_list *options, int code)
{
    for (size_t i = 0; i < options->count; i++)
        if (code_of_option(options, i) == code)
            return &options->items[i];
    return NULL;
}

static struct getopt_tables make_getopt_tables(const struct option_list *options)
{
    struct getopt_tables tables = {.letters = GETOPT_MODE};
    for (size_t i = 0; i < options->count; i++) {
        const struct subcommand_option *option = &options->items[i];
        tables.long_options[i] = (struct option){
            .name = option->name,
            .has_arg = option->placeholder ? required_argument : no_argument,
            .val = code_of_option(options, i),
        };
        if (option->letter)
            text_append(tables.letters, sizeof tables.letters, "%c%s", option->letter,
                        option->placeholder ? ":" : "");
    }
    return tables;
}

/* Says what is wrong with `argument`, which getopt_long() has just refused. Always false. */
static bool fail_as_bad_option(const struct option_list *options, const char *argument,
                               struct error *err)
{
    const struct subcommand_option *known = option_with_code(options, optopt);
    if (known && known->placeholder)
        return fail(err, TREADLE_INVALID, "--%s needs a value: %s", known->name,
                    known->placeholder);
    if (known)
        return fail(err, TREADLE_INVALID, "--%s takes no value", known->name);
    if (optopt)
        return fail(err, TREADLE_INVALID, "unknown option '-%c'", optopt);

    const char *after_dashes = argument + strlen("--");
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(after_dashes, "="), after_dashes);
    const char *valid_names[MAX_OPTIONS];
    for (size_t i = 0; i < options->count; i++)
        valid_names[i] = options->items[i].name;
    return fail(err, TREADLE_INVALID, "unknown option '--%s'; the nearest valid one is '--%s'",
                name, nearest_name(name, valid_names, options->count));
}

static bool add_option(struct cli *cli, const struct subcommand_option *option, const char *value,
                       struct error *err)
{
    const char *earlier_value = cli_option(cli, option->name);
    if (earlier_value && !option->placeholder)
        return true;
    if (earlier_value && !option->is_repeatable)
        return fail(err, TREADLE_INVALID, "--%s is given twice, as '%s' and as '%s'", option->name,
                    earlier_value, value);
    must(vec_push(&cli->options, (struct given_option){option->name, value}));
    return true;
}

/* Parses the options and operands that come before "--". Leaves `optind` at the word after it. */
static bool parse_options(struct cli *cli, int argc, char **argv, struct error *err)
{
    struct option_list options = subcommand_all_options(cli->subcommand);
    struct getopt_tables tables = make_getopt_tables(&options);
    for (;;) {
        int code = getopt_long(argc, argv, tables.letters, tables.long_options, NULL);
        if (code == CODE_END)
            return true;
        if (code == CODE_OPERAND) {
            must(vec_push(&cli->operands, optarg));
            continue;
        }
        const struct subcommand_option *option = option_with_code(&options, code);
        if (!option)
            return fail_as_bad_option(&options, argv[optind - 1], err);
        if (!add_option(cli, option, optarg ? optarg : "", err))
            return false;
    }
}

static bool check_operand_count(const struct cli *cli, struct error *err)
{
    const struct subcommand *subcommand = cli->subcommand;
    if (cli->operands.count > subcommand->max_operands)
        return fail(err, TREADLE_INVALID, "unexpected argument '%s'%s",
                    cli->operands.items[subcommand->max_operands],
                    subcommand->takes_command ? "; a command goes after '--'" : "");
    if (cli->operands.count < subcommand->min_operands)
        return fail(err, TREADLE_INVALID, "%s needs %s", subcommand->name, subcommand->operands);
    return true;
}

bool cli_parse(struct cli *cli, const struct subcommand *subcommand, int argc, char **argv,
               struct error *err)
{
    *cli = (struct cli){.subcommand = subcommand};
    if (!parse_options(cli, argc, argv, err))
        return false;
    if (subcommand->takes_command && optind < argc) {
        cli->command = argv + optind;
    } else {
        for (int i = optind; i < argc; i++)
            must(vec_push(&cli->operands, argv[i]));
    }

    cli->config = cli_option(cli, "config");
    cli->cluster_file = cli_option(cli, "cluster-file");
    cli->wants_json = cli_has_option(cli, "json");
    cli->wants_help = cli_has_option(cli, "help");
    if (cli->wants_help)
        return true;
    return check_operand_count(cli, err);
}

void cli_free(struct cli *cli)
{
    cli_disconnect(cli);
    vec_free(&cli->options);
    vec_free(&cli->operands);
}

/* ---- What was given ---- */

const char *cli_option(const struct cli *cli, const char *name)
{
    vec_each(option, &cli->options)
        if (strcmp(option->name, name) == 0)
            return option->value;
    return NULL;
}

bool cli_has_option(const struct cli *cli, const char *name)
{
    return cli_option(cli, name) != NULL;
}

bool cli_duration_option(const struct cli *cli, const char *name, uint64_t *duration,
                         struct error *err)
{
    const char *text = cli_option(cli, name);
    if (text && !parse_duration(text, duration, err))
        return fail_within(err, "--%s", name);
    return true;
}

const char *cli_operand(const struct cli *cli, size_t index)
{
    return index < cli->operands.count ? cli->operands.items[index] : NULL;
}

/* ---- The cluster ---- */

bool cli_load_settings(const struct cli *cli, enum program program, struct settings *settings,
                       struct error *err)
{
    struct setting_override flags[] = {{"config", cli->config},
                                       {"cluster-file", cli->cluster_file}};
    return settings_load(settings, program, flags, COUNT_OF(flags), err);
}

static treadle_options client_options(const struct cli *cli)
{
    return TREADLE_OPTIONS(.config = cli->config, .cluster_file = cli->cluster_file);
}

/* Adds advice to the error of a connection that has found no cluster. Always false. */
static bool fail_with_advice(struct error *err)
{
    if (err->status == TREADLE_UNREACHABLE)
        text_append(err->message, sizeof err->message, "; 'treadle up' starts one");
    return false;
}

bool cli_connect_for_control(struct cli *cli, struct error *err)
{
    if (!control_connect(client_options(cli), &cli->client, err))
        return fail_with_advice(err);
    return true;
}

bool cli_connect_for_transfers(struct cli *cli, struct error *err)
{
    treadle_options options = client_options(cli);
    if (!cli_error_check(treadle_connect(&options, &cli->client), err))
        return fail_with_advice(err);
    return true;
}

void cli_disconnect(struct cli *cli)
{
    treadle_disconnect(cli->client);
    cli->client = NULL;
}

struct dashboard_url cli_dashboard_url(const struct cli *cli)
{
    struct settings settings;
    struct error ignored;
    if (!cli_load_settings(cli, PROGRAM_CLIENT, &settings, &ignored))
        return (struct dashboard_url){""};
    struct cluster_file file;
    bool is_read = cluster_file_read(settings.cluster_file, &file, &ignored);
    settings_free(&settings);
    return is_read ? cluster_file_dashboard_url(&file) : (struct dashboard_url){""};
}
