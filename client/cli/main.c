/* The `treadle` command: finds the subcommand that the first argument names, and runs it. */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/commands/commands.h"
#include "client/cli/ui/print.h"
#include "common/text/spelling.h"

#include <fcntl.h>
#include <unistd.h>

static void print_overview(FILE *stream)
{
    fprintf(stream, "Usage: treadle COMMAND [OPTION]... [ARGUMENT]...\n%s\nCommands:\n",
            commands_overview.description);
    for (size_t i = 0; i < commands_count; i++)
        fprintf(stream, "  %-9s %s\n", commands_table[i]->name, commands_table[i]->summary);
    fprintf(stream,
            "\n'treadle COMMAND --help' says more; 'treadle --version' gives the version.\n"
            "\nExit codes:\n%s\nExamples:\n%s",
            commands_overview.exit_codes, commands_overview.examples);
}

static const struct subcommand *find_subcommand(const char *name, struct error *err)
{
    const char *valid_names[MAX_SUBCOMMANDS];
    for (size_t i = 0; i < commands_count; i++) {
        valid_names[i] = commands_table[i]->name;
        if (strcmp(name, valid_names[i]) == 0)
            return commands_table[i];
    }
    if (*name == '-')
        error_set(err, TREADLE_INVALID, "'%s' must come after a command; try 'treadle --help'",
                  name);
    else
        error_set(err, TREADLE_INVALID, "unknown command '%s'; the nearest valid one is '%s'", name,
                  nearest_name(name, valid_names, commands_count));
    return NULL;
}

/* `treadle help [NAME]`. `name` is NULL if none was given. */
static int run_help(const char *name)
{
    if (!name) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    struct error err;
    const struct subcommand *subcommand = find_subcommand(name, &err);
    if (!subcommand)
        return cli_error_report(&err);
    subcommand_print_help(subcommand);
    return EXIT_SUCCESS;
}

/* argv[0] is the subcommand's name. */
static int run_subcommand(int argc, char **argv)
{
    struct error err;
    const struct subcommand *subcommand = find_subcommand(argv[0], &err);
    if (!subcommand)
        return cli_error_report(&err);

    struct cli cli;
    int exit_code = EXIT_SUCCESS;
    if (!cli_parse(&cli, subcommand, argc, argv, &err)) {
        exit_code = cli_error_report(&err);
        fprintf(stderr, "Try 'treadle %s --help'.\n", subcommand->name);
    } else if (cli.wants_help) {
        subcommand_print_help(subcommand);
    } else {
        exit_code = subcommand->run(&cli);
    }
    cli_free(&cli);
    return exit_code;
}

static int run_command_line(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        puts("treadle " TREADLE_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        return run_help(argv[2]);
    return run_subcommand(argc - 1, argv + 1);
}

/*
 * If a standard descriptor were left closed, a socket would take its number and receive the
 * command's output. /dev/null is opened read-only in its place, so that writing there still fails.
 */
static void occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    int exit_code = run_command_line(argc, argv);
    struct error err;
    if (exit_code == EXIT_SUCCESS && !print_flush(&err))
        return cli_error_report(&err);
    return exit_code;
}
