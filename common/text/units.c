/* Numbers are read and written as integers, which is exact and leaves the locale out of it. */
#include "common/text/units.h"

#include <inttypes.h>
#include <stdio.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define TIB (1024 * GIB)

typedef unsigned __int128 uint128;

struct unit {
    uint64_t scale;
    const char *names[6]; /* the first is the one we write */
};

/* Each table ends with a zeroed entry. A lone letter is binary, as for Slurm, Docker and UCX. */
static const struct unit binary_sizes[] = {
    {1, {"B", "byte", "bytes", ""}}, {KIB, {"KiB", "Ki", "K"}}, {MIB, {"MiB", "Mi", "M"}},
    {GIB, {"GiB", "Gi", "G"}},       {TIB, {"TiB", "Ti", "T"}}, {0},
};

static const struct unit decimal_sizes[] = {
    {1000, {"kB"}}, {1000000, {"MB"}}, {1000000000, {"GB"}}, {1000000000000, {"TB"}}, {0},
};

static const struct unit durations[] = {
    {1, {"ns"}},
    {MICROSECOND, {"us", "\u00b5s", "\u03bcs"}},
    {MILLISECOND, {"ms"}},
    {SECOND, {"s", "sec", "secs", "second", "seconds", ""}},
    {MINUTE, {"min", "m", "mins", "minute", "minutes"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {DAY, {"d", "day", "days"}},
    {0},
};

static int fold(char c)
{
    return c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool word_equal(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

/* ---- Reading ---- */

/* `digits` times ten to the `exponent`, and the word that follows. */
struct quantity {
    uint128 digits;
    int64_t exponent;
    char unit[16];
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static const char *scan_digits(const char *c, bool after_point, struct quantity *quantity)
{
    for (; is_digit(*c); c++) {
        /* Digits past 80 bits cannot matter, and would not leave room for the unit. */
        if (quantity->digits >> 76 == 0)
            quantity->digits = quantity->digits * 10 + (unsigned)(*c - '0');
        else
            quantity->exponent++;
        quantity->exponent -= after_point;
    }
    return c;
}

static const char *scan_exponent(const char *start, struct quantity *quantity)
{
    if (fold(start[0]) != 'e')
        return start;
    const char *c = start + 1 + (start[1] == '+' || start[1] == '-');
    if (!is_digit(*c))
        return start;
    int64_t exponent = 0;
    for (; is_digit(*c) && exponent < 1000; c++)
        exponent = exponent * 10 + (*c - '0');
    quantity->exponent += start[1] == '-' ? -exponent : exponent;
    return c;
}

static bool scan(const char *text, struct quantity *quantity)
{
    *quantity = (struct quantity){0};
    const char *c = skip_blanks(text);
    c += *c == '+';
    if (!is_digit(c[*c == '.']))
        return false;
    c = scan_digits(c, false, quantity);
    if (*c == '.')
        c = scan_digits(c + 1, true, quantity);
    c = skip_blanks(scan_exponent(c, quantity));

    size_t length = strcspn(c, " \t\r\n");
    if (length >= sizeof quantity->unit || *skip_blanks(c + length))
        return false;
    memcpy(quantity->unit, c, length);
    return true;
}

/* 0 if there is no such unit. */
static uint64_t scale_of(const struct unit *units, const char *name)
{
    for (; units->scale; units++)
        for (size_t i = 0; i < COUNT_OF(units->names) && units->names[i]; i++)
            if (word_equal(name, units->names[i]))
                return units->scale;
    return 0;
}

/* Rounded down. A product that is above UINT64_MAX is only sure to be so. */
static uint128 times(const struct quantity *quantity, uint64_t scale)
{
    uint128 product = quantity->digits * scale;
    for (int64_t i = 0; i < quantity->exponent && product <= UINT64_MAX; i++)
        product *= 10;
    for (int64_t i = 0; i > quantity->exponent; i--)
        product /= 10;
    return product;
}

static bool is_whole(const struct quantity *quantity)
{
    uint128 digits = quantity->digits;
    for (int64_t i = 0; i > quantity->exponent; i--, digits /= 10)
        if (digits % 10 != 0)
            return false;
    return true;
}

static bool refuse(const char *text, const char *problem, const char *expected, struct error *err)
{
    const char *start = skip_blanks(text);
    if (start[0] == '-' && is_digit(start[1]))
        problem = "is negative";
    return fail(err, TREADLE_INVALID, "'%.64s' %s; expected %s", text, problem, expected);
}

bool parse_amount(const char *text, struct amount *amount, struct error *err)
{
    const char *expected = "bytes, or a size such as 4GB, 4GiB, 1.5G or 80%";
    struct quantity quantity;
    if (!scan(text, &quantity))
        return refuse(text, "is not a size", expected, err);

    if (strcmp(quantity.unit, "%") == 0) {
        uint128 billionths = times(&quantity, 10000000);
        if (billionths > 1000000000)
            return refuse(text, "is over 100%", expected, err);
        *amount = (struct amount){.fraction = (double)billionths / 1e9};
        return true;
    }

    uint64_t scale =
        max_u64(scale_of(binary_sizes, quantity.unit), scale_of(decimal_sizes, quantity.unit));
    if (scale == 0)
        return refuse(text, "is not a size", expected, err);
    /* Whoever writes 0.8 means a share, or forgot the unit. */
    if (scale == 1 && !is_whole(&quantity))
        return refuse(text, "is not a whole number of bytes", expected, err);
    uint128 bytes = times(&quantity, scale);
    if (bytes > INT64_MAX)
        return refuse(text, "is too large", "less than 2^63 bytes", err);
    *amount = (struct amount){.bytes = (uint64_t)bytes};
    return true;
}

bool parse_duration(const char *text, uint64_t *duration, struct error *err)
{
    if (word_equal(text, "never")) {
        *duration = NEVER;
        return true;
    }
    struct quantity quantity;
    uint64_t scale = scan(text, &quantity) ? scale_of(durations, quantity.unit) : 0;
    if (scale == 0)
        return refuse(text, "is not a duration",
                      "seconds, a time such as 100us, 250ms, 10s, 1.5m or 2h, or never", err);
    uint128 nanoseconds = times(&quantity, scale);
    if (nanoseconds > INT64_MAX)
        return refuse(text, "is too long", "at most 292 years, or never", err);
    *duration = (uint64_t)nanoseconds;
    return true;
}

bool parse_boolean(const char *text, bool *value, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "n",
                                        "y",     "off",  "on", "0",   "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (word_equal(text, words[i])) {
            *value = i % 2;
            return true;
        }
    }
    return fail(err, TREADLE_INVALID, "'%.64s' is neither yes nor no", text);
}

bool parse_count(const char *text, uint64_t *count, struct error *err)
{
    struct quantity quantity;
    if (!scan(text, &quantity) || quantity.unit[0] || !is_whole(&quantity))
        return refuse(text, "is not a count", "a whole number such as 4", err);
    uint128 value = times(&quantity, 1);
    if (value > UINT64_MAX)
        return refuse(text, "is too large", "less than 2^64", err);
    *count = (uint64_t)value;
    return true;
}

/* ---- Writing ---- */

static uint128 tenths_of(uint64_t value, uint64_t scale)
{
    return ((uint128)value * 10 + scale / 2) / scale;
}

static struct short_text format_in(uint64_t value, const struct unit *unit)
{
    /* Rounding first keeps 1023.99 KiB from becoming "1024 KiB". */
    while (unit[1].scale && tenths_of(value, unit->scale) >= tenths_of(unit[1].scale, unit->scale))
        unit++;
    uint64_t tenths = (uint64_t)tenths_of(value, unit->scale);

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
    return format_in(bytes, binary_sizes);
}

struct short_text format_duration(uint64_t duration)
{
    if (duration == NEVER)
        return (struct short_text){"never"};
    if (duration == 0)
        return (struct short_text){"0 s"};
    return format_in(duration, durations);
}

void append_text(char *text, size_t capacity, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, capacity - length, format, arguments);
    va_end(arguments);
}
