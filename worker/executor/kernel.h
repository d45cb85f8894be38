/* A kernel's way from its source to a launch, but for the driver's calls, which kernels.c makes. */
#pragma once

#include "worker/executor/executor.h"
#include "worker/executor/nvrtc.h"

enum {
    PARAMETER_LIMIT = 256 /* of a kernel */
};

/* The probe in kernel_compile.c gives these numbers. */
enum parameter_kind {
    PARAMETER_INPUT = 0,  /* a pointer to const */
    PARAMETER_OUTPUT = 1, /* any other pointer */
    PARAMETER_SIGNED = 2,
    PARAMETER_UNSIGNED = 3,
    PARAMETER_REAL = 4,
    PARAMETER_BOOL = 5,
    PARAMETER_OTHER = 6,
};

struct parameter {
    char *name;
    enum parameter_kind kind;
    size_t size; /* of its value, or of what it points at */
};

/* It owns all of this. */
struct compiled_kernel {
    VEC(struct parameter) parameters;
    char *symbol;
    struct span cubin;
    int thread_limit; /* of a block, which whoever loads it fills in */
};

/* ---- kernel_compile.c ---- */

struct kernel_compiler {
    struct nvrtc nvrtc;
    int architecture;  /* 90, for sm_90 */
    const char *cache; /* a folder, or "" for the default */
};

/* `code` is an encoded `kernel`. The caller frees the result, even after a failure. */
bool kernel_compile(const struct kernel_compiler *compiler, struct span code, const char *entry,
                    struct compiled_kernel *kernel, struct error *err);
void compiled_kernel_free(struct compiled_kernel *kernel);

/* ---- kernel_cache.c: it only saves time, so its failures are misses ---- */

/* `image` starts empty. */
bool kernel_cache_get(const char *folder, const struct code_hash *key, struct bytes *image);
void kernel_cache_put(const char *folder, const struct code_hash *key, struct span image);

/* ---- kernel_launch.c ---- */

struct kernel_launch {
    unsigned grid[3], block[3], shared_bytes; /* a grid of 0 has nothing to do */
    void *values[PARAMETER_LIMIT];            /* where each parameter's value is */
    union scalar {
        void *pointer;
        uint64_t integer; /* little-endian, so a narrower one starts where this does */
        float single;
        double real;
    } scalars[PARAMETER_LIMIT];

    size_t blank_count;
    struct span blanks[PARAMETER_LIMIT]; /* outputs that are to be filled with zeros first */
};

/* Matches a task to the parameters, and makes its outputs. Bytes point into its arguments. */
bool kernel_launch_prepare(struct kernel_launch *launch, const struct compiled_kernel *kernel,
                           treadle_call *call, const msgpack_object_map *args, struct error *err);
