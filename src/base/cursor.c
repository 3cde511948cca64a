#include "base/cursor.h"

#include "base/span.h"

void cv_put_text(cv_writer *writer, const char *text)
{
    size_t length = strlen(text);
    if (length > UINT16_MAX)
        writer->failed = true;
    cv_put_u16(writer, (uint16_t)length);
    cv_put_bytes(writer, text, length);
}

void cv_get_text(cv_reader *reader, char *out, size_t capacity)
{
    size_t length = cv_get_u16(reader);
    if (length >= capacity || length > reader->left) {
        reader->failed = true;
        length = 0;
    }
    cv_get_bytes(reader, out, length);
    out[length] = '\0';
    for (char *zero; (zero = memchr(out, '\0', length));)
        *zero = '?';
    cv_make_printable(out);
}
