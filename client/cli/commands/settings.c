/*
 * `treadle settings`, which loads each program's settings as that program would, and prints each
 * value with its origin. The report is built as JSON, and the text for people is made from that.
 */
#include "common/config/settings.h"
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/ui/print.h"
#include "common/base/must.h"
#include "common/config/settings_table.h"
#include "common/daemon/command_line.h"
#include "common/text/safe_text.h"
#include "common/text/text.h"
#include "common/text/units.h"

#include <limits.h>

static const enum program programs[] = {PROGRAM_SCHEDULER, PROGRAM_WORKER, PROGRAM_CLIENT};

/* ---- Building the report ---- */

struct shown_setting {
    const char *name;
    const char *variable; /* the environment variable that can set it */
    const char *value;    /* "" for a default that is worked out on starting */
    struct setting_origin origin;
};

/* `config` is the path of the settings file. */
static void add_setting(json_t *object, const char *config, struct shown_setting setting)
{
    static const char *const origin_names[] = {[ORIGIN_DEFAULT] = "default",
                                               [ORIGIN_FILE] = "file",
                                               [ORIGIN_VARIABLE] = "variable",
                                               [ORIGIN_FLAG] = "flag"};
    char source[PATH_MAX + 16] = "";
    if (setting.origin.kind == ORIGIN_FILE)
        snprintf(source, sizeof source, "%s:%u", config, setting.origin.line);
    else if (setting.origin.kind == ORIGIN_VARIABLE)
        snprintf(source, sizeof source, "%s", setting.variable);
    else if (setting.origin.kind == ORIGIN_FLAG)
        snprintf(source, sizeof source, "--%s", setting.name);

    json_t *entry = json_object();
    json_object_set_new(entry, "value", json_text_or_null(setting.value));
    json_object_set_new(entry, "origin", json_string(origin_names[setting.origin.kind]));
    json_object_set_new(entry, "source", json_text_or_null(source));
    json_object_set_new(object, setting.name, entry);
}

static void add_table_settings(json_t *object, struct settings *settings, enum program program)
{
    for (size_t row = 0; row < setting_count; row++) {
        const struct setting *setting = &setting_table[row];
        if (!(setting->programs & program))
            continue;
        struct short_text value_storage;
        struct setting_variable variable = setting_variable(setting);
        struct shown_setting shown = {.name = setting->name,
                                      .variable = variable.text,
                                      .value = setting_show(settings, setting, &value_storage),
                                      .origin = settings->origins[row]};
        add_setting(object, settings->config, shown);
    }
}

/* Adds UCX's own options that the settings file gives. UCX's variables outrank the file. */
static void add_ucx_options(json_t *object, const struct settings *settings)
{
    vec_each(pair, &settings->ucx) {
        if (pair->line == 0)
            continue; /* this option stands for a setting of the table, which is shown already */
        char name[128];
        snprintf(name, sizeof name, "UCX_%s", pair->name);
        struct shown_setting shown = {.name = name,
                                      .variable = name,
                                      .value = pair->value,
                                      .origin = {.kind = ORIGIN_FILE, .line = pair->line}};
        const char *variable_value = getenv(name);
        if (variable_value) {
            shown.value = variable_value;
            shown.origin.kind = ORIGIN_VARIABLE;
        }
        add_setting(object, settings->config, shown);
    }
}

/*
 * Loads settings as the daemon would, if it were given the flags that follow "--". False means that
 * a message has been printed, and that the command is to end with `*exit_code`.
 */
static bool load_with_flags(const struct cli *cli, enum program program, struct settings *settings,
                            int *exit_code)
{
    const char *first_words[] = {"treadle", "--config", cli->config ? cli->config : "",
                                 "--cluster-file", cli->cluster_file ? cli->cluster_file : ""};
    VEC(char *) argv = {0};
    for (size_t i = 0; i < COUNT_OF(first_words); i++)
        must(vec_push(&argv, (char *)first_words[i]));
    for (char **word = cli->command; *word; word++)
        must(vec_push(&argv, *word));
    bool ok = command_line_load(settings, program, (int)argv.count, argv.items, exit_code);
    vec_free(&argv);
    return ok;
}

/* False means that a message has been printed, and that the command is to end with `*exit_code`. */
static bool add_program(json_t *report, const struct cli *cli, enum program program, int *exit_code)
{
    struct settings settings;
    struct error err;
    if (cli->command) {
        if (!load_with_flags(cli, program, &settings, exit_code))
            return false;
    } else if (!cli_load_settings(cli, program, &settings, &err)) {
        *exit_code = cli_error_report(&err);
        return false;
    }

    json_t *object = json_object();
    add_table_settings(object, &settings, program);
    if (program == PROGRAM_SCHEDULER)
        add_ucx_options(object, &settings);
    json_object_set_new(report, program_name(program), object);
    settings_free(&settings);
    return true;
}

/* ---- Printing for people ---- */

static const char *text_at(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

static void print_report(json_t *report)
{
    const char *program, *name;
    json_t *settings, *setting;
    json_object_foreach(report, program, settings) {
        printf("%s:\n", program);
        json_object_foreach(settings, name, setting)
            print_line(stdout, "  %-18s %-28s %s", name, text_at(setting, "value", "-"),
                       text_at(setting, "source", "default"));
    }
}

/* ---- The subcommand ---- */

/* Sets `*chosen` to a mask of the program that the operand names, or of all without an operand. */
static bool choose_programs(const struct cli *cli, unsigned *chosen, struct error *err)
{
    const char *name = cli_operand(cli, 0);
    *chosen = 0;
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (!name || word_equal(name, program_name(programs[i])))
            *chosen |= programs[i];
    if (*chosen == 0)
        return fail(err, TREADLE_INVALID, "'%s' is not scheduler, worker or client", name);
    if (cli->command && (*chosen & PROGRAM_CLIENT))
        return fail(err, TREADLE_INVALID, "flags after '--' are for 'scheduler' or for 'worker'");
    return true;
}

static int settings_main(struct cli *cli)
{
    struct error err;
    unsigned chosen;
    if (!choose_programs(cli, &chosen, &err))
        return cli_error_report(&err);

    json_t *report = json_object();
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (!(chosen & programs[i]))
            continue;
        int exit_code;
        if (!add_program(report, cli, programs[i], &exit_code)) {
            json_decref(report);
            return exit_code;
        }
    }
    if (cli->wants_json)
        print_json(json_incref(report));
    else
        print_report(report);
    json_decref(report);
    return EXIT_SUCCESS;
}

const struct subcommand settings_command = {
    .name = "settings",
    .operands = "[scheduler|worker|client] [-- FLAG...]",
    .max_operands = 1,
    .summary = "print the settings in effect, and where each comes from",
    .description =
        "Prints the settings that a program would have if it were started here, each with\n"
        "the flag, variable or line of the file that sets it. '-' is a default that is\n"
        "worked out on starting. It checks the whole file, and needs no cluster.\n",
    .examples = "  treadle settings --config cluster.yaml\n"
                "  treadle settings worker -- --memory-limit 50%\n",
    .has_json = true,
    .takes_command = true,
    .run = settings_main,
};
