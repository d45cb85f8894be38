/* The wire format: messages, their extents, layouts and plugins. */
#include "common/base/must.h"
#include "proto/codec/code.h"
#include "proto/codec/definition.h"
#include "proto/codec/extent.h"
#include "proto/codec/layout.h"
#include "proto/codec/packer.h"
#include "tests/unit/mailbox.h"

#include <openssl/evp.h>

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1})

static struct bytes encoded;
static struct decoder decoder;
static struct message decoded;
static struct error err;
static char filler[300 * KIB];

/* Decodes into `decoded` from a copy of the exact size, so that a sanitizer sees any overrun. */
static bool decode(struct span input)
{
    static struct span copy;
    span_free(copy);
    copy = must_copy(input);
    struct span rest = copy;
    return message_decode(&decoder, &rest, &decoded, &err);
}

static void assert_malformed(struct span input, const char *why)
{
    ck_assert_msg(!decode(input), "accepted, in spite of: %s", why);
    ck_assert_int_eq(err.status, TREADLE_PROTOCOL);
    assert_contains(err.message, why);
}

/* ---- A sample of every message. Each field's value depends on its tag. ---- */

static const char *const words[] = {"a", "",  "b\xc3\xa9", "c", "d", "e",
                                    "f", "g", "h",         "i", "j", "k"};
/* The numbers at which msgpack changes to a longer format. */
static const uint64_t edges[] = {0,     127,        128,        255,       256,        65535,
                                 65536, UINT32_MAX, 1ULL << 32, INT64_MAX, UINT64_MAX, 1};

#define SAMPLE_number(tag) (UINT64_MAX >> (((tag)-1) * 6 % 64))
#define SAMPLE_flag(tag) true
#define SAMPLE_text(tag) (&"abcdefghijklmnopqrstuvwxyz0123456789"[tag])
#define SAMPLE_bytes(tag) ((struct span){edges, (size_t)(tag)*8})
#define SAMPLE_numbers(tag) ((struct numbers){edges, COUNT_OF(edges) - (tag) % 3})
#define SAMPLE_texts(tag) ((struct texts){words, 1 + (tag) % COUNT_OF(words)})

static bool same_number(uint64_t a, uint64_t b)
{
    return a == b;
}

