/* `treadle doctor`. Each part prints what it finds as it goes, and adds the same to the JSON. */
#pragma once

#include "client/cli/cli.h"

struct checkup {
    bool prints; /* false with --json */
    json_t *report;
    json_t *problems;                  /* a list in the report */
    struct settings scheduler, worker; /* as they would be here */
};

/* Prints a line, unless the output is JSON. */
#define tell(checkup, ...) ((checkup)->prints ? print_line(stdout, __VA_ARGS__) : (void)0)

/* A new list in the report, which owns it. */
json_t *checkup_add_list(struct checkup *checkup, const char *key);

void checkup_add_problem(struct checkup *checkup, const char *cure, const char *format, ...)
    PRINTF_LIKE(3);

/* Whether the user has turned UCX off, so that its absence is nothing to cure. */
bool checkup_expects_tcp(const struct checkup *checkup);

/* doctor_machine.c: GPUs, network cards and UCX. */
void examine_machine(struct checkup *checkup);

/* doctor_links.c: measures the links of the workers that are named, or of all, for so long. */
bool examine_links(struct checkup *checkup, const struct cli *cli, uint64_t time_limit,
                   struct error *err);
