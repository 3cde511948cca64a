#include "fabric/site.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static site current;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[16384];

static bool is_switched(void)
{
    return current.shape >= ROCE;
}

device_name site_device(int rank, int peer, int cable)
{
    device_name name;
    if (is_switched())
        snprintf(name.text, sizeof name.text, "hca%d_%d", rank, cable);
    else
        snprintf(name.text, sizeof name.text, "rdma_en%d%d%d", rank, peer, cable);
    return name;
}

bool site_joins(int rank, int peer)
{
    int apart = abs(rank - peer);
    return apart > 0 && (current.shape != RING || apart == 1 || apart == current.size - 1);
}

static void write_cell(FILE *file, int rank, int peer)
{
    fputs(site_joins(rank, peer) ? "[" : "null", file);
    for (int cable = 0; site_joins(rank, peer) && cable < current.cables; cable++) {
        device_name name = site_device(rank, peer, cable);
        fprintf(file, "\"%s\"%s", name.text, cable + 1 < current.cables ? ", " : "]");
        fake_fabric_add(name.text, FAKE_THUNDERBOLT);
        if (peer < rank)
            fake_fabric_cable(name.text, site_device(peer, rank, cable).text);
    }
}

static void remove_file(void)
{
    if (current.file[0])
        unlink(current.file);
    current.file[0] = '\0';
}

void site_build(site plan)
{
    remove_file();
    fake_fabric_reset();
    current = plan;
    if (is_switched()) {
        for (int i = 0; i < plan.size * plan.cables; i++)
            fake_fabric_add(site_device(i / plan.cables, 0, i % plan.cables).text,
                            plan.shape == ROCE ? FAKE_ROCE : FAKE_INFINIBAND);
        return;
    }
    snprintf(current.file, sizeof current.file, "/tmp/covey-devices-XXXXXX");
    FILE *file = fdopen(mkstemp(current.file), "w");
    assert_non_null(file);
    for (int rank = 0; rank < plan.size; rank++) {
        for (int peer = 0; peer < plan.size; peer++) {
            fputs(peer ? ", " : rank ? "],\n [" : "[[", file);
            write_cell(file, rank, peer);
        }
    }
    fputs("]]\n", file);
    fclose(file);
}

int site_check(void **state)
{
    (void)state;
    remove_file();
    if (fake_fabric_breach())
        fail_msg("%s", fake_fabric_breach());
    assert_int_equal(fake_fabric_counts(NULL).objects, 0);
    return 0;
}

/* Returns the setting's name. */
static const char *devices_of(int rank, char value[128])
{
    snprintf(value, 128, "%s", current.file);
    for (int cable = 0; is_switched() && cable < current.cables; cable++)
        snprintf(value + strlen(value), 128 - strlen(value), "%s,",
                 site_device(rank, 0, cable).text);
    return is_switched() ? "rdma_devices" : "rdma_file";
}

covey_status site_ride(const cv_link_config *config, cv_link *carrier, int number, cv_link **link,
                       cv_error *error)
{
    static cv_settings settings;
    char rank[16], value[128];
    snprintf(rank, sizeof rank, "%d", number);
    cv_settings_init(&settings);
    CV_TRY(cv_settings_set(&settings, "rank", rank, error));
    CV_TRY(cv_settings_set(&settings, devices_of(number, value), value, error));
    return cv_rdma_create(config, &settings, (cv_link *[CV_CARRIERS]){carrier}, link, error);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

static void keep_line(void *context, covey_log_level level, const char *line)
{
    (void)context, (void)level;
    pthread_mutex_lock(&log_lock);
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%s\n", line);
    pthread_mutex_unlock(&log_lock);
}

const char *site_log(void)
{
    static char copy[sizeof log_text];
    pthread_mutex_lock(&log_lock);
    memcpy(copy, log_text, sizeof copy);
    pthread_mutex_unlock(&log_lock);
    return copy;
}

/* Only a listener can take the port besides. */
const char *site_seed(uint16_t *port)
{
    static char settings[96];
    static int fd = -1;
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof name;
    int on = 1;
    if (fd >= 0)
        close(fd);
    fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&name, length), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&name, &length), 0);
    if (port)
        *port = ntohs(name.sin_port);
    snprintf(settings, sizeof settings, "seed=127.0.0.1:%u key=sixteen-bytes-or-more",
             ntohs(name.sin_port));
    return settings;
}

