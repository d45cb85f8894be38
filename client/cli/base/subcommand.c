/* Defines the options that subcommands have in common, and lays out a subcommand's --help. */
#include "client/cli/base/subcommand.h"

#include "common/base/base.h"

#include <stdio.h>

static const struct subcommand_option json_option = {"json", NULL, "print JSON, for programs"};

static const struct subcommand_option common_options[] = {
    {"cluster-file", "FILE", "the cluster's address and secret"},
    {"config", "FILE", "a YAML file of settings"},
    {"help", NULL, "print this help", .letter = 'h'},
};

struct option_list subcommand_all_options(const struct subcommand *subcommand)
{
    struct option_list list = {0};
    for (const struct subcommand_option *own = subcommand->options; own && own->name; own++)
        list.items[list.count++] = *own;
    if (subcommand->has_json)
        list.items[list.count++] = json_option;
    for (size_t i = 0; i < COUNT_OF(common_options); i++)
        list.items[list.count++] = common_options[i];
    return list;
}

static void print_option(const struct subcommand_option *option)
{
    char short_form[8] = "", synopsis[64];
    if (option->letter)
        snprintf(short_form, sizeof short_form, "-%c, ", option->letter);
    snprintf(synopsis, sizeof synopsis, "%s--%s %s", short_form, option->name,
             option->placeholder ? option->placeholder : "");
    printf("  %-23s %s\n", synopsis, option->help);
}

void subcommand_print_help(const struct subcommand *subcommand)
{
    printf("Usage: treadle %s [OPTION]...", subcommand->name);
    if (subcommand->operands)
        printf(" %s", subcommand->operands);
    printf("\n\n%s\nOptions:\n", subcommand->description);
    struct option_list options = subcommand_all_options(subcommand);
    for (size_t i = 0; i < options.count; i++)
        print_option(&options.items[i]);
    printf("\nExamples:\n%s", subcommand->examples);
}
