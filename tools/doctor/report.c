/* Prints a diagnosis. It is first put as JSON, and the form for people is made from that. */
#include "doctor/doctor.h"
#include "terminal.h"

/* A larger job gets a summary of each link in place of the matrix. */
#define WIDEST_MATRIX 16

#define MOST_PAIRS_NAMED 8

static const char *const verdict_names[VERDICTS] = {"ok", "absent", "warning", "problem"};
static const terminal_colour verdict_colours[VERDICTS] = {TERMINAL_GREEN, TERMINAL_PLAIN,
                                                          TERMINAL_YELLOW, TERMINAL_RED};

typedef struct report {
    json_t *hosts, *links, *pairs, *troubles;
    unsigned counts[VERDICTS];
    bool starved;
} report;

/* Returns the value, or NULL if memory has run out. */
static json_t *append(report *out, json_t *array, json_t *value)
{
    bool failed = json_array_append_new(array, value) != 0;
    out->starved |= failed;
    return failed ? NULL : value;
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static json_t *find(const json_t *array, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (strcmp(text_of(json_array_get(array, i), key), text) == 0)
            return json_array_get(array, i);
    }
    return NULL;
}

static json_t *add_finding(report *out, json_t *array, const char *name, const finding *found)
{
    out->counts[found->verdict]++;
    return append(out, array,
                  json_pack("{ss ss ss ss?}", "check", name, "verdict",
                            verdict_names[found->verdict], "text", found->text, "cure",
                            found->cure[0] ? found->cure : NULL));
}

/* Ranks of one host may have different limits, so each check shows the worst of them. */
static void add_host(report *out, const diagnosis *all, int first)
{
    const char *name = all->checkups[first].host;
    json_t *host =
        append(out, out->hosts, json_pack("{ss s[] s[]}", "host", name, "ranks", "checks"));
    for (check which = 0; which < CHECKS; which++) {
        const finding *worst = &all->checkups[first].findings[which];
        for (int rank = first; rank < all->size; rank++) {
            const checkup *other = &all->checkups[rank];
            if (strcmp(other->host, name) != 0)
                continue;
            if (which == 0)
                append(out, json_object_get(host, "ranks"), json_integer(rank));
            if (other->findings[which].verdict > worst->verdict)
                worst = &other->findings[which];
        }
        add_finding(out, json_object_get(host, "checks"), check_name(which), worst);
    }
}

static trial typical_of(report *out, const diagnosis *all, const char *name)
{
    trial typical = {0};
    const json_t *link = find(out->links, "link", name);
    if (link)
        return (trial){.latency = number_of(link, "latency"),
                       .bandwidth = number_of(link, "bandwidth")};
    out->starved |= !trials_typical(all, name, &typical);
    append(out, out->links,
           json_pack("{ss sf sf}", "link", name, "latency", typical.latency, "bandwidth",
                     typical.bandwidth));
    return typical;
}

static void add_pair(report *out, const diagnosis *all, int from, int to)
{
    const trial *one = diagnosis_trial(all, from, to);
    trial typical = typical_of(out, all, one->link);
    finding found;
    trial_judge(all, from, to, &typical, &found);
    append(out, out->pairs,
           json_pack("{si si ss sf sf ss}", "from", from, "to", to, "link", one->link, "latency",
                     one->latency, "bandwidth", one->bandwidth, "verdict",
                     verdict_names[found.verdict]));
    if (found.verdict == VERDICT_OK)
        return;
    json_t *trouble = find(out->troubles, "text", found.text);
    if (!trouble && (trouble = add_finding(out, out->troubles, "pairs", &found)))
        json_object_set_new(trouble, "pairs", json_array());
    append(out, json_object_get(trouble, "pairs"), json_pack("[ii]", from, to));
}

static void compile(report *out, const diagnosis *all)
{
    for (int rank = 0; rank < all->size; rank++) {
        if (!find(out->hosts, "host", all->checkups[rank].host))
            add_host(out, all, rank);
    }
    if (all->job.verdict != VERDICT_OK)
        add_finding(out, out->troubles, "job", &all->job);
    for (int from = 0; all->trials && from < all->size; from++) {
        for (int to = 0; to < all->size; to++) {
            if (to != from)
                add_pair(out, all, from, to);
        }
    }
}

/* ---- For people ------------------------------------------------------------------------------ */

static verdict verdict_of(const json_t *object)
{
    verdict level = VERDICT_OK;
    while (level < VERDICT_PROBLEM && strcmp(verdict_names[level], text_of(object, "verdict")) != 0)
        level++;
    return level;
}

