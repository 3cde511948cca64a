#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define WORD_CAPACITY 64

static char program[WORD_CAPACITY] = "covey";
static bool completing;

static const cli_flag help_flag = {'h', "help", NULL, "Show this help", NULL};

const char *cli_program(void)
{
    return program;
}

void cli_start_completing(void)
{
    completing = true;
}

/* One write, so that the errors of several ranks do not mix. */
CLI_PRINTF(1, 0) static void print_error(const char *format, va_list arguments)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "%s: %s\n", program, text);
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    fprintf(stderr, "See '%s --help'.\n", program);
    exit(CLI_EXIT_USAGE);
}

int cli_print_json(json_t *value)
{
    if (!value)
        return cli_fail("out of memory");
    int failed = json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    putchar('\n');
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cli_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    cli_fail("cannot write to stdout");
    return status ? status : EXIT_FAILURE;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The insertions, deletions, changes and swaps of neighbours that turn the start of one word into
 * that of the other, whatever their case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[WORD_CAPACITY + 1][WORD_CAPACITY + 1] = {{0}};
    size_t height = strnlen(a, WORD_CAPACITY), width = strnlen(b, WORD_CAPACITY);
    for (size_t i = 0; i <= height; i++) {
        for (size_t j = 0; j <= width; j++) {
            size_t least = i + j;
            if (i > 0 && j > 0) {
                least = smaller(cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]),
                                smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                least = smaller(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[height][width];
}

typedef struct suggestion {
    const char *name; /* NULL while nothing is near enough */
    size_t distance;
} suggestion;

static void consider(suggestion *best, const char *word, const char *name)
{
    size_t length = strlen(word);
    bool abbreviates = length > 1 && strncmp(word, name, length) == 0;
    size_t distance = abbreviates ? 1 : edit_distance(word, name);
    if (distance <= (length < 10 ? 2U : 3U) && distance < length &&
        (!best->name || distance < best->distance))
        *best = (suggestion){name, distance};
}

size_t cli_choose(const char *kind, const char *word, const char *const *names, size_t count)
{
    suggestion best = {0};
    char all[512] = "";
    for (size_t i = 0; i < count; i++) {
        if (strcmp(word, names[i]) == 0)
            return i;
        consider(&best, word, names[i]);
        size_t used = strlen(all);
        snprintf(all + used, sizeof all - used, "%s%s", i ? ", " : "", names[i]);
    }
    if (best.name)
        cli_usage_error("unknown %s '%s'; did you mean '%s'?", kind, word, best.name);
    cli_usage_error("unknown %s '%s'; choose from %s", kind, word, all);
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_digits(const char *text, uint64_t *number)
{
    if (!isdigit((unsigned char)text[0]))
        return NULL;
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return errno || *number > INT64_MAX ? NULL : rest;
}

int64_t cli_integer(const char *name, const char *text, int64_t least, int64_t most)
{
    uint64_t number;
    const char *rest = parse_digits(text, &number);
    if (!rest || *rest || (int64_t)number < least || (int64_t)number > most)
        cli_usage_error("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name,
                        least, most, text);
    return (int64_t)number;
}

double cli_seconds(const char *name, const char *text)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}};

    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; i < CLI_COUNT_OF(units); i++)
        if (unit != text && number >= 0 && number < 1e9 && strcmp(unit, units[i].name) == 0)
            return number * units[i].seconds;
    cli_usage_error("--%s takes a duration such as 0.5, 30s or 5m, not '%s'", name, text);
}

/* The power of two that a unit such as "M", "MB" or "MiB" stands for, or -1. */
static int unit_shift(const char *unit)
{
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 0;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));
    if (!prefix || (*unit && strcasecmp(unit, "B") != 0 && strcasecmp(unit, "iB") != 0))
        return -1;
    return 10 * (int)(prefix - prefixes + 1);
}

