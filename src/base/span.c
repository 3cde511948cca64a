#include "base/span.h"

#include "base/compiler.h"

bool cv_span_take(cv_span *text, const char *part)
{
    size_t length = strlen(part);
    if (length > text->length || memcmp(text->at, part, length) != 0)
        return false;
    text->at += length;
    text->length -= length;
    return true;
}

bool cv_span_take_last(cv_span *text, const char *part)
{
    size_t length = strlen(part);
    if (length > text->length || memcmp(text->at + text->length - length, part, length) != 0)
        return false;
    text->length -= length;
    return true;
}

static cv_span take_run(cv_span *text, const char *characters, bool among)
{
    cv_span run = {text->at, 0};
    while (run.length < text->length) {
        char next = run.at[run.length];
        if ((next != '\0' && strchr(characters, next) != NULL) != among)
            break;
        run.length++;
    }
    text->at += run.length;
    text->length -= run.length;
    return run;
}

cv_span cv_span_take_while(cv_span *text, const char *characters)
{
    return take_run(text, characters, true);
}

cv_span cv_span_take_until(cv_span *text, const char *characters)
{
    return take_run(text, characters, false);
}

cv_span cv_span_trim(cv_span text)
{
    /* The last three are the no-break space, the zero-width space and the byte-order mark. */
    static const char *const blanks[] = {" ",  "\t",       "\n",           "\v",          "\f",
                                         "\r", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};
    size_t before;
    do {
        before = text.length;
        for (size_t i = 0; i < CV_COUNT_OF(blanks); i++) {
            cv_span_take(&text, blanks[i]);
            cv_span_take_last(&text, blanks[i]);
        }
    } while (text.length < before);
    return text;
}

/* The length of the printable character at `bytes`, or 0 if there is none. */
static size_t printable_length(const uint8_t *bytes, size_t left)
{
    /* By length, the first code point that is neither an overlong form nor a control character. */
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return bytes[0] >= ' ' && bytes[0] <= '~';

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i == left || (bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

bool cv_span_printable(cv_span text)
{
    for (size_t at = 0, length; at < text.length; at += length) {
        length = printable_length((const uint8_t *)text.at + at, text.length - at);
        if (length == 0)
            return false;
    }
    return true;
}

void cv_make_printable(char *text)
{
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        length = printable_length((const uint8_t *)text, left);
        if (length == 0)
            text[length++] = '?';
    }
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool cv_span_is(cv_span text, const char *word)
{
    if (strlen(word) != text.length)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        if (lower(text.at[i]) != lower(word[i]))
            return false;
    }
    return true;
}

size_t cv_span_distance(cv_span text, const char *word)
{
    size_t row[48];
    size_t columns = strnlen(word, CV_COUNT_OF(row) - 1);
    for (size_t j = 0; j <= columns; j++)
        row[j] = j;

    for (size_t i = 0; i < text.length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < columns; j++) {
            size_t replaced = diagonal + (lower(text.at[i]) != lower(word[j]));
            diagonal = row[j + 1];
            row[j + 1] = cv_min(replaced, cv_min(row[j], row[j + 1]) + 1);
        }
    }
    return row[columns];
}

void cv_span_copy(cv_span text, char *out)
{
    memcpy(out, text.at, text.length);
    out[text.length] = '\0';
}

cv_excerpt cv_span_excerpt(cv_span text)
{
    cv_excerpt excerpt = {{0}};
    size_t shown = cv_min(text.length, sizeof excerpt.text - sizeof "...");
    memset(excerpt.text, '?', shown);
    for (size_t at = 0, length; at < shown; at += cv_max(length, 1)) {
        length = printable_length((const uint8_t *)text.at + at, shown - at);
        memcpy(excerpt.text + at, text.at + at, length);
    }
    if (shown < text.length)
        memcpy(excerpt.text + shown, "...", sizeof "...");
    return excerpt;
}
