#include "client/cli/cli.h"

#include "common/base/must.h"
#include "common/text/spelling.h"

#include <getopt.h>
#include <unistd.h>

enum {
    OPERAND = 1,      /* what getopt_long() gives for one */
    LONG_OPTION = 256 /* and, plus its position, for an option that has no letter */
};

static const struct cli_option json_option = {"json", NULL, "print JSON, for programs"};

static const struct cli_option common_options[] = {
    {"cluster-file", "FILE", "the cluster's address and secret"},
    {"config", "FILE", "a YAML file of settings"},
    {"help", NULL, "print this help", 'h'},
};

struct option_list cli_options_of(const struct subcommand *subcommand)
{
    struct option_list list = {0};
    for (const struct cli_option *option = subcommand->options; option && option->name; option++)
        list.items[list.count++] = *option;
    if (subcommand->has_json)
        list.items[list.count++] = json_option;
    for (size_t i = 0; i < COUNT_OF(common_options); i++)
        list.items[list.count++] = common_options[i];
    return list;
}

void cli_print_help(const struct subcommand *subcommand)
{
    printf("Usage: treadle %s [OPTION]...%s%s\n\n%s\nOptions:\n", subcommand->name,
           subcommand->operands ? " " : "", subcommand->operands ? subcommand->operands : "",
           subcommand->description);
    struct option_list options = cli_options_of(subcommand);
    for (const struct cli_option *option = options.items; option->name; option++) {
        char letter[8] = "", synopsis[64];
        if (option->letter)
            snprintf(letter, sizeof letter, "-%c, ", option->letter);
        snprintf(synopsis, sizeof synopsis, "%s--%s %s", letter, option->name,
                 option->placeholder ? option->placeholder : "");
        printf("  %-23s %s\n", synopsis, option->help);
    }
    printf("\nExamples:\n%s", subcommand->examples);
}

/* ---- Parsing ---- */

static int code_of(const struct option_list *options, size_t i)
{
    return options->items[i].letter ? options->items[i].letter : LONG_OPTION + (int)i;
}

static const struct cli_option *option_with_code(const struct option_list *options, int code)
{
    for (size_t i = 0; i < options->count; i++)
        if (code_of(options, i) == code)
            return &options->items[i];
    return NULL;
}

static bool refuse_option(const struct option_list *options, const char *argument,
                          struct error *err)
{
    const struct cli_option *known = option_with_code(options, optopt);
    if (known && known->placeholder)
        return fail(err, TREADLE_INVALID, "--%s needs a value: %s", known->name,
                    known->placeholder);
    if (known)
        return fail(err, TREADLE_INVALID, "--%s takes no value", known->name);
    if (optopt)
        return fail(err, TREADLE_INVALID, "unknown option '-%c'", optopt);

    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument + 2, "="), argument + 2);
    const char *names[MAX_OPTIONS];
    for (size_t i = 0; i < options->count; i++)
        names[i] = options->items[i].name;
    return fail(err, TREADLE_INVALID, "unknown option '--%s'; the nearest valid one is '--%s'",
                name, nearest_name(name, names, options->count));
}

static bool add_option(struct cli *cli, const struct cli_option *option, const char *value,
                       struct error *err)
{
    const char *earlier = cli_option(cli, option->name);
    if (earlier && !option->placeholder)
        return true;
    if (earlier && !option->is_repeatable)
        return fail(err, TREADLE_INVALID, "--%s is given twice, as '%s' and as '%s'", option->name,
                    earlier, value);
    must(vec_push(&cli->options, (struct setting_override){option->name, value}));
    return true;
}

