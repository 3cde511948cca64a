#include "base/settings.h"

#include <stdio.h>

#include "base/parse.h"

#define PREFIX "COVEY_"

typedef enum format {
    FORMAT_INTEGER,
    FORMAT_BOOLEAN,
    FORMAT_DURATION,
    FORMAT_SIZE,
    FORMAT_SIZE_LIMIT,
    FORMAT_RANGE, /* of `size` */
    FORMAT_HOST,
    FORMAT_HOST_LIST,
    FORMAT_CHOICE, /* one of the words in its `kind` */
    FORMAT_LINKS,
    FORMAT_TOPOLOGY,
    FORMAT_LOG_LEVEL,
    FORMAT_TEXT,
    FORMAT_PATH,
    FORMAT_KEY
} format;

typedef struct setting {
    covey_setting about;
    size_t offset, bytes; /* of its field in cv_settings */
    format format;
    uint64_t least, most; /* for the formats that take bounds */
    const char *initial;  /* the default as a value; NULL: the field is zero */
} setting;

/* A row takes its names and its place from its field. */
#define FIELD(ID, field)                                                                           \
    .about.name = #field, .about.variable = PREFIX #ID, .offset = offsetof(cv_settings, field),    \
    .bytes = sizeof(((cv_settings *)NULL)->field)
#define ROW(ID, field, ...) [CV_SETTING_##ID] = {FIELD(ID, field), __VA_ARGS__}

#define KIND(FORMAT, words) .format = FORMAT_##FORMAT, .about.kind = (words)
#define DEFAULT(value) .initial = (value), .about.fallback = (value)
#define DEFAULT_IN_WORDS(words) .about.fallback = (words)
#define MEANING(words) .about.meaning = (words)

