/* Chooses which of a machine's copies of UCX this process loads, and explains the choice. */
#pragma once

#include "common/base/base.h"

#include <limits.h>

enum ucx_source {
    UCX_SOURCE_SETTING, /* the ucx-library setting names it */
    UCX_SOURCE_LOADED,  /* the program loaded it before Treadle needed it */
    UCX_SOURCE_WHEEL,   /* RAPIDS's libucx-cu12 or libucx-cu13 */
    UCX_SOURCE_BUNDLED, /* installed with Treadle, in a folder that the loader does not search */
    UCX_SOURCE_SYSTEM,  /* whatever the loader finds, which may be nothing */
};

struct ucx_candidate {
    enum ucx_source source;
    char path[PATH_MAX]; /* for dlopen() */
};

/* The copies to try, in order. There is a second only as a fallback for the system's. */
struct ucx_choice {
    struct ucx_candidate candidates[2];
    size_t count;
    const char *why_reordered; /* why the usual order of preference was changed, or NULL */
};

/* The reason why a copy was loaded, worded to follow "since". */
struct ucx_reason {
    char text[192];
};

/* Lists one or two candidates. `setting` is the value of ucx-library, which may be "". */
void ucx_choice_init(struct ucx_choice *choice, const char *setting);

/* Explains why `loaded`, one of the candidates, is in use. `file` is the loader's name for it. */
struct ucx_reason ucx_choice_explain(const struct ucx_choice *choice,
                                     const struct ucx_candidate *loaded, const char *file);
