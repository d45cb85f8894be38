/* A function's definition: a lasting copy of its `function` message, and its code (code.h). */
#pragma once

#include "proto/codec/message.h"
#include "proto/messages/ids.h"

/* The prefixes that the macros of treadle/task.h give to a function's symbols in a plugin. */
#define CPU_SYMBOL_PREFIX "treadle_cpu_"
#define CUDA_SYMBOL_PREFIX "treadle_cuda_"

/* What the code of a function in the language "c" is. These numbers are sent and stored. */
enum code_form {
    FORM_PLUGIN = 0,   /* a shared library */
    FORM_KERNEL = 1,   /* an encoded `kernel` message, which holds CUDA source */
    FORM_BUILT_IN = 2, /* an encoded `context` message; the function is part of the executor */
};

struct code;
struct code_table;

struct definition {
    struct msg_function message; /* whose texts and closure the definition owns */
    struct code *code;           /* of which the definition is one user */
    uint64_t runtime_hash;       /* the same for all functions that can share an executor */
};

/* Whether the function runs a command. Its code is then an encoded `context` message. */
static inline bool is_command(const struct msg_function *function)
{
    return strcmp(function->language, "shell") == 0;
}

/* Whether the function is in Python. Only the Python package can read its code. */
static inline bool is_python(const struct msg_function *function)
{
    return strcmp(function->language, "python") == 0;
}

/* The id of the client whose Python program the function is a part of. */
static inline uint64_t program_of(const struct msg_function *function)
{
    return function->program ? function->program : owner_of_id(function->id);
}

/* Which inputs a task reads in a GPU worker's host memory. It reads the others in the pool. */
enum host_reading {
    READS_NONE_ON_HOST,    /* a CUDA function */
    READS_PICKLES_ON_HOST, /* a Python task with `gpu_inputs`: as below, but for single arrays */
    READS_OBJECTS_ON_HOST, /* a Python task: the values that have no GPU array in them */
    READS_ALL_ON_HOST,     /* a CPU function, or a command */
};

static inline enum host_reading host_reading_of(const struct msg_function *function)
{
    if (is_python(function))
        return function->has_gpu_inputs ? READS_PICKLES_ON_HOST : READS_OBJECTS_ON_HOST;
    return function->has_cuda ? READS_NONE_ON_HOST : READS_ALL_ON_HOST;
}

/* Copies `message`, and retains its code. Fails if that code is not in `codes`. */
bool definition_init(struct definition *definition, const struct code_table *codes,
                     const struct msg_function *message, struct error *err);

/* Frees the copy and releases the code, which is destroyed if it has no other user. */
void definition_free(struct definition *definition);
