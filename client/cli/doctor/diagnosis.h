/*
 * What one run of `treadle doctor` finds. Each check prints its findings as it goes, and also adds
 * them to a JSON document. With --json, only the document is printed, at the end.
 */
#pragma once

#include "client/cli/base/cli.h"
#include "common/base/error.h"
#include "common/config/settings.h"

#include <jansson.h>

struct diagnosis {
    /* The settings that these daemons would have if they were started here. */
    struct settings scheduler_settings, worker_settings;

    bool wants_json;
    json_t *document;
    json_t *problems; /* a list that the document owns */
};

/* The caller ends with diagnosis_free(), even on failure. */
bool diagnosis_init(struct diagnosis *diagnosis, const struct cli *cli, struct error *err);
void diagnosis_free(struct diagnosis *diagnosis);

/* Whether the settings turn UCX off, in which case a link without UCX is not a problem. */
bool diagnosis_expects_tcp(const struct diagnosis *diagnosis);

/* These print a line on standard output, unless the user wants JSON. */
void diagnosis_print(const struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
void diagnosis_print_empty_line(const struct diagnosis *diagnosis);

/* Sets a key of the document, and takes over the caller's reference to `value`. */
void diagnosis_set(struct diagnosis *diagnosis, const char *key, json_t *value);

/* Sets a key of the document to a new list, and returns that list, which the document owns. */
json_t *diagnosis_add_list(struct diagnosis *diagnosis, const char *key);

/* Records a problem, which `format` describes, together with advice on how to cure it. */
void diagnosis_add_problem(struct diagnosis *diagnosis, const char *cure, const char *format, ...)
    PRINTF_LIKE(3);

bool diagnosis_has_problems(const struct diagnosis *diagnosis);

/* Prints the problems with their cures or, if the user wants JSON, the whole document. */
void diagnosis_print_conclusion(const struct diagnosis *diagnosis);
