/* Converts the command's table of subcommands, and the daemons' table of settings. */
#include "tools/manual/usage.h"

#include "client/cli/commands/commands.h"
#include "common/base/must.h"
#include "common/daemon/command_line.h"

const struct usage_section usage_sections[] = {
    {PROGRAM_ANY, "Every program"},
    {PROGRAM_SCHEDULER | PROGRAM_WORKER, "The scheduler and workers"},
    {PROGRAM_SCHEDULER, "The scheduler"},
    {PROGRAM_WORKER, "Workers"},
    {PROGRAM_WORKER | PROGRAM_CLIENT, "Workers and clients"},
    {PROGRAM_SCHEDULER | PROGRAM_CLIENT, "The scheduler and clients"},
    {PROGRAM_CLIENT, "Clients"},
};
const size_t usage_section_count = COUNT_OF(usage_sections);

static void add_flag(struct usage *usage, struct usage_flag flag)
{
    usage->flags[usage->flag_count++] = flag;
}

static void add_help_and_version(struct usage *usage)
{
    add_flag(usage, (struct usage_flag){.name = "help", .letter = 'h', .help = "print the help"});
    add_flag(usage,
             (struct usage_flag){.name = "version", .letter = 'V', .help = "print the version"});
}

static void describe_subcommand(struct usage *usage, const struct subcommand *subcommand)
{
    *usage = (struct usage){.program = "treadle",
                            .subcommand = subcommand->name,
                            .operands = subcommand->operands,
                            .summary = subcommand->summary,
                            .description = subcommand->description,
                            .examples = subcommand->examples};
    struct option_list options = subcommand_all_options(subcommand);
    for (size_t i = 0; i < options.count; i++) {
        const struct subcommand_option *option = &options.items[i];
        add_flag(usage, (struct usage_flag){.name = option->name,
                                            .letter = option->letter,
                                            .placeholder = option->placeholder,
                                            .help = option->help});
    }
}

const struct usage *usage_of_treadle(void)
{
    static struct usage usage, subcommands[MAX_SUBCOMMANDS];
    for (size_t i = 0; i < commands_count; i++)
        describe_subcommand(&subcommands[i], commands_table[i]);
    usage = (struct usage){.program = "treadle",
                           .operands = "[ARGUMENT]...",
                           .summary = "run jobs and graphs of tasks on many GPUs",
                           .description = commands_overview.description,
                           .examples = commands_overview.examples,
                           .exit_codes = commands_overview.exit_codes,
                           .subcommands = subcommands,
                           .subcommand_count = commands_count};
    add_help_and_version(&usage);
    return &usage;
}

struct usage_flag usage_flag_of_setting(const struct setting *setting)
{
    return (struct usage_flag){.name = setting->name,
                               .placeholder = setting->type->placeholder,
                               .help = setting->help,
                               .default_value = setting->default_value};
}

const struct usage *usage_of_daemon(enum program program)
{
    static struct usage usages[PROGRAM_ANY]; /* by program */
    struct usage *usage = &usages[program];
    struct daemon_help help = daemon_help(program);
    *usage = (struct usage){.program = must_format("treadle-%s", program_name(program)),
                            .summary = help.summary,
                            .examples = must_format("  %s\n", help.example)};
    for (size_t row = 0; row < setting_count; row++)
        if (setting_table[row].programs & program)
            add_flag(usage, usage_flag_of_setting(&setting_table[row]));
    add_help_and_version(usage);
    return usage;
}
