/* Who gets in with certificates, on each link. Some callers here skip the checks of loading. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "link/rig.h"
#include "link/tls/certificate.h"
#include "link/tls/pem_file.h"

static char folder[] = "/tmp/covey-test-XXXXXX";
static const char *const files[] = {"ca", "a", "b", "other-ca", "outsider"};
static cv_key keys[2]; /* outlive the rig's links */

static void make_files(void)
{
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    /* Of one name, so that only the signature tells them apart. */
    assert_int_equal(covey_ca_create("ca", "job", 10, 0), COVEY_OK);
    assert_int_equal(covey_ca_create("other-ca", "job", 10, 0), COVEY_OK);
    assert_int_equal(covey_ca_issue("ca", "a", &files[1], 1, 1, 0), COVEY_OK);
    assert_int_equal(covey_ca_issue("ca", "b", &files[2], 1, 5, 0), COVEY_OK);
    assert_int_equal(covey_ca_issue("other-ca", "outsider", &files[4], 1, 5, 0), COVEY_OK);
}

static int remove_files(void)
{
    for (size_t i = 0; i < CV_COUNT_OF(files); i++)
        unlink(files[i]);
    return rmdir(folder);
}

static int tear_down(void **state)
{
    gnutls_global_set_time_function(time);
    int result = rig_teardown(state);
    cv_key_release(&keys[0]);
    cv_key_release(&keys[1]);
    return result;
}

static void load(cv_key *key, const char *path)
{
    cv_settings settings;
    cv_error error;
    cv_settings_init(&settings);
    assert_int_equal(cv_settings_set(&settings, "cert_file", path, &error), COVEY_OK);
    if (cv_key_load(&settings, key, &error) != COVEY_OK)
        fail_msg("%s", error.text);
}

static void trust_too(cv_key *key, const char *path)
{
    assert_int_equal(gnutls_certificate_set_x509_trust_file(key->certificate->credentials, path,
                                                            GNUTLS_X509_FMT_PEM),
                     1);
}

/* Gives the rig's first two nodes `keys` in place of their shared one. */
static void restart(rig *r)
{
    for (int i = 0; i < 2; i++) {
        node *self = i ? r->b : r->a;
        const cv_link_events *events = self->link->events;
        static const cv_log quiet = {.level = COVEY_LOG_WARN, .rank = -1};
        node_destroy_link(self);
        cv_link_config config = {
            .poller = self->poller, .key = &keys[i], .log = &quiet, .handshake_limit = PATIENCE};
        cv_error error;
        assert_int_equal(r->row->create(&config, &self->link, &error), COVEY_OK);
        self->link->events = events;
        self->link->owner = self;
    }
}

static void expect_refusal(rig *r, node *from, node *to, const char *detail)
{
    cv_address address = node_address(to, CV_FAMILY_IPV4);
    end *dialler = node_dial(from, &address, CV_LANE_URGENT);
    RUN_UNTIL(r, dialler->closed);
    assert_contains(dialler->detail, detail);
    assert_int_equal(to->accepts, 0);
}

static void members_of_one_ca_talk(void **state)
{
    rig *r = *state;
    load(&keys[0], "a");
    load(&keys[1], "b");
    restart(r);
    end *acceptor, *dialler = rig_connect(r, r->a, r->b, CV_LANE_BULK, &acceptor);
    dialler->goal = acceptor->goal = 200 * CV_KIB;
    rig_exchange(r, dialler, acceptor);
}

static void another_ca_is_named_at_both_ends(void **state)
{
    rig *r = *state;
    load(&keys[0], "outsider");
    load(&keys[1], "b");
    restart(r);
    expect_refusal(r, r->a, r->b, "not from a CA that this rank trusts");
    assert_int_equal(r->a->dialled[0].reason, CV_CLOSE_WRONG_KEY);
    RUN_UNTIL(r, r->b->wrong_keys == 1);
}

static void a_caller_that_trusts_the_job_is_not_trusted_for_that(void **state)
{
    rig *r = *state;
    load(&keys[0], "outsider");
    trust_too(&keys[0], "ca");
    load(&keys[1], "b");
    restart(r);
    expect_refusal(r, r->a, r->b, "");
    RUN_UNTIL(r, r->b->wrong_keys == 1);
}

static void a_caller_with_no_certificate_is_refused(void **state)
{
    rig *r = *state;
    load(&keys[0], "a");
    gnutls_certificate_free_credentials(keys[0].certificate->credentials);
    assert_int_equal(gnutls_certificate_allocate_credentials(&keys[0].certificate->credentials), 0);
    trust_too(&keys[0], "ca");
    load(&keys[1], "b");
    restart(r);
    expect_refusal(r, r->a, r->b, "");
}