// clang-format off
static const setting table[CV_SETTINGS] = {
    ROW(SEED, seed, KIND(HOST_LIST, "host:port list"), DEFAULT_IN_WORDS("none: a group of one"),
        MEANING("Where the ranks meet, in any order. Rank 0 listens on this port, on all its "
                "addresses, unless a covey seed does. With no rank it may be a list, and the "
                "process joins the job if it runs, and else helps to found it.")),
    ROW(SIZE, size, KIND(RANGE, "number or MIN:MAX"), .least = 1, .most = CV_MAX_RANKS, DEFAULT("1"),
        MEANING("How many ranks the job starts with. With no rank it may be a range, which is "
                "also the default of min_size and max_size.")),
    ROW(RANK, rank, KIND(INTEGER, "number"), .most = CV_MAX_RANKS - 1, DEFAULT_IN_WORDS("assigned"),
        MEANING("This rank's number, from 0 to size - 1. With join: the position of a lost member "
                "that it asks for.")),
    ROW(SEED_WAIT, seed_wait, KIND(DURATION, "duration"), .least = 100 * CV_MILLISECOND,
        DEFAULT("2s"),
        MEANING("How long a seed that has just started listens for a running job before it helps "
                "to found one; at least 100ms, and the same everywhere.")),
    ROW(JOIN, join, KIND(HOST_LIST, "host:port list"), DEFAULT_IN_WORDS("none"),
        MEANING("Any members of a running job. The process joins that job at its next resize, and "
                "never founds one.")),
    ROW(MIN_SIZE, min_size, KIND(INTEGER, "number"), .least = 1, .most = CV_MAX_RANKS, DEFAULT("1"),
        MEANING("The fewest ranks with which the world goes on.")),
    ROW(MAX_SIZE, max_size, KIND(INTEGER, "number"), .least = 1, .most = CV_MAX_RANKS,
        DEFAULT("65536"),
        MEANING("The most ranks to which the world grows. Further joiners wait.")),
    ROW(PORT, port, KIND(INTEGER, "number"), .most = UINT16_MAX,
        DEFAULT_IN_WORDS("the seed's on rank 0, else any free one"),
        MEANING("This rank's UDP and TCP port. 0 stands for the default.")),
    ROW(ADVERTISE, advertise, KIND(HOST, "host[:port]"), DEFAULT_IN_WORDS("none"),
        MEANING("An address to offer to peers beside this rank's own, for NAT and containers.")),
    ROW(INTERFACE, interface, KIND(TEXT, "text"), DEFAULT_IN_WORDS("all"),
        MEANING("The interfaces whose addresses this rank offers, best first, as a list of names "
                "such as eth1,ib*.")),
    ROW(TOPOLOGY, topology, KIND(TOPOLOGY, "topology"), DEFAULT("mesh"),
        MEANING("Which ranks connect: mesh, ring, k-regular:K or hypercube. The others reach each "
                "other through them.")),
    ROW(JOB, job, KIND(TEXT, "text"), .least = 1, DEFAULT("default"),
        MEANING("The job's name. Jobs with different names do not mix, even with one key.")),
    ROW(KEY, key, KIND(KEY, "text"), .about.secret = 1, DEFAULT_IN_WORDS("read from key_file"),
        MEANING("The secret that the ranks share: one line of 16 to 1024 bytes.")),
    ROW(KEY_FILE, key_file, KIND(PATH, "path"), DEFAULT_IN_WORDS("the per-user key file"),
        MEANING("A file that holds the key.")),
    ROW(CERT_FILE, cert_file, KIND(PATH, "path"), DEFAULT_IN_WORDS("none: the key is used"),
        MEANING("This member's certificate in PEM, as from covey ca issue. It takes the place of "
                "the key, on every rank or on none.")),
    ROW(CERT_KEY_FILE, cert_key_file, KIND(PATH, "path"), DEFAULT_IN_WORDS("cert_file"),
        MEANING("The file that holds the certificate's private key.")),
    ROW(CA_FILE, ca_file, KIND(PATH, "path"), DEFAULT_IN_WORDS("the CA in cert_file"),
        MEANING("The certificates of the CAs whose members may join.")),
    ROW(LINKS, links, KIND(LINKS, "list"), DEFAULT("shm,tcp,quic"),
        MEANING("The links that may carry data: any of shm, tcp, quic, rdma and custom. Covey does "
                "not encrypt the last two, so the default has them only with encrypt=off, and rdma "
                "also with rdma_devices or rdma_file.")),
    ROW(ENCRYPT, encrypt, KIND(BOOLEAN, "boolean"), DEFAULT("on"),
        MEANING("When off, bulk data on TCP goes in the clear after authentication.")),
    ROW(RDMA_DEVICES, rdma_devices, KIND(TEXT, "text"), DEFAULT_IN_WORDS("the first four active ports"),
        MEANING("The InfiniBand or RoCE ports to stripe over, as a list of NAME[:PORT[:GID]].")),
    ROW(RDMA_FILE, rdma_file, KIND(PATH, "path"), DEFAULT_IN_WORDS("none"),
        MEANING("For RDMA over Thunderbolt: the JSON file of each rank's devices toward each other rank.")),
    ROW(RDMA_RING, rdma_ring, KIND(BOOLEAN, "boolean"), DEFAULT("off"),
        MEANING("Uses only the ring in rdma_file, even if the file describes a mesh.")),
    ROW(TIMEOUT, timeout, KIND(DURATION, "duration"), DEFAULT("30s"),
        MEANING("The longest wait for a peer while connecting or forming the job, or in a "
                "transfer that has stopped moving. 0 means no limit.")),
    ROW(LATE_TIMEOUT, late_timeout, KIND(DURATION, "duration"), .initial = "30m",
        DEFAULT_IN_WORDS("timeout where that is set, else 30m"),
        MEANING("The longest wait for a rank that is alive but has not made its call. "
                "0 means no limit.")),
    ROW(DEAD_AFTER, dead_after, KIND(DURATION, "duration"), .least = 10 * CV_MILLISECOND,
        DEFAULT("5s"),
        MEANING("The silence after which a rank counts as lost; at least 10ms.")),
    ROW(QUORUM, quorum, KIND(CHOICE, "majority or any"), DEFAULT("majority"),
        MEANING("Who may go on after a loss: a majority of the members, or whoever remains, at "
                "the risk of two sides.")),
    ROW(ON_LOSS, on_loss, KIND(CHOICE, "report, recover or abort"), DEFAULT("report"),
        MEANING("What follows a loss: the calls that need the rank fail; or the library also "
                "makes a new world; or everything aborts.")),
    ROW(REPRODUCIBLE, reproducible, KIND(BOOLEAN, "boolean"), DEFAULT("off"),
        MEANING("Reduces in rank order, so that the bits do not depend on a message's size, the "
                "link or the placement. Half types accumulate in 32 bits.")),
    ROW(ALGORITHM, algorithm, KIND(TEXT, "text"), DEFAULT_IN_WORDS("automatic"),
        MEANING("Forces algorithms, as a list of COLLECTIVE:NAME such as allreduce:ring,broadcast:tree. The manual's page on collectives has the names.")),
    ROW(SEGMENT, segment, KIND(SIZE, "size"), .least = CV_SEGMENT_MIN, .most = CV_SEGMENT_MAX,
        DEFAULT("256KiB"),
        MEANING("The largest piece in which data is sent and reduced: a multiple of 8 bytes, "
                "from 64 to 1MiB.")),
    ROW(MAX_UNREAD, max_unread, KIND(SIZE_LIMIT, "size"), .least = CV_MAX_UNREAD_LEAST,
        .most = CV_MAX_UNREAD_MOST, DEFAULT("0"),
        MEANING("A send is refused while this much of this rank's messages to its peer is unread: "
                "from 512KiB to 1024GiB. 0 means that senders wait instead.")),
    ROW(NCCL, nccl, KIND(BOOLEAN, "boolean"), DEFAULT("off"),
        MEANING("Barriers and large collectives on devices use NCCL within each host, where every "
                "rank can. It must be the same on all ranks. The key does not guard NCCL's own "
                "sockets.")),
    ROW(TRACE, trace, KIND(PATH, "path"), DEFAULT_IN_WORDS("none"),
        MEANING("A folder for a trace of every operation, which Perfetto opens. Set it on every "
                "rank.")),
    ROW(LOG, log, KIND(LOG_LEVEL, "level"), DEFAULT("warn"),
        MEANING("How much to log: off, error, warn, info or debug.")),
};
// clang-format on

