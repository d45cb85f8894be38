/* Parses a job file as YAML, and hands its tree to the planner. */
#include "client/jobs/job_file.h"

#include "client/jobs/parse/scalar.h"
#include "client/jobs/plan/planner.h"
#include "common/config/yaml.h"
#include "common/os/file.h"

#include <unistd.h>

#define JOB_FILE_LIMIT (128 * MIB)

/* The file's name without its folder and its extension. The caller frees it. */
static char *default_job_name(const char *path)
{
    const char *file_name = basename(path);
    const char *extension = strrchr(file_name, '.');
    size_t limit = extension ? (size_t)(extension - file_name) : STEP_NAME_LIMIT;
    return scalar_to_name(file_name, limit);
}

struct job *job_file_parse(const char *path, struct span text, struct error *err)
{
    struct yaml yaml;
    if (!yaml_parse(&yaml, path, text, err))
        return NULL;
    char *name = default_job_name(path);
    struct job *job = planner_make_job(&yaml, name, err);
    free(name);
    yaml_destroy(&yaml);
    return job;
}

struct job *job_file_read(const char *path, struct error *err)
{
    struct bytes text = {0};
    bool ok;
    if (strcmp(path, "-") == 0) {
        path = "stdin";
        ok = file_read_all(STDIN_FILENO, path, JOB_FILE_LIMIT, &text, err);
    } else {
        ok = file_read(path, JOB_FILE_LIMIT, &text, err);
    }
    struct job *job = ok ? job_file_parse(path, bytes_span(&text), err) : NULL;
    bytes_free(&text);
    return job;
}
