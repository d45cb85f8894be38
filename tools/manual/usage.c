/* Puts the command's table and the daemons' into one form. */
#include "client/cli/commands.h"
#include "common/base/must.h"
#include "common/daemon/command_line.h"
#include "tools/manual/manual.h"

static const struct flag help_flag = {"help", 'h', NULL, "print the help"};
static const struct flag version_flag = {"version", 'V', NULL, "print the version"};

const struct section sections[] = {
    {PROGRAM_ANY, "Every program"},
    {PROGRAM_SCHEDULER | PROGRAM_WORKER, "The scheduler and workers"},
    {PROGRAM_SCHEDULER, "The scheduler"},
    {PROGRAM_WORKER, "Workers"},
    {PROGRAM_WORKER | PROGRAM_CLIENT, "Workers and clients"},
    {PROGRAM_SCHEDULER | PROGRAM_CLIENT, "The scheduler and clients"},
    {PROGRAM_CLIENT, "Clients"},
};
const size_t section_count = COUNT_OF(sections);

static void describe_subcommand(struct usage *usage, const struct subcommand *subcommand)
{
    *usage = (struct usage){.program = "treadle",
                            .subcommand = subcommand->name,
                            .operands = subcommand->operands,
                            .summary = subcommand->summary,
                            .description = subcommand->description,
                            .examples = subcommand->examples};
    struct option_list options = cli_options_of(subcommand);
    for (size_t i = 0; i < options.count; i++) {
        const struct cli_option *option = &options.items[i];
        usage->flags[i] =
            (struct flag){option->name, option->letter, option->placeholder, option->help};
    }
}

const struct usage *usage_of_treadle(void)
{
    static struct usage usage, parts[MAX_SUBCOMMANDS];
    for (size_t i = 0; i < subcommand_count; i++)
        describe_subcommand(&parts[i], subcommands[i]);
    usage = (struct usage){.program = "treadle",
                           .operands = "[ARGUMENT]...",
                           .summary = "run jobs and graphs of tasks on many GPUs",
                           .description = overview.description,
                           .examples = overview.examples,
                           .exit_codes = overview.exit_codes,
                           .flags = {help_flag, version_flag},
                           .subcommands = parts,
                           .subcommand_count = subcommand_count};
    return &usage;
}

struct flag flag_of(const struct setting *row)
{
    return (struct flag){row->name, 0, row->type->placeholder, row->help, row->fallback};
}

const struct usage *usage_of_daemon(enum program program)
{
    static struct usage usages[PROGRAM_ANY];
    struct usage *usage = &usages[program];
    struct daemon_help help = daemon_help(program);
    *usage = (struct usage){.program = must_format("treadle-%s", program_name(program)),
                            .summary = help.summary,
                            .examples = must_format("  %s\n", help.example)};
    struct flag *flag = usage->flags;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->programs & program)
            *flag++ = flag_of(row);
    *flag++ = help_flag;
    *flag = version_flag;
    return usage;
}