const covey_setting *cv_setting_at(size_t index)
{
    return index < CV_SETTINGS ? &table[index].about : NULL;
}

/* ---- One value ------------------------------------------------------------------------------- */

static covey_status parse(const setting *row, cv_span text, cv_settings *settings, cv_error *error)
{
    void *field = (char *)settings + row->offset;
    switch (row->format) {
    case FORMAT_INTEGER:
        return cv_parse_integer(text, (int)row->least, (int)row->most, field, error);
    case FORMAT_BOOLEAN:
        return cv_parse_boolean(text, field, error);
    case FORMAT_DURATION:
        return cv_parse_duration(text, row->least, field, error);
    case FORMAT_SIZE:
        return cv_parse_size(text, row->least, row->most, field, error);
    case FORMAT_SIZE_LIMIT:
        return cv_parse_size_limit(text, row->least, row->most, field, error);
    case FORMAT_RANGE:
        return cv_parse_range(text, (int)row->least, (int)row->most, &settings->size_from, field,
                              error);
    case FORMAT_HOST:
        return cv_parse_host_port(text, false, field, error);
    case FORMAT_HOST_LIST:
        return cv_parse_host_list(text, field, error);
    case FORMAT_CHOICE:
        return cv_parse_choice(text, row->about.kind, field, error);
    case FORMAT_LINKS:
        return cv_parse_links(text, field, error);
    case FORMAT_TOPOLOGY:
        return cv_parse_topology(text, field, error);
    case FORMAT_LOG_LEVEL:
        return cv_parse_log_level(text, field, error);
    case FORMAT_PATH:
        return cv_parse_path(text, field, error);
    case FORMAT_KEY:
        return cv_parse_key(text, field, error);
    case FORMAT_TEXT:
        break;
    }
    return cv_parse_text(text, row->least, row->bytes - 1, field, error);
}

static covey_status assign(cv_settings *settings, cv_setting_id id, cv_span text, cv_origin origin,
                           cv_error *error)
{
    const covey_setting *about = &table[id].about;
    if (parse(&table[id], text, settings, error) == COVEY_OK) {
        settings->origin[id] = origin;
        return COVEY_OK;
    }

    char source[64] = "";
    if (origin == CV_FROM_ENVIRONMENT)
        snprintf(source, sizeof source, " (from %s)", about->variable);
    if (about->secret)
        return cv_fail(error, COVEY_ERR_CONFIG, "bad value for the setting %s%s: %s", about->name,
                       source, error->text);
    return cv_fail(error, COVEY_ERR_CONFIG, "bad value \"%s\" for the setting %s%s: %s",
                   cv_span_excerpt(text).text, about->name, source, error->text);
}

static void restore_default(cv_settings *settings, cv_setting_id id)
{
    const setting *row = &table[id];
    memset((char *)settings + row->offset, 0, row->bytes);
    settings->origin[id] = CV_FROM_DEFAULT;

    cv_error unused; /* the table's own values parse */
    if (row->initial)
        parse(row, cv_span_of(row->initial), settings, &unused);
}

