#include "base/parse.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "-._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

#define expected(error, ...) cv_fail(error, COVEY_ERR_CONFIG, "expected " __VA_ARGS__)

/* A word and what it stands for. A list of them ends with a NULL name. */
typedef struct word {
    const char *name;
    uint64_t value;
} word;

static const word *find_word(const word *words, cv_span text)
{
    for (; words->name; words++) {
        if (cv_span_is(text, words->name))
            return words;
    }
    return NULL;
}

/* ---- Numbers --------------------------------------------------------------------------------- */

/* False on overflow. */
static bool read_digits(cv_span digits, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < digits.length; i++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digits.at[i] - '0', value))
            return false;
    }
    return true;
}

static bool read_integer(cv_span text, uint64_t least, uint64_t most, uint64_t *value)
{
    cv_span digits = cv_span_take_while(&text, DIGITS);
    return digits.length > 0 && text.length == 0 && read_digits(digits, value) && *value >= least &&
           *value <= most;
}

/* A decimal number times its unit, rounded down. It uses integers alone, so "0.1s" is exact. */
static bool read_quantity(cv_span text, const word *units, uint64_t *value, bool *rounded)
{
    cv_span whole = cv_span_take_while(&text, DIGITS);
    cv_span_take(&text, ".");
    cv_span fraction = cv_span_take_while(&text, DIGITS);
    const word *unit = find_word(units, cv_span_trim(text));
    if (whole.length + fraction.length == 0 || !unit)
        return false;

    uint64_t part = 0;
    *rounded = false;
    for (size_t i = fraction.length; i-- > 0; part /= 10) {
        part += (uint64_t)(fraction.at[i] - '0') * unit->value;
        *rounded |= part % 10 != 0;
    }
    return read_digits(whole, value) && !__builtin_mul_overflow(*value, unit->value, value) &&
           !__builtin_add_overflow(*value, part, value);
}

covey_status cv_parse_integer(cv_span text, int least, int most, int *value, cv_error *error)
{
    uint64_t number;
    if (!read_integer(text, (uint64_t)least, (uint64_t)most, &number))
        return expected(error, "a whole number from %d to %d", least, most);
    *value = (int)number;
    return COVEY_OK;
}

covey_status cv_parse_range(cv_span text, int least, int most, int *from, int *to, cv_error *error)
{
    uint64_t first, last;
    cv_span start = cv_span_take_until(&text, ":");
    cv_span end = cv_span_take(&text, ":") ? text : start;
    if (!read_integer(start, (uint64_t)least, (uint64_t)most, &first) ||
        !read_integer(end, first, (uint64_t)most, &last))
        return expected(error, "a whole number from %d to %d, or a range of them such as 2:8",
                        least, most);
    *from = (int)first;
    *to = (int)last;
    return COVEY_OK;
}

covey_status cv_parse_duration(cv_span text, cv_time least, cv_time *value, cv_error *error)
{
    static const word units[] = {
        {"", CV_SECOND},       {"us", CV_MICROSECOND},  {"ms", CV_MILLISECOND},  {"s", CV_SECOND},
        {"m", 60 * CV_SECOND}, {"min", 60 * CV_SECOND}, {"h", 3600 * CV_SECOND}, {0},
    };
    /* Leaves room to add a duration to an instant, or to double it, without overflow. */
    const cv_time century = CV_SECOND * 3600 * 24 * 36525;

    uint64_t duration;
    bool rounded;
    if (!read_quantity(text, units, &duration, &rounded) || duration > century)
        return expected(error, "a duration such as 30, 0.5, 30s, 500ms or 5m, up to 100 years");
    duration += duration == 0 && rounded; /* a tiny limit must not become "no limit" */
    if (duration < least)
        return expected(error, "a duration of at least %ums", (unsigned)(least / CV_MILLISECOND));
    *value = duration;
    return COVEY_OK;
}

static bool read_size(cv_span text, uint64_t *size)
{
    static const word units[] = {
        {"", 1},
        {"B", 1},
        {"K", CV_KIB},
        {"KB", CV_KIB},
        {"KiB", CV_KIB},
        {"M", CV_MIB},
        {"MB", CV_MIB},
        {"MiB", CV_MIB},
        {"G", 1024 * CV_MIB},
        {"GB", 1024 * CV_MIB},
        {"GiB", 1024 * CV_MIB},
        {0},
    };
    bool rounded;
    return read_quantity(text, units, size, &rounded) && !rounded;
}

