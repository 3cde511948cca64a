#include "support/test.h"

#include <netinet/in.h>

#include "os/address.h"
#include "os/sockaddr.h"

static void assert_address(cv_address address, const char *text)
{
    cv_address_text formatted = cv_address_format(&address);
    assert_string_equal(formatted.text, text);
}

static cv_address resolve_one(const char *host)
{
    cv_address found[4];
    size_t count;
    cv_error error;
    assert_int_equal(cv_address_resolve(host, 7420, found, 4, &count, &error), COVEY_OK);
    assert_int_equal(count, 1);
    return found[0];
}

static void formats_each_family(void **state)
{
    (void)state;
    assert_address(cv_address_loopback(CV_FAMILY_IPV4, 7420), "127.0.0.1:7420");
    assert_address(cv_address_loopback(CV_FAMILY_IPV6, 65535), "[::1]:65535");
    assert_address((cv_address){CV_FAMILY_LOCAL, 0, {0x3f, 0xa9, 0x4c, 0x01, 9}}, "local:3fa94c01");
    assert_address((cv_address){0}, "unknown");
}

static void compares_hosts_and_knows_loopback(void **state)
{
    (void)state;
    cv_address one = resolve_one("127.0.0.1"), two = resolve_one("127.0.0.2");
    cv_address other_port = cv_address_loopback(CV_FAMILY_IPV4, 1), six = resolve_one("::1");
    cv_address local = one, unspecified = {.family = CV_FAMILY_IPV6};
    local.family = CV_FAMILY_LOCAL;

    assert_true(cv_address_same_host(&one, &other_port));
    assert_false(cv_address_same_host(&one, &two));
    assert_false(cv_address_same_host(&one, &local));
    assert_true(cv_address_is_loopback(&two));
    assert_true(cv_address_is_loopback(&six));
    assert_false(cv_address_is_loopback(&local));
    assert_false(cv_address_is_loopback(&unspecified));
}

static void resolves_numbers_and_localhost(void **state)
{
    (void)state;
    assert_address(resolve_one("::1"), "[::1]:7420");
    assert_address(resolve_one("::ffff:127.0.0.1"), "127.0.0.1:7420");

    cv_address found[1];
    size_t count;
    cv_error error;
    assert_int_equal(cv_address_resolve("localhost", 9, found, 1, &count, &error), COVEY_OK);
    assert_int_equal(count, 1);
    assert_true(cv_address_is_loopback(&found[0]));
    assert_int_equal(found[0].port, 9);
}

static void socket_addresses_convert_both_ways(void **state)
{
    (void)state;
    cv_address four = resolve_one("127.1.2.3"), six = resolve_one("::1");
    struct sockaddr_storage storage;
    const struct sockaddr *name = (struct sockaddr *)&storage;

    assert_int_equal(cv_sockaddr_from(&four, false, &storage), sizeof(struct sockaddr_in));
    struct sockaddr_in ipv4;
    memcpy(&ipv4, &storage, sizeof ipv4);
    assert_int_equal(ntohs(ipv4.sin_port), 7420);
    assert_int_equal(ntohl(ipv4.sin_addr.s_addr), 0x7f010203);
    assert_address(cv_sockaddr_to(name), "127.1.2.3:7420");

    assert_int_equal(cv_sockaddr_from(&four, true, &storage), sizeof(struct sockaddr_in6));
    struct sockaddr_in6 ipv6;
    memcpy(&ipv6, &storage, sizeof ipv6);
    assert_true(IN6_IS_ADDR_V4MAPPED(&ipv6.sin6_addr));
    cv_address unmapped = cv_sockaddr_to(name);
    assert_true(cv_address_same_host(&unmapped, &four));

    assert_int_equal(cv_sockaddr_from(&six, false, &storage), sizeof(struct sockaddr_in6));
    assert_address(cv_sockaddr_to(name), "[::1]:7420");

    assert_int_equal(cv_sockaddr_from(&(cv_address){.family = CV_FAMILY_LOCAL}, true, &storage), 0);
    assert_int_equal(cv_sockaddr_to(name).family, CV_FAMILY_NONE);
}

static void own_addresses_leave_out_loopback_and_start_with_ipv4(void **state)
{
    (void)state;
    cv_address found[16];
    size_t count;
    cv_error error;
    assert_int_equal(cv_address_list_own(found, 0, &count, &error), COVEY_OK);
    assert_int_equal(count, 0);
    assert_int_equal(cv_address_list_own(found, CV_COUNT_OF(found), &count, &error), COVEY_OK);
    for (size_t i = 0; i < count; i++) {
        assert_false(cv_address_is_loopback(&found[i]));
        assert_true(i == 0 || found[i - 1].family <= found[i].family);
    }
}

static void finds_the_source_for_a_target(void **state)
{
    (void)state;
    cv_address target = cv_address_loopback(CV_FAMILY_IPV4, 0), source;
    assert_true(cv_address_source_for(&target, &source));
    assert_address(source, "127.0.0.1:0");
    assert_false(cv_address_source_for(&(cv_address){.family = CV_FAMILY_LOCAL}, &source));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_each_family),
        cmocka_unit_test(compares_hosts_and_knows_loopback),
        cmocka_unit_test(resolves_numbers_and_localhost),
        cmocka_unit_test(socket_addresses_convert_both_ways),
        cmocka_unit_test(own_addresses_leave_out_loopback_and_start_with_ipv4),
        cmocka_unit_test(finds_the_source_for_a_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