static void a_member_cannot_issue_certificates(void **state)
{
    rig *r = *state;
    cv_pem member = {0}, forged = {0};
    cv_error error;
    unsigned all = CV_PEM_CERTIFICATES | CV_PEM_PRIVATE_KEY;
    assert_int_equal(cv_pem_read("a", all, &member, &error), COVEY_OK);
    assert_int_equal(cv_pem_read("outsider", all, &forged, &error), COVEY_OK);
    gnutls_x509_crt_t chain[] = {NULL, member.certificates[0]};
    assert_false(
        gnutls_x509_crt_init(&chain[0]) || gnutls_x509_crt_set_version(chain[0], 3) ||
        gnutls_x509_crt_set_serial(chain[0], "\1", 1) ||
        gnutls_x509_crt_set_dn(chain[0], "CN=forged", NULL) ||
        gnutls_x509_crt_set_key(chain[0], forged.private_key) ||
        gnutls_x509_crt_set_activation_time(chain[0], time(NULL) - 1000) ||
        gnutls_x509_crt_set_expiration_time(chain[0], time(NULL) + 1000) ||
        gnutls_x509_crt_sign2(chain[0], chain[1], member.private_key, GNUTLS_DIG_SHA256, 0));

    load(&keys[0], "a");
    gnutls_certificate_credentials_t *credentials = &keys[0].certificate->credentials;
    gnutls_certificate_free_credentials(*credentials);
    assert_int_equal(gnutls_certificate_allocate_credentials(credentials), 0);
    assert_int_equal(gnutls_certificate_set_x509_key(*credentials, chain, 2, forged.private_key),
                     0);
    trust_too(&keys[0], "ca");
    gnutls_x509_crt_deinit(chain[0]);
    cv_pem_free(&member);
    cv_pem_free(&forged);

    load(&keys[1], "b");
    restart(r);
    expect_refusal(r, r->a, r->b, "");
    RUN_UNTIL(r, r->b->wrong_keys == 1);
}

static time_t in_two_days(time_t *out)
{
    time_t then = time(NULL) + (time_t)2 * 24 * 60 * 60;
    if (out)
        *out = then;
    return then;
}

static void an_expired_certificate_is_named(void **state)
{
    rig *r = *state;
    load(&keys[0], "a");
    load(&keys[1], "b");
    restart(r);
    gnutls_global_set_time_function(in_two_days);
    expect_refusal(r, r->b, r->a, "its certificate has expired");
}

static void a_key_and_a_certificate_say_how_they_differ(void **state)
{
    rig *r = *state;
    load(&keys[1], "b");
    memcpy(keys[0].secret, keys[1].secret, CV_KEY_BYTES); /* which admits nobody */
    restart(r);
    expect_refusal(r, r->a, r->b, "it has a certificate (cert_file), but this rank has a key");
    expect_refusal(r, r->b, r->a, "it has a key, but this rank has a certificate");
    assert_int_equal(r->a->dialled[0].reason, CV_CLOSE_WRONG_KEY);
    assert_int_equal(r->b->dialled[0].reason, CV_CLOSE_WRONG_KEY);
}

static int run_on(const link_row *row)
{
#define CASE(name) cmocka_unit_test_prestate_setup_teardown(name, rig_setup, tear_down, (void *)row)
    const struct CMUnitTest cases[] = {
        CASE(members_of_one_ca_talk),
        CASE(another_ca_is_named_at_both_ends),
        CASE(a_caller_that_trusts_the_job_is_not_trusted_for_that),
        CASE(a_caller_with_no_certificate_is_refused),
        CASE(a_member_cannot_issue_certificates),
        CASE(an_expired_certificate_is_named),
        CASE(a_key_and_a_certificate_say_how_they_differ),
    };
    print_message("on %s\n", row->name);
    return cmocka_run_group_tests_name(row->name, cases, NULL, NULL);
}

int main(void)
{
    static const link_row rows[] = {
        {.name = "shm", .create = cv_shm_create},
        {.name = "tcp", .create = cv_tcp_create, .socket_type = SOCK_STREAM},
#if CV_HAVE_QUIC
        {.name = "quic", .create = cv_quic_create, .socket_type = SOCK_DGRAM},
#endif
    };
    make_files();
    int failures = 0;
    for (size_t i = 0; i < CV_COUNT_OF(rows); i++)
        failures += run_on(&rows[i]);
    return remove_files() != 0 || failures != 0;
}