covey_status cv_parse_size(cv_span text, size_t least, size_t most, size_t *value, cv_error *error)
{
    uint64_t size;
    if (!read_size(text, &size) || size < least || size > most || size % 8 != 0)
        return expected(error,
                        "a size such as 4096, 64K or 64KiB: a multiple of 8 from %zu to %zu bytes",
                        least, most);
    *value = size;
    return COVEY_OK;
}

covey_status cv_parse_size_limit(cv_span text, size_t least, size_t most, size_t *value,
                                 cv_error *error)
{
    uint64_t size;
    if (!read_size(text, &size) || (size != 0 && size < least) || size > most)
        return expected(error, "0, or a size such as 1M or 64MiB from %zu to %zu bytes", least,
                        most);
    *value = size;
    return COVEY_OK;
}

/* ---- Words ----------------------------------------------------------------------------------- */

covey_status cv_parse_boolean(cv_span text, bool *value, cv_error *error)
{
    static const word words[] = {{"1", 1},     {"true", 1}, {"on", 1}, {"yes", 1}, {"0", 0},
                                 {"false", 0}, {"off", 0},  {"no", 0}, {0}};
    const word *found = find_word(words, text);
    if (!found)
        return expected(error, "on, true, yes or 1, or else off, false, no or 0");
    *value = found->value != 0;
    return COVEY_OK;
}

covey_status cv_parse_choice(cv_span text, const char *choices, int *value, cv_error *error)
{
    cv_span rest = cv_span_of(choices);
    for (int position = 0; rest.length > 0; position++) {
        if (cv_span_is(text, cv_span_excerpt(cv_span_take_until(&rest, ", ")).text)) {
            *value = position;
            return COVEY_OK;
        }
        cv_span_take(&rest, ", ");
        cv_span_take(&rest, " or ");
    }
    return expected(error, "%s", choices);
}

covey_status cv_parse_log_level(cv_span text, covey_log_level *value, cv_error *error)
{
    static const word words[] = {{"off", COVEY_LOG_OFF},
                                 {"error", COVEY_LOG_ERROR},
                                 {"warn", COVEY_LOG_WARN},
                                 {"warning", COVEY_LOG_WARN},
                                 {"info", COVEY_LOG_INFO},
                                 {"debug", COVEY_LOG_DEBUG},
                                 {0}};
    const word *found = find_word(words, text);
    if (!found)
        return expected(error, "off, error, warn, info or debug");
    *value = (covey_log_level)found->value;
    return COVEY_OK;
}

static const word link_kinds[] = {
    [CV_LINK_SHM] = {"shm", CV_LINK_SHM},          [CV_LINK_TCP] = {"tcp", CV_LINK_TCP},
    [CV_LINK_QUIC] = {"quic", CV_LINK_QUIC},       [CV_LINK_RDMA] = {"rdma", CV_LINK_RDMA},
    [CV_LINK_CUSTOM] = {"custom", CV_LINK_CUSTOM}, [CV_LINK_KINDS] = {0},
};

const char *cv_link_kind_name(cv_link_kind kind)
{
    return link_kinds[kind].name;
}

covey_status cv_parse_links(cv_span text, unsigned *value, cv_error *error)
{
    unsigned links = 0;
    do {
        cv_span name = cv_span_trim(cv_span_take_until(&text, ","));
        const word *kind = find_word(link_kinds, name);
        if (!kind)
            return expected(error,
                            "any of shm, tcp, quic, rdma and custom, with commas between them");
        links |= CV_LINK_BIT(kind->value);
    } while (cv_span_take(&text, ","));
    *value = links;
    return COVEY_OK;
}

