#include "common/text/safe_text.h"

#include "common/base/must.h"

#include <openssl/asn1.h>

static bool is_character(unsigned long code)
{
    return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

static bool is_printable(unsigned long code)
{
    return is_character(code) && code >= ' ' && (code < 0x7f || code > 0x9f);
}

static void mask(char *text, size_t size, bool (*may_stay)(unsigned long code))
{
    for (size_t at = 0; at < size;) {
        unsigned long code;
        int length = UTF8_getc((unsigned char *)text + at, (int)min_u64(size - at, 4), &code);
        if (length <= 0 || !may_stay(code)) {
            text[at] = text[at] == '\t' ? ' ' : '?';
            length = 1;
        }
        at += length;
    }
}

char *printable(const char *text)
{
    char *copy = must_copy_text(text);
    mask(copy, strlen(copy), is_printable);
    return copy;
}

json_t *json_span(struct span text)
{
    struct span copy = must_copy(text);
    mask((char *)copy.data, copy.size, is_character);
    json_t *string = json_stringn(copy.size ? copy.data : "", copy.size);
    span_free(copy);
    return string;
}

json_t *json_text(const char *text)
{
    return json_span((struct span){text, strlen(text)});
}
