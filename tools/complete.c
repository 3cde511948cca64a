/* The answers of `covey --complete WORD...`, which the shells' scripts in completion/ ask for. */
#include <stdio.h>
#include <string.h>

#include "cli.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

/* A row of a help text: "  one, two (a remark), three   What they do". */
static void print_row(const char *row)
{
    for (size_t length; (length = strspn(row, NAME_LETTERS)) > 0; row += 2) {
        const char *name = row;
        row += length;
        if (strncmp(row, " (", 2) == 0 && strchr(row, ')'))
            row = strchr(row, ')') + 1;
        if (row[0] == ' ' && row[1] != ' ')
            return;
        printf("%.*s\n", (int)length, name);
        if (strncmp(row, ", ", 2) != 0)
            return;
    }
}

static bool awaits_value(const cli_syntax *syntax, const char *word)
{
    for (const cli_flag *flag = syntax->flags; flag->name; flag++) {
        if (word[1] == '-' ? strcmp(word + 2, flag->name) == 0
                           : flag->letter && word[1] == flag->letter && !word[2])
            return flag->placeholder != NULL;
    }
    return false;
}

void cli_print_completions(const cli_syntax *syntax, int argc, char *const *argv)
{
    int at = 1, operands = 0;
    for (; at < argc - 1; at++) {
        if (argv[at][0] == '-' && strcmp(argv[at], "--") != 0)
            at += awaits_value(syntax, argv[at]);
        else
            operands++;
    }
    if (at != argc - 1 || (operands > 0 && syntax->takes_program))
        return;
    if (argv[at][0] == '-') {
        for (const cli_flag *flag = syntax->flags; flag->name; flag++)
            printf("--%s\n", flag->name);
        puts("--help");
    } else if (operands == 0) {
        for (const char *row = syntax->about; (row = strstr(row, "\n  ")); row++)
            print_row(row + 3);
    }
}
