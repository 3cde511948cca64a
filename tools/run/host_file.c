/* Host files: MPI's lines of text, or MLX's JSON. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "run/hosts.h"

#define LONGEST_FILE ((size_t)4 << 20)
#define BLANKS " \t\f\v\r\n"

typedef struct host_file {
    const char *path;
    char *text;
    host_list *hosts;
} host_file;

/* Lines end with LF, CRLF or CR. */
static int line_of(const host_file *file, const char *place)
{
    int line = 1;
    for (const char *at = file->text; at < place; at++)
        line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return line;
}

static bool fail_at(const host_file *file, const char *place, const char *cause)
{
    cli_fail("%s:%d: %s", file->path, line_of(file, place), cause);
    return false;
}

/* Byte-order marks, and the no-break and zero-width spaces that come with pasted text. */
static void blank_out_invisibles(char *text)
{
    static const char *const marks[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b"};
    for (size_t i = 0; i < CLI_COUNT_OF(marks); i++)
        for (char *at = text; (at = strstr(at, marks[i]));)
            memset(at, ' ', strlen(marks[i]));
}

static bool read_lines(const host_file *file)
{
    for (const char *at = file->text; *(at += strspn(at, BLANKS)); at += strcspn(at, "\r\n")) {
        char line[2 * HOST_NAME_CAPACITY];
        int length = (int)strcspn(at, "#\r\n");
        while (length > 0 && strchr(BLANKS, at[length - 1]))
            length--;
        if (snprintf(line, sizeof line, "%.*s", length, at) >= (int)sizeof line)
            return fail_at(file, at, "the line is too long");
        const char *fault = length > 0 ? hosts_add_line(file->hosts, line) : NULL;
        if (fault && strstr(at, "\"ssh\""))
            fault = "a host file in JSON can have no comment or other text around it";
        if (fault)
            return fail_at(file, at, fault);
    }
    return true;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

/* Jansson keeps no positions, so these two step through text that it has already accepted. */
static const char *skip_value(const char *at)
{
    json_error_t end;
    json_decref(json_loads(at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end));
    at += end.position;
    return at + strspn(at, BLANKS ",:");
}

/* Where entry `index` starts, in the list under `key`, or in the outermost one if that is NULL. */
static const char *locate(const host_file *file, json_t *root, const char *key, size_t index)
{
    const char *at = file->text + strspn(file->text, BLANKS) + 1;
    if (key) {
        for (void *each = json_object_iter(root); strcmp(json_object_iter_key(each), key) != 0;
             each = json_object_iter_next(root, each))
            at = skip_value(skip_value(at));
        at = skip_value(at) + 1;
    }
    while (index-- > 0)
        at = skip_value(at);
    return at + strspn(at, BLANKS);
}

static const char *add_entry(host_list *hosts, const json_t *entry)
{
    const char *name = json_string_value(json_object_get(entry, "ssh"));
    const json_t *addresses = json_object_get(entry, "ips");
    if (!name)
        return "expected an object with the host's name under \"ssh\"";
    const char *fault = hosts_add(hosts, name, 0);
    if (fault || !addresses || json_is_null(addresses) ||
        (json_is_array(addresses) && json_array_size(addresses) == 0))
        return fault;
    const char *first = json_string_value(json_array_get(addresses, 0));
    if (!first || strchr(first, '@') || host_copy_name(first, hosts->at[hosts->count - 1].address))
        return "expected a list of addresses under \"ips\"";
    return NULL;
}

static const char *add_variable(host_list *hosts, const json_t *entry)
{
    const char *text = json_string_value(entry);
    if (!text || text[0] == '=' || !strchr(text, '='))
        return "expected \"NAME=value\" in \"envs\"";
    char **grown = realloc(hosts->variables, ((size_t)hosts->variable_count + 1) * sizeof *grown);
    if (grown)
        hosts->variables = grown;
    if (!grown || !(grown[hosts->variable_count++] = strdup(text)))
        return "out of memory";
    return NULL;
}

static bool read_entries(const host_file *file, json_t *root, const char *key,
                         const char *(*add)(host_list *, const json_t *))
{
    const json_t *list = key ? json_object_get(root, key) : root;
    if (!json_is_array(list)) {
        char cause[64];
        snprintf(cause, sizeof cause, "expected this object to have a list under \"%s\"", key);
        return fail_at(file, file->text + strspn(file->text, BLANKS), cause);
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *fault = add(file->hosts, json_array_get(list, i));
        if (fault)
            return fail_at(file, locate(file, root, key, i), fault);
    }
    return true;
}

/* The commonest mistake, which Jansson calls only an unexpected token. */
static bool follows_comma(const host_file *file, const char *place)
{
    if (*place != ']' && *place != '}')
        return false;
    while (place > file->text && strchr(BLANKS, place[-1]))
        place--;
    return place > file->text && place[-1] == ',';
}

static bool read_json(const host_file *file)
{
    json_error_t fault;
    json_t *root = json_loads(file->text, JSON_REJECT_DUPLICATES, &fault);
    if (!root) {
        const char *place = file->text + (fault.position > 0 ? fault.position - 1 : 0);
        const char *comma = "JSON allows no comma before a closing bracket";
        return fail_at(file, place, follows_comma(file, place) ? comma : fault.text);
    }
    const json_t *variables = json_object_get(root, "envs");
    bool ok =
        read_entries(file, root, json_is_object(root) ? "hosts" : NULL, add_entry) &&
        (!variables || json_is_null(variables) || read_entries(file, root, "envs", add_variable));
    json_decref(root);
    return ok;
}

/* ---- Either ---------------------------------------------------------------------------------- */

/* A line of text may also start with a bracket, but then an IPv6 address follows. */
static bool is_json(const char *text)
{
    text += strspn(text, BLANKS);
    if (*text != '[')
        return *text == '{';
    text += 1 + strspn(text + 1, BLANKS);
    return strchr("{[\"]", *text);
}

static bool read_text(const host_file *file, size_t length)
{
    if (length > LONGEST_FILE)
        return fail_at(file, file->text, "the file is longer than 4 MiB");
    if (strlen(file->text) != length)
        return fail_at(file, file->text + strlen(file->text),
                       "this is UTF-16 or binary data; save the file as UTF-8");
    blank_out_invisibles(file->text);
    if (!(is_json(file->text) ? read_json(file) : read_lines(file)))
        return false;
    return file->hosts->count > 0 || fail_at(file, file->text, "the file names no host");
}

bool hosts_from_file(const char *path, host_list *hosts)
{
    host_file file = {path, calloc(1, LONGEST_FILE + 2), hosts};
    FILE *stream = file.text ? fopen(path, "r") : NULL;
    size_t length = stream ? fread(file.text, 1, LONGEST_FILE + 1, stream) : 0;
    bool was_read = stream && !ferror(stream);
    if (!was_read)
        cli_fail("cannot read %s: %s", path, strerror(errno));
    bool ok = was_read && read_text(&file, length);
    if (stream)
        fclose(stream);
    free(file.text);
    return ok;
}
