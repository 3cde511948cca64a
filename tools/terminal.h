/* Colour and progress, which a command shows only on a terminal. For the main thread only. */
#ifndef TOOLS_TERMINAL_H
#define TOOLS_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum terminal_colour {
    TERMINAL_PLAIN,
    TERMINAL_GREEN,
    TERMINAL_YELLOW,
    TERMINAL_RED
} terminal_colour;

/* Whether stdout takes escape sequences. */
static inline bool terminal_is_capable(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

/* Prints `text`, padded as printf pads to `width`. */
static inline void terminal_print(terminal_colour colour, int width, const char *text)
{
    static const char *const codes[] = {"", "\033[32m", "\033[33m", "\033[31m"};
    const char *refusal = getenv("NO_COLOR");
    if (colour != TERMINAL_PLAIN && !(refusal && *refusal) && terminal_is_capable())
        printf("%s%*s\033[0m", codes[colour], width, text);
    else
        printf("%*s", width, text);
}

/* A line that the next one overwrites. It ends with a newline, after going up by one, because
 * launchers pass on only whole lines. */
static inline void terminal_progress(const char *text)
{
    if (!terminal_is_capable())
        return;
    printf("%s\033[K\033[A\n", text);
    fflush(stdout);
}

#endif
