/*
 * Numbers are parsed and formatted with integer arithmetic. Unlike strtod() and printf("%f"), that
 * is exact, and does not depend on the locale's decimal point.
 */
#include "common/text/units.h"

#include "common/text/text.h"

#include <inttypes.h>
#include <stdio.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define TIB (1024 * GIB)
#define BILLION 1000000000

#define BLANKS " \t\r\n"

enum {
    /* Further digits are too small to matter, and would overflow when multiplied by a unit. */
    MAX_MANTISSA_BITS = 76,
    MAX_EXPONENT = 1000, /* no more digits of an exponent are read once it has reached this */
};

typedef unsigned __int128 uint128;

/* A table of units is sorted by scale, and ends with a zeroed entry. */
struct unit {
    uint64_t scale;
    const char *names[6]; /* formatting uses the first; "" makes this the unit of a bare number */
};

/* A single letter means a power of 1024, as it does for Slurm, Docker and UCX. */
static const struct unit binary_sizes[] = {
    {1, {"B", "byte", "bytes", ""}}, {KIB, {"KiB", "Ki", "K"}}, {MIB, {"MiB", "Mi", "M"}},
    {GIB, {"GiB", "Gi", "G"}},       {TIB, {"TiB", "Ti", "T"}}, {0},
};

static const struct unit decimal_sizes[] = {
    {1000, {"kB"}}, {1000000, {"MB"}}, {1000000000, {"GB"}}, {1000000000000, {"TB"}}, {0},
};

