/*
 * One encoder and one decoder serve every message. They are driven by a schema for each type, made
 * from proto/messages/all.def, which lists each field's tag, type and offset in the message's
 * struct.
 */
#include "proto/codec/message.h"

#include "proto/codec/extent.h"
#include "proto/codec/packer.h"

/* ---- Schemas ---- */

enum field_type {
    TYPE_number,
    TYPE_flag,
    TYPE_text,
    TYPE_bytes,
    TYPE_numbers,
    TYPE_texts
};

struct field {
    uint8_t tag;
    uint8_t type; /* an enum field_type */
    uint16_t offset;
    const char *name;
};

struct schema {
    const char *name;
    const struct field *fields;
    size_t field_count; /* at most 64, since the encoder keeps a bit for each */
    size_t body_size;
};

/* Returns NULL for a type that this release does not know. */
static const struct schema *schema_of(uint64_t type)
{
    switch (type) {
#define FIELD(tag_, type_, name_) \
    {.tag = (tag_), .type = TYPE_##type_, .offset = offsetof(body, name_), .name = #name_},
#define MESSAGE(number, name_, ...)                                           \
    case number: {                                                            \
        typedef struct msg_##name_ body;                                      \
        static const struct field fields[] = {__VA_ARGS__};                   \
        static const struct schema schema = {.name = #name_,                  \
                                             .fields = fields,                \
                                             .field_count = COUNT_OF(fields), \
                                             .body_size = sizeof(body)};      \
        return &schema;                                                       \
    }
#include "proto/messages/all.def"
#undef MESSAGE
#undef FIELD
    default:
        return NULL;
    }
}

/* ---- Encoding ---- */

/* Whether the value has to be sent. A field that is zero or empty is left out. */
static bool is_set(const struct field *field, const void *value)
{
    switch (field->type) {
    case TYPE_number:
        return *(const field_number *)value != 0;
    case TYPE_flag:
        return *(const field_flag *)value;
    case TYPE_text: {
        field_text text = *(const field_text *)value;
        return text && *text;
    }
    case TYPE_bytes:
        return ((const field_bytes *)value)->size > 0;
    case TYPE_numbers:
        return ((const field_numbers *)value)->count > 0;
    default: /* TYPE_texts */
        return ((const field_texts *)value)->count > 0;
    }
}

static void pack_bytes(msgpack_packer *pack, const field_bytes *bytes)
{
    msgpack_pack_bin_with_body(pack, bytes->data, bytes->size);
}

static void pack_numbers(msgpack_packer *pack, const field_numbers *numbers)
{
    msgpack_pack_array(pack, numbers->count);
    for (size_t i = 0; i < numbers->count; i++)
        msgpack_pack_uint64(pack, numbers->items[i]);
}

static void pack_texts(msgpack_packer *pack, const field_texts *texts)
{
    msgpack_pack_array(pack, texts->count);
    for (size_t i = 0; i < texts->count; i++)
        pack_text(pack, texts->items[i]);
}

/* The value must be set. */
static void pack_value(msgpack_packer *pack, const struct field *field, const void *value)
{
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
        pack_bytes(pack, value);
        break;
    case TYPE_numbers:
        pack_numbers(pack, value);
        break;
    default: /* TYPE_texts */
        pack_texts(pack, value);
    }
}

/* Returns a bit for each field that is set, with the first field's lowest. */
static inline uint64_t fields_to_send(const struct schema *schema, const void *body)
{
    uint64_t fields = 0;
    for (size_t i = 0; i < schema->field_count; i++)
        if (is_set(&schema->fields[i], (const char *)body + schema->fields[i].offset))
            fields |= (uint64_t)1 << i;
    return fields;
}

bool message_is_empty(enum message_type type, const void *body)
{
    return fields_to_send(schema_of(type), body) == 0;
}

bool message_encode(struct bytes *out, enum message_type type, const void *body)
{
    /* A map starts with its size, so a first pass finds the fields to send. */
    const struct schema *schema = schema_of(type);
    uint64_t to_send = fields_to_send(schema, body);

    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, out);
    msgpack_pack_array(pack, 2);
    msgpack_pack_uint8(pack, type);
    msgpack_pack_map(pack, __builtin_popcountll(to_send));
    while (to_send) {
        const struct field *field = &schema->fields[__builtin_ctzll(to_send)];
        msgpack_pack_uint8(pack, field->tag);
        pack_value(pack, field, (const char *)body + field->offset);
        to_send &= to_send - 1; /* clears the lowest bit */
    }
    return packer_end(&packer);
}

/* ---- Reading values. A reader fails on an object of another type, or if memory runs out. ---- */

