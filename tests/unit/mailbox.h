/* What a core has said to one peer, for a test to pick through. A zeroed mailbox is empty. */
#pragma once

#include "proto/codec/message.h"
#include "tests/unit/require.h"

#define ANY_MESSAGE MSG_unknown

struct mailbox {
    struct bytes unread, taken;
    struct decoder decoder;
    struct message message;
};

static inline void mail_collect(struct mailbox *box, struct bytes *outbox)
{
    require(bytes_append(&box->unread, outbox->data, outbox->size));
    bytes_clear(outbox);
}

static inline bool mail_next_is(struct mailbox *box, struct span *rest, enum message_type type)
{
    struct error err;
    require(message_decode(&box->decoder, rest, &box->message, &err));
    return type == ANY_MESSAGE || box->message.type == type;
}

/*
 * Removes the oldest message of a type, which lasts until the mailbox is next used. NULL if none.
 */
static inline const struct message *mail_take(struct mailbox *box, enum message_type type)
{
    for (struct span rest = bytes_span(&box->unread); rest.size > 0;) {
        char *start = (char *)rest.data;
        if (!mail_next_is(box, &rest, type))
            continue;
        size_t size = (size_t)((const char *)rest.data - start);
        box->taken.size = 0;
        require(bytes_append(&box->taken, start, size));
        memmove(start, rest.data, rest.size);
        box->unread.size -= size;
        mail_next_is(box, &(struct span){box->taken.data, size}, type);
        return &box->message;
    }
    return NULL;
}

static inline size_t mail_count(struct mailbox *box, enum message_type type)
{
    size_t count = 0;
    for (struct span rest = bytes_span(&box->unread); rest.size > 0;)
        count += mail_next_is(box, &rest, type);
    return count;
}

static inline const struct message *mail_expect(struct mailbox *box, enum message_type type,
                                                const char *file, int line)
{
    const struct message *message = mail_take(box, type);
    if (!message)
        ck_abort_msg("%s:%d: the message has not come", file, line);
    return message;
}

/* The body of a message that must have come: TAKE(&box, revoke)->attempt */
#define TAKE(box, name) (&mail_expect(box, MSG_##name, __FILE__, __LINE__)->name)

#define assert_mail(box, name, count) ck_assert_uint_eq(mail_count(box, MSG_##name), count)

#define NUMBERS(...) \
    ((struct numbers){(const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))})
#define NO_NUMBERS ((struct numbers){0})

static inline void assert_numbers(struct numbers actual, struct numbers expected)
{
    ck_assert_uint_eq(actual.count, expected.count);
    for (size_t i = 0; i < actual.count; i++)
        ck_assert_uint_eq(actual.items[i], expected.items[i]);
}
