/* The tables of `treadle status`. */
#pragma once

#include "client/cli/jobs/job_summary.h"
#include "client/cli/jobs/job_view.h"

#include <stdio.h>
#include <treadle/treadle.h>

enum table_length {
    TABLE_SHORT, /* a long table keeps its most useful rows, and says how many it has left out */
    TABLE_FULL,
};

/* What a worker has done between two snapshots. */
struct worker_rates {
    double busy_fraction;
    double busy_cpus; /* the cores of the tasks that ran beside its GPU's work, on average */
    double tasks_per_second;
};

/*
 * Prints the workers, who holds their GPUs' memory, and their hosts. `rates` has an entry for each
 * worker. If it is NULL, the columns for rates are left out.
 */
void status_tables_print_workers(FILE *out, const treadle_cluster *cluster,
                                 const struct worker_rates *rates);

/* Prints the actors and the groups, each after a blank line, or nothing if there are none. */
void status_tables_print_actors(FILE *out, const treadle_cluster *cluster,
                                enum table_length length);

/* A short table leaves out the oldest of the jobs that have ended. */
void status_tables_print_jobs(FILE *out, const job_list *jobs, enum table_length length);

/* The slow links come first. */
void status_tables_print_links(FILE *out, const treadle_cluster *cluster, enum table_length length);

/*
 * Prints the job's summary, and the steps that match `task`. A full table has them in the job's
 * order. A short table begins with the steps that are running or have failed.
 */
void status_tables_print_steps(FILE *out, const struct job_view *view, const char *task,
                               enum table_length length);

/* Whether `status` lists a link. A control client's links move no buffers, and are left out. */
bool status_tables_is_link_listed(const treadle_link_info *link);