static void print_finding(const json_t *found)
{
    printf("  ");
    terminal_print(verdict_colours[verdict_of(found)], -8, text_of(found, "verdict"));
    printf(" %-15s %s", text_of(found, "check"), text_of(found, "text"));
    const json_t *pairs = json_object_get(found, "pairs");
    size_t count = json_array_size(pairs);
    for (size_t i = 0; i < count && i < MOST_PAIRS_NAMED; i++) {
        const json_t *pair = json_array_get(pairs, i);
        printf("%s %d to %d", i ? "," : ":", (int)json_integer_value(json_array_get(pair, 0)),
               (int)json_integer_value(json_array_get(pair, 1)));
    }
    if (count > MOST_PAIRS_NAMED)
        printf(", and %zu more", count - MOST_PAIRS_NAMED);
    putchar('\n');
    if (text_of(found, "cure"))
        printf("  %-8s %-15s %s\n", "", "  cure:", text_of(found, "cure"));
}

static void print_host(const json_t *host, bool with_ranks)
{
    const json_t *ranks = json_object_get(host, "ranks"), *checks = json_object_get(host, "checks");
    printf("%s", text_of(host, "host"));
    for (size_t i = 0; with_ranks && i < json_array_size(ranks); i++)
        printf("%s %d",
               i                            ? ","
               : json_array_size(ranks) > 1 ? ": ranks"
                                            : ": rank",
               (int)json_integer_value(json_array_get(ranks, i)));
    putchar('\n');
    for (size_t i = 0; i < json_array_size(checks); i++)
        print_finding(json_array_get(checks, i));
    putchar('\n');
}

/* `scale` is 0 for a text. */
static void print_matrix(const json_t *pairs, int size, const char *title, const char *key,
                         double scale)
{
    printf("%s\n%7s", title, "from\\to");
    for (int to = 0; to < size; to++)
        printf(" %7d", to);
    size_t next = 0;
    for (int from = 0; from < size; from++) {
        printf("\n%7d", from);
        for (int to = 0; to < size; to++) {
            const json_t *pair = to == from ? NULL : json_array_get(pairs, next++);
            double value = number_of(pair, key) * scale;
            char cell[32] = "-";
            if (pair && scale > 0)
                snprintf(cell, sizeof cell, "%.*f", value < 10 ? 2 : value < 100, value);
            else if (pair)
                snprintf(cell, sizeof cell, "%s", text_of(pair, key));
            verdict level = pair ? verdict_of(pair) : VERDICT_OK;
            putchar(' ');
            terminal_print(level == VERDICT_OK ? TERMINAL_PLAIN : verdict_colours[level], 7, cell);
        }
    }
    printf("\n\n");
}

static void print_pairs(const report *made, int size)
{
    if (size <= WIDEST_MATRIX) {
        print_matrix(made->pairs, size, "Link", "link", 0);
        print_matrix(made->pairs, size, "Latency, one way (us)", "latency", 1e6);
        print_matrix(made->pairs, size, "Bandwidth (GB/s)", "bandwidth", 1e-9);
        return;
    }
    for (size_t i = 0; i < json_array_size(made->links); i++) {
        const json_t *link = json_array_get(made->links, i);
        printf("A typical pair on %s: %.1f us, %.2f GB/s\n", text_of(link, "link"),
               number_of(link, "latency") * 1e6, number_of(link, "bandwidth") * 1e-9);
    }
    printf("--json has every pair.\n\n");
}

static void print_report(const report *made, const diagnosis *all)
{
    for (size_t i = 0; i < json_array_size(made->hosts); i++)
        print_host(json_array_get(made->hosts, i), all->size > 1);
    if (all->trials)
        print_pairs(made, all->size);
    for (size_t i = 0; i < json_array_size(made->troubles); i++)
        print_finding(json_array_get(made->troubles, i));
    unsigned problems = made->counts[VERDICT_PROBLEM], warnings = made->counts[VERDICT_WARNING];
    printf("%s%u problem%s, %u warning%s.%s\n", json_array_size(made->troubles) ? "\n" : "",
           problems, problems == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s",
           all->size > 1 || all->job.verdict != VERDICT_OK
               ? ""
               : " Under a launcher, it also tests every pair: covey run -n 4 covey doctor");
}

int diagnosis_print(const diagnosis *all, bool as_json)
{
    report made = {.hosts = json_array(),
                   .links = json_array(),
                   .pairs = json_array(),
                   .troubles = json_array()};
    compile(&made, all);
    json_t *whole = json_pack("{si si so so so so}", "problems", (int)made.counts[VERDICT_PROBLEM],
                              "warnings", (int)made.counts[VERDICT_WARNING], "hosts", made.hosts,
                              "links", made.links, "pairs", made.pairs, "troubles", made.troubles);
    int status = made.counts[VERDICT_PROBLEM] > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!whole || made.starved)
        status = cli_fail("out of memory");
    else if (as_json)
        status |= cli_print_json(json_incref(whole));
    else
        print_report(&made, all);
    json_decref(whole);
    return status;
}
