/* The options for getopt_long(), and the text of --help, both come from the table of settings. */
#include "common/daemon/command_line.h"

#include "common/base/must.h"
#include "common/config/settings_table.h"
#include "common/text/spelling.h"

#include <getopt.h>
#include <stdio.h>

enum {
    EXIT_USAGE = 2,
    HELP_WIDTH = 80,
    HELP_INDENT = 6,
    FIXED_OPTIONS = 2, /* --help and --version, which are not settings */
};

/* What getopt_long() returns. A setting gives OPTION_SETTING plus the index of its row. */
enum {
    OPTION_HELP = 'h',
    OPTION_VERSION = 'V',
    OPTION_SETTING = 256,
};

enum request {
    REQUEST_RUN,
    REQUEST_HELP,
    REQUEST_VERSION,
};

struct arguments {
    enum request request;
    VEC(struct setting_override) overrides; /* the values point into argv */
};

/* ---- Help ---- */

/* Prints `text` as an indented paragraph, broken into lines at spaces. */
static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_WIDTH - HELP_INDENT) {
            const char *space = memrchr(text, ' ', HELP_WIDTH - HELP_INDENT + 1);
            length = space ? (size_t)(space - text) : strcspn(text, " ");
        }
        printf("%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text += length;
        if (*text == ' ')
            text++;
    }
}

struct daemon_help daemon_help(enum program program)
{
    if (program == PROGRAM_SCHEDULER)
        return (struct daemon_help){
            .summary = "Takes graphs of tasks from clients, and assigns them to workers.",
            .example =
                "treadle-scheduler --listen 0.0.0.0:7000 --cluster-file /shared/treadle.yaml",
        };
    return (struct daemon_help){
        .summary = "Runs a Treadle scheduler's tasks on one device, and holds their results.",
        .example =
            "treadle-worker --device 0 --memory-limit 50% --cluster-file /shared/treadle.yaml",
    };
}

static void print_help(enum program program)
{
    struct daemon_help help = daemon_help(program);
    printf("Usage: treadle-%s [OPTION]...\n%s\n\nOptions:\n", program_name(program), help.summary);

    for (size_t i = 0; i < setting_count; i++) {
        const struct setting *setting = &setting_table[i];
        if (!(setting->programs & program))
            continue;
        printf("  --%s %s", setting->name, setting->type->placeholder);
        if (*setting->default_value)
            printf("  (default: %s)", setting->default_value);
        putchar('\n');
        print_wrapped(setting->help);
    }
    printf("  -h, --help\n"
           "  -V, --version\n"
           "\n"
           "A TIME is written as 250ms, 10s, 1.5m, 2h or never. A flag (--log-level)\n"
           "outranks its variable (TREADLE_LOG_LEVEL), which outranks its YAML key.\n"
           "\n"
           "Example:\n"
           "  %s\n",
           help.example);
}

/* ---- Arguments ---- */

/* Explains an argument that getopt_long() has refused. For an unknown long option, optopt is 0. */
static bool fail_bad_option(const char *argument, enum program program, struct error *err)
{
    if (optopt == OPTION_HELP || optopt == OPTION_VERSION)
        return fail(err, TREADLE_INVALID, "'%s' takes no value", argument);
    if (optopt)
        return fail(err, TREADLE_INVALID, "unknown option '-%c'", optopt);

    char name[64];
    const char *after_dashes = argument + strlen("--");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(after_dashes, "="), after_dashes);
    const char *names[FIXED_OPTIONS + MAX_SETTINGS] = {"help", "version"};
    size_t count = FIXED_OPTIONS + setting_names(program, names + FIXED_OPTIONS);
    return fail(err, TREADLE_INVALID, "unknown option '--%s'; the nearest valid one is '--%s'",
                name, nearest_name(name, names, count));
}

static bool add_flag(struct arguments *arguments, const char *name, const char *value,
                     struct error *err)
{
    vec_each(earlier, &arguments->overrides)
        if (strcmp(earlier->name, name) == 0)
            return fail(err, TREADLE_INVALID, "--%s is given twice, as '%s' and as '%s'", name,
                        earlier->value, value);
    must(vec_push(&arguments->overrides, (struct setting_override){name, value}));
    return true;
}

static bool parse_arguments(struct arguments *arguments, enum program program, int argc,
                            char **argv, struct error *err)
{
    /* A zeroed entry ends the array. */
    struct option options[FIXED_OPTIONS + MAX_SETTINGS + 1] = {
        {.name = "help", .has_arg = no_argument, .val = OPTION_HELP},
        {.name = "version", .has_arg = no_argument, .val = OPTION_VERSION},
    };
    size_t count = FIXED_OPTIONS;
    for (size_t i = 0; i < setting_count; i++) {
        if (setting_table[i].programs & program)
            options[count++] = (struct option){
                .name = setting_table[i].name,
                .has_arg = required_argument,
                .val = OPTION_SETTING + (int)i,
            };
    }

    optind = 0; /* makes getopt_long() start afresh */
    for (;;) {
        /* The leading ':' keeps getopt_long() from printing errors of its own. */
        int option = getopt_long(argc, argv, ":hV", options, NULL);
        switch (option) {
        case -1:
            if (optind < argc)
                return fail(err, TREADLE_INVALID, "unexpected argument '%s'", argv[optind]);
            return true;
        case OPTION_HELP:
            arguments->request = REQUEST_HELP;
            return true;
        case OPTION_VERSION:
            arguments->request = REQUEST_VERSION;
            return true;
        case ':':
            return fail(err, TREADLE_INVALID, "%s needs a value: %s", argv[optind - 1],
                        setting_table[optopt - OPTION_SETTING].type->placeholder);
        case '?':
            return fail_bad_option(argv[optind - 1], program, err);
        default:
            if (!add_flag(arguments, setting_table[option - OPTION_SETTING].name, optarg, err))
                return false;
        }
    }
}

bool command_line_load(struct settings *settings, enum program program, int argc, char **argv,
                       int *exit_code)
{
    const char *name = program_name(program);
    struct arguments arguments = {0};
    struct error err;
    bool loaded = false;

    *exit_code = EXIT_SUCCESS;
    if (!parse_arguments(&arguments, program, argc, argv, &err)) {
        fprintf(stderr, "treadle-%s: %s\nTry 'treadle-%s --help'.\n", name, err.message, name);
        *exit_code = EXIT_USAGE;
    } else if (arguments.request == REQUEST_HELP) {
        print_help(program);
    } else if (arguments.request == REQUEST_VERSION) {
        printf("treadle-%s %s\n", name, TREADLE_VERSION);
    } else if (settings_load(settings, program, arguments.overrides.items,
                             arguments.overrides.count, &err)) {
        loaded = true;
    } else {
        fprintf(stderr, "treadle-%s: %s\n", name, err.message);
        *exit_code = EXIT_USAGE;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "treadle-%s: cannot write the output\n", name);
        *exit_code = EXIT_FAILURE;
    }
    vec_free(&arguments.overrides);
    return loaded;
}
