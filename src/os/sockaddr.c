#include "os/sockaddr.h"

#include <netinet/in.h>
#include <string.h>

static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};

socklen_t cv_sockaddr_from(const cv_address *address, bool map_to_ipv6,
                           struct sockaddr_storage *storage)
{
    memset(storage, 0, sizeof *storage);
    if (address->family != CV_FAMILY_IPV4 && address->family != CV_FAMILY_IPV6)
        return 0;

    if (address->family == CV_FAMILY_IPV4 && !map_to_ipv6) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&ipv4.sin_addr, address->bytes, sizeof ipv4.sin_addr);
        memcpy(storage, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }

    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    uint8_t *bytes = ipv6.sin6_addr.s6_addr;
    size_t prefix = address->family == CV_FAMILY_IPV4 ? sizeof mapped_prefix : 0;
    memcpy(bytes, mapped_prefix, prefix);
    memcpy(bytes + prefix, address->bytes, sizeof address->bytes - prefix);
    memcpy(storage, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

cv_address cv_sockaddr_to(const struct sockaddr *socket_address)
{
    cv_address address;
    memset(&address, 0, sizeof address);

    if (socket_address->sa_family == AF_INET) {
        struct sockaddr_in ipv4;
        memcpy(&ipv4, socket_address, sizeof ipv4);
        address.family = CV_FAMILY_IPV4;
        address.port = ntohs(ipv4.sin_port);
        memcpy(address.bytes, &ipv4.sin_addr, sizeof ipv4.sin_addr);
    } else if (socket_address->sa_family == AF_INET6) {
        struct sockaddr_in6 ipv6;
        memcpy(&ipv6, socket_address, sizeof ipv6);
        const uint8_t *bytes = ipv6.sin6_addr.s6_addr;
        bool mapped = memcmp(bytes, mapped_prefix, sizeof mapped_prefix) == 0;
        size_t prefix = mapped ? sizeof mapped_prefix : 0;
        address.family = mapped ? CV_FAMILY_IPV4 : CV_FAMILY_IPV6;
        address.port = ntohs(ipv6.sin6_port);
        memcpy(address.bytes, bytes + prefix, sizeof address.bytes - prefix);
    }
    return address;
}
