#include "client/cli/cli.h"
#include "common/base/must.h"
#include "common/config/settings_table.h"
#include "common/daemon/command_line.h"

#include <limits.h>

static const enum program programs[] = {PROGRAM_SCHEDULER, PROGRAM_WORKER, PROGRAM_CLIENT};

/* ---- Gathering ---- */

static void add_setting(json_t *object, const struct settings *settings, const char *name,
                        const char *value, struct setting_origin origin, const char *variable)
{
    static const char *const kinds[] = {[ORIGIN_DEFAULT] = "default",
                                        [ORIGIN_FILE] = "file",
                                        [ORIGIN_VARIABLE] = "variable",
                                        [ORIGIN_FLAG] = "flag"};
    char source[PATH_MAX + 16] = "";
    if (origin.kind == ORIGIN_FILE)
        snprintf(source, sizeof source, "%s:%u", settings->config, origin.line);
    else if (origin.kind == ORIGIN_VARIABLE)
        snprintf(source, sizeof source, "%s", variable);
    else if (origin.kind == ORIGIN_FLAG)
        snprintf(source, sizeof source, "--%s", name);
    json_object_set_new(object, name,
                        json_pack("{s:o?, s:s, s:o?}", "value", *value ? json_text(value) : NULL,
                                  "origin", kinds[origin.kind], "source",
                                  *source ? json_text(source) : NULL));
}

static json_t *describe(struct settings *settings, enum program program)
{
    json_t *object = json_object();
    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        struct short_text room;
        if (setting->programs & program)
            add_setting(object, settings, setting->name, setting_show(settings, setting, &room),
                        settings->origins[i], setting_variable(setting).text);
    }
    vec_each(pair, &settings->ucx) {
        char name[128];
        snprintf(name, sizeof name, "UCX_%s", pair->name);
        const char *own = getenv(name);
        if (program == PROGRAM_SCHEDULER && pair->line)
            add_setting(object, settings, name, own ? own : pair->value,
                        (struct setting_origin){own ? ORIGIN_VARIABLE : ORIGIN_FILE, pair->line},
                        name);
    }
    return object;
}

/* As the daemon would, with the flags that follow "--". */
static bool load(const struct cli *cli, enum program program, struct settings *settings,
                 int *exit_code)
{
    if (!cli->command) {
        struct error err;
        bool ok = cli_load_settings(cli, program, settings, &err);
        *exit_code = ok ? EXIT_SUCCESS : cli_fail(&err);
        return ok;
    }
    const char *own[] = {"treadle", "--config", cli->config ? cli->config : "", "--cluster-file",
                         cli->cluster_file ? cli->cluster_file : ""};
    VEC(char *) argv = {0};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        must(vec_push(&argv, (char *)own[i]));
    for (char **flag = cli->command; *flag; flag++)
        must(vec_push(&argv, *flag));
    bool ok = command_line_load(settings, program, (int)argv.count, argv.items, exit_code);
    vec_free(&argv);
    return ok;
}

/* ---- Printing ---- */

static const char *text_at(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

static void print_settings(json_t *report)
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

/* ---- The command ---- */

static bool choose_programs(const struct cli *cli, unsigned *chosen, struct error *err)
{
    const char *name = cli->operands.count ? cli->operands.items[0] : NULL;
    *chosen = 0;
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        if (!name || word_equal(name, program_name(programs[i])))
            *chosen |= programs[i];
    if (!*chosen)
        return fail(err, TREADLE_INVALID, "'%s' is not scheduler, worker or client", name);
    return !cli->command || !(*chosen & PROGRAM_CLIENT) ||
           fail(err, TREADLE_INVALID, "flags after '--' are for 'scheduler' or for 'worker'");
}

static int show_settings(struct cli *cli)
{
    struct error err;
    unsigned chosen;
    if (!choose_programs(cli, &chosen, &err))
        return cli_fail(&err);

    json_t *report = json_object();
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct settings settings;
        int exit_code;
        if (!(chosen & programs[i]))
            continue;
        if (!load(cli, programs[i], &settings, &exit_code)) {
            json_decref(report);
            return exit_code;
        }
        json_object_set_new(report, program_name(programs[i]), describe(&settings, programs[i]));
        settings_free(&settings);
    }
    if (cli->wants_json)
        print_json(json_incref(report));
    else
        print_settings(report);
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
    .run = show_settings,
};
