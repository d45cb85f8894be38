/* A decoded message points into its decoder and its frame, so a definition has to copy it. */
#include "proto/codec/definition.h"

#include "common/base/hash.h"
#include "proto/codec/code.h"
#include "proto/messages/ids.h"

#include <stdlib.h>

static uint64_t hash_runtime(const struct msg_function *function)
{
    uint64_t hash = hash_text(0, function->language);
    hash = hash_text(hash, function->interpreter);
    hash = hash_text(hash, function->import_path);
    return is_python(function) ? hash_number(hash, program_of(function)) : hash;
}

bool definition_init(struct definition *definition, const struct code_table *codes,
                     const struct msg_function *message, struct error *err)
{
    struct code *code = code_find(codes, message->hash);
    if (!code)
        return fail(err, TREADLE_PROTOCOL, "the code of '%s' has not been sent", message->name);
    code_retain(code);
    *definition = (struct definition){
        .message = *message, .code = code, .runtime_hash = hash_runtime(message)};

    struct bytes closure = {0};
    bool has_closure = bytes_append(&closure, message->closure.data, message->closure.size);
    struct msg_function *copy = &definition->message;
    copy->hash = code_hash_span(&code->hash);
    copy->name = strdup(message->name);
    copy->language = strdup(message->language);
    copy->interpreter = strdup(message->interpreter);
    copy->import_path = strdup(message->import_path);
    copy->closure = bytes_span(&closure);
    if (copy->name && copy->language && copy->interpreter && copy->import_path && has_closure)
        return true;
    definition_free(definition);
    return fail_memory(err);
}

void definition_free(struct definition *definition)
{
    const struct msg_function *copy = &definition->message;
    free((char *)copy->name);
    free((char *)copy->language);
    free((char *)copy->interpreter);
    free((char *)copy->import_path);
    free((void *)copy->closure.data);
    code_release(definition->code);
}
