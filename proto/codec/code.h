/* Plugins as they travel: named by the hash of their contents, and cut into messages. */
#pragma once

#include "common/base/list.h"
#include "proto/codec/message.h"

/* What the macros of task.h put before a function's name. */
#define CPU_SYMBOL_PREFIX "treadle_cpu_"
#define CUDA_SYMBOL_PREFIX "treadle_cuda_"

/* What the code of a function in the language "c" is. That of a "shell" is always a `context`. */
enum code_form {
    FORM_PLUGIN = 0,
    FORM_KERNEL = 1,   /* a `kernel`, with CUDA source */
    FORM_BUILT_IN = 2, /* a `context`, for a function of the executor's own */
};

static inline bool is_command(const struct msg_function *function)
{
    return strcmp(function->language, "shell") == 0;
}

/* Its code is for the Python package to read. */
static inline bool is_python(const struct msg_function *function)
{
    return strcmp(function->language, "python") == 0;
}

struct code_hash {
    uint8_t bytes[32];
};

struct code_hash code_hash_of(struct span contents);

static inline struct span code_hash_span(const struct code_hash *hash)
{
    return (struct span){hash->bytes, sizeof hash->bytes};
}

/* Appends the `code` messages for a whole plugin, or nothing if memory runs out. */
MUST_USE bool code_encode(struct bytes *out, const struct code_hash *hash, struct span contents);

/* A plugin that has arrived. The list that it is in owns it. */
struct code {
    struct list node;
    struct code_hash hash;
    struct bytes contents;
    size_t users;
};

/*
 * Adds a piece to `partial`, which holds what one sender has sent so far. When that makes a whole
 * plugin with the right hash, `*whole` is its entry in `codes`, new or not; until then it is NULL.
 */
bool code_receive(struct list *codes, struct bytes *partial, const struct msg_code *piece,
                  struct code **whole, struct error *err);

/* NULL if absent. */
struct code *code_find(const struct list *codes, struct span hash);

/* Counts one user fewer, and destroys the code if that was the last. */
void code_release(struct code *code);
void code_destroy(struct code *code);

/* A function that has been defined. It is one of its code's users. */
struct definition {
    struct msg_function message; /* with strings of its own */
    struct code *code;
};

/* Fails if the function's code is not among `codes`. */
bool definition_init(struct definition *definition, const struct list *codes,
                     const struct msg_function *message, struct error *err);

void definition_free(struct definition *definition);
