/*
 * NVRTC, NVIDIA's compiler library, which is loaded at run time. The few functions that the
 * executor needs are declared here, so that building it needs none of NVRTC's headers.
 */
#pragma once

#include "common/base/error.h"

#include <limits.h>

typedef struct nvrtc_program nvrtc_program;

/* Each row has a function's name, the field that holds it, and its parameters. 0 means success. */
#define NVRTC_FUNCTIONS(X)                                                                 \
    X("nvrtcVersion", version, (int *, int *))                                             \
    X("nvrtcCreateProgram", create,                                                        \
      (nvrtc_program **, const char *, const char *, int, const char *const *,             \
       const char *const *))                                                               \
    X("nvrtcDestroyProgram", destroy, (nvrtc_program **))                                  \
    X("nvrtcAddNameExpression", add_name, (nvrtc_program *, const char *))                 \
    X("nvrtcGetLoweredName", lowered_name, (nvrtc_program *, const char *, const char **)) \
    X("nvrtcCompileProgram", compile, (nvrtc_program *, int, const char *const *))         \
    X("nvrtcGetProgramLogSize", log_size, (nvrtc_program *, size_t *))                     \
    X("nvrtcGetProgramLog", log, (nvrtc_program *, char *))                                \
    X("nvrtcGetCUBINSize", cubin_size, (nvrtc_program *, size_t *))                        \
    X("nvrtcGetCUBIN", cubin, (nvrtc_program *, char *))

struct nvrtc {
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): this is a declaration */
#define X(name, field, parameters) int(*field) parameters;
    NVRTC_FUNCTIONS(X)
#undef X
    int major, minor;      /* the library's version */
    char folder[PATH_MAX]; /* where the library is, or "" if that is unknown */
};

/*
 * Loads the library at `path`, for the life of the process. If `path` is "", it searches for the
 * newest library whose major version is at most `newest_major`. That should be the CUDA driver's
 * version, because a driver cannot load the code that a newer compiler makes.
 */
bool nvrtc_load(struct nvrtc *nvrtc, const char *path, int newest_major, struct error *err);
