#include "proto/codec/code.h"

#include <openssl/sha.h>

#define PIECE_SIZE (128 * KIB)

struct code_hash code_hash_of(struct span contents)
{
    struct code_hash hash = {0};
    SHA256(contents.data, contents.size, hash.bytes);
    return hash;
}

bool code_encode(struct bytes *out, const struct code_hash *hash, struct span contents)
{
    size_t start = out->size;
    for (size_t at = 0; at < contents.size; at += PIECE_SIZE) {
        struct span piece = {(const char *)contents.data + at,
                             min_u64(PIECE_SIZE, contents.size - at)};
        if (!ENCODE(out, code, .hash = code_hash_span(hash), .size = contents.size,
                    .piece = piece)) {
            out->size = start;
            return false;
        }
    }
    return true;
}

struct code *code_find(const struct list *codes, struct span hash)
{
    list_each(code, codes, struct code, node)
        if (span_equal(code_hash_span(&code->hash), hash))
            return code;
    return NULL;
}

bool code_receive(struct list *codes, struct bytes *partial, const struct msg_code *piece,
                  struct code **whole, struct error *err)
{
    *whole = NULL;
    if (piece->size > CODE_LIMIT || !range_fits(partial->size, piece->piece.size, piece->size))
        return fail(err, TREADLE_PROTOCOL, "a plugin is larger than it may be");
    if (!bytes_append(partial, piece->piece.data, piece->piece.size))
        return fail_memory(err);
    if (partial->size < piece->size)
        return true;

    struct code_hash hash = code_hash_of(bytes_span(partial));
    if (!span_equal(code_hash_span(&hash), piece->hash))
        return fail(err, TREADLE_PROTOCOL, "a plugin does not match its hash");

    *whole = code_find(codes, piece->hash);
    if (*whole) {
        bytes_free(partial);
        return true;
    }
    *whole = malloc(sizeof **whole);
    if (!*whole)
        return fail_memory(err);
    **whole = (struct code){.hash = hash, .contents = *partial};
    *partial = (struct bytes){0};
    list_push_back(codes, &(*whole)->node);
    return true;
}

void code_destroy(struct code *code)
{
    list_remove(&code->node);
    bytes_free(&code->contents);
    free(code);
}

void code_release(struct code *code)
{
    if (--code->users == 0)
        code_destroy(code);
}

bool definition_init(struct definition *definition, const struct list *codes,
                     const struct msg_function *message, struct error *err)
{
    struct code *code = code_find(codes, message->hash);
    if (!code)
        return fail(err, TREADLE_PROTOCOL, "the code of '%s' has not been sent", message->name);

    struct msg_function *copy = &definition->message;
    *definition = (struct definition){*message, code};
    code->users++;
    copy->hash = code_hash_span(&code->hash);
    copy->name = strdup(message->name);
    copy->language = strdup(message->language);
    copy->interpreter = strdup(message->interpreter);
    copy->import_path = strdup(message->import_path);
    struct bytes closure = {0};
    bool has_closure = bytes_append(&closure, message->closure.data, message->closure.size);
    copy->closure = bytes_span(&closure);
    if (copy->name && copy->language && copy->interpreter && copy->import_path && has_closure)
        return true;
    definition_free(definition);
    return fail_memory(err);
}

void definition_free(struct definition *definition)
{
    free((char *)definition->message.name);
    free((char *)definition->message.language);
    free((char *)definition->message.interpreter);
    free((char *)definition->message.import_path);
    free((void *)definition->message.closure.data);
    code_release(definition->code);
}
