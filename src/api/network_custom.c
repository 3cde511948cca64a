#include "api/network_custom.h"

#include <string.h>

#include "api/last_error.h"
#include "api/network_rdma.h"

#define CUSTOM CV_LINK_BIT(CV_LINK_CUSTOM)
#define RDMA CV_LINK_BIT(CV_LINK_RDMA)

/* Version 1 ended here. */
#define LEAST_LINK_SIZE (offsetof(covey_link, ready) + sizeof(((covey_link *)0)->ready))

static const char *fault_of(const covey_link *link)
{
    if (!link->name || !link->name[0] || strlen(link->name) >= COVEY_LINK_NAME_CAPACITY)
        return "a name of 1 to 31 bytes";
    if (!link->open || !link->connect || !link->write || !link->read || !link->close)
        return "open, connect, write, read and close";
    if (!link->descriptor == !link->ready)
        return "either descriptor or ready, and not both";
    return NULL;
}

covey_status covey_options_set_link(covey_options *options, const covey_link *link)
{
    if (!options)
        return cv_bad_argument("covey_options_set_link: options is NULL");
    covey_link copy = {0};
    if (link) {
        if (link->struct_size < LEAST_LINK_SIZE) {
            return cv_bad_argument("covey_options_set_link: struct_size is %zu, but must be %zu",
                                   link->struct_size, sizeof *link);
        }
        memcpy(&copy, link, cv_min(link->struct_size, sizeof copy));
        if (copy.version < 1 || copy.version > COVEY_LINK_VERSION) {
            return cv_bad_argument("covey_options_set_link: the link is of version %u, and this "
                                   "library takes versions up to %d",
                                   (unsigned)copy.version, COVEY_LINK_VERSION);
        }
        if (fault_of(&copy))
            return cv_bad_argument("covey_options_set_link: a link needs %s", fault_of(&copy));
        memcpy(options->link_name, copy.name, strlen(copy.name) + 1);
        copy.name = NULL;
    }
    options->link = copy;
    return COVEY_OK;
}

static covey_status do_without(covey_options *options, cv_error *error)
{
    cv_settings *settings = &options->settings;
    settings->links &= ~CUSTOM;
    if (!(settings->links & ~CV_LINK_BIT(CV_LINK_SHM))) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "`links` allows only a custom link between hosts, but this program has "
                       "attached none");
    }
    cv_warn(&options->log, "doing without a custom link: this program has attached none");
    return COVEY_OK;
}

covey_status cv_network_plan_custom(covey_options *options, cv_error *error)
{
    cv_settings *settings = &options->settings;
    bool chosen = cv_settings_has(settings, CV_SETTING_LINKS);
    if (chosen && (settings->links & CUSTOM) && (settings->links & RDMA))
        return cv_fail(error, COVEY_ERR_CONFIG, "`links` may name custom or rdma, but not both");
    if (!options->link.open)
        return settings->links & CUSTOM ? do_without(options, error) : COVEY_OK;
    if (chosen || cv_network_names_rdma(settings))
        return COVEY_OK;
    if (!settings->encrypt) {
        settings->links = (settings->links | CUSTOM) & ~RDMA;
    } else if (settings->size > 1) {
        cv_warn(&options->log,
                "not using the link \"%s\", since Covey cannot encrypt it; to opt in, set "
                "COVEY_LINKS=shm,custom,tcp,quic",
                options->link_name);
    }
    return COVEY_OK;
}
