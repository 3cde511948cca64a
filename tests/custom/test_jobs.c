/* Jobs with a user's link: when it is used, and what happens when it goes wrong. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/job.h"
#include "socket_link.h"

#define RANKS 3
#define MOST_OFFERS 256
#define COUNT ((size_t)300000)

/* ---- A test double: the example's link, with counters and faults ----------------------------- */

typedef enum fault {
    SOUND,
    WILL_NOT_OPEN,
    NEVER_CONNECTS,
    LEADS_TO_A_STRANGER,
    OVERCLAIMS,
    KEEPS_BREAKING
} fault;

static struct {
    _Atomic fault fault;
    const char *heals_at; /* once this is logged, the fault is over */
    atomic_size_t written, breaks;
    atomic_int opened, closed;
    pthread_mutex_t lock;
    char log[16384];
    uint8_t offered[MOST_OFFERS][COVEY_PIPE_SECRET_BYTES];
    int offers, wrong_secrets;
} seen = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A dialler's is new, and the other end's is one that a dialler has had. */
static void check_secret(const covey_pipe_info *info)
{
    pthread_mutex_lock(&seen.lock);
    bool known = false;
    for (int i = 0; i < seen.offers; i++)
        known |= memcmp(seen.offered[i], info->secret, sizeof info->secret) == 0;
    seen.wrong_secrets += known == (info->dials != 0);
    if (info->dials && seen.offers < MOST_OFFERS)
        memcpy(seen.offered[seen.offers++], info->secret, sizeof info->secret);
    pthread_mutex_unlock(&seen.lock);
}

static covey_status fake_open(void *context, const covey_pipe_info *info, void **pipe,
                              covey_pipe_address *address, covey_why *why)
{
    if (seen.fault == WILL_NOT_OPEN) {
        memset(why->text, '\033', sizeof why->text);
        memcpy(why->text, "no cable", 8);
        return COVEY_ERR_SYSTEM;
    }
    check_secret(info);
    covey_status status = socket_link.open(context, info, pipe, address, why);
    seen.opened += status == COVEY_OK;
    return status;
}

static covey_status fake_connect(void *pipe, const covey_pipe_address *peer, int *done,
                                 covey_why *why)
{
    return seen.fault == NEVER_CONNECTS ? COVEY_OK : socket_link.connect(pipe, peer, done, why);
}

static covey_status fake_write(void *pipe, const covey_piece *pieces, size_t count, size_t *taken,
                               covey_why *why)
{
    if (seen.fault == KEEPS_BREAKING && seen.breaks < 3 &&
        seen.written > (seen.breaks + 1) * 256 * KIB) {
        seen.breaks++;
        return COVEY_ERR_SYSTEM;
    }
    covey_status status = socket_link.write(pipe, pieces, count, taken, why);
    seen.written += *taken;
    return status;
}

static covey_status fake_read(void *pipe, void *data, size_t capacity, size_t *given,
                              covey_why *why)
{
    covey_status status = socket_link.read(pipe, data, capacity, given, why);
    if (*given > 0 && seen.fault == LEADS_TO_A_STRANGER)
        *(uint8_t *)data ^= 1;
    if (*given > 0 && seen.fault == OVERCLAIMS)
        *given = capacity + 1;
    return status;
}

static void fake_close(void *pipe)
{
    seen.closed++;
    socket_link.close(pipe);
}

static void keep_line(void *context, covey_log_level level, const char *line)
{
    (void)context, (void)level;
    pthread_mutex_lock(&seen.lock);
    size_t used = strlen(seen.log);
    snprintf(seen.log + used, sizeof seen.log - used, "%s\n", line);
    if (seen.heals_at && strstr(line, seen.heals_at))
        seen.fault = SOUND;
    pthread_mutex_unlock(&seen.lock);
}

static covey_link fake_link(fault chosen)
{
    seen.fault = chosen;
    seen.written = seen.breaks = 0;
    seen.opened = seen.closed = 0;
    seen.offers = seen.wrong_secrets = 0;
    seen.heals_at = NULL;
    seen.log[0] = '\0';
    covey_link link = socket_link;
    link.open = fake_open;
    link.connect = fake_connect;
    link.write = fake_write;
    link.read = fake_read;
    link.close = fake_close;
    return link;
}

/* ---- The cases ------------------------------------------------------------------------------- */

static covey_status sum_and_check(covey_comm *comm, void *context)
{
    (void)context;
    int32_t *values = allocate(COUNT * sizeof *values), size = covey_size(comm);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (int32_t)i * (covey_rank(comm) + 1);
    covey_status status = covey_allreduce(comm, values, values, COUNT, COVEY_I32, COVEY_SUM, NULL);
    for (size_t i = 0; i < COUNT && status == COVEY_OK; i++) {
        if (values[i] != (int32_t)i * (size * (size + 1) / 2))
            status = COVEY_ERR_MISMATCH;
    }
    free(values);
    return status;
}

static const placement on_custom = {.link = "custom"}, on_network = {.link = "tcp"};

static void run_sums(recipe how)
{
    how.size = how.size ? how.size : RANKS;
    how.log = keep_line;
    job team = job_form(&how);
    job_run(&team, sum_and_check, NULL);
    job_close(&team);
    assert_int_equal(seen.opened, seen.closed);
    assert_int_equal(seen.wrong_secrets, 0);
}

static void assert_logged(const char *part)
{
    if (!strstr(seen.log, part))
        fail_msg("no \"%s\" in the log:\n%s", part, seen.log);
}