recipe site_recipe(const char *settings)
{
    static char common[256], own[MOST_RANKS][160];
    char value[128];
    snprintf(common, sizeof common, "links=rdma log=info %s", settings ? settings : "");
    recipe how = {.size = current.size, .settings = common, .log = keep_line};
    how.at_seed = strstr(common, "seed=") != NULL;
    for (int rank = 0; rank < current.size; rank++) {
        const char *name = devices_of(rank, value);
        snprintf(own[rank], sizeof own[rank], "%s=%s", name, value);
        how.own_settings[rank] = own[rank];
    }
    log_text[0] = '\0';
    return how;
}

void site_try_job(const char *settings, job *team, outcome outcomes[MOST_RANKS])
{
    recipe how = site_recipe(settings);
    job_try_form(&how, team, outcomes);
}

job site_job(const char *settings)
{
    job team;
    outcome outcomes[MOST_RANKS];
    site_try_job(settings, &team, outcomes);
    for (int rank = 0; rank < team.size; rank++)
        assert_outcome(outcomes[rank], COVEY_OK, "");
    return team;
}

static uint32_t *numbers(size_t count, uint32_t seed)
{
    uint32_t *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = ((uint32_t)i + 1) * 2654435761U * (2 * seed + 1) + seed;
    return values;
}

static void wait_for_all(covey_request **requests, int count)
{
    for (int i = 0; i < count; i++)
        assert_ok(covey_wait(requests[i]));
}

void check_allreduce(const job *team, size_t bytes)
{
    size_t count = bytes / sizeof(uint32_t);
    int size = team->size;
    uint32_t *data[MOST_RANKS], *sum = allocate(bytes);
    covey_request *requests[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) {
        data[rank] = numbers(count, (uint32_t)rank);
        for (size_t i = 0; i < count; i++)
            sum[i] += data[rank][i];
    }
    for (int rank = 0; rank < size; rank++)
        assert_ok(covey_allreduce(team->ranks[rank], data[rank], data[rank], count, COVEY_U32,
                                  COVEY_SUM, &requests[rank]));
    wait_for_all(requests, size);
    for (int rank = 0; rank < size; rank++) {
        assert_same_bytes(data[rank], sum, count * sizeof *sum, "a sum");
        free(data[rank]);
    }
    free(sum);
}

void check_alltoall(const job *team, size_t bytes_per_rank)
{
    size_t size = (size_t)team->size;
    uint8_t *out[MOST_RANKS], *in[MOST_RANKS];
    covey_request *requests[MOST_RANKS];
    for (size_t rank = 0; rank < size; rank++) {
        out[rank] = noise(size * bytes_per_rank, rank);
        in[rank] = allocate(size * bytes_per_rank);
        assert_ok(covey_alltoall(team->ranks[rank], out[rank], in[rank], bytes_per_rank, COVEY_U8,
                                 &requests[rank]));
    }
    wait_for_all(requests, (int)size);
    for (size_t rank = 0; rank < size; rank++) {
        for (size_t peer = 0; peer < size; peer++)
            assert_same_bytes(in[rank] + peer * bytes_per_rank, out[peer] + rank * bytes_per_rank,
                              bytes_per_rank, "a block");
    }
    for (size_t rank = 0; rank < size; rank++) {
        free(out[rank]);
        free(in[rank]);
    }
}

void check_message(const job *team, int from, int to, size_t bytes)
{
    uint8_t *out = noise(bytes, bytes), *in = allocate(bytes);
    covey_request *requests[2];
    assert_ok(covey_recv(team->ranks[to], in, bytes, from, 0, NULL, &requests[0]));
    assert_ok(covey_send(team->ranks[from], out, bytes, to, 0, &requests[1]));
    wait_for_all(requests, 2);
    assert_same_bytes(in, out, bytes, "a message");
    free(out);
    free(in);
}

static bool goes_by(const job *team, int rank, int peer, const char *link)
{
    return strcmp(covey_link_name(team->ranks[rank], peer), link) == 0;
}

void await_link_between(const job *team, int rank, int peer, const char *link)
{
    cv_time deadline = cv_clock_now() + PATIENCE;
    for (;;) {
        check_message(team, rank, peer, 20 * KIB);
        if (goes_by(team, rank, peer, link) && goes_by(team, peer, rank, link))
            return;
        if (cv_clock_now() > deadline)
            fail_msg("ranks %d and %d do not use %s:\n%s", rank, peer, link, site_log());
    }
}

void await_link(const job *team, const char *link)
{
    for (int rank = 0; rank < team->size; rank++) {
        for (int peer = 0; peer < rank; peer++) {
            if (site_joins(rank, peer))
                await_link_between(team, rank, peer, link);
        }
    }
}