/* Stops at the end, or after "--". */
static bool parse_options(struct cli *cli, int argc, char **argv, struct error *err)
{
    struct option_list options = cli_options_of(cli->subcommand);
    struct option long_options[MAX_OPTIONS] = {0};
    char letters[2 * MAX_OPTIONS + 3] = "-:"; /* operands come in order; the messages are ours */
    for (size_t i = 0; i < options.count; i++) {
        const struct cli_option *option = &options.items[i];
        long_options[i] =
            (struct option){option->name, option->placeholder != NULL, NULL, code_of(&options, i)};
        if (option->letter)
            sprintf(strchr(letters, '\0'), "%c%s", option->letter, option->placeholder ? ":" : "");
    }

    for (int code; (code = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        const struct cli_option *option = option_with_code(&options, code);
        if (code == OPERAND)
            must(vec_push(&cli->operands, optarg));
        else if (!option)
            return refuse_option(&options, argv[optind - 1], err);
        else if (!add_option(cli, option, optarg ? optarg : "", err))
            return false;
    }
    return true;
}

static bool check_operands(const struct cli *cli, struct error *err)
{
    const struct subcommand *subcommand = cli->subcommand;
    if (cli->operands.count > subcommand->max_operands)
        return fail(err, TREADLE_INVALID, "unexpected argument '%s'%s",
                    cli->operands.items[subcommand->max_operands],
                    subcommand->takes_command ? "; a command goes after '--'" : "");
    return cli->operands.count >= subcommand->min_operands ||
           fail(err, TREADLE_INVALID, "%s needs %s", subcommand->name, subcommand->operands);
}

bool cli_parse(struct cli *cli, int argc, char **argv, struct error *err)
{
    if (!parse_options(cli, argc, argv, err))
        return false;
    if (cli->subcommand->takes_command && optind < argc)
        cli->command = argv + optind;
    else
        while (optind < argc)
            must(vec_push(&cli->operands, argv[optind++]));

    cli->config = cli_option(cli, "config");
    cli->cluster_file = cli_option(cli, "cluster-file");
    cli->wants_json = cli_option(cli, "json") != NULL;
    cli->wants_help = cli_option(cli, "help") != NULL;
    return cli->wants_help || check_operands(cli, err);
}

void cli_free(struct cli *cli)
{
    cli_disconnect(cli);
    vec_free(&cli->options);
    vec_free(&cli->operands);
}

const char *cli_option(const struct cli *cli, const char *name)
{
    vec_each(option, &cli->options)
        if (strcmp(option->name, name) == 0)
            return option->value;
    return NULL;
}

bool cli_duration(const struct cli *cli, const char *name, uint64_t *duration, struct error *err)
{
    const char *text = cli_option(cli, name);
    return !text || parse_duration(text, duration, err) || fail_within(err, "--%s", name);
}

/* ---- The cluster ---- */

bool cli_load_settings(const struct cli *cli, enum program program, struct settings *settings,
                       struct error *err)
{
    struct setting_override flags[] = {{"config", cli->config},
                                       {"cluster-file", cli->cluster_file}};
    return settings_load(settings, program, flags, COUNT_OF(flags), err);
}

bool connect_for_control(treadle_options options, treadle_client **client, struct error *err)
{
    struct settings settings;
    if (!cli_load_settings(&(struct cli){.config = options.config}, PROGRAM_CLIENT, &settings, err))
        return false;
    options.transport = settings.transport == TRANSPORT_UCX ? NULL : "tcp";
    settings_free(&settings);

    char name[32];
    snprintf(name, sizeof name, CONTROL_NAME "%d", getpid());
    options.name = name;
    treadle_status status = treadle_connect(&options, client);
    if (status == TREADLE_UNSUPPORTED && options.transport) {
        options.transport = NULL;
        status = treadle_connect(&options, client);
    }
    return succeeded(status, err);
}

static treadle_options client_options(const struct cli *cli)
{
    return TREADLE_OPTIONS(.config = cli->config, .cluster_file = cli->cluster_file);
}

static bool fail_with_advice(struct error *err)
{
    if (err->status == TREADLE_UNREACHABLE)
        append_text(err->message, sizeof err->message, "; 'treadle up' starts one");
    return false;
}

bool cli_connect_for_control(struct cli *cli, struct error *err)
{
    return connect_for_control(client_options(cli), &cli->client, err) || fail_with_advice(err);
}

bool cli_connect(struct cli *cli, struct error *err)
{
    treadle_options options = client_options(cli);
    return succeeded(treadle_connect(&options, &cli->client), err) || fail_with_advice(err);
}

void cli_disconnect(struct cli *cli)
{
    treadle_disconnect(cli->client);
    cli->client = NULL;
}

struct dashboard_url cli_dashboard_url(const struct cli *cli)
{
    struct settings settings;
    struct cluster_file file;
    struct error ignored;
    if (!cli_load_settings(cli, PROGRAM_CLIENT, &settings, &ignored))
        return (struct dashboard_url){""};
    bool is_read = cluster_file_read(settings.cluster_file, &file, &ignored);
    settings_free(&settings);
    return is_read ? dashboard_url(&file) : (struct dashboard_url){""};
}

bool succeeded(treadle_status status, struct error *err)
{
    return status == TREADLE_OK || fail(err, status, "%s", treadle_error());
}

int cli_fail(const struct error *err)
{
    fflush(stdout);
    print_line(stderr, "treadle: %s", err->message);
    switch (err->status) {
    case TREADLE_INVALID:
    case TREADLE_NOT_FOUND:
        return EXIT_USAGE;
    case TREADLE_UNREACHABLE:
    case TREADLE_LOST:
        return EXIT_UNREACHABLE;
    case TREADLE_CANCELLED:
        return EXIT_INTERRUPTED;
    case TREADLE_TIMEOUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_FAILED;
    }
}
