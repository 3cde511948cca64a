#include "os/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "os/descriptor.h"
#include "os/sockaddr.h"

cv_address_text cv_address_format(const cv_address *address)
{
    cv_address_text out = {"unknown"};
    const uint8_t *bytes = address->bytes;
    char host[INET6_ADDRSTRLEN];

    if (address->family == CV_FAMILY_LOCAL)
        snprintf(out.text, sizeof out.text, "local:%02x%02x%02x%02x", bytes[0], bytes[1], bytes[2],
                 bytes[3]);
    else if (address->family == CV_FAMILY_IPV4 && inet_ntop(AF_INET, bytes, host, sizeof host))
        snprintf(out.text, sizeof out.text, "%s:%u", host, address->port);
    else if (address->family == CV_FAMILY_IPV6 && inet_ntop(AF_INET6, bytes, host, sizeof host))
        snprintf(out.text, sizeof out.text, "[%s]:%u", host, address->port);
    return out;
}

cv_address_text cv_address_format_host(const cv_address *address)
{
    cv_address_text out = {""};
    inet_ntop(address->family == CV_FAMILY_IPV4 ? AF_INET : AF_INET6, address->bytes, out.text,
              sizeof out.text);
    return out;
}

bool cv_address_same_host(const cv_address *a, const cv_address *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool cv_address_is_loopback(const cv_address *address)
{
    if (address->family == CV_FAMILY_IPV4)
        return address->bytes[0] == 127;
    cv_address loopback = cv_address_loopback(CV_FAMILY_IPV6, 0);
    return cv_address_same_host(address, &loopback);
}

cv_address cv_address_loopback(cv_family family, uint16_t port)
{
    if (family == CV_FAMILY_IPV6)
        return (cv_address){.family = CV_FAMILY_IPV6, .port = port, .bytes = {[15] = 1}};
    return (cv_address){.family = CV_FAMILY_IPV4, .port = port, .bytes = {127, 0, 0, 1}};
}

/* Returns the new count. */
static size_t append_if_new(cv_address *list, size_t count, size_t capacity, cv_address address)
{
    if (count == capacity || address.family == CV_FAMILY_NONE)
        return count;
    for (size_t i = 0; i < count; i++)
        if (cv_address_same_host(&list[i], &address))
            return count;
    list[count] = address;
    return count + 1;
}

covey_status cv_address_resolve(const char *host, uint16_t port, cv_address *found, size_t capacity,
                                size_t *count, cv_error *error)
{
    *count = 0;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *answers;
    int code = getaddrinfo(host, NULL, &hints, &answers);
    if (code == EAI_SYSTEM || code == EAI_MEMORY)
        return cv_fail_errno(error, code == EAI_MEMORY ? ENOMEM : errno, "cannot resolve \"%s\"",
                             host);
    if (code != 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "cannot resolve \"%s\": %s", host,
                       gai_strerror(code));

    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        cv_address address = cv_sockaddr_to(answer->ai_addr);
        address.port = port;
        *count = append_if_new(found, *count, capacity, address);
    }
    freeaddrinfo(answers);
    if (*count == 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "\"%s\" has no IP address", host);
    return COVEY_OK;
}

bool cv_address_is_link_local(const cv_address *address)
{
    return address->family == CV_FAMILY_IPV6 && address->bytes[0] == 0xfe &&
           (address->bytes[1] & 0xc0) == 0x80;
}

covey_status cv_address_list_own(cv_address *found, size_t capacity, size_t *count, cv_error *error)
{
    *count = 0;
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return cv_ran_out(errno) ? cv_fail_errno(error, errno, "cannot list the network interfaces")
                                 : COVEY_OK;

    static const cv_family families[] = {CV_FAMILY_IPV4, CV_FAMILY_IPV6};
    for (size_t i = 0; i < CV_COUNT_OF(families); i++) {
        for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
            if (!each->ifa_addr || !(each->ifa_flags & IFF_UP))
                continue;
            cv_address address = cv_sockaddr_to(each->ifa_addr);
            if (address.family == families[i] && !cv_address_is_loopback(&address) &&
                !cv_address_is_link_local(&address))
                *count = append_if_new(found, *count, capacity, address);
        }
    }
    freeifaddrs(interfaces);
    return COVEY_OK;
}

/* Connecting a datagram socket only looks the route up. */
bool cv_address_source_for(const cv_address *target, cv_address *source)
{
    cv_address remote = *target;
    if (remote.port == 0)
        remote.port = 1; /* some systems refuse to connect to port 0 */

    struct sockaddr_storage storage;
    socklen_t length = cv_sockaddr_from(&remote, false, &storage);
    int fd = length == 0 ? -1 : cv_descriptor_socket(storage.ss_family, SOCK_DGRAM);
    if (fd < 0)
        return false;

    struct sockaddr *name = (struct sockaddr *)&storage;
    bool routed = connect(fd, name, length) == 0 && getsockname(fd, name, &length) == 0;
    cv_descriptor_close(fd);
    if (routed) {
        *source = cv_sockaddr_to(name);
        source->port = 0;
    }
    return routed;
}
