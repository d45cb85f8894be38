/*
 * The code behind functions, as it travels from a client through the scheduler and a worker to an
 * executor. Code is a string of bytes: a plugin, a kernel's source, a Python program or the context
 * of a command. It is named by the hash of those bytes, so each process keeps one copy.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/digest_map.h"
#include "common/base/list.h"
#include "common/base/must.h"
#include "proto/codec/message.h"

/* A SHA-256 hash. */
struct code_hash {
    uint8_t bytes[DIGEST_SIZE];
};

/* The code that a process has received whole, which the table owns. */
struct code_table {
    struct list all;
    struct digest_map by_hash;
};

struct code {
    struct code_table *table;
    struct list entry; /* in table->all */
    struct code_hash hash;
    struct bytes contents;
    size_t users; /* counted by code_retain() and code_release() */
};

/* Returns false if memory runs out. */
MUST_USE bool code_compute_hash(struct span contents, struct code_hash *hash);

/* The same, but it aborts if memory runs out, so it is not for the client library. */
static inline struct code_hash code_hash_of(struct span contents)
{
    struct code_hash hash;
    must(code_compute_hash(contents, &hash));
    return hash;
}

static inline struct span code_hash_span(const struct code_hash *hash)
{
    return (struct span){hash->bytes, sizeof hash->bytes};
}

/*
 * Appends the `code` messages that carry `contents`. If memory runs out, this appends nothing and
 * returns false.
 */
MUST_USE bool code_encode(struct bytes *out, const struct code_hash *hash, struct span contents);

void code_table_init(struct code_table *codes);

/* Frees the code that has no users. */
void code_table_remove_unused(struct code_table *codes);

/* No code may have users left. */
void code_table_free(struct code_table *codes);

/*
 * Handles one `code` message. `partial` gathers what one sender has sent so far, and the caller
 * keeps it between calls. `*whole` is NULL until the last message. It is then the code's entry in
 * `codes`, which may have been there already; a new entry has no users.
 */
bool code_receive(struct code_table *codes, struct bytes *partial, const struct msg_code *message,
                  struct code **whole, struct error *err);

/* Returns NULL if no code in the table has that hash. */
struct code *code_find(const struct code_table *codes, struct span hash);

static inline void code_retain(struct code *code)
{
    code->users++;
}

/* Counts one user fewer, and destroys the code if that was the last. */
void code_release(struct code *code);
