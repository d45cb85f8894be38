/* One invocation of a subcommand: its parsed command line, and its connection to the cluster. */
#pragma once

#include "client/cli/base/subcommand.h"
#include "common/base/error.h"
#include "common/base/vec.h"
#include "common/config/cluster_file.h"
#include "common/config/settings.h"

#include <treadle/treadle.h>

struct given_option {
    const char *name;  /* the long name, without the dashes */
    const char *value; /* "" for an option that takes no value */
};

/* The values and operands point into argv. */
struct cli {
    const struct subcommand *subcommand;
    VEC(struct given_option) options; /* in the order in which they were given */
    VEC(const char *) operands;
    char **command;                    /* the words after "--", ending with NULL; or NULL */
    const char *config, *cluster_file; /* the values of those options, or NULL */
    bool wants_json, wants_help;
    treadle_client *client; /* NULL until the subcommand connects; cli_free() disconnects it */
};

/* ---- The command line ---- */

/*
 * Parses a subcommand's arguments, of which argv[0] is its name. It uses getopt, so a process can
 * call it only once. The caller ends with cli_free(), even on failure.
 */
bool cli_parse(struct cli *cli, const struct subcommand *subcommand, int argc, char **argv,
               struct error *err);
void cli_free(struct cli *cli);

/* The first value that was given for an option, or NULL if the option was not given. */
const char *cli_option(const struct cli *cli, const char *name);
bool cli_has_option(const struct cli *cli, const char *name);

/* Parses the value of an option that takes a TIME. Leaves `*duration` alone if none was given. */
bool cli_duration_option(const struct cli *cli, const char *name, uint64_t *duration,
                         struct error *err);

/* The operand at `index`, or NULL if fewer were given. */
const char *cli_operand(const struct cli *cli, size_t index);

/* ---- The cluster that --config and --cluster-file select ---- */

/* Loads the settings that `program` would use. On success the caller ends with settings_free(). */
bool cli_load_settings(const struct cli *cli, enum program program, struct settings *settings,
                       struct error *err);

/* Sets `cli->client` to a control client (see control.h), which is what most subcommands need. */
bool cli_connect_for_control(struct cli *cli, struct error *err);

/* Sets `cli->client` to an ordinary client, whose links use the best transport that there is. */
bool cli_connect_for_transfers(struct cli *cli, struct error *err);

/* Disconnects `cli->client`, if there is one, and sets it to NULL. */
void cli_disconnect(struct cli *cli);

/* The dashboard's address, or "" if there is no dashboard or the cluster file cannot be read. */
struct dashboard_url cli_dashboard_url(const struct cli *cli);
