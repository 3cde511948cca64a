/* Conversion between cv_address and the IP addresses that system calls take. */
#ifndef CV_OS_SOCKADDR_H
#define CV_OS_SOCKADDR_H

#include <sys/socket.h>

#include "os/address.h"

/* Returns the length, or 0 if `address` is not an IP address. With `map_to_ipv6`, an IPv4 address
 * takes the form that a dual-stack socket needs. */
socklen_t cv_sockaddr_from(const cv_address *address, bool map_to_ipv6,
                           struct sockaddr_storage *storage);

/* Unmaps an IPv6-mapped IPv4 address. Any family but IP gives CV_FAMILY_NONE. */
cv_address cv_sockaddr_to(const struct sockaddr *socket_address);

#endif