static const struct unit durations[] = {
    {1, {"ns"}},
    {MICROSECOND, {"us", "\u00b5s", "\u03bcs"}}, /* the micro sign, and the Greek letter mu */
    {MILLISECOND, {"ms"}},
    {SECOND, {"s", "sec", "secs", "second", "seconds", ""}},
    {MINUTE, {"min", "m", "mins", "minute", "minutes"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {DAY, {"d", "day", "days"}},
    {0},
};

/* ---- Scanning a number and its unit ---- */

/* The number is `mantissa` times ten to the power of `exponent`. */
struct quantity {
    uint128 mantissa;
    int64_t exponent;
    char unit[16]; /* the word after the number, or "" */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* Appends the digits at the start of `text` to the number. Returns how many there were. */
static size_t scan_digits(const char *text, struct quantity *quantity)
{
    size_t count = 0;
    for (; is_digit(text[count]); count++) {
        if (quantity->mantissa >> MAX_MANTISSA_BITS == 0)
            quantity->mantissa = quantity->mantissa * 10 + (unsigned)(text[count] - '0');
        else
            quantity->exponent++;
    }
    return count;
}

/* Applies an exponent such as "e-3", if `text` starts with one. Returns the text that is left. */
static const char *scan_exponent(const char *text, struct quantity *quantity)
{
    if (*text != 'e' && *text != 'E')
        return text;
    const char *rest = text + 1;
    bool is_negative = *rest == '-';
    if (*rest == '+' || *rest == '-')
        rest++;
    if (!is_digit(*rest))
        return text;

    int64_t exponent = 0;
    for (; is_digit(*rest) && exponent < MAX_EXPONENT; rest++)
        exponent = exponent * 10 + (*rest - '0');
    quantity->exponent += is_negative ? -exponent : exponent;
    return rest;
}

/* Returns false unless `text` is a number that is not negative, followed by at most one word. */
static bool scan_quantity(const char *text, struct quantity *quantity)
{
    *quantity = (struct quantity){0};
    const char *rest = skip_blanks(text);
    if (*rest == '+')
        rest++;

    size_t whole_digits = scan_digits(rest, quantity);
    rest += whole_digits;
    size_t fraction_digits = 0;
    if (*rest == '.') {
        fraction_digits = scan_digits(rest + 1, quantity);
        quantity->exponent -= (int64_t)fraction_digits;
        rest += 1 + fraction_digits;
    }
    if (whole_digits + fraction_digits == 0)
        return false;
    rest = skip_blanks(scan_exponent(rest, quantity));

    size_t unit_length = strcspn(rest, BLANKS);
    if (unit_length >= sizeof quantity->unit || *skip_blanks(rest + unit_length))
        return false;
    memcpy(quantity->unit, rest, unit_length);
    return true;
}

/* Returns 0 if the table has no unit of that name. */
static uint64_t find_scale(const struct unit *table, const char *name)
{
    for (const struct unit *unit = table; unit->scale; unit++)
        for (size_t i = 0; i < COUNT_OF(unit->names) && unit->names[i]; i++)
            if (word_equal(name, unit->names[i]))
                return unit->scale;
    return 0;
}

/*
 * Returns the number times `scale`, rounded down. If the true product is above UINT64_MAX, the
 * result is above UINT64_MAX too, but is not exact.
 */
static uint128 scaled_value(const struct quantity *quantity, uint64_t scale)
{
    uint128 product = quantity->mantissa * scale;
    for (int64_t i = 0; i < quantity->exponent && product <= UINT64_MAX; i++)
        product *= 10;
    for (int64_t i = 0; i > quantity->exponent; i--)
        product /= 10;
    return product;
}

static bool is_whole(const struct quantity *quantity)
{
    uint128 mantissa = quantity->mantissa;
    for (int64_t i = 0; i > quantity->exponent; i--) {
        if (mantissa % 10 != 0)
            return false;
        mantissa /= 10;
    }
    return true;
}

/* ---- Parsing ---- */

/* A negative number fails to scan, but gets a more useful explanation than `problem`. */
static bool fail_to_parse(const char *text, const char *problem, const char *expected,
                          struct error *err)
{
    const char *start = skip_blanks(text);
    if (start[0] == '-' && is_digit(start[1]))
        problem = "is negative";
    return fail(err, TREADLE_INVALID, "'%.64s' %s; expected %s", text, problem, expected);
}

static bool read_amount(const char *text, const char *expected, struct amount *amount,
                        struct error *err)
{
    struct quantity quantity;
    if (!scan_quantity(text, &quantity))
        return fail_to_parse(text, "is not a size", expected, err);

    if (strcmp(quantity.unit, "%") == 0) {
        uint128 billionths = scaled_value(&quantity, BILLION / 100);
        if (billionths > BILLION)
            return fail_to_parse(text, "is over 100%", expected, err);
        *amount = (struct amount){.fraction = (double)billionths / BILLION};
        return true;
    }

    uint64_t scale = find_scale(binary_sizes, quantity.unit);
    if (scale == 0)
        scale = find_scale(decimal_sizes, quantity.unit);
    if (scale == 0)
        return fail_to_parse(text, "is not a size", expected, err);
    /* A user who writes "0.8" either means 80% or has forgotten the unit. */
    if (scale == 1 && !is_whole(&quantity))
        return fail_to_parse(text, "is not a whole number of bytes", expected, err);
    uint128 bytes = scaled_value(&quantity, scale);
    if (bytes > INT64_MAX)
        return fail_to_parse(text, "is too large", "less than 2^63 bytes", err);
    *amount = (struct amount){.bytes = (uint64_t)bytes};
    return true;
}

bool parse_amount(const char *text, struct amount *amount, struct error *err)
{
    return read_amount(text, "bytes, or a size such as 4GB, 4GiB, 1.5G or 80%", amount, err);
}

bool parse_bytes(const char *text, uint64_t *bytes, struct error *err)
{
    if (strchr(text, '%'))
        return fail(err, TREADLE_INVALID, "expected a size such as 4GB, since workers may differ");
    struct amount amount;
    if (!read_amount(text, "bytes, or a size such as 4GB, 4GiB or 1.5G", &amount, err))
        return false;
    *bytes = amount.bytes;
    return true;
}

bool parse_duration(const char *text, uint64_t *duration, struct error *err)
{
    if (word_equal(text, "never")) {
        *duration = NEVER;
        return true;
    }
    struct quantity quantity;
    uint64_t scale = 0;
    if (scan_quantity(text, &quantity))
        scale = find_scale(durations, quantity.unit);
    if (scale == 0)
        return fail_to_parse(text, "is not a duration",
                             "seconds, a time such as 100us, 250ms, 10s, 1.5m or 2h, or never",
                             err);
    uint128 nanoseconds = scaled_value(&quantity, scale);
    if (nanoseconds > INT64_MAX)
        return fail_to_parse(text, "is too long", "at most 292 years, or never", err);
    *duration = (uint64_t)nanoseconds;
    return true;
}

bool parse_count(const char *text, uint64_t *count, struct error *err)
{
    struct quantity quantity;
    if (!scan_quantity(text, &quantity) || *quantity.unit || !is_whole(&quantity))
        return fail_to_parse(text, "is not a count", "a whole number such as 4", err);
    uint128 value = scaled_value(&quantity, 1);
    if (value > UINT64_MAX)
        return fail_to_parse(text, "is too large", "less than 2^64", err);
    *count = (uint64_t)value;
    return true;
}

bool parse_boolean(const char *text, bool *value, struct error *err)
{
    static const struct {
        const char *yes, *no;
    } spellings[] = {{"true", "false"}, {"yes", "no"}, {"y", "n"}, {"on", "off"}, {"1", "0"}};

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        bool is_yes = word_equal(text, spellings[i].yes);
        if (is_yes || word_equal(text, spellings[i].no)) {
            *value = is_yes;
            return true;
        }
    }
    return fail(err, TREADLE_INVALID, "'%.64s' is neither yes nor no", text);
}

/* ---- Formatting ---- */

/* Returns `value` in tenths of the unit, rounded to the nearest. */
static uint128 in_tenths(uint64_t value, const struct unit *unit)
{
    return ((uint128)value * 10 + unit->scale / 2) / unit->scale;
}

/* Formats `value` in the largest unit of the table that it reaches. */
static struct short_text format_with_unit(uint64_t value, const struct unit *table)
{
    /* Comparing rounded values makes 1023.99 KiB come out as "1 MiB" and not as "1024 KiB". */
    const struct unit *unit = table;
    while (unit[1].scale && in_tenths(value, unit) >= in_tenths(unit[1].scale, unit))
        unit++;
    uint64_t tenths = (uint64_t)in_tenths(value, unit);

    struct short_text result;
    if (tenths % 10 == 0)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", tenths / 10, unit->names[0]);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 ".%" PRIu64 " %s", tenths / 10,
                 tenths % 10, unit->names[0]);
    return result;
}

struct short_text format_size(uint64_t bytes)
{
    return format_with_unit(bytes, binary_sizes);
}

struct short_text format_duration(uint64_t duration)
{
    if (duration == NEVER)
        return (struct short_text){"never"};
    if (duration == 0)
        return (struct short_text){"0 s"};
    return format_with_unit(duration, durations);
}
