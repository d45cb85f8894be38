/*
 * A mailbox collects the messages that the code under test has sent to one peer. A test then takes
 * them out by type, so that it need not care how messages of different types are ordered.
 */
#pragma once

#include "proto/codec/message.h"
#include "tests/unit/require.h"

/* In place of a type, this matches every message. */
#define ANY_MESSAGE MSG_unknown

/* A zeroed mailbox is empty. Nothing frees one, so it should be static. */
struct mailbox {
    struct bytes unread; /* encoded messages, oldest first */
    struct bytes taken;  /* the encoding of the message that was taken last */
    struct decoder decoder;
    struct message message; /* the one that was decoded last */
};

/* Moves all the messages of `outbox` into the mailbox. */
static inline void mail_collect(struct mailbox *box, struct bytes *outbox)
{
    require(bytes_append(&box->unread, outbox->data, outbox->size));
    bytes_clear(outbox);
}

static inline void mail_discard_all(struct mailbox *box)
{
    box->unread.size = 0;
}

/* Decodes the first message of `*rest` into `box->message`, and advances `*rest` past it. */
static inline const struct message *mail_decode(struct mailbox *box, struct span *rest)
{
    struct error err;
    require(message_decode(&box->decoder, rest, &box->message, &err));
    return &box->message;
}

static inline bool mail_matches(const struct message *message, enum message_type type)
{
    return type == ANY_MESSAGE || message->type == type;
}

/*
 * Removes the oldest message of a type and returns it, or returns NULL if there is none. The
 * message is valid until the mailbox is next used.
 */
static inline const struct message *mail_take(struct mailbox *box, enum message_type type)
{
    struct span rest = bytes_span(&box->unread);
    while (rest.size > 0) {
        char *start = (char *)rest.data;
        if (!mail_matches(mail_decode(box, &rest), type))
            continue;

        /* A message points into its encoding, so it is decoded again from a copy of that. */
        size_t size = (size_t)((const char *)rest.data - start);
        box->taken.size = 0;
        require(bytes_append(&box->taken, start, size));
        memmove(start, rest.data, rest.size);
        box->unread.size -= size;
        struct span copy = bytes_span(&box->taken);
        return mail_decode(box, &copy);
    }
    return NULL;
}

/* Counts the messages of a type, and leaves them in the mailbox. */
static inline size_t mail_count(struct mailbox *box, enum message_type type)
{
    size_t count = 0;
    struct span rest = bytes_span(&box->unread);
    while (rest.size > 0) {
        if (mail_matches(mail_decode(box, &rest), type))
            count++;
    }
    return count;
}

/* Like mail_take(), but if there is no such message, the test fails and names `file` and `line`. */
static inline const struct message *mail_expect(struct mailbox *box, enum message_type type,
                                                const char *file, int line)
{
    const struct message *message = mail_take(box, type);
    if (!message)
        ck_abort_msg("%s:%d: the message has not come", file, line);
    return message;
}

/* Takes a message that must have come, and gives its body: TAKE(&box, revoke)->attempt */
#define TAKE(box, name) (&mail_expect(box, MSG_##name, __FILE__, __LINE__)->name)

/* Asserts how many messages of a type the mailbox holds: assert_mail(&box, revoke, 0) */
#define assert_mail(box, name, count) ck_assert_uint_eq(mail_count(box, MSG_##name), count)

/* ---- Lists of numbers, as messages have them ---- */

/* Makes a list that lasts until the end of the enclosing block: NUMBERS(1, 2, 3) */
#define NUMBERS(...) \
    ((struct numbers){(const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))})
#define NO_NUMBERS ((struct numbers){0})

static inline void assert_numbers(struct numbers actual, struct numbers expected)
{
    ck_assert_uint_eq(actual.count, expected.count);
    for (size_t i = 0; i < actual.count; i++)
        ck_assert_uint_eq(actual.items[i], expected.items[i]);
}
