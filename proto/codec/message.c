#include "proto/codec/message.h"

#include "proto/codec/packer.h"

/* ---- Schemas, from proto/messages/all.def ---- */

enum field_type {
    TYPE_number,
    TYPE_flag,
    TYPE_text,
    TYPE_bytes,
    TYPE_numbers,
    TYPE_texts
};

struct field {
    uint8_t tag, type;
    uint16_t offset;
    const char *name;
};

struct schema {
    const char *name;
    const struct field *fields;
    size_t field_count, size;
};

/* NULL for a type that this release does not know. */
static const struct schema *schema_of(uint64_t type)
{
    switch (type) {
#define FIELD(tag, type, name) {tag, TYPE_##type, offsetof(body, name), #name},
#define MESSAGE(number, name, ...)                                                           \
    case number: {                                                                           \
        typedef struct msg_##name body;                                                      \
        static const struct field fields[] = {__VA_ARGS__};                                  \
        static const struct schema schema = {#name, fields, COUNT_OF(fields), sizeof(body)}; \
        return &schema;                                                                      \
    }
#include "proto/messages/all.def"
#undef MESSAGE
#undef FIELD
    default:
        return NULL;
    }
}

/* ---- Encoding ---- */

static bool is_set(const struct field *field, const void *value)
{
    switch (field->type) {
    case TYPE_number:
        return *(const field_number *)value != 0;
    case TYPE_flag:
        return *(const field_flag *)value;
    case TYPE_text:
        return *(const field_text *)value && **(const field_text *)value;
    case TYPE_bytes:
        return ((const field_bytes *)value)->size > 0;
    case TYPE_numbers:
        return ((const field_numbers *)value)->count > 0;
    default:
        return ((const field_texts *)value)->count > 0;
    }
}

static void pack_value(msgpack_packer *pack, const struct field *field, const void *value)
{
    const field_bytes *bytes = value;
    const field_numbers *numbers = value;
    const field_texts *texts = value;
    switch (field->type) {
    case TYPE_number:
        msgpack_pack_uint64(pack, *(const field_number *)value);
        break;
    case TYPE_flag:
        msgpack_pack_true(pack);
        break;
    case TYPE_text:
        pack_text(pack, *(const field_text *)value);
        break;
    case TYPE_bytes:
        msgpack_pack_bin_with_body(pack, bytes->data, bytes->size);
        break;
    case TYPE_numbers:
        msgpack_pack_array(pack, numbers->count);
        for (size_t i = 0; i < numbers->count; i++)
            msgpack_pack_uint64(pack, numbers->items[i]);
        break;
    default:
        msgpack_pack_array(pack, texts->count);
        for (size_t i = 0; i < texts->count; i++)
            pack_text(pack, texts->items[i]);
    }
}

bool message_encode(struct bytes *out, enum message_type type, const void *body)
{
    const struct schema *schema = schema_of(type);
    uint64_t set = 0;
    for (size_t i = 0; i < schema->field_count; i++)
        if (is_set(&schema->fields[i], (const char *)body + schema->fields[i].offset))
            set |= (uint64_t)1 << i;

    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, out);
    msgpack_pack_array(pack, 2);
    msgpack_pack_uint8(pack, type);
    msgpack_pack_map(pack, __builtin_popcountll(set));
    for (; set; set &= set - 1) {
        const struct field *field = &schema->fields[__builtin_ctzll(set)];
        msgpack_pack_uint8(pack, field->tag);
        pack_value(pack, field, (const char *)body + field->offset);
    }
    return packer_end(&packer);
}

/* ---- Decoding. Each reader is false if the object is of another type, or memory runs out. ---- */

static bool read_number(const msgpack_object *object, field_number *number)
{
    *number = object->via.u64;
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static bool read_text(msgpack_zone *zone, const msgpack_object *object, field_text *text)
{
    if (object->type != MSGPACK_OBJECT_STR)
        return false;
    size_t size = object->via.str.size;
    char *copy = msgpack_zone_malloc(zone, size + 1);
    if (!copy)
        return false;
    if (size > 0) /* an empty one points nowhere */
        memcpy(copy, object->via.str.ptr, size);
    copy[size] = '\0';
    *text = copy;
    return true;
}

static bool read_list(msgpack_zone *zone, const msgpack_object *object, const struct field *field,
                      void *value)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return false;
    size_t count = object->via.array.size;
    const msgpack_object *elements = object->via.array.ptr;
    void *items = msgpack_zone_malloc(zone, count * sizeof(uint64_t));
    if (!items)
        return false;

    bool has_numbers = field->type == TYPE_numbers;
    for (size_t i = 0; i < count; i++)
        if (has_numbers ? !read_number(&elements[i], (field_number *)items + i)
                        : !read_text(zone, &elements[i], (field_text *)items + i))
            return false;
    if (has_numbers)
        *(field_numbers *)value = (field_numbers){items, count};
    else
        *(field_texts *)value = (field_texts){items, count};
    return true;
}

