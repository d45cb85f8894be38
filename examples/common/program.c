/* The parts of a client program that all the larger examples have in common. */
#include "program.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    WORKER_TIMEOUT_MS = 60 * 1000
};

uint64_t parse_number(const char *option, const char *text, uint64_t max)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    bool is_all_digits = isdigit((unsigned char)*text) && *end == '\0';
    if (!is_all_digits || number < 1 || number > max)
        errx(EXIT_USAGE, "--%s takes a number from 1 to %" PRIu64 ", not \"%s\"", option, max,
             text);
    return number;
}

static void print_help(const char *program, const char *summary,
                       const struct number_option *options)
{
    printf("Usage: %s [--OPTION N]...\n%s\n\n", program, summary);
    for (; options->name; options++) {
        printf("  --%-8s %s", options->name, options->help);
        if (*options->value)
            printf(" (default %" PRIu64 ")", *options->value);
        printf("\n");
    }
    printf("\nTREADLE_CLUSTER_FILE and the other TREADLE_* variables apply.\n");
}

void parse_options(int argc, char **argv, const char *summary, const struct number_option *options)
{
    /* For each of the options, getopt_long() will return its index in `options`. */
    struct option known[1 + MAX_OPTIONS] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; options[i].name; i++)
        known[1 + i] =
            (struct option){.name = options[i].name, .has_arg = required_argument, .val = i};

    int found;
    while ((found = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        if (found == '?')
            errx(EXIT_USAGE, "--help lists the options");
        if (found == 'h') {
            print_help(argv[0], summary, options);
            exit(EXIT_SUCCESS);
        }
        const struct number_option *option = &options[found];
        *option->value = parse_number(option->name, optarg, option->max);
    }
    if (optind < argc)
        errx(EXIT_USAGE, "\"%s\" is not an option; --help lists them", argv[optind]);
}

treadle_client *connect_to_cluster(size_t worker_count, treadle_cluster **cluster)
{
    treadle_client *client;
    must(treadle_connect(NULL, &client));
    must(treadle_inspect(client, worker_count, WORKER_TIMEOUT_MS, cluster));
    printf("workers:");
    for (size_t i = 0; i < (*cluster)->worker_count; i++) {
        const treadle_worker_info *worker = (*cluster)->workers[i];
        printf("%s %s (%s)", i > 0 ? "," : "", worker->name, worker->device);
    }
    printf("\n");
    return client;
}

treadle_function *load_function(treadle_client *client, const char *name)
{
    char program[PATH_MAX], plugin[PATH_MAX + sizeof ".so"];
    if (!realpath("/proc/self/exe", program))
        err(EXIT_FAILURE, "/proc/self/exe");
    snprintf(plugin, sizeof plugin, "%s.so", program);

    treadle_function *function;
    must(treadle_load(client, plugin, name, &function));
    return function;
}

void print_links(treadle_client *client)
{
    treadle_cluster *cluster;
    must(treadle_inspect(client, 0, TREADLE_FOREVER, &cluster));
    for (size_t i = 0; i < cluster->link_count; i++) {
        const treadle_link_info *link = cluster->links[i];
        printf("link: %s -> %s: %s (%s)\n", link->from, link->to, link->transport, link->detail);
    }
    treadle_cluster_free(cluster);
}
