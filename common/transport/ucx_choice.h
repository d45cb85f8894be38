/* Which of the copies of UCX on a machine a process loads, and why. */
#pragma once

#include "common/base/base.h"

#include <limits.h>

#define UCX_SONAME "libucp.so.0"

enum ucx_source {
    UCX_NAMED,   /* by the ucx-library setting */
    UCX_LOADED,  /* by the program, before Treadle came to need it */
    UCX_WHEEL,   /* RAPIDS's libucx-cu12 or libucx-cu13 */
    UCX_BUNDLED, /* with Treadle, where the loader does not look */
    UCX_SYSTEM,  /* whatever the loader finds, which may be nothing */
};

struct ucx_candidate {
    enum ucx_source source;
    char path[PATH_MAX]; /* for dlopen() */
};

struct ucx_choice {
    /* The first, unless that is the system's and does not load. Then the second, if it is there. */
    struct ucx_candidate candidates[2];
    size_t count;
    const char *motive; /* why the usual order was changed, or NULL */
};

/* `setting` is ucx-library, which may be "". */
void ucx_choose(const char *setting, struct ucx_choice *choice);

struct ucx_reason {
    char text[192]; /* follows "since" */
};

/* `file` is the name that the loader gives to that candidate, now that it has loaded. */
struct ucx_reason ucx_reason_for(const struct ucx_choice *choice,
                                 const struct ucx_candidate *candidate, const char *file);
