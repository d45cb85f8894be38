/* The structs and the codec of the messages in proto/messages/all.def. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/messages/limits.h"

struct numbers {
    const uint64_t *items;
    size_t count;
};

struct texts {
    const char *const *items;
    size_t count;
};

typedef uint64_t field_number;
typedef bool field_flag;
typedef const char *field_text; /* may be NULL when encoding; never is after decoding */
typedef struct span field_bytes;
typedef struct numbers field_numbers;
typedef struct texts field_texts;

/* GCC warns of a message whose fields are given by position, which a new field would shift. */
#if __has_attribute(designated_init)
#define NAMED_FIELDS_ONLY __attribute__((designated_init))
#else
#define NAMED_FIELDS_ONLY
#endif

#define FIELD(tag, type, name) field_##type name;
#define MESSAGE(number, name, ...)        \
    struct NAMED_FIELDS_ONLY msg_##name { \
        __VA_ARGS__                       \
    };
#include "proto/messages/all.def"
#undef MESSAGE
#undef FIELD

enum message_type {
    MSG_unknown = 0, /* from a later release: skip it */
#define MESSAGE(number, name, ...) MSG_##name = (number),
#include "proto/messages/all.def"
#undef MESSAGE
};

struct message {
    enum message_type type;
    union {
#define MESSAGE(number, name, ...) struct msg_##name name;
#include "proto/messages/all.def"
#undef MESSAGE
    };
};

/* Appends a message, or nothing if memory runs out. `body` is the struct that goes with `type`. */
MUST_USE bool message_encode(struct bytes *out, enum message_type type, const void *body);

/* ENCODE(&out, revoke, .attempt = 7) */
#define ENCODE(out, name, ...) message_encode(out, MSG_##name, &(struct msg_##name){__VA_ARGS__})

/* The memory behind a decoded message. A zeroed one is ready for use. */
struct decoder {
    struct msgpack_zone *zone;
};

void decoder_free(struct decoder *decoder);

/*
 * Decodes the first message of `input`, and moves `input` past it. The message points into the
 * input, and into the decoder until that is used again.
 */
bool message_decode(struct decoder *decoder, struct span *input, struct message *message,
                    struct error *err);

typedef bool message_handler(void *context, const struct message *message, struct error *err);

/* Hands each known message of `input` to `handle`, and stops at the first failure. */
bool message_each(struct decoder *decoder, struct span input, message_handler *handle,
                  void *context, struct error *err);

/* The size of the msgpack value at the start of `input`, or 0 if not all of it is there. */
size_t message_extent(struct span input);

/* Takes a frame's worth of whole messages, about 64 KiB, off the front of our own `messages`. */
struct span message_take_batch(struct span *messages);

/* Fails with a protocol error that says the message has no place here. */
bool message_unexpected(const struct message *message, struct error *err);

/* A peer's `status` field, as a failure that this release knows. */
treadle_status failure_status(uint64_t status);
