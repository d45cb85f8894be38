/* Parses the command line with getopt_long(), and holds the text of --help. */
#include "options.h"

#include "../common/program.h"
#include "graph.h"

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    MAX_SCALE = 31
};

static const char help[] =
    "Usage: sampling [EDGE-LIST] [OPTION]...\n"
    "Samples two hops of neighbours, with fan-outs 10 and 25, from a directed graph\n"
    "partitioned over a Treadle cluster's workers, and checks the sample.\n"
    "\n"
    "  --scale N        with no file, generate R-MAT with 2^N vertices (default 16)\n"
    "  --edge-factor N  and N edges for each vertex (default 8)\n"
    "  --seeds N        start from the sources of the first N edges (default 1000)\n"
    "  --workers N      wait for this many workers first (default 1)\n"
    "  --repeat N       time N more runs after the first (default 5)\n"
    "  --help           show this\n"
    "\n"
    "Each line of EDGE-LIST has a source, a target and any further columns, separated\n"
    "by blanks, commas or semicolons. Vertex ids go from 0 to 4294967295.\n"
    "TREADLE_CLUSTER_FILE and the other TREADLE_* variables apply.\n";

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"scale", required_argument, NULL, 's'},
        {"edge-factor", required_argument, NULL, 'e'},
        {"seeds", required_argument, NULL, 'n'},
        {"workers", required_argument, NULL, 'w'},
        {"repeat", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {
        .scale = 16, .edge_factor = 8, .seeds = 1000, .workers = 1, .repeat = 5};
    bool wants_rmat = false;

    int option;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        switch (option) {
        case 's':
            options.scale = (unsigned)parse_number("scale", optarg, MAX_SCALE);
            wants_rmat = true;
            break;
        case 'e':
            options.edge_factor = parse_number("edge-factor", optarg, MAX_EDGES);
            wants_rmat = true;
            break;
        case 'n':
            options.seeds = parse_number("seeds", optarg, MAX_EDGES);
            break;
        case 'w':
            options.workers = parse_number("workers", optarg, MAX_PARTITIONS);
            break;
        case 'r':
            options.repeat = parse_number("repeat", optarg, MAX_REPEATS);
            break;
        case 'h':
            fputs(help, stdout);
            exit(EXIT_SUCCESS);
        default:
            errx(EXIT_USAGE, "--help lists the options");
        }
    }

    options.path = argv[optind];
    if (argc - optind > 1)
        errx(EXIT_USAGE, "give at most one edge list");
    if (options.path && wants_rmat)
        errx(EXIT_USAGE, "--scale and --edge-factor do not apply to an edge list");
    if (options.edge_factor << options.scale > MAX_EDGES)
        errx(EXIT_USAGE, "--scale and --edge-factor make more than %u edges", MAX_EDGES);
    return options;
}
