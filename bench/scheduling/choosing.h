/*
 * Workloads that give the scheduler much to choose from. Each runs `count` tasks to their end, and
 * submits them all before the first ends.
 */
#pragma once

#include "bench/scheduling/cluster.h"

/* What each worker must offer for these, besides 16 cores or more. Each worker is a host of its
 * own. */
struct msg_join choosing_join(void);

/* Each task has needs of its own, which... */
void run_needs(struct cluster *cluster, size_t count);            /* ...are easily met */
void run_needs_resource(struct cluster *cluster, size_t count);   /* ...use up a resource */
void run_needs_host(struct cluster *cluster, size_t count);       /* ...fill a host */
void run_needs_one_worker(struct cluster *cluster, size_t count); /* ...bind it to one worker */
void run_needs_names(struct cluster *cluster, size_t count);      /* ...name other workers */

/* As many other tasks wait ahead of them, each for a different thing that no worker has. */
void run_needs_lacking(struct cluster *cluster, size_t count);

/* Each task is a CPU task of one core. In the second, one in a hundred asks for 16. */
void run_cpu_tasks(struct cluster *cluster, size_t count);
void run_cpu_tasks_mixed(struct cluster *cluster, size_t count);

/* Each task has a client or a job of its own. The second of each pair also fills a host. */
void run_clients(struct cluster *cluster, size_t count);
void run_clients_host(struct cluster *cluster, size_t count);
void run_jobs(struct cluster *cluster, size_t count);
void run_jobs_host(struct cluster *cluster, size_t count);
