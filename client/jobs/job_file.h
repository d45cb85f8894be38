/*
 * Reads job files. A file is read and checked whole before any of it is sent to the scheduler.
 *
 * Each function returns a job, which the caller frees with job_destroy(). After any mistake it
 * returns NULL, and the error names the file, the line and the column. The job's commands get this
 * process's folder and environment.
 */
#pragma once

#include "client/jobs/plan/job.h"

/* A `path` of "-" stands for standard input. */
struct job *job_file_read(const char *path, struct error *err);

/*
 * Takes the file's contents from `text`. `path` only names the job and the place of a mistake. The
 * only files that this reads are the plugins and kernels that the text names.
 */
struct job *job_file_parse(const char *path, struct span text, struct error *err);
