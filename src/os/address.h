/* Where a link can be dialled, and what this host's addresses are. */
#ifndef CV_OS_ADDRESS_H
#define CV_OS_ADDRESS_H

#include <stdbool.h>

#include "base/error.h"

/* These values cross the wire. */
typedef enum cv_family {
    CV_FAMILY_NONE = 0,
    CV_FAMILY_LOCAL = 1, /* `bytes` is the random name of a socket on this host */
    CV_FAMILY_IPV4 = 4,
    CV_FAMILY_IPV6 = 6
} cv_family;

/* Unused bytes are zero. An IPv4 address is never held in its IPv6-mapped form. */
typedef struct cv_address {
    uint8_t family;
    uint16_t port;
    uint8_t bytes[16];
} cv_address;

typedef struct cv_address_text {
    char text[64];
} cv_address_text;

/* "10.0.0.1:7420", "[::1]:7420" or "local:3fa94c01". */
cv_address_text cv_address_format(const cv_address *address);

/* An IP address without its port: "10.0.0.1" or "::1". */
cv_address_text cv_address_format_host(const cv_address *address);

/* Compares all but the port. */
bool cv_address_same_host(const cv_address *a, const cv_address *b);
bool cv_address_is_loopback(const cv_address *address);
bool cv_address_is_link_local(const cv_address *address); /* of IPv6 */
cv_address cv_address_loopback(cv_family family, uint16_t port);

/* Looks `host` up, and may block. A name that does not resolve is COVEY_ERR_CONFIG. */
CV_MUST_USE covey_status cv_address_resolve(const char *host, uint16_t port, cv_address *found,
                                            size_t capacity, size_t *count, cv_error *error);

/* Those of the interfaces that are up, IPv4 first, without loopback and IPv6 link-local ones.
 * A system that will not tell has none; only a shortage is a failure. */
covey_status cv_address_list_own(cv_address *found, size_t capacity, size_t *count,
                                 cv_error *error);

/* The address that this host would use to reach `target`, with port 0. Sends nothing. */
bool cv_address_source_for(const cv_address *target, cv_address *source);

#endif
