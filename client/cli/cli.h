/* What the subcommands of `treadle` share. Each describes itself, and commands.c lists it. */
#pragma once

#include "client/cli/output.h"
#include "common/config/cluster_file.h"
#include "common/config/settings.h"

#include <treadle/treadle.h>

/* Besides EXIT_SUCCESS. Scripts rely on these. */
enum {
    EXIT_FAILED = 1,      /* a task, a check or the request itself */
    EXIT_USAGE = 2,       /* a mistake on the command line or in a file; or no such job or task */
    EXIT_UNREACHABLE = 3, /* no cluster answers */
    EXIT_TIMED_OUT = 124,
    EXIT_INTERRUPTED = 130,
    EXIT_TERMINATED = 143,
};

/* For an answer. A scheduler that has gone is noticed sooner; this is for one that hangs. */
enum {
    REQUEST_TIMEOUT_MS = 60000
};

struct cli_option {
    const char *name;        /* without the dashes */
    const char *placeholder; /* stands for its value in --help; NULL if it takes none */
    const char *help;        /* one line, of at most 54 columns */
    char letter;             /* 0 for none */
    bool is_repeatable; /* its values add up; any other that takes a value may come only once */
};

struct cli;

struct subcommand {
    const char *name;
    const char *operands; /* for the usage line: "ID [TASK]" */
    size_t min_operands, max_operands;
    const char *summary;              /* one line, for the list of commands */
    const char *description;          /* whole lines, each with its '\n' */
    const char *examples;             /* the same */
    const struct cli_option *options; /* its own, ending with a zeroed one; or NULL */
    bool has_json;
    bool takes_command;          /* whether "-- COMMAND..." may follow */
    int (*run)(struct cli *cli); /* gives the exit code */
};

enum {
    MAX_OPTIONS = 32
};

struct option_list {
    struct cli_option items[MAX_OPTIONS];
    size_t count;
};

/* Its own, and those that all have. */
struct option_list cli_options_of(const struct subcommand *subcommand);

/* One call of a subcommand. Its texts are those of argv. */
struct cli {
    const struct subcommand *subcommand;
    const char *config, *cluster_file; /* NULL unless given */
    bool wants_json, wants_help;
    VEC(struct setting_override) options; /* all that were given; one without a value has "" */
    VEC(const char *) operands;
    char **command;         /* what follows "--", ending with NULL; or NULL */
    treadle_client *client; /* set by cli_connect(), and disconnected after `run` */
};

/* Parses what follows the subcommand's name, which is argv[0]. */
bool cli_parse(struct cli *cli, int argc, char **argv, struct error *err);
void cli_free(struct cli *cli);
void cli_print_help(const struct subcommand *subcommand);

/* The first value given for an option, "" if it takes none, or NULL if it was not given. */
const char *cli_option(const struct cli *cli, const char *name);

/* The value of an option that takes a TIME, if it was given. */
bool cli_duration(const struct cli *cli, const char *name, uint64_t *duration, struct error *err);

/* What that program would use, given --config and --cluster-file. End with settings_free(). */
bool cli_load_settings(const struct cli *cli, enum program program, struct settings *settings,
                       struct error *err);

/*
 * Connects a client that will move no buffers. Starting UCX would take most of a command's time, so
 * it stays on TCP unless the settings or the scheduler demand UCX. Its name starts with
 * CONTROL_NAME.
 */
bool connect_for_control(treadle_options options, treadle_client **client, struct error *err);
#define CONTROL_NAME "treadle-command-"

/* These set `cli->client`: to one such, or to an ordinary client. */
bool cli_connect_for_control(struct cli *cli, struct error *err);
bool cli_connect(struct cli *cli, struct error *err);
void cli_disconnect(struct cli *cli);

/* That of the cluster file; "" if it has none, or cannot be read. */
struct dashboard_url cli_dashboard_url(const struct cli *cli);

/* For a call of the public library: false, with its message in `err`, unless it gave TREADLE_OK. */
bool succeeded(treadle_status status, struct error *err);

/* Prints the error, and gives the exit code that suits it. */
int cli_fail(const struct error *err);