covey_status cv_parse_topology(cv_span text, cv_topology *value, cv_error *error)
{
    cv_span name = cv_span_take_until(&text, ":");
    uint64_t degree;
    if (text.length == 0 && cv_span_is(name, "mesh"))
        *value = (cv_topology){CV_SHAPE_MESH, 0};
    else if (text.length == 0 && cv_span_is(name, "hypercube"))
        *value = (cv_topology){CV_SHAPE_HYPERCUBE, 0};
    else if (text.length == 0 && cv_span_is(name, "ring"))
        *value = (cv_topology){CV_SHAPE_CIRCLE, 2};
    else if (cv_span_is(name, "k-regular") && cv_span_take(&text, ":") &&
             read_integer(text, 2, CV_MAX_DEGREE, &degree))
        *value = (cv_topology){CV_SHAPE_CIRCLE, (uint8_t)degree};
    else
        return expected(error, "mesh, ring, hypercube, or k-regular:K with K from 2 to %d",
                        CV_MAX_DEGREE);
    return COVEY_OK;
}

/* ---- Addresses ------------------------------------------------------------------------------- */

static bool take_host(cv_span *text, char host[CV_HOST_CAPACITY])
{
    bool bracketed = cv_span_take(text, "[");
    cv_span name = cv_span_take_while(text, bracketed ? HOST_CHARACTERS ":" : HOST_CHARACTERS);
    if (name.length == 0 || name.length >= CV_HOST_CAPACITY)
        return false;
    cv_span_copy(name, host);

    struct in6_addr unused;
    return !bracketed || (cv_span_take(text, "]") && inet_pton(AF_INET6, host, &unused) == 1);
}

covey_status cv_parse_host_port(cv_span text, bool needs_port, cv_host_port *value, cv_error *error)
{
    cv_host_port parsed = {0};
    uint64_t port = 0;
    bool valid = take_host(&text, parsed.host);
    if (valid && (needs_port || text.length > 0))
        valid = cv_span_take(&text, ":") && read_integer(text, 1, UINT16_MAX, &port);
    if (!valid)
        return expected(error,
                        "one %s, such as node-a:7420 or, with IPv6 in brackets, [fd00::1]:7420; "
                        "a port is from 1 to 65535",
                        needs_port ? "host:port" : "host or host:port");
    parsed.port = (uint16_t)port;
    *value = parsed;
    return COVEY_OK;
}

covey_status cv_parse_host_list(cv_span text, cv_host_list *value, cv_error *error)
{
    cv_host_list parsed = {0};
    do {
        if (parsed.count == CV_LIST_HOSTS)
            return expected(error, "at most %d addresses", CV_LIST_HOSTS);
        cv_span entry = cv_span_trim(cv_span_take_until(&text, ","));
        if (cv_parse_host_port(entry, true, &parsed.at[parsed.count++], error) == COVEY_OK)
            continue;
        if (parsed.count == 1 && text.length == 0)
            return COVEY_ERR_CONFIG;
        return cv_fail(error, COVEY_ERR_CONFIG, "%s (see entry %d)", error->text, parsed.count);
    } while (cv_span_take(&text, ","));
    *value = parsed;
    return COVEY_OK;
}

/* ---- Text ------------------------------------------------------------------------------------ */

covey_status cv_parse_text(cv_span text, size_t least, size_t most, char *value, cv_error *error)
{
    if (memchr(text.at, '\n', text.length) || memchr(text.at, '\r', text.length))
        return expected(error, "one line of printable text, not several lines or binary data");
    if (!cv_span_printable(text))
        return expected(error, "printable text in UTF-8, not control characters or binary data");
    if (text.length < least || text.length > most)
        return expected(error, "%zu to %zu bytes of text, but it is too %s (%zu)", least, most,
                        text.length < least ? "short" : "long", text.length);
    cv_span_copy(text, value);
    return COVEY_OK;
}

covey_status cv_parse_path(cv_span text, char value[CV_PATH_CAPACITY], cv_error *error)
{
    if (text.length == 0 || text.length >= CV_PATH_CAPACITY)
        return expected(error, "a path of 1 to %d bytes", CV_PATH_CAPACITY - 1);
    cv_span_copy(text, value);
    return COVEY_OK;
}

covey_status cv_parse_key(cv_span text, char value[COVEY_KEY_CAPACITY], cv_error *error)
{
    if (cv_span_take(&text, "\xff\xfe") || cv_span_take(&text, "\xfe\xff"))
        return expected(error, "UTF-8 or ASCII, not UTF-16; save the key again as UTF-8");
    return cv_parse_text(text, CV_KEY_MIN_LENGTH, CV_KEY_MAX_LENGTH, value, error);
}
