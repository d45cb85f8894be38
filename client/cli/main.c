/* The `treadle` command: finds the subcommand, and runs it. */
#include "client/cli/cli.h"
#include "common/yaml.h"

extern const struct subcommand up_command, down_command, run_command, submit_command, wait_command,
    cancel_command, rerun_command, status_command, explain_command, logs_command, drain_command,
    doctor_command, settings_command;

/* In the order of --help. */
static const struct subcommand *const subcommands[] = {
    &up_command,     &down_command,   &run_command,      &submit_command,  &wait_command,
    &cancel_command, &rerun_command,  &status_command,   &explain_command, &logs_command,
    &drain_command,  &doctor_command, &settings_command,
};

static void print_overview(FILE *stream)
{
    fputs("Usage: treadle COMMAND [OPTION]... [ARGUMENT]...\n"
          "Runs jobs on the GPUs of one machine, or of many.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
    fputs("\n'treadle COMMAND --help' says more; 'treadle --version' gives the version.\n"
          "\nExit codes:\n"
          "  0 success   1 failure   2 a mistake in the arguments or in a file\n"
          "  3 no cluster answers    124 timed out    130 interrupted\n"
          "\nExamples:\n"
          "  treadle up\n"
          "  treadle run sweep.yaml\n"
          "  treadle submit --retries 2 -- python train.py\n",
          stream);
}

static const struct subcommand *find_subcommand(const char *name, struct error *err)
{
    const char *names[COUNT_OF(subcommands)];
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        names[i] = subcommands[i]->name;
        if (strcmp(name, names[i]) == 0)
            return subcommands[i];
    }
    if (*name == '-')
        error_set(err, TREADLE_INVALID, "'%s' must come after a command; try 'treadle --help'",
                  name);
    else
        error_set(err, TREADLE_INVALID, "unknown command '%s'; the nearest valid one is '%s'", name,
                  nearest_name(name, names, COUNT_OF(names)));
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
    if (exit_code == EXIT_SUCCESS && !flush_output(&err))
        exit_code = cli_fail(&err);
    cli_free(&cli);
    return exit_code;
}

int main(int argc, char **argv)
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
