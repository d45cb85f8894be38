/* Jobs as people write them: read and checked whole, and only then sent to the scheduler. */
#pragma once

#include "common/base/error.h"
#include "proto/messages/streams.h"

#include <treadle/treadle.h>

/* It owns all that it needs, such as plugins' contents. Its commands get this process's folder and
 * environment. */
struct job;

/* Both give NULL on any mistake, which for a file is named by file:line:column. "-" is standard
 * input. */
struct job *job_read_file(const char *path, struct error *err);

/* The same for a file's contents. It reads the plugins and kernels that they name, and no more. */
struct job *job_parse(const char *path, struct span text, struct error *err);

/* One key of a task in a job file, with its value as it would be typed there: {"retries", "2"}. */
struct job_option {
    const char *key, *value;
};

/* A job of one command. `argv` ends with NULL. A key that is repeated is combined, or refused. */
struct job *job_from_command(char *const *argv, const struct job_option *options,
                             size_t option_count, struct error *err);

/*
 * Returns once the scheduler's journal has it. On failure nothing of it runs. A client that follows
 * it must then read its output, for which the commands wait.
 */
bool job_submit(const struct job *job, treadle_client *client, enum following following,
                uint64_t *id, struct error *err);

/* Accepts NULL. */
void job_destroy(struct job *job);