size_t cli_size(const char *name, const char *text)
{
    uint64_t number;
    const char *unit = parse_digits(text, &number);
    int shift = unit ? unit_shift(unit) : -1;
    if (shift < 0 || number > (uint64_t)PTRDIFF_MAX >> shift)
        cli_usage_error("--%s takes a size such as 4096, 4K or 64MiB, not '%s'", name, text);
    return (size_t)number << shift;
}

static void print_flag(const cli_flag *flag)
{
    char spelling[WORD_CAPACITY];
    snprintf(spelling, sizeof spelling, "--%s %s", flag->name,
             flag->placeholder ? flag->placeholder : "");
    if (flag->letter)
        printf("  -%c, %-23s  %s\n", flag->letter, spelling, flag->help);
    else
        printf("      %-23s  %s\n", spelling, flag->help);
}

static _Noreturn void print_help(const cli_syntax *syntax)
{
    printf("Usage: %s %s\n\n%s\n\nFlags:\n", program, syntax->usage, syntax->about);
    for (const cli_flag *flag = syntax->flags; flag->name; flag++)
        print_flag(flag);
    print_flag(&help_flag);
    exit(cli_finish(EXIT_SUCCESS));
}

/* Whether `word` spells `flag`. If so, `attached` is the value inside the word, or NULL. */
static bool spells(const char *word, const cli_flag *flag, const char **attached)
{
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
        return word[1] == flag->letter && (flag->placeholder || !*attached);
    }
    size_t length = strcspn(word + 2, "=");
    *attached = word[2 + length] ? word + 3 + length : NULL;
    return length == strlen(flag->name) && strncmp(word + 2, flag->name, length) == 0;
}

static const cli_flag *find_flag(const cli_syntax *syntax, const char *word, const char **attached)
{
    if (spells(word, &help_flag, attached))
        print_help(syntax);

    /* Without its value, which may be a secret. */
    char typed[WORD_CAPACITY];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    const char *name = typed + strspn(typed, "-");

    suggestion best = {0};
    for (const cli_flag *flag = syntax->flags; flag->name; flag++) {
        if (spells(word, flag, attached))
            return flag;
        consider(&best, name, flag->name);
    }
    consider(&best, name, help_flag.name);
    if (best.name)
        cli_usage_error("unknown flag '%s'; did you mean '--%s'?", typed, best.name);
    cli_usage_error("unknown flag '%s'", typed);
}

/* Returns the number of words that it used. */
static int take_flag(const cli_syntax *syntax, char *const *words)
{
    const char *attached;
    const cli_flag *flag = find_flag(syntax, words[0], &attached);
    if (!flag->placeholder) {
        if (attached)
            cli_usage_error("--%s takes no value", flag->name);
        *flag->value = "";
        return 1;
    }
    if (!attached && !words[1])
        cli_usage_error("--%s needs a value: %s", flag->name, flag->placeholder);
    *flag->value = attached ? attached : words[1];
    return attached ? 1 : 2;
}

int cli_parse(const cli_syntax *syntax, int argc, char **argv)
{
    if (syntax->command)
        snprintf(program, sizeof program, "covey %s", syntax->command);

    bool names_command = !syntax->command && syntax->takes_program && argc > 2 && argv[1][0] != '-';
    if (completing && !names_command) {
        cli_print_completions(syntax, argc, argv);
        exit(cli_finish(EXIT_SUCCESS));
    }

    int operands = 0;
    bool flags_ended = false;
    for (int at = 1; at < argc;) {
        const char *word = argv[at];
        if (!flags_ended && strcmp(word, "--") == 0) {
            flags_ended = true;
            at++;
        } else if (!flags_ended && word[0] == '-' && word[1]) {
            at += take_flag(syntax, argv + at);
        } else if (syntax->takes_program || operands < syntax->max_operands) {
            argv[operands++] = argv[at++];
            flags_ended |= syntax->takes_program;
        } else {
            cli_usage_error("unexpected argument '%s'", word);
        }
    }
    argv[operands] = NULL;
    return operands;
}
