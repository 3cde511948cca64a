/* covey settings: lists the library's settings, and checks those that the environment gives. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

#define PREFIX "COVEY_"
#define HIDDEN "(hidden)"
#define INDENT "    "
#define LINE_WIDTH 80

extern char **environ;

/* What the environment says about one setting. */
typedef struct given {
    char value[4096]; /* safe to show; "" if unset */
    char error[512];  /* "" if the value is good */
} given;

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\n\v\f\r")] == '\0';
}

/* Replaces control characters, and all beyond ASCII unless the text is UTF-8, as JSON must be. */
static void make_printable(char *text)
{
    json_t *as_json = json_string(text);
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !as_json))
            *text = '?';
    }
    json_decref(as_json);
}

static void look_up(const covey_setting *setting, covey_options *scratch, given *found)
{
    *found = (given){0};
    const char *value = getenv(setting->variable);
    if (!value || is_blank(value))
        return;
    if (covey_options_set(scratch, setting->name, value) != COVEY_OK)
        snprintf(found->error, sizeof found->error, "%s", covey_last_error());
    snprintf(found->value, sizeof found->value, "%s", setting->secret ? HIDDEN : value);
    make_printable(found->value);
}

static void print_wrapped(const char *text)
{
    const size_t room = LINE_WIDTH - strlen(INDENT);
    while (*text) {
        size_t length = strlen(text);
        if (length > room) {
            for (length = room; length > 1 && text[length] != ' ';)
                length--;
        }
        printf(INDENT "%.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void print_setting(const covey_setting *setting, const given *found)
{
    printf("%s (%s, %s)\n", setting->name, setting->variable, setting->kind);
    print_wrapped(setting->meaning);
    printf(INDENT "Default: %s\n", setting->fallback);
    if (found->value[0])
        printf(INDENT "Set to:  %s%s\n", found->value, found->error[0] ? " (not valid)" : "");
}

static json_t *setting_as_json(const covey_setting *setting, const given *found)
{
    return json_pack("{ss ss ss ss ss sb ss? ss?}", "name", setting->name, "variable",
                     setting->variable, "kind", setting->kind, "default", setting->fallback,
                     "meaning", setting->meaning, "secret", setting->secret, "value",
                     found->value[0] ? found->value : NULL, "error",
                     found->error[0] ? found->error : NULL);
}

/* Prints each setting, or appends it to `rows` if that is not NULL. */
static int list_settings(covey_options *scratch, json_t *rows)
{
    int status = EXIT_SUCCESS;
    const covey_setting *setting;
    for (size_t i = 0; (setting = covey_setting_at(i)); i++) {
        given found;
        look_up(setting, scratch, &found);
        if (!rows)
            print_setting(setting, &found);
        else if (json_array_append_new(rows, setting_as_json(setting, &found)) != 0)
            status = cli_fail("out of memory");
        if (found.error[0])
            status = cli_fail("%s: %s", setting->variable, found.error);
    }
    return status;
}

static bool is_setting(const char *variable)
{
    const covey_setting *setting;
    for (size_t i = 0; (setting = covey_setting_at(i)); i++) {
        if (strcmp(variable, setting->variable) == 0)
            return true;
    }
    return false;
}

static void warn_of_unknown_variables(covey_options *scratch)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0 || !equals || is_blank(equals + 1))
            continue;
        char variable[128];
        snprintf(variable, sizeof variable, "%.*s", (int)(equals - *entry), *entry);
        /* No setting has a variable's name, and the library's refusal suggests the nearest. */
        if (!is_setting(variable) && covey_options_set(scratch, variable, NULL) != COVEY_OK)
            fprintf(stderr, "covey settings: warning: %s\n", covey_last_error());
    }
}

static int print_markdown(void)
{
    puts("| Name | Variable | Value | Default | Meaning |\n|---|---|---|---|---|");
    const covey_setting *setting;
    for (size_t i = 0; (setting = covey_setting_at(i)); i++)
        printf("| `%s` | `%s` | %s | %s | %s |\n", setting->name, setting->variable, setting->kind,
               setting->fallback, setting->meaning);
    return EXIT_SUCCESS;
}

static int print_json(covey_options *scratch)
{
    json_t *rows = json_array();
    if (!rows)
        return cli_fail("out of memory");
    int status = list_settings(scratch, rows);
    return cli_print_json(json_pack("{so}", "settings", rows)) ? EXIT_FAILURE : status;
}

int cmd_settings(int argc, char **argv)
{
    const char *json = NULL, *markdown = NULL;
    const cli_flag flags[] = {
        {0, "json", NULL, "Print JSON", &json},
        {0, "markdown", NULL, "Print the manual's table, without values", &markdown},
        {0},
    };
    const cli_syntax syntax = {
        .command = "settings",
        .usage = "[--json | --markdown]",
        .about = "Lists the settings, with the values that the environment gives them.\n"
                 "Exits with 1 if one of those is not valid.",
        .flags = flags,
    };
    cli_parse(&syntax, argc, argv);
    if (json && markdown)
        cli_usage_error("choose one of --json and --markdown");
    if (markdown)
        return print_markdown();

    covey_options *scratch;
    if (covey_options_create(&scratch) != COVEY_OK)
        return cli_fail("%s", covey_last_error());
    int status = json ? print_json(scratch) : list_settings(scratch, NULL);
    warn_of_unknown_variables(scratch);
    covey_options_destroy(scratch);
    return status;
}
