/* Findings, whose texts may come from another host. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "doctor/doctor.h"

void text_clean(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
    json_t *checked = json_string(text);
    bool is_utf8 = checked != NULL;
    json_decref(checked);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        bool is_wide_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_wide_control)
            at[1] = '?';
        if (is_wide_control || *at < ' ' || *at == 0x7f || (*at >= 0x80 && !is_utf8))
            *at = '?';
    }
}

void finding_clean(finding *found)
{
    if (found->verdict >= VERDICTS)
        found->verdict = VERDICT_PROBLEM;
    text_clean(found->text, sizeof found->text);
    text_clean(found->cure, sizeof found->cure);
}

void finding_set(finding *out, verdict level, const char *cure, const char *format, ...)
{
    memset(out, 0, sizeof *out);
    out->verdict = level;
    snprintf(out->cure, sizeof out->cure, "%s", cure);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text, sizeof out->text, format, arguments);
    va_end(arguments);
    finding_clean(out);
}
