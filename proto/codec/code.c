/* Code may be far larger than a frame, so it is cut into pieces, and checked once it is whole. */
#include "proto/codec/code.h"

#include "proto/messages/limits.h"

#include <assert.h>
#include <openssl/sha.h>
#include <stdlib.h>

#define PIECE_SIZE (128 * KIB)

bool code_compute_hash(struct span contents, struct code_hash *hash)
{
    return SHA256(contents.data, contents.size, hash->bytes) != NULL;
}

bool code_encode(struct bytes *out, const struct code_hash *hash, struct span contents)
{
    size_t start = out->size;
    for (struct span rest = contents; rest.size > 0;) {
        struct span piece = {rest.data, min_u64(PIECE_SIZE, rest.size)};
        if (!ENCODE(out, code, .hash = code_hash_span(hash), .size = contents.size,
                    .piece = piece)) {
            out->size = start;
            return false;
        }
        span_skip(&rest, piece.size);
    }
    return true;
}

void code_table_init(struct code_table *codes)
{
    *codes = (struct code_table){0};
    list_init(&codes->all);
}

static void destroy_code(struct code *code)
{
    digest_map_remove(&code->table->by_hash, code->hash.bytes);
    list_remove(&code->entry);
    bytes_free(&code->contents);
    free(code);
}

void code_table_remove_unused(struct code_table *codes)
{
    list_each(code, &codes->all, struct code, entry)
        if (code->users == 0)
            destroy_code(code);
}

void code_table_free(struct code_table *codes)
{
    code_table_remove_unused(codes);
    assert(list_is_empty(&codes->all));
    digest_map_free(&codes->by_hash);
}

struct code *code_find(const struct code_table *codes, struct span hash)
{
    return hash.size == DIGEST_SIZE ? digest_map_get(&codes->by_hash, hash.data) : NULL;
}

/* Returns the entry for `contents`, which it frees or takes over. NULL if memory runs out. */
static struct code *find_or_add(struct code_table *codes, const struct code_hash *hash,
                                struct bytes *contents)
{
    struct code *code = code_find(codes, code_hash_span(hash));
    if (code) {
        bytes_free(contents);
        return code;
    }
    code = malloc(sizeof *code);
    if (!code || !digest_map_add(&codes->by_hash, hash->bytes, code)) {
        free(code);
        return NULL;
    }
    *code = (struct code){.table = codes, .hash = *hash, .contents = *contents};
    *contents = (struct bytes){0};
    list_push_back(&codes->all, &code->entry);
    return code;
}

bool code_receive(struct code_table *codes, struct bytes *partial, const struct msg_code *message,
                  struct code **whole, struct error *err)
{
    *whole = NULL;
    struct span piece = message->piece;
    if (message->size > CODE_LIMIT || !range_fits(partial->size, piece.size, message->size))
        return fail(err, TREADLE_PROTOCOL, "a plugin is larger than it may be");
    if (!bytes_append(partial, piece.data, piece.size))
        return fail_memory(err);
    if (partial->size < message->size)
        return true;

    struct code_hash hash;
    if (!code_compute_hash(bytes_span(partial), &hash))
        return fail_memory(err);
    if (!span_equal(code_hash_span(&hash), message->hash))
        return fail(err, TREADLE_PROTOCOL, "a plugin does not match its hash");
    *whole = find_or_add(codes, &hash, partial);
    if (!*whole)
        return fail_memory(err);
    return true;
}

void code_release(struct code *code)
{
    code->users--;
    if (code->users == 0)
        destroy_code(code);
}
