/* Decodes UTF-8 with OpenSSL, and replaces bad bytes one for one, so the length never changes. */
#include "common/text/safe_text.h"

#include "common/base/must.h"

#include <openssl/asn1.h>

enum {
    MAX_UTF8_LENGTH = 4 /* bytes in one character */
};

static bool is_valid_code_point(unsigned long code)
{
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code <= 0x10ffff && !is_surrogate;
}

static bool is_printable_code_point(unsigned long code)
{
    bool is_control = code < ' ' || (code >= 0x7f && code <= 0x9f);
    return is_valid_code_point(code) && !is_control;
}

/* Overwrites each byte that is not part of an allowed character. */
static void replace_bad_bytes(char *text, size_t size, bool (*is_allowed)(unsigned long code))
{
    for (size_t i = 0; i < size;) {
        unsigned long code;
        int available = (int)min_u64(size - i, MAX_UTF8_LENGTH);
        int length = UTF8_getc((unsigned char *)text + i, available, &code);
        if (length > 0 && is_allowed(code)) {
            i += length;
        } else {
            text[i] = text[i] == '\t' ? ' ' : '?';
            i++;
        }
    }
}

char *printable_copy(const char *text)
{
    char *copy = must_copy_text(text);
    replace_bad_bytes(copy, strlen(copy), is_printable_code_point);
    return copy;
}

json_t *json_span(struct span text)
{
    struct span copy = must_copy(text);
    replace_bad_bytes((char *)copy.data, copy.size, is_valid_code_point);
    json_t *string = json_stringn(copy.size ? copy.data : "", copy.size);
    span_free(copy);
    return string;
}

json_t *json_text(const char *text)
{
    return json_span((struct span){text, strlen(text)});
}