static bool read_number(const msgpack_object *object, field_number *number)
{
    *number = object->via.u64;
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static bool read_flag(const msgpack_object *object, field_flag *flag)
{
    if (object->type != MSGPACK_OBJECT_BOOLEAN)
        return false;
    *flag = object->via.boolean;
    return true;
}

static bool read_bytes(const msgpack_object *object, field_bytes *bytes)
{
    if (object->type != MSGPACK_OBJECT_BIN)
        return false;
    *bytes = (field_bytes){object->via.bin.ptr, object->via.bin.size};
    return true;
}

/* A string in the input has no terminator, so it is copied into the zone. */
static bool read_text(msgpack_zone *zone, const msgpack_object *object, field_text *text)
{
    if (object->type != MSGPACK_OBJECT_STR)
        return false;
    size_t size = object->via.str.size;
    char *copy = msgpack_zone_malloc(zone, size + 1);
    if (!copy)
        return false;
    if (size > 0) /* an empty string's pointer may be NULL */
        memcpy(copy, object->via.str.ptr, size);
    copy[size] = '\0';
    *text = copy;
    return true;
}

static bool read_numbers(msgpack_zone *zone, const msgpack_object *object, field_numbers *numbers)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return false;
    msgpack_object_array array = object->via.array;
    field_number *items = msgpack_zone_malloc(zone, array.size * sizeof *items);
    if (!items)
        return false;
    for (size_t i = 0; i < array.size; i++)
        if (!read_number(&array.ptr[i], &items[i]))
            return false;
    *numbers = (field_numbers){items, array.size};
    return true;
}

static bool read_texts(msgpack_zone *zone, const msgpack_object *object, field_texts *texts)
{
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return false;
    msgpack_object_array array = object->via.array;
    field_text *items = msgpack_zone_malloc(zone, array.size * sizeof *items);
    if (!items)
        return false;
    for (size_t i = 0; i < array.size; i++)
        if (!read_text(zone, &array.ptr[i], &items[i]))
            return false;
    *texts = (field_texts){items, array.size};
    return true;
}

static bool read_value(msgpack_zone *zone, const msgpack_object *object, const struct field *field,
                       void *value)
{
    switch (field->type) {
    case TYPE_number:
        return read_number(object, value);
    case TYPE_flag:
        return read_flag(object, value);
    case TYPE_text:
        return read_text(zone, object, value);
    case TYPE_bytes:
        return read_bytes(object, value);
    case TYPE_numbers:
        return read_numbers(zone, object, value);
    default: /* TYPE_texts */
        return read_texts(zone, object, value);
    }
}

/* ---- Decoding ---- */

/* Returns NULL if the key is not a tag that this release knows. */
static const struct field *find_field(const struct schema *schema, const msgpack_object *key)
{
    uint64_t tag;
    if (!read_number(key, &tag))
        return NULL;
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].tag == tag)
            return &schema->fields[i];
    return NULL;
}

static bool read_body(msgpack_zone *zone, const msgpack_object_map *map,
                      const struct schema *schema, char *body, struct error *err)
{
    /* A field that is absent is zero or empty. */
    memset(body, 0, schema->body_size);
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

/* Takes [type, fields] apart. A later release may add elements after those, which are ignored. */
static bool split_message(const msgpack_object *root, uint64_t *type,
                          const msgpack_object_map **fields)
{
    if (root->type != MSGPACK_OBJECT_ARRAY || root->via.array.size < 2)
        return false;
    const msgpack_object *elements = root->via.array.ptr;
    *fields = &elements[1].via.map;
    return read_number(&elements[0], type) && elements[1].type == MSGPACK_OBJECT_MAP;
}

/* Empties the decoder's zone, which is created on first use. Returns false if memory runs out. */
static bool reset_zone(struct decoder *decoder)
{
    if (!decoder->zone)
        decoder->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (!decoder->zone)
        return false;
    msgpack_zone_clear(decoder->zone);
    return true;
}

bool message_decode(struct decoder *decoder, struct span *input, struct message *message,
                    struct error *err)
{
    /* Measuring the message first keeps msgpack-c from allocating more than the input justifies. */
    size_t extent = message_extent(*input);
    if (extent == 0)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a message is cut short");
    if (extent > MESSAGE_LIMIT)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a message is too large");
    if (!reset_zone(decoder))
        return fail_memory(err);

    msgpack_object root;
    if (msgpack_unpack(input->data, extent, NULL, decoder->zone, &root) != MSGPACK_UNPACK_SUCCESS)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: not msgpack, or nested too deeply");
    uint64_t type;
    const msgpack_object_map *fields;
    if (!split_message(&root, &type, &fields))
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a message is not [type, fields]");
    span_skip(input, extent);

    const struct schema *schema = schema_of(type);
    if (!schema) {
        message->type = MSG_unknown;
        return true;
    }
    message->type = (enum message_type)type;
    char *body = (char *)message + offsetof(struct message, any_body);
    return read_body(decoder->zone, fields, schema, body, err);
}

bool message_each(struct decoder *decoder, struct span input, message_handler *handle,
                  void *context, struct error *err)
{
    while (input.size > 0) {
        struct message message;
        if (!message_decode(decoder, &input, &message, err))
            return false;
        if (message.type != MSG_unknown && !handle(context, &message, err))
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

treadle_status message_failure_status(uint64_t status)
{
    bool is_known_failure = status > TREADLE_OK && status <= TREADLE_END;
    return is_known_failure ? (treadle_status)status : TREADLE_FAILED;
}
