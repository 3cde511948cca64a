#include "os/interface.h"

#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "os/sockaddr.h"

/* Its family is CV_FAMILY_NONE unless a peer could dial it. */
static cv_address address_of(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP))
        return (cv_address){0};
    cv_address address = cv_sockaddr_to(entry->ifa_addr);
    return cv_address_is_link_local(&address) ? (cv_address){0} : address;
}

covey_status cv_interface_addresses(const char *pattern, cv_address *found, size_t capacity,
                                    size_t *count, cv_error *error)
{
    *count = 0;
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return cv_fail_errno(error, errno, "cannot list the network interfaces");
    static const cv_family families[] = {CV_FAMILY_IPV4, CV_FAMILY_IPV6};
    for (size_t i = 0; i < CV_COUNT_OF(families); i++) {
        for (const struct ifaddrs *each = entries; each && *count < capacity;
             each = each->ifa_next) {
            cv_address address = address_of(each);
            if (address.family == families[i] && fnmatch(pattern, each->ifa_name, 0) == 0)
                found[(*count)++] = address;
        }
    }
    freeifaddrs(entries);
    return COVEY_OK;
}

static bool is_first_of_its_name(const struct ifaddrs *entries, const struct ifaddrs *entry)
{
    while (address_of(entries).family == CV_FAMILY_NONE ||
           strcmp(entries->ifa_name, entry->ifa_name) != 0)
        entries = entries->ifa_next;
    return entries == entry;
}

cv_interface_list cv_interface_names(void)
{
    cv_interface_list list = {"none"};
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return list;
    size_t used = 0;
    for (const struct ifaddrs *each = entries; each; each = each->ifa_next) {
        if (address_of(each).family == CV_FAMILY_NONE || !is_first_of_its_name(entries, each))
            continue;
        snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? ", " : "",
                 each->ifa_name);
        used = strlen(list.text);
    }
    freeifaddrs(entries);
    return list;
}
