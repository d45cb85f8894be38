/* The tables of `treadle status`. */
#pragma once

#include "client/cli/report.h"

/* What a worker has done lately. */
struct worker_rates {
    double busy;  /* the part of the time */
    double tasks; /* a second */
};

/* `rates` has one for each worker, or is NULL. */
void print_workers(FILE *out, const treadle_cluster *cluster, const struct worker_rates *rates);
void print_jobs(FILE *out, const job_list *jobs, bool shows_all);
void print_links(FILE *out, const treadle_cluster *cluster, bool shows_all);

/*
 * All that `task` means, in order; or else only so many, with those that run or have failed first.
 */
void print_tasks(FILE *out, const struct job_view *view, const char *task, bool shows_all);

/* This command's own links move no buffers, so their speed is of no interest. */
bool is_listed(const treadle_link_info *link);