static const covey_setting *nearest_setting(cv_span name)
{
    const covey_setting *nearest = &table[0].about;
    for (size_t id = 1; id < CV_SETTINGS; id++) {
        if (cv_span_distance(name, table[id].about.name) < cv_span_distance(name, nearest->name))
            nearest = &table[id].about;
    }
    return nearest;
}

void cv_settings_init(cv_settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (cv_setting_id id = 0; id < CV_SETTINGS; id++)
        restore_default(settings, id);
}

covey_status cv_settings_set(cv_settings *settings, const char *name, const char *value,
                             cv_error *error)
{
    for (cv_setting_id id = 0; id < CV_SETTINGS; id++) {
        if (strcmp(name, table[id].about.name) != 0)
            continue;
        if (value)
            return assign(settings, id, cv_span_trim(cv_span_of(value)), CV_FROM_OPTIONS, error);
        restore_default(settings, id);
        return COVEY_OK;
    }

    cv_span bare = cv_span_of(name);
    cv_span_take(&bare, PREFIX);
    return cv_fail(error, COVEY_ERR_CONFIG, "there is no setting \"%s\"; the nearest is \"%s\"",
                   cv_span_excerpt(cv_span_of(name)).text, nearest_setting(bare)->name);
}

/* ---- The environment ------------------------------------------------------------------------- */

/* The value in `entry`, if that is the row's variable. */
static bool value_in(const char *entry, const setting *row, cv_span *value)
{
    *value = cv_span_of(entry);
    return cv_span_take(value, row->about.variable) && cv_span_take(value, "=");
}

static bool options_decide(const cv_settings *settings, cv_setting_id id)
{
    /* Both name the one key, so COVEY_KEY must not displace the options' key_file. */
    if (id == CV_SETTING_KEY || id == CV_SETTING_KEY_FILE)
        return settings->origin[CV_SETTING_KEY] == CV_FROM_OPTIONS ||
               settings->origin[CV_SETTING_KEY_FILE] == CV_FROM_OPTIONS;
    return settings->origin[id] == CV_FROM_OPTIONS;
}

static covey_status load_one(cv_settings *settings, cv_setting_id id, char *const *environment,
                             cv_error *error)
{
    if (options_decide(settings, id))
        return COVEY_OK;
    for (; *environment; environment++) {
        cv_span value;
        if (!value_in(*environment, &table[id], &value))
            continue;
        value = cv_span_trim(value);
        return value.length ? assign(settings, id, value, CV_FROM_ENVIRONMENT, error) : COVEY_OK;
    }
    return COVEY_OK;
}

static void warn_if_unknown(const char *entry, const cv_log *log)
{
    cv_span rest = cv_span_of(entry);
    if (!cv_span_take(&rest, PREFIX))
        return;
    cv_span name = cv_span_take_until(&rest, "=");
    if (!cv_span_take(&rest, "=") || cv_span_trim(rest).length == 0)
        return;

    for (size_t id = 0; id < CV_SETTINGS; id++) {
        if (value_in(entry, &table[id], &rest))
            return;
    }
    cv_warn(log, PREFIX "%s is not a setting and is ignored; the nearest is %s",
            cv_span_excerpt(name).text, nearest_setting(name)->variable);
}

covey_status cv_settings_load(cv_settings *settings, char *const *environment, cv_log *log,
                              cv_error *error)
{
    char *const empty[] = {NULL};
    if (!environment) /* as after clearenv */
        environment = empty;

    CV_TRY(load_one(settings, CV_SETTING_LOG, environment, error));
    log->level = settings->log;
    for (char *const *entry = environment; *entry; entry++)
        warn_if_unknown(*entry, log);

    for (cv_setting_id id = 0; id < CV_SETTINGS; id++)
        CV_TRY(load_one(settings, id, environment, error));

    if (cv_settings_has(settings, CV_SETTING_TIMEOUT) &&
        !cv_settings_has(settings, CV_SETTING_LATE_TIMEOUT))
        settings->late_timeout = settings->timeout;
    if (settings->size_from < settings->size && !cv_settings_has(settings, CV_SETTING_MIN_SIZE))
        settings->min_size = settings->size_from;
    if (settings->size_from < settings->size && !cv_settings_has(settings, CV_SETTING_MAX_SIZE))
        settings->max_size = settings->size;
    return COVEY_OK;
}
