/* covey ca: makes a job's CA, issues its members' certificates, and shows either. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <covey.h>

#include "cli.h"
#include "commands.h"

#define DEFAULT_CA "covey-ca.pem"
#define CA_DAYS 3650
#define MEMBER_DAYS 365

/* The command line. Flags that were not given are NULL. */
typedef struct request {
    const char *ca, *out, *days, *force, *json;
    char **operands; /* those after the action */
    int operand_count;
} request;

static int fail_in_library(void)
{
    return cli_fail("%s", covey_last_error());
}

static int days_or(const request *asked, int fallback)
{
    return asked->days ? (int)cli_integer("days", asked->days, 1, 36500) : fallback;
}

static void refuse_flag(const char *action, const char *name, const char *value)
{
    if (value)
        cli_usage_error("%s does not take --%s", action, name);
}

static int ca_new(const request *asked)
{
    refuse_flag("new", "out", asked->out);
    refuse_flag("new", "json", asked->json);
    if (asked->operand_count > 1)
        cli_usage_error("a CA has one name");
    const char *name = asked->operand_count ? asked->operands[0] : "covey";
    if (covey_ca_create(asked->ca, name, days_or(asked, CA_DAYS), asked->force != NULL) != COVEY_OK)
        return fail_in_library();
    printf("The CA is in %s. Members do not need it; keep it off their hosts.\n", asked->ca);
    return EXIT_SUCCESS;
}

static int ca_issue(const request *asked)
{
    refuse_flag("issue", "json", asked->json);
    if (asked->operand_count == 0)
        cli_usage_error("issue needs the member's names, such as its host name and addresses");
    char named[PATH_MAX], expires[COVEY_FACT_CAPACITY];
    snprintf(named, sizeof named, "%s.pem", asked->operands[0]);
    const char *path = asked->out ? asked->out : named;
    if (covey_ca_issue(asked->ca, path, (const char *const *)asked->operands,
                       (size_t)asked->operand_count, days_or(asked, MEMBER_DAYS),
                       asked->force != NULL) != COVEY_OK ||
        covey_certificate_get(path, "expires", expires, sizeof expires) != COVEY_OK)
        return fail_in_library();
    printf("The certificate is in %s, and expires at %s.\n"
           "Copy it to the member's host, and name it there in COVEY_CERT_FILE.\n",
           path, expires);
    return EXIT_SUCCESS;
}

static json_t *list_words(char *text)
{
    json_t *words = json_array();
    for (char *rest, *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        json_array_append_new(words, json_string(word));
    return words;
}

static int ca_show(const request *asked)
{
    static const char *const facts[] = {"kind", "names", "issuer", "ca", "expires"};
    refuse_flag("show", "out", asked->out);
    refuse_flag("show", "days", asked->days);
    refuse_flag("show", "force", asked->force);
    if (asked->operand_count > 1)
        cli_usage_error("show takes one file");
    const char *path = asked->operand_count ? asked->operands[0] : asked->ca;

    json_t *report = json_object();
    for (size_t i = 0; i < CLI_COUNT_OF(facts); i++) {
        char text[COVEY_FACT_CAPACITY];
        if (covey_certificate_get(path, facts[i], text, sizeof text) != COVEY_OK) {
            json_decref(report);
            return fail_in_library();
        }
        if (!asked->json)
            printf("%-8s %s\n", facts[i], text);
        bool is_list = strcmp(facts[i], "names") == 0;
        json_object_set_new(report, facts[i], is_list ? list_words(text) : json_string(text));
    }
    if (asked->json)
        return cli_print_json(report);
    json_decref(report);
    return EXIT_SUCCESS;
}

int cmd_ca(int argc, char **argv)
{
    request asked = {.ca = DEFAULT_CA};
    const cli_flag flags[] = {
        {0, "ca", "PATH", "The CA's file (default: " DEFAULT_CA ")", &asked.ca},
        {'o', "out", "PATH", "With issue: the member's file (default: NAME.pem)", &asked.out},
        {0, "days", "N", "How long it is valid (default: 3650 for a CA, else 365)", &asked.days},
        {'f', "force", NULL, "With new and issue: replace the file", &asked.force},
        {0, "json", NULL, "With show: print JSON", &asked.json},
        {0},
    };
    const cli_syntax syntax = {
        .command = "ca",
        .usage = "new [NAME] | issue NAME... | show [FILE]",
        .about = "Gives each member a certificate of its own, in place of a shared key.\n\n"
                 "  new     Make a CA\n"
                 "  issue   Make a member's file, for these host names and IP addresses\n"
                 "  show    Describe a CA or a member's file\n\n"
                 "A member uses its file by:  COVEY_CERT_FILE=NAME.pem PROGRAM",
        .flags = flags,
        .max_operands = INT_MAX,
    };
    int words = cli_parse(&syntax, argc, argv);
    if (words == 0)
        cli_usage_error("no action given\nUsage: covey ca %s", syntax.usage);
    asked.operands = argv + 1;
    asked.operand_count = words - 1;

    static const char *const names[] = {"new", "issue", "show"};
    static int (*const actions[])(const request *) = {ca_new, ca_issue, ca_show};
    return actions[cli_choose("action", argv[0], names, CLI_COUNT_OF(names))](&asked);
}
