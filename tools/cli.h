/* What all commands share: flags, numbers, errors and JSON output. For the main thread only. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#define CLI_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLI_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The exit status for a wrong command line. */
#define CLI_EXIT_USAGE 2

/* Given as --name VALUE, --name=VALUE, -l VALUE or -lVALUE. The last one given counts. */
typedef struct cli_flag {
    char letter; /* 0 if it has no short form */
    const char *name;
    const char *placeholder; /* "SIZE", for the help; NULL if it takes no value */
    const char *help;
    const char **value; /* left alone unless given; "" for a flag that takes no value */
} cli_flag;

typedef struct cli_syntax {
    const char *command;   /* "run" */
    const char *usage;     /* what follows the command: "-n N [--] PROGRAM..." */
    const char *about;     /* the help's text, without a last newline */
    const cli_flag *flags; /* ends with {0}; --help is implied */
    int max_operands;
    bool takes_program; /* the first operand ends the flags, and any number may follow */
} cli_syntax;

/*
 * Parses the words after argv[0], moves the operands to the start of `argv`, ends them with NULL
 * and returns their number. Exits after --help, and after a mistake.
 */
int cli_parse(const cli_syntax *syntax, int argc, char **argv);

/* From now on, cli_parse prints what the last word could be, and exits. It returns only to find
 * the command. */
void cli_start_completing(void);

/* The flags, or else the words that start the indented rows of `about`. */
void cli_print_completions(const cli_syntax *syntax, int argc, char *const *argv);

/* These parse the value of the flag `--name`, and exit if it is wrong. */
int64_t cli_integer(const char *name, const char *text, int64_t least, int64_t most);
double cli_seconds(const char *name, const char *text); /* 30, 0.5, 30s, 500ms, 5m */
size_t cli_size(const char *name, const char *text);    /* 4096, 4K, 64M, 64MiB; powers of 1024 */

/* The index of `word` among `names`. Otherwise exits, and says which `kind` of word is unknown. */
size_t cli_choose(const char *kind, const char *word, const char *const *names, size_t count);

/* What messages start with: "covey run". */
const char *cli_program(void);

/* Prints "covey COMMAND: ..." on stderr, and returns EXIT_FAILURE. */
int cli_fail(const char *format, ...) CLI_PRINTF(1, 2);

/* Prints the same and a pointer to --help, and exits with CLI_EXIT_USAGE. */
_Noreturn void cli_usage_error(const char *format, ...) CLI_PRINTF(1, 2);

/* Prints and releases `value`, and returns an exit status. NULL is reported as lack of memory. */
int cli_print_json(json_t *value);

/* Flushes stdout, and returns `status`, or EXIT_FAILURE if output was lost. */
int cli_finish(int status);

#endif
