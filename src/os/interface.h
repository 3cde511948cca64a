/* This host's network interfaces, by name. Only those that are up and have an address count. */
#ifndef CV_OS_INTERFACE_H
#define CV_OS_INTERFACE_H

#include "os/address.h"

typedef struct cv_interface_list {
    char text[160];
} cv_interface_list;

/* The addresses of those whose names match a shell pattern: IPv4 first, and no link-local ones. */
covey_status cv_interface_addresses(const char *pattern, cv_address *found, size_t capacity,
                                    size_t *count, cv_error *error);

/* "lo, eth0", for messages. */
cv_interface_list cv_interface_names(void);

#endif