static bool same_text(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static bool same_numbers(struct numbers a, struct numbers b)
{
    return span_equal((struct span){a.items, a.count * sizeof *a.items},
                      (struct span){b.items, b.count * sizeof *b.items});
}

static bool same_texts(struct texts a, struct texts b)
{
    if (a.count != b.count)
        return false;
    for (size_t i = 0; i < a.count; i++)
        if (!same_text(a.items[i], b.items[i]))
            return false;
    return true;
}

#define same_flag same_number
#define same_bytes span_equal

static void encode_samples(void)
{
#define FIELD(tag, type, name) .name = SAMPLE_##type(tag),
#define MESSAGE(number, name, ...) require(ENCODE(&encoded, name, __VA_ARGS__));
#include "proto/messages/all.def"
#undef MESSAGE
#undef FIELD
}

/* Takes one encoded message off the front of `rest`. */
static struct span next_sample(struct span *rest)
{
    struct span sample = {rest->data, message_extent(*rest)};
    require(sample.size > 0);
    span_skip(rest, sample.size);
    return sample;
}

/* ---- Messages ---- */

START_TEST(every_field_makes_the_round_trip)
{
    encode_samples();
    struct span rest = bytes_span(&encoded);
#define FIELD(tag, type, name) require(same_##type(body->name, SAMPLE_##type(tag)));
#define MESSAGE(number, name, ...)                                       \
    {                                                                    \
        require(decode(next_sample(&rest)) && decoded.type == (number)); \
        const struct msg_##name *body = &decoded.name;                   \
        (void)body;                                                      \
        __VA_ARGS__                                                      \
    }
#include "proto/messages/all.def" /* NOLINT(readability-duplicate-include) */
#undef MESSAGE
#undef FIELD
    ck_assert_uint_eq(rest.size, 0);
}
END_TEST

/* Releases that are in use send and expect these bytes, so they must never change. */
START_TEST(the_wire_format_is_fixed)
{
    const char golden[] = "\x92\x18\x86\x01\xcf\x00\x00\x01\x00\x00\x00\x00\x02\x02\x07"
                          "\x03\x92\x01\xcd\x01\x2c\x04\x01\x05\xc4\x01\x80\x06\xc4\x02w0"
                          "\x92\x03\x82\x08\xc3\x09\x92\xa3TLS\xa3tcp"
                          "\x92\x4d\x80";
    ck_assert(ENCODE(&encoded, submit, .task = (1ULL << 40) + 2, .function = 7,
                     .inputs = NUMBERS(1, 300), .output_count = 1, .args = BYTES("\x80"),
                     .needs = BYTES("w0")));
    ck_assert(ENCODE(&encoded, welcome, .name = "", .loopback_only = true,
                     .ucx_settings = {(const char *[]){"TLS", "tcp"}, 2}));
    ck_assert(ENCODE(&encoded, retire, ));
    ck_assert_uint_eq(encoded.size, sizeof golden - 1);
    ck_assert_mem_eq(encoded.data, golden, encoded.size);
}
END_TEST

START_TEST(absent_fields_are_zero_or_empty)
{
    memset(&decoded, 0xff, sizeof decoded);
    ck_assert(decode(BYTES("\x92\x18\x80")));
    ck_assert(!decoded.submit.task && !decoded.submit.inputs.count && !decoded.submit.args.size);
    memset(&decoded, 0xff, sizeof decoded);
    ck_assert(decode(BYTES("\x92\x19\x80")));
    ck_assert_str_eq(decoded.put.worker, "");
}
END_TEST

START_TEST(a_message_is_empty_until_any_field_is_set)
{
    const char *no_names[1] = {NULL};
    ck_assert(message_is_empty(MSG_needs, &(struct msg_needs){.workers = {no_names, 0}}));
    ck_assert(!message_is_empty(MSG_needs, &(struct msg_needs){.device = 1}));
    ck_assert(!message_is_empty(MSG_needs, &(struct msg_needs){.gpus = 2}));
}
END_TEST

/* Adds up the `attempt` of each `revoke`, and refuses any other message. */
static bool add_attempt(void *sum, const struct message *message, struct error *failure)
{
    if (message->type != MSG_revoke)
        return message_unexpected(message, failure);
    *(uint64_t *)sum += message->revoke.attempt;
    return true;
}

START_TEST(what_a_later_release_adds_is_skipped)
{
    struct span input = BYTES("\x92\x7f\x81\x01\x92\xc0\x80"              /* a new type */
                              "\x92\xcf\0\0\0\x01\0\0\0\x31\x81\x01\x40"  /* 2^32 + revoke */
                              "\x92\x31\x83\x63\x91\xc0\x01\x01\xa1k\x05" /* new fields */
                              "\x93\x31\x81\x01\x02\xc3"                  /* a third element */
                              "\x92\x4d\x80\x92\x31\x81\x01\x04");
    uint64_t sum = 0;
    ck_assert(!message_each(&decoder, input, add_attempt, &sum, &err));
    assert_contains(err.message, "unexpected 'retire' message");
    ck_assert_uint_eq(sum, 3);

    ck_assert_int_eq(message_failure_status(TREADLE_LOST), TREADLE_LOST);
    ck_assert_int_eq(message_failure_status(TREADLE_OK), TREADLE_FAILED);
    ck_assert_int_eq(message_failure_status(1000), TREADLE_FAILED);
}
END_TEST

START_TEST(wrong_types_are_named)
{
    assert_malformed(BYTES("\x92\x18\x81\x01\xff"), "submit.task has the wrong type");
    assert_malformed(BYTES("\x92\x18\x81\x01\xa1x"), "submit.task");
    assert_malformed(BYTES("\x92\x18\x81\x03\x01"), "submit.inputs");
    assert_malformed(BYTES("\x92\x18\x81\x03\x92\x01\xc0"), "submit.inputs");
    assert_malformed(BYTES("\x92\x18\x81\x05\xa1x"), "submit.args");
    assert_malformed(BYTES("\x92\x19\x81\x05\xc4\x01x"), "put.worker");
    assert_malformed(BYTES("\x92\x03\x81\x08\x01"), "welcome.loopback_only");
    assert_malformed(BYTES("\x92\x03\x81\x09\x91\x01"), "welcome.ucx_settings");
    assert_malformed(BYTES("\x80"), "not [type, fields]");
    assert_malformed(BYTES("\x91\x18"), "not [type, fields]");
    assert_malformed(BYTES("\x92\xff\x80"), "not [type, fields]");
    assert_malformed(BYTES("\x92\x18\x90"), "not [type, fields]");
    assert_malformed(BYTES("\x92\x18\xc1"), "not msgpack");
    memset(filler, 0x91, sizeof filler - 1);
    assert_malformed((struct span){filler, sizeof filler}, "nested too deeply");
}
END_TEST

START_TEST(every_truncation_is_an_error)
{
    encode_samples();
    for (struct span rest = bytes_span(&encoded); rest.size > 0;) {
        struct span sample = next_sample(&rest);
        for (size_t size = 0; size < sample.size; size++)
            require(!decode((struct span){sample.data, size}) && strstr(err.message, "cut short"));
    }
}
END_TEST

START_TEST(a_huge_message_is_refused_before_anything_is_allocated)
{
    assert_malformed(BYTES("\xdd\xff\xff\xff\xff"), "cut short");
    assert_malformed(BYTES("\x92\x1a\x81\x01\xdd\xff\xff\xff\xff\x01"), "cut short");
    assert_malformed(BYTES("\x92\x1a\xdf\x80\x00\x00\x00"), "cut short");
    assert_malformed(BYTES("\x92\x19\x81\x04\xc6\xff\xff\xff\xff"), "cut short");

    struct span value = {must_alloc(MESSAGE_LIMIT), MESSAGE_LIMIT};
    ck_assert(ENCODE(&encoded, put, .value = value));
    span_free(value);
    assert_malformed(bytes_span(&encoded), "too large");
    ck_assert_ptr_null(decoder.zone);
}
END_TEST

START_TEST(mutated_messages_decode_or_fail_cleanly)
{
    encode_samples();
    struct bytes reencoded = {0};
    uint64_t seed = 1;
    for (struct span rest = bytes_span(&encoded); rest.size > 0;) {
        struct span sample = next_sample(&rest);
        for (int round = 0; round < 500; round++) {
            memcpy(filler, sample.data, sample.size);
            for (int i = 0; i <= round % 3; i++)
                filler[random_below(&seed, sample.size)] = (char)random_below(&seed, 256);
            reencoded.size = 0;
            if (!decode((struct span){filler, sample.size}))
                require(err.status == TREADLE_PROTOCOL);
            else if (decoded.type != MSG_unknown) /* encoding follows every pointer */
                require(message_encode(&reencoded, decoded.type, message_body(&decoded)));
        }
    }
    bytes_free(&reencoded);
}
END_TEST

/* ---- Extents ---- */

/* Packs a random value that is neither an array nor a map. */
static void pack_scalar(msgpack_packer *pack, uint64_t *seed)
{
    const size_t lengths[] = {0, 1, 2, 3, 4, 8, 16, 31, 32, 255, 256, 65535, 65536};
    size_t length = lengths[random_below(seed, COUNT_OF(lengths))];
    uint64_t number = UINT64_MAX >> random_below(seed, 64);
    switch (random_below(seed, 9)) {
    case 0:
        msgpack_pack_nil(pack);
        break;
    case 1:
        msgpack_pack_false(pack);
        break;
    case 2:
        msgpack_pack_uint64(pack, number);
        break;
    case 3:
        msgpack_pack_int64(pack, (int64_t)~number);
        break;
    case 4:
        msgpack_pack_float(pack, 0.1F);
        break;
    case 5:
        msgpack_pack_double(pack, 0.1);
        break;
    case 6:
        msgpack_pack_str_with_body(pack, filler, length);
        break;
    case 7:
        msgpack_pack_bin_with_body(pack, filler, length);
        break;
    default:
        msgpack_pack_ext_with_body(pack, filler, length, 1);
    }
}

/* Packs a random value, in which arrays and maps are nested up to `depth` deep. */
static void pack_value(msgpack_packer *pack, uint64_t *seed, int depth)
{
    enum {
        SCALAR,
        ARRAY,
        MAP,
        KIND_COUNT
    };
    uint64_t kind = depth > 0 ? random_below(seed, KIND_COUNT) : SCALAR;
    uint64_t count = random_below(seed, 20);
    if (kind == SCALAR) {
        pack_scalar(pack, seed);
        return;
    }
    if (kind == ARRAY)
        msgpack_pack_array(pack, count);
    else
        msgpack_pack_map(pack, count);
    uint64_t value_count = kind == MAP ? 2 * count : count;
    for (uint64_t i = 0; i < value_count; i++)
        pack_value(pack, seed, depth - 1);
}

/* Checks that message_extent() and msgpack-c agree on the value in `encoded`, and empties that. */
static void assert_extent_agrees(void)
{
    size_t size = encoded.size;
    size_t consumed = 0;
    require(bytes_append(&encoded, "\x01", 1));
    msgpack_unpacked value;
    msgpack_unpacked_init(&value);
    require(msgpack_unpack_next(&value, encoded.data, encoded.size, &consumed) > 0 &&
            consumed == size);
    msgpack_unpacked_destroy(&value);
    require(message_extent(bytes_span(&encoded)) == consumed);
    require(message_extent((struct span){encoded.data, size}) == consumed);
    require(message_extent((struct span){encoded.data, size - 1}) == 0);
    encoded.size = 0;
}

START_TEST(extents_agree_with_msgpack)
{
    struct packer packer;
    msgpack_packer *pack = packer_begin(&packer, &encoded);
    for (uint64_t seed = 0; seed < 1500; seed++) {
        pack_value(pack, &(uint64_t){seed}, (int)(seed % 3));
        assert_extent_agrees();
    }

    /* These need the formats that have a 32-bit count. */
    const size_t wide = 65536;
    msgpack_pack_array(pack, wide);
    ck_assert(bytes_append(&encoded, filler, wide));
    assert_extent_agrees();
    msgpack_pack_map(pack, wide);
    ck_assert(bytes_append(&encoded, filler, 2 * wide));
    assert_extent_agrees();
}
END_TEST

START_TEST(batches_end_between_messages)
{
    for (int i = 0; i < 200; i++)
        require(ENCODE(&encoded, put, .value = {filler, 1000}));
    size_t message_size = encoded.size / 200;
    for (struct span rest = bytes_span(&encoded); rest.size > 0;) {
        const char *start = rest.data;
        struct span batch = message_take_batch(&rest);
        ck_assert(batch.data == start && rest.data == start + batch.size);
        ck_assert_uint_eq(batch.size % message_size, 0);
        ck_assert(batch.size < 64 * KIB + message_size &&
                  (batch.size >= 64 * KIB || rest.size == 0));
    }
}
END_TEST

/* ---- Layouts ---- */

#define INTS(...) ((const int64_t[]){__VA_ARGS__})
#define MATRIX(...) TREADLE_LAYOUT(.ndim = 2, .shape = __VA_ARGS__)

/* Checks that the layout fits `size` bytes and no fewer, and that decoding gives it back. */
static void assert_needs_exactly(treadle_layout layout, uint64_t size)
{
    encoded.size = 0;
    ck_assert(size == 0 || !layout_encode(&layout, size - 1, &encoded, &err));
    ck_assert_msg(layout_encode(&layout, size, &encoded, &err), "%s", err.message);
    ck_assert_uint_le(encoded.size, LAYOUT_LIMIT);

    treadle_layout *copy = layout_decode(bytes_span(&encoded), &err);
    ck_assert_ptr_nonnull(copy);
    ck_assert(copy->code == layout.code && copy->bits == layout.bits && copy->ndim == layout.ndim);
    ck_assert_uint_eq(copy->lanes, max_u64(layout.lanes, 1));
    ck_assert_int_eq(!copy->strides, !layout.strides);
    for (uint32_t i = 0; i < layout.ndim; i++)
        require(copy->shape[i] == layout.shape[i] &&
                (!layout.strides || copy->strides[i] == layout.strides[i]));
    free(copy);
}

static void assert_invalid(treadle_layout layout, const char *why)
{
    ck_assert_msg(!layout_encode(&layout, UINT64_MAX, &encoded, &err), "accepted: %s", why);
    ck_assert_int_eq(err.status, TREADLE_INVALID);
    assert_contains(err.message, why);
    ck_assert_uint_eq(encoded.size, 0);
}

START_TEST(a_layout_needs_exactly_the_bytes_that_it_spans)
{
    assert_needs_exactly(TREADLE_LAYOUT(.code = TREADLE_TYPE_FLOAT, .bits = 64), 8);
    assert_needs_exactly(MATRIX(INTS(3, 5), .bits = 32), 60);
    assert_needs_exactly(MATRIX(INTS(3, 5), .bits = 16, .lanes = 4), 120);
    assert_needs_exactly(MATRIX(INTS(3, 5), .bits = 4), 8);
    assert_needs_exactly(MATRIX(INTS(3, 5), .bits = 8, .strides = INTS(100, 2)), 209);
    assert_needs_exactly(MATRIX(INTS(INT64_MAX, 5), .bits = 8, .strides = INTS(0, 1)), 5);

    int64_t largest[DIMENSION_LIMIT] = {0};
    for (size_t i = 0; i < DIMENSION_LIMIT - 1; i++)
        largest[i] = INT64_MAX;
    assert_needs_exactly(
        TREADLE_LAYOUT(.bits = 8, .ndim = DIMENSION_LIMIT, .shape = largest, .strides = largest),
        0);
}
END_TEST

START_TEST(an_invalid_layout_is_refused)
{
    assert_invalid((treadle_layout){.bits = 8}, "struct_size");
    assert_invalid(MATRIX(INTS(1, 1)), "needs bits");
    assert_invalid(MATRIX(NULL, .bits = 8), "a shape");
    const int64_t zeros[DIMENSION_LIMIT + 1] = {0};
    assert_invalid(TREADLE_LAYOUT(.bits = 8, .ndim = COUNT_OF(zeros), .shape = zeros), "up to 64");
    assert_invalid(MATRIX(INTS(1, -1), .bits = 8), "dimension 1 is negative");
    assert_invalid(MATRIX(INTS(1, 1), .bits = 8, .strides = INTS(-1, 1)), "0 is negative");

    /* The size of each of these would overflow to almost nothing. */
    const char *why = "reaches past";
    assert_invalid(MATRIX(INTS(1LL << 32, 1LL << 32), .bits = 8), why);
    assert_invalid(MATRIX(INTS(1LL << 61, 1), .bits = 8), why);
    assert_invalid(MATRIX(INTS(5, 1), .bits = 8, .strides = INTS(1LL << 62, 1)), why);
    assert_invalid(MATRIX(INTS(3, 3), .bits = 8, .strides = INTS(1LL << 62, 1LL << 62)), why);

    ck_assert_ptr_null(layout_decode(BYTES(""), &err));
    ck_assert_ptr_null(layout_decode(BYTES("\x92\x31\x80"), &err));
    ck_assert(ENCODE(&encoded, layout, .bits = 8, .shape = NUMBERS(2, 2), .strides = NUMBERS(1)));
    ck_assert_ptr_null(layout_decode(bytes_span(&encoded), &err));
    ck_assert_str_eq(err.message, "malformed layout");
}
END_TEST

/* ---- Plugins ---- */

static struct code_table codes = {.all = {&codes.all, &codes.all}};
static struct bytes partial;

/* Encodes a plugin and receives it into `codes`. Returns NULL if it is refused. */
static struct code *send_plugin(const struct code_hash *hash, struct span contents)
{
    struct code *whole = NULL;
    encoded.size = 0;
    ck_assert(code_encode(&encoded, hash, contents));
    for (struct span rest = bytes_span(&encoded); rest.size > 0;) {
        ck_assert(!whole && decode(next_sample(&rest)));
        if (!code_receive(&codes, &partial, &decoded.code, &whole, &err))
            return NULL;
    }
    ck_assert_ptr_nonnull(whole);
    return whole;
}

START_TEST(a_plugin_is_kept_once_and_while_it_is_used)
{
    for (size_t i = 0; i < sizeof filler; i++)
        filler[i] = (char)(i % 251);
    struct span contents = {filler, sizeof filler};
    struct code_hash hash = code_hash_of(contents);
    struct code *code = send_plugin(&hash, contents);
    ck_assert(code && span_equal(bytes_span(&code->contents), contents));
    ck_assert_ptr_eq(send_plugin(&hash, contents), code);

    struct msg_function function = {.id = 1,
                                    .name = "f",
                                    .hash = code_hash_span(&hash),
                                    .language = "c",
                                    .interpreter = "",
                                    .import_path = ""};
    struct definition first, second;
    ck_assert(definition_init(&first, &codes, &function, &err));
    ck_assert(definition_init(&second, &codes, &function, &err));
    definition_free(&first);
    ck_assert_ptr_eq(code_find(&codes, function.hash), code);
    definition_free(&second);
    ck_assert(!definition_init(&first, &codes, &function, &err));
    assert_contains(err.message, "the code of 'f' has not been sent");
}
END_TEST

START_TEST(a_hash_that_cannot_be_computed_matches_nothing)
{
    ck_assert(EVP_set_default_properties(NULL, "provider=none")); /* OpenSSL then has no SHA-256 */
    struct code_hash zeros = {0};
    struct code *code = send_plugin(&zeros, BYTES("abc"));
    ck_assert(EVP_set_default_properties(NULL, ""));
    ck_assert_ptr_null(code);
    ck_assert_int_eq(err.status, TREADLE_NO_MEMORY);
}
END_TEST

START_TEST(a_plugin_must_match_its_hash_and_size)
{
    struct code_hash hash = code_hash_of(BYTES("abc"));
    ck_assert_mem_eq(hash.bytes, "\xba\x78\x16\xbf", 4); /* SHA-256's test vector */
    ck_assert_ptr_null(send_plugin(&hash, BYTES("abd")));
    assert_contains(err.message, "does not match its hash");
    ck_assert(list_is_empty(&codes.all));

    const struct msg_code pieces[] = {{.size = CODE_LIMIT + 1}, {.size = 2, .piece = BYTES("abc")}};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct code *whole;
        bytes_free(&partial);
        ck_assert(!code_receive(&codes, &partial, &pieces[i], &whole, &err));
        assert_contains(err.message, "larger than it may be");
    }
}
END_TEST

Suite *test_suite(void)
{
    return suite_of(
        "message",
        TESTS(every_field_makes_the_round_trip, the_wire_format_is_fixed,
              absent_fields_are_zero_or_empty, a_message_is_empty_until_any_field_is_set,
              what_a_later_release_adds_is_skipped, wrong_types_are_named,
              every_truncation_is_an_error, a_huge_message_is_refused_before_anything_is_allocated,
              mutated_messages_decode_or_fail_cleanly, extents_agree_with_msgpack,
              batches_end_between_messages, a_layout_needs_exactly_the_bytes_that_it_spans,
              an_invalid_layout_is_refused, a_plugin_is_kept_once_and_while_it_is_used,
              a_hash_that_cannot_be_computed_matches_nothing,
              a_plugin_must_match_its_hash_and_size));
}
