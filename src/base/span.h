/* A stretch of someone else's text. Nothing here depends on the locale. */
#ifndef CV_BASE_SPAN_H
#define CV_BASE_SPAN_H

#include <stdbool.h>
#include <string.h>

typedef struct cv_span {
    const char *at; /* not terminated */
    size_t length;
} cv_span;

static inline cv_span cv_span_of(const char *text)
{
    return (cv_span){text, strlen(text)};
}

/* Each removes `part` from one end of `text`, if it is there. */
bool cv_span_take(cv_span *text, const char *part);
bool cv_span_take_last(cv_span *text, const char *part);

/* Removes and returns the longest start of `text` that has only, or none of, `characters`. */
cv_span cv_span_take_while(cv_span *text, const char *characters);
cv_span cv_span_take_until(cv_span *text, const char *characters);

/* Drops white space from both ends, and the invisible characters that editors and pasting add. */
cv_span cv_span_trim(cv_span text);

/* Whether `text` is well-formed UTF-8 without control characters. */
bool cv_span_printable(cv_span text);

/* Puts "?" in place of each byte of a string that keeps it from being so. */
void cv_make_printable(char *text);

/* These two ignore the case of ASCII letters. The distance counts insertions, deletions and
 * replacements, within the first few dozen characters of `word`. */
bool cv_span_is(cv_span text, const char *word);
size_t cv_span_distance(cv_span text, const char *word);

/* `out` needs room for the text and a terminator. */
void cv_span_copy(cv_span text, char *out);

typedef struct cv_excerpt {
    char text[84];
} cv_excerpt;

/* For messages: cut short, and safe to write to a terminal. */
cv_excerpt cv_span_excerpt(cv_span text);

#endif
