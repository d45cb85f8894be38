/* The `treadle` command: finds the subcommand, and runs it. */
#include "client/cli/commands.h"
#include "common/text/spelling.h"

#include <fcntl.h>
#include <unistd.h>

static void print_overview(FILE *stream)
{
    fprintf(stream, "Usage: treadle COMMAND [OPTION]... [ARGUMENT]...\n%s\nCommands:\n",
            overview.description);
    for (size_t i = 0; i < subcommand_count; i++)
        fprintf(stream, "  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
    fprintf(stream,
            "\n'treadle COMMAND --help' says more; 'treadle --version' gives the version.\n"
            "\nExit codes:\n%s\nExamples:\n%s",
            overview.exit_codes, overview.examples);
}

static const struct subcommand *find_subcommand(const char *name, struct error *err)
{
    const char *names[MAX_SUBCOMMANDS];
    for (size_t i = 0; i < subcommand_count; i++) {
        names[i] = subcommands[i]->name;
        if (strcmp(name, names[i]) == 0)
            return subcommands[i];
    }
    if (*name == '-')
        error_set(err, TREADLE_INVALID, "'%s' must come after a command; try 'treadle --help'",
                  name);
    else
        error_set(err, TREADLE_INVALID, "unknown command '%s'; the nearest valid one is '%s'", name,
                  nearest_name(name, names, subcommand_count));
    return NULL;
}

static int run_subcommand(int argc, char **argv, bool only_help)
{
    struct error err;
    struct cli cli = {.subcommand = find_subcommand(argv[0], &err)};
    if (!cli.subcommand)
        return cli_fail(&err);

    int exit_code = EXIT_SUCCESS;
    if (!only_help && !cli_parse(&cli, argc, argv, &err)) {
        exit_code = cli_fail(&err);
        fprintf(stderr, "Try 'treadle %s --help'.\n", argv[0]);
    } else if (only_help || cli.wants_help) {
        cli_print_help(cli.subcommand);
    } else {
        exit_code = cli.subcommand->run(&cli);
    }
    cli_free(&cli);
    return exit_code;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    if (!strcmp(first, "--version") || !strcmp(first, "-V")) {
        puts("treadle " TREADLE_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "help") != 0 && strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0)
        return run_subcommand(argc - 1, argv + 1, false);
    if (argc > 2)
        return run_subcommand(argc - 2, argv + 2, true);
    print_overview(stdout);
    return EXIT_SUCCESS;
}

/* A socket would take the number of one that is closed, and get its output. Writes still fail. */
static void occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int main(int argc, char **argv)
{
    struct error err;
    occupy_standard_descriptors();
    int exit_code = dispatch(argc, argv);
    return exit_code != EXIT_SUCCESS || flush_output(&err) ? exit_code : cli_fail(&err);
}
