/*
 * The structs of the messages that proto/messages/all.def declares, and their codec. For a message
 * named `revoke`, this header defines `struct msg_revoke`, the type `MSG_revoke`, and the member
 * `revoke` of `struct message`.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/messages/limits.h"

/* ---- The types of fields. A message does not own what its fields point to. ---- */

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
typedef const char *field_text; /* NULL is encoded like "", and decoding never gives NULL */
typedef struct span field_bytes;
typedef struct numbers field_numbers;
typedef struct texts field_texts;

/* ---- The messages ---- */

/* Makes GCC warn if a message's fields are given by position, which a new field would shift. */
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
    MSG_unknown = 0, /* a message from a later release, which the reader should skip */
#define MESSAGE(number, name, ...) MSG_##name = (number),
#include "proto/messages/all.def"
#undef MESSAGE
};

/* A decoded message. Only the member that `type` names may be read. */
struct message {
    enum message_type type;
    union {
#define MESSAGE(number, name, ...) struct msg_##name name;
#include "proto/messages/all.def"
#undef MESSAGE
        char any_body; /* marks where every member starts, for message_body() */
    };
};

/* The member that the message's type names, for passing any message to message_encode(). */
static inline const void *message_body(const struct message *message)
{
    return (const char *)message + offsetof(struct message, any_body);
}

/* ---- Encoding ---- */

/*
 * Appends a message to `out`. `body` is the struct that goes with `type`. If memory runs out, this
 * appends nothing and returns false.
 */
MUST_USE bool message_encode(struct bytes *out, enum message_type type, const void *body);

/* Whether every field of `body`, which is the struct that goes with `type`, is zero or empty. */
bool message_is_empty(enum message_type type, const void *body);

/* Builds a message and encodes it, as in ENCODE(&out, revoke, .attempt = 7). */
#define ENCODE(out, name, ...) message_encode(out, MSG_##name, &(struct msg_##name){__VA_ARGS__})

/* ---- Decoding ---- */

/* Owns the texts and lists of the message that it decoded last. A zeroed one is ready for use. */
struct decoder {
    struct msgpack_zone *zone;
};

/* Frees the decoder's memory, and leaves it ready for use. */
void decoder_free(struct decoder *decoder);

/*
 * Decodes the first message of `input`, which need not be trusted, and moves `input` past it. The
 * message points into both the input and the decoder. So it is valid only while the input is, and
 * only until the decoder is used again.
 */
bool message_decode(struct decoder *decoder, struct span *input, struct message *message,
                    struct error *err);

/* The message is valid only during the call. */
typedef bool message_handler(void *context, const struct message *message, struct error *err);

/*
 * Decodes each message of `input` and passes it to `handle`, but skips those of unknown types.
 * Stops at the first failure, whether of decoding or of the handler.
 */
bool message_each(struct decoder *decoder, struct span input, message_handler *handle,
                  void *context, struct error *err);

/* Always fails, with a protocol error which says that the message was not expected. */
bool message_unexpected(const struct message *message, struct error *err);

/*
 * Converts the `status` field of a message that reports a failure. Success, and any status that
 * this release does not know, become TREADLE_FAILED.
 */
treadle_status message_failure_status(uint64_t status);
