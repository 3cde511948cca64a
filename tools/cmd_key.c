/* covey key: makes, shows and imports the key that a job's ranks share. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

/* More than any key with the white space around it. */
#define INPUT_CAPACITY 8192

/* The command line. Flags that were not given are NULL. */
typedef struct request {
    const char *file, *force, *json;
    const char *source; /* the operand of `import` */
    covey_options *options;
} request;

static int fail_in_library(void)
{
    return cli_fail("%s", covey_last_error());
}

static bool key_variable_is_set(void)
{
    const char *value = getenv("COVEY_KEY");
    return value && value[strspn(value, " \t\r\n")];
}

static int store(const request *asked, const char *text)
{
    char path[PATH_MAX];
    if (covey_key_write(asked->options, text, asked->force != NULL) != COVEY_OK)
        return fail_in_library();
    /* The write has already warned of unknown variables. */
    if (covey_options_set(asked->options, "log", "off") != COVEY_OK ||
        covey_key_path(asked->options, path, sizeof path) != COVEY_OK)
        return fail_in_library();

    printf("The key is in %s\n", path);
    if (!asked->file && key_variable_is_set())
        fprintf(stderr, "covey key: COVEY_KEY is set, and jobs use it in place of this file\n");
    return EXIT_SUCCESS;
}

static int report(const request *asked, const char *name, const char *value)
{
    if (!asked->json) {
        puts(value);
        return EXIT_SUCCESS;
    }
    json_error_t error;
    json_t *object = json_pack_ex(&error, 0, "{ss}", name, value);
    return object ? cli_print_json(object) : cli_fail("cannot write JSON: %s", error.text);
}

static int key_new(const request *asked)
{
    char text[COVEY_KEY_CAPACITY];
    if (covey_key_generate(text, sizeof text) != COVEY_OK)
        return fail_in_library();
    return store(asked, text);
}

static int key_show(const request *asked)
{
    char text[COVEY_KEY_CAPACITY];
    if (covey_key_read(asked->options, text, sizeof text) != COVEY_OK)
        return fail_in_library();
    return report(asked, "key", text);
}

static int key_path(const request *asked)
{
    char path[PATH_MAX];
    if (covey_key_path(asked->options, path, sizeof path) != COVEY_OK)
        return fail_in_library();
    return report(asked, "path", path);
}

static int read_standard_input(char text[INPUT_CAPACITY])
{
    bool typed = isatty(STDIN_FILENO);
    if (typed)
        fputs("Paste the key and press Enter: ", stderr);

    size_t length = 0;
    for (int next; (next = getchar()) != EOF && !(typed && next == '\n');) {
        if (length == INPUT_CAPACITY - 1)
            return cli_fail("standard input is too long: a key has at most %d bytes",
                            COVEY_KEY_CAPACITY - 1);
        /* A zero would cut the text short unnoticed; any other control character is refused. */
        text[length++] = (char)(next ? next : '\a');
    }
    text[length] = '\0';
    if (ferror(stdin))
        return cli_fail("cannot read standard input: %s", strerror(errno));
    return length ? EXIT_SUCCESS
                  : cli_fail("standard input is empty; pipe a key in, or name a file");
}

static int read_file(const char *path, char text[INPUT_CAPACITY])
{
    /* The word is not repeated, since it may be the key itself. */
    if (access(path, F_OK) != 0)
        return cli_fail("cannot find the file to import: %s; a key is read from a file or from "
                        "standard input, never from the command line",
                        strerror(errno));

    covey_options *options = NULL;
    bool read = covey_options_create(&options) == COVEY_OK &&
                covey_options_set(options, "log", "off") == COVEY_OK &&
                covey_options_set(options, "key_file", path) == COVEY_OK &&
                covey_key_read(options, text, INPUT_CAPACITY) == COVEY_OK;
    covey_options_destroy(options);
    return read ? EXIT_SUCCESS : fail_in_library();
}

static int key_import(const request *asked)
{
    char text[INPUT_CAPACITY];
    bool piped = !asked->source || strcmp(asked->source, "-") == 0;
    int status = piped ? read_standard_input(text) : read_file(asked->source, text);
    return status == EXIT_SUCCESS ? store(asked, text) : status;
}

typedef struct action {
    const char *name;
    int (*run)(const request *asked);
    bool stores, takes_source;
} action;

static const action actions[] = {
    {"new", key_new, .stores = true},
    {"show", key_show, .stores = false},
    {"import", key_import, .stores = true, .takes_source = true},
    {"path", key_path, .stores = false},
};

static const action *parse_request(int argc, char **argv, request *asked)
{
    const cli_flag flags[] = {
        {0, "file", "PATH", "The key file (default: COVEY_KEY_FILE, else the per-user one)",
         &asked->file},
        {'f', "force", NULL, "With new and import: replace another key", &asked->force},
        {0, "json", NULL, "With show and path: print JSON", &asked->json},
        {0},
    };
    const cli_syntax syntax = {
        .command = "key",
        .usage = "new | show | import [FILE] | path",
        .about =
            "Manages the secret that the ranks of a job share.\n\n"
            "  new      Make a random key and store it\n"
            "  show     Print the key that a job would use; makes the per-user one if need be\n"
            "  import   Store the key from FILE or standard input\n"
            "  path     Print where the key file is\n\n"
            "To give another host this key:  covey key show | ssh HOST covey key import",
        .flags = flags,
        .max_operands = 2,
    };
    if (cli_parse(&syntax, argc, argv) == 0)
        cli_usage_error("no action given\nUsage: covey key %s", syntax.usage);

    const char *names[CLI_COUNT_OF(actions)];
    for (size_t i = 0; i < CLI_COUNT_OF(actions); i++)
        names[i] = actions[i].name;
    const action *chosen = &actions[cli_choose("action", argv[0], names, CLI_COUNT_OF(actions))];

    asked->source = argv[1];
    if (asked->source && !chosen->takes_source)
        cli_usage_error("%s takes no argument; name a key file with --file", chosen->name);
    if (chosen->stores ? asked->json : asked->force)
        cli_usage_error("%s does not take %s", chosen->name, chosen->stores ? "--json" : "--force");
    return chosen;
}

int cmd_key(int argc, char **argv)
{
    request asked = {0};
    const action *chosen = parse_request(argc, argv, &asked);
    bool ready = covey_options_create(&asked.options) == COVEY_OK &&
                 covey_options_set(asked.options, "key_file", asked.file) == COVEY_OK;
    int status = ready ? chosen->run(&asked) : fail_in_library();
    covey_options_destroy(asked.options);
    return status;
}
