#include "run/hosts.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"
#include "run/launch.h"

#define SPACES " \t\f\v"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"
#define BAD_SLOTS "a number of slots is a whole number from 1 to 4096"

static bool is_ipv6(const char *text, size_t length)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr unused;
    return snprintf(copy, sizeof copy, "%.*s", (int)length, text) < (int)sizeof copy &&
           inet_pton(AF_INET6, copy, &unused) == 1;
}

const char *host_copy_name(const char *text, char name[HOST_NAME_CAPACITY])
{
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length > 0 && strchr(SPACES, text[length - 1]))
        length--;
    size_t user = strspn(text, NAME_CHARACTERS);
    user = user > 0 && text[user] == '@' ? user + 1 : 0;
    const char *rest = text + user;
    length -= user;
    if (length == 0)
        return "the host's name is missing";
    if (user + length >= HOST_NAME_CAPACITY)
        return "the host's name is too long";

    if (rest[0] == '[') {
        if (rest[length - 1] != ']' || !is_ipv6(rest + 1, length - 2))
            return "expected an IPv6 address between the brackets";
        rest++;
        length -= 2;
    } else if (text[0] == '-' ||
               (strspn(rest, NAME_CHARACTERS) != length && !is_ipv6(rest, length))) {
        return "expected a host's name or address, perhaps after USER@";
    }
    snprintf(name, HOST_NAME_CAPACITY, "%.*s%.*s", (int)user, text, (int)length, rest);
    return NULL;
}

const char *hosts_add(host_list *hosts, const char *name, int slots)
{
    host added = {.slots = slots};
    const char *fault = host_copy_name(name, added.name);
    if (fault)
        return fault;
    if (hosts->count == LAUNCH_MAX_RANKS)
        return "there are more than 4096 hosts";
    host *grown = realloc(hosts->at, ((size_t)hosts->count + 1) * sizeof *grown);
    if (!grown)
        return "out of memory";
    hosts->at = grown;
    hosts->at[hosts->count++] = added;
    return NULL;
}

/* Takes a whole word from `*text`. Returns 0 unless it is a number of slots. */
static int take_slots(char **text)
{
    *text += strspn(*text, SPACES);
    size_t length = strcspn(*text, SPACES);
    long slots = strspn(*text, DIGITS) == length ? strtol(*text, NULL, 10) : 0;
    *text += length;
    return slots <= LAUNCH_MAX_RANKS ? (int)slots : 0;
}

static bool take_key(char **text, const char *key)
{
    if (strncasecmp(*text, key, strlen(key)) != 0)
        return false;
    char *after = *text + strlen(key);
    after += strspn(after, SPACES);
    if (*after == '=')
        *text = after + 1;
    return *after == '=';
}

/* The colon of "host:4" or "[fd00::1]:4". A bare IPv6 address has several, and no slots. */
static char *find_slots_colon(char *name)
{
    char *colon = strrchr(name, ':');
    return colon && (colon == strchr(name, ':') || colon[-1] == ']') ? colon : NULL;
}

/* Open MPI's "host slots=4 max_slots=8", or MPICH's "host:4". */
const char *hosts_add_line(host_list *hosts, char *line)
{
    char *name = line + strspn(line, SPACES), *rest = name + strcspn(name, SPACES);
    if (*rest)
        *rest++ = '\0';
    int slots = 0, most = 0;
    char *colon = find_slots_colon(name);
    if (colon) {
        *colon++ = '\0';
        if ((slots = take_slots(*colon ? &colon : &rest)) == 0)
            return BAD_SLOTS;
    }
    while (*(rest += strspn(rest, SPACES))) {
        bool is_limit = take_key(&rest, "max_slots") || take_key(&rest, "max-slots");
        if (!is_limit && !take_key(&rest, "slots"))
            return "expected one host, and after it only slots=N and max_slots=N";
        int *value = is_limit ? &most : &slots;
        if (*value)
            return "the slots are given twice";
        if ((*value = take_slots(&rest)) == 0)
            return BAD_SLOTS;
    }
    if (most && slots > most)
        return "slots is more than max_slots";
    return hosts_add(hosts, name, slots ? slots : most);
}

void hosts_from_flag(const char *text, host_list *hosts)
{
    do {
        char entry[2 * HOST_NAME_CAPACITY];
        int length = (int)strcspn(text, ",");
        snprintf(entry, sizeof entry, "%.*s", length, text);
        const char *fault = hosts_add_line(hosts, entry);
        if (fault)
            cli_usage_error("--hosts has '%.*s': %s", length, text, fault);
        text += length;
    } while (*text++ == ',');
}

bool hosts_state_slots(const host_list *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (hosts->at[i].slots)
            return true;
    return false;
}

static int slots_of(const host *which)
{
    return which->slots ? which->slots : 1;
}

int hosts_slots(const host_list *hosts)
{
    int sum = 0;
    for (int i = 0; i < hosts->count; i++)
        sum += slots_of(&hosts->at[i]);
    return sum;
}

int hosts_index_of_rank(const host_list *hosts, int size, int rank)
{
    bool is_stated = hosts_state_slots(hosts);
    for (int i = 0;; i++) {
        rank -=
            is_stated ? slots_of(&hosts->at[i]) : size / hosts->count + (i < size % hosts->count);
        if (rank < 0)
            return i;
    }
}

bool host_is_local(const host *which)
{
    return strcasecmp(which->name, "localhost") == 0 || strcmp(which->name, "127.0.0.1") == 0 ||
           strcmp(which->name, "::1") == 0;
}