static void it_carries_the_data_once_it_is_named(void **state)
{
    (void)state;
    covey_link link = fake_link(SOUND);
    run_sums((recipe){&on_custom, .settings = "links=custom", .links = {&link, &link, &link}});
    assert_true(seen.written >= (size_t)2 * (RANKS - 1) * COUNT * sizeof(int32_t));
    assert_string_equal(seen.log, "");
}

/* Rank 1 opts in, and keeps off shared memory. Rank 0 has `settings`. */
static void assert_choice(const char *settings, const char *chosen)
{
    covey_link link = fake_link(SOUND);
    job team = job_form(&(recipe){NULL, 2, settings, .own_settings[1] = "links=custom,tcp",
                                  .links = {&link, &link}, .log = keep_line});
    assert_string_equal(covey_link_name(team.ranks[0], 1), chosen);
    job_run(&team, sum_and_check, NULL);
    for (int rank = 0; rank < 2; rank++)
        job_close_rank(&team, rank);
}

static void it_needs_an_opt_in_on_both_ranks(void **state)
{
    (void)state;
    assert_choice("", "tcp");
    assert_int_equal(seen.opened, 0);
    assert_logged("not using the link \"socket\", since Covey cannot encrypt it");
    assert_choice("links=shm,tcp encrypt=off", "tcp");
    assert_int_equal(seen.opened, 0);
    assert_choice("encrypt=off", "custom");
}

static void a_link_that_does_not_work_gives_way(void **state)
{
    (void)state;
    for (fault each = WILL_NOT_OPEN; each <= OVERCLAIMS; each++) {
        covey_link link = fake_link(each);
        run_sums((recipe){&on_network, 2, "links=custom,tcp", .links = {&link, &link}});
        assert_true(seen.written < 16 * KIB);
    }
}

static void faults_are_named_and_it_is_tried_again(void **state)
{
    (void)state;
    static const struct {
        fault fault;
        const char *logged;
    } rows[] = {{WILL_NOT_OPEN, "socket: no cable"},
                {LEADS_TO_A_STRANGER, "the first bytes through the pipe are not the peer's"},
                {OVERCLAIMS, "claims to have moved more bytes"}};
    for (size_t i = 0; i < LENGTH(rows); i++) {
        covey_link link = fake_link(rows[i].fault);
        seen.heals_at = rows[i].logged;
        run_sums((recipe){&on_custom, 2, "links=custom log=info", .links = {&link, &link}});
        assert_logged(rows[i].logged);
        assert_null(strchr(seen.log, '\033'));
    }
}

static void breaks_lose_nothing(void **state)
{
    (void)state;
    covey_link link = fake_link(KEEPS_BREAKING);
    run_sums((recipe){&on_custom, 2, "links=custom", .links = {&link, &link}});
    assert_true(seen.breaks > 0);
}

static void ranks_that_differ_use_the_network(void **state)
{
    (void)state;
    covey_link link = fake_link(SOUND), other = link;
    other.name = "pigeon";
    run_sums((recipe){&on_network, 2, "links=custom,tcp", .links = {&link, &other}});
    assert_int_equal(seen.written, 0);
    run_sums((recipe){&on_network, 2, "links=custom,tcp", .links = {&link}});
    assert_logged("doing without a custom link");
}

static void assert_init_fails(const char *settings, const covey_link *link, const char *part)
{
    covey_options *options = options_of(settings);
    covey_comm *worlds[2];
    assert_ok(covey_options_set_link(options, &socket_link));
    assert_ok(covey_options_set_link(options, link));
    assert_fails(covey_init_local(options, 2, worlds), COVEY_ERR_CONFIG, part);
    covey_options_destroy(options);
}

static void bad_settings_are_refused(void **state)
{
    (void)state;
    assert_init_fails("links=shm,custom", NULL, "this program has attached none");
    assert_init_fails("links=custom,rdma", &socket_link, "custom or rdma, but not both");
}

static void bad_links_are_refused_and_longer_ones_taken(void **state)
{
    (void)state;
    covey_options *options = options_of("");
#define REFUSED(field, value, part)                                                                \
    do {                                                                                           \
        covey_link link = socket_link;                                                             \
        link.field = value;                                                                        \
        assert_fails(covey_options_set_link(options, &link), COVEY_ERR_ARGUMENT, part);            \
    } while (0)
    REFUSED(struct_size, 8, "struct_size is 8");
    REFUSED(version, 0, "of version 0");
    REFUSED(version, COVEY_LINK_VERSION + 1, "takes versions up to 1");
    REFUSED(name, NULL, "a name");
    REFUSED(name, "a name that has thirty-two bytes", "a name");
    REFUSED(read, NULL, "read");
    REFUSED(descriptor, NULL, "either descriptor or ready");
    assert_fails(covey_options_set_link(NULL, &socket_link), COVEY_ERR_ARGUMENT, "options is NULL");

    struct {
        covey_link link;
        void *later_field;
    } longer = {socket_link, options};
    longer.link.struct_size = sizeof longer;
    assert_ok(covey_options_set_link(options, &longer.link));
    covey_options_destroy(options);
}

int main(void)
{
    forget_environment();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_carries_the_data_once_it_is_named),
        cmocka_unit_test(it_needs_an_opt_in_on_both_ranks),
        cmocka_unit_test(a_link_that_does_not_work_gives_way),
        cmocka_unit_test(faults_are_named_and_it_is_tried_again),
        cmocka_unit_test(breaks_lose_nothing),
        cmocka_unit_test(ranks_that_differ_use_the_network),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(bad_links_are_refused_and_longer_ones_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
