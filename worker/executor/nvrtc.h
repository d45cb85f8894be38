/* NVRTC, loaded at run time. Its few calls are declared here, so that building needs no headers. */
#pragma once

#include "common/base/error.h"

#include <limits.h>

typedef struct nvrtc_program nvrtc_program;

/* The name, the field that holds it, and its parameters. Each returns 0 for success. */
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
    int major, minor;
    char folder[PATH_MAX]; /* that the library is in */
};

/*
 * Loads `library` or, if that is "", the first to be found that is not of a later major version
 * than `newest`, since a driver cannot load what those make. It stays loaded.
 */
bool nvrtc_load(struct nvrtc *nvrtc, const char *library, int newest, struct error *err);
