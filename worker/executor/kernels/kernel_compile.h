/* Compiles a kernel's CUDA source, and describes the kernel's parameters. It needs no GPU. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "worker/executor/kernels/nvrtc.h"

enum {
    KERNEL_PARAMETER_LIMIT = 256
};

/* The source of the probe in kernel_compile.c has these same numbers. */
enum parameter_kind {
    PARAMETER_INPUT = 0,  /* a pointer to const */
    PARAMETER_OUTPUT = 1, /* any other pointer */
    PARAMETER_SIGNED = 2,
    PARAMETER_UNSIGNED = 3,
    PARAMETER_REAL = 4,
    PARAMETER_BOOL = 5,
    PARAMETER_OTHER = 6, /* a struct, for example */
};

struct kernel_parameter {
    char *name;
    enum parameter_kind kind;
    size_t size; /* in bytes; for a pointer, the size of what it points at */
};

static inline bool parameter_is_pointer(const struct kernel_parameter *parameter)
{
    return parameter->kind == PARAMETER_INPUT || parameter->kind == PARAMETER_OUTPUT;
}

/* A compiled kernel owns everything that it points at. */
struct compiled_kernel {
    VEC(struct kernel_parameter) parameters;
    char *symbol; /* the kernel's mangled name in the cubin */
    struct span cubin;
};

struct kernel_compiler {
    struct nvrtc nvrtc;
    int architecture;  /* 90 means sm_90 */
    const char *cache; /* a folder, or "" for the default (kernel_cache.h) */
};

/*
 * Compiles the kernel `name`, or finds it in the cache. `code` is an encoded `kernel` message. Even
 * after a failure, the caller must free `kernel` with kernel_compile_free().
 */
bool kernel_compile(const struct kernel_compiler *compiler, struct span code, const char *name,
                    struct compiled_kernel *kernel, struct error *err);

void kernel_compile_free(struct compiled_kernel *kernel);