static bool read_value(msgpack_zone *zone, const msgpack_object *object, const struct field *field,
                       void *value)
{
    switch (field->type) {
    case TYPE_number:
        return read_number(object, value);
    case TYPE_flag:
        *(field_flag *)value = object->type == MSGPACK_OBJECT_BOOLEAN && object->via.boolean;
        return object->type == MSGPACK_OBJECT_BOOLEAN;
    case TYPE_text:
        return read_text(zone, object, value);
    case TYPE_bytes:
        *(field_bytes *)value = (field_bytes){object->via.bin.ptr, object->via.bin.size};
        return object->type == MSGPACK_OBJECT_BIN;
    default:
        return read_list(zone, object, field, value);
    }
}

static const struct field *find_field(const struct schema *schema, const msgpack_object *key)
{
    uint64_t tag;
    if (read_number(key, &tag))
        for (size_t i = 0; i < schema->field_count; i++)
            if (schema->fields[i].tag == tag)
                return &schema->fields[i];
    return NULL;
}

static bool read_body(msgpack_zone *zone, const msgpack_object_map *map,
                      const struct schema *schema, char *body, struct error *err)
{
    memset(body, 0, schema->size);
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].type == TYPE_text)
            *(field_text *)(body + schema->fields[i].offset) = "";

    for (size_t i = 0; i < map->size; i++) {
        const struct field *field = find_field(schema, &map->ptr[i].key);
        if (field && !read_value(zone, &map->ptr[i].val, field, body + field->offset))
            return fail(err, TREADLE_PROTOCOL, "malformed frame: %s.%s has the wrong type",
                        schema->name, field->name);
    }
    return true;
}

bool message_decode(struct decoder *decoder, struct span *input, struct message *message,
                    struct error *err)
{
    size_t extent = message_extent(*input);
    if (extent == 0 || extent > MESSAGE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a message is %s",
                    extent ? "too large" : "cut short");
    if (!decoder->zone && !(decoder->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)))
        return fail_memory(err);
    msgpack_zone_clear(decoder->zone);

    msgpack_object root;
    uint64_t type;
    if (msgpack_unpack(input->data, extent, NULL, decoder->zone, &root) != MSGPACK_UNPACK_SUCCESS)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: not msgpack, or nested too deeply");
    if (root.type != MSGPACK_OBJECT_ARRAY || root.via.array.size < 2 ||
        !read_number(&root.via.array.ptr[0], &type) ||
        root.via.array.ptr[1].type != MSGPACK_OBJECT_MAP)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a message is not [type, fields]");
    span_skip(input, extent);

    const struct schema *schema = schema_of(type);
    message->type = schema ? (enum message_type)type : MSG_unknown;
    char *body = (char *)&message->batch; /* all bodies start at the same place */
    return !schema || read_body(decoder->zone, &root.via.array.ptr[1].via.map, schema, body, err);
}

bool message_each(struct decoder *decoder, struct span input, message_handler *handle,
                  void *context, struct error *err)
{
    while (input.size > 0) {
        struct message message;
        if (!message_decode(decoder, &input, &message, err) ||
            (message.type != MSG_unknown && !handle(context, &message, err)))
            return false;
    }
    return true;
}

void decoder_free(struct decoder *decoder)
{
    msgpack_zone_free(decoder->zone);
    decoder->zone = NULL;
}

bool message_unexpected(const struct message *message, struct error *err)
{
    const struct schema *schema = schema_of(message->type);
    return fail(err, TREADLE_PROTOCOL, "malformed frame: unexpected '%s' message",
                schema ? schema->name : "unknown");
}

treadle_status failure_status(uint64_t status)
{
    return status > TREADLE_OK && status <= TREADLE_SYSTEM ? (treadle_status)status
                                                           : TREADLE_FAILED;
}
