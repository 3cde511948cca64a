#include "api/network.h"

#include "api/network_rdma.h"
#include "api/seeds.h"
#include "base/span.h"
#include "os/interface.h"

#define LONGEST_HANDSHAKE (10 * CV_SECOND)

/* A port that is free for TCP may be taken for UDP. */
#define PORT_TRIES 16

#define SHM CV_LINK_BIT(CV_LINK_SHM)
#define TCP CV_LINK_BIT(CV_LINK_TCP)
#define QUIC CV_LINK_BIT(CV_LINK_QUIC)

void cv_network_close(cv_network *network)
{
    for (int kind = CV_LINK_KINDS; kind-- > 0;) {
        if (network->links[kind])
            network->links[kind]->ops->destroy(network->links[kind]);
        network->links[kind] = NULL;
    }
}

/* A member that is gone may have taken its name with it, so one that is known will do. */
static covey_status find_members(cv_network *network, const cv_host_list *members, cv_error *error)
{
    covey_status status = COVEY_OK;
    for (int i = 0; i < members->count; i++) {
        size_t count;
        status = cv_address_resolve(members->at[i].host, members->at[i].port,
                                    &network->seeds[network->seed_count], 2, &count, error);
        network->seed_count += status == COVEY_OK ? count : 0;
    }
    if (network->seed_count > 0)
        return COVEY_OK;
    return cv_fail(error, status, "cannot find any member that the setting join names: %s",
                   error->text);
}

/* Opens TCP and QUIC on one port. Those that are `wanted` but not `needed` may fail. */
static covey_status listen_on(cv_network *network, cv_link_config config, unsigned wanted,
                              unsigned needed, cv_error *error)
{
    for (cv_link_kind kind = CV_LINK_TCP; kind <= CV_LINK_QUIC; kind++) {
        if (!(wanted & CV_LINK_BIT(kind)))
            continue;
        cv_link *link;
        covey_status status =
            (kind == CV_LINK_TCP ? cv_tcp_create : cv_quic_create)(&config, &link, error);
        if (status == COVEY_OK) {
            network->links[kind] = link;
            config.port = link->address.port;
        } else if (needed & CV_LINK_BIT(kind)) {
            cv_network_close(network);
            return status;
        }
    }
    return COVEY_OK;
}

static uint16_t port_of(const cv_network *network)
{
    const cv_link *link = network->links[network->links[CV_LINK_TCP] ? CV_LINK_TCP : CV_LINK_QUIC];
    return link ? link->address.port : 0;
}

/* TCP decides which of several processes gets a port. One that gets none goes on without. */
static bool take_seeds_port(cv_network *network, const cv_settings *settings, cv_founder *founder,
                            cv_link_config config, unsigned needed)
{
    for (int i = 0; i < settings->seed.count; i++) {
        config.port = settings->seed.at[i].port;
        if (cv_seeds_may_be_at(founder, settings, i) &&
            listen_on(network, config, TCP | QUIC, needed | TCP, &founder->port_error) ==
                COVEY_OK) {
            founder->port_error.status = COVEY_OK;
            return true;
        }
    }
    return false;
}

static covey_status open_ports(cv_network *network, const cv_settings *settings,
                               cv_founder *founder, cv_link_config config, cv_error *error)
{
    bool has_seed = founder != NULL, may_be_seed = has_seed && settings->rank == 0;
    unsigned needed = settings->links & (TCP | QUIC);
    if (!CV_HAVE_QUIC && settings->links != QUIC)
        needed &= ~QUIC;
    /* Whatever may carry data, the seed has to be reached, and a rider set up; and the seed hears
     * any caller, if only to say that their settings differ. */
    bool meets = has_seed || settings->join.count > 0 || settings->port != 0;
    if ((meets || (settings->links & CV_RIDING_LINKS)) && !needed)
        needed = TCP;
    unsigned wanted = may_be_seed ? TCP | QUIC : needed;

    config.port = (uint16_t)settings->port;
    if (config.port)
        return listen_on(network, config, wanted, needed, error);
    if (may_be_seed && take_seeds_port(network, settings, founder, config, needed))
        return COVEY_OK;
    for (int tries = 1;; tries++) {
        covey_status status = listen_on(network, config, wanted, needed, error);
        bool took_seeds_port =
            status == COVEY_OK && has_seed && cv_seeds_have_port(settings, port_of(network));
        if (tries == PORT_TRIES || (status != COVEY_ERR_CONFIG && !took_seeds_port))
            return status;
        cv_network_close(network);
    }
}

static void offer(cv_network *network, cv_address address, uint16_t port)
{
    address.port = port;
    if (network->address_count < CV_CARD_ADDRESSES)
        network->addresses[network->address_count++] = address;
}

static covey_status offer_interfaces(cv_network *network, const char *names, uint16_t port,
                                     cv_error *error)
{
    size_t offered = 0;
    for (cv_span rest = cv_span_of(names); rest.length > 0; cv_span_take(&rest, ",")) {
        char pattern[CV_HOST_CAPACITY];
        cv_span_copy(cv_span_trim(cv_span_take_until(&rest, ",")), pattern);
        cv_address found[CV_CARD_ADDRESSES];
        size_t count;
        CV_TRY(cv_interface_addresses(pattern, found, CV_CARD_ADDRESSES, &count, error));
        for (size_t i = 0; i < count; i++)
            offer(network, found[i], port);
        offered += count;
    }
    if (offered > 0)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_CONFIG,
                   "bad value \"%s\" for the setting interface: no such interface is up with an "
                   "address; this host has %s",
                   cv_span_excerpt(cv_span_of(names)).text, cv_interface_names().text);
}

static covey_status offer_all(cv_network *network, uint16_t port, cv_error *error)
{
    cv_address found[CV_CARD_ADDRESSES];
    /* The network that leads to the seed most likely leads to the other ranks too. */
    if (network->seed_count > 0 && cv_address_source_for(&network->seeds[0], &found[0]))
        offer(network, found[0], port);
    size_t count;
    CV_TRY(cv_address_list_own(found, CV_CARD_ADDRESSES, &count, error));
    for (size_t i = 0; i < count; i++)
        offer(network, found[i], port);
    return COVEY_OK;
}

static covey_status list_addresses(cv_network *network, const cv_settings *settings,
                                   cv_error *error)
{
    uint16_t port = port_of(network);
    if (port == 0)
        return COVEY_OK;
    if (settings->advertise.host[0]) {
        cv_address found;
        size_t count;
        covey_status status =
            cv_address_resolve(settings->advertise.host, 0, &found, 1, &count, error);
        if (status != COVEY_OK)
            return cv_fail(error, status, "bad value for the setting advertise: %s", error->text);
        offer(network, found, settings->advertise.port ? settings->advertise.port : port);
    }
    if (settings->interface[0])
        CV_TRY(offer_interfaces(network, settings->interface, port, error));
    else
        CV_TRY(offer_all(network, port, error));
    offer(network, cv_address_loopback(CV_FAMILY_IPV4, 0), port);
    return COVEY_OK;
}

static covey_status open_shared_memory(cv_network *network, const cv_settings *settings,
                                       const cv_link_config *config, cv_error *error)
{
    if (!(settings->links & SHM))
        return COVEY_OK;
    cv_link *link;
    covey_status status = cv_shm_create(config, &link, error);
    if (status == COVEY_OK)
        network->links[CV_LINK_SHM] = link;
    else if (settings->links == SHM)
        return status;
    else
        cv_info(config->log, "doing without shared memory: %s", error->text);
    return COVEY_OK;
}

static covey_status open_rider(cv_network *network, const cv_settings *settings,
                               const cv_link_config *config, cv_error *error)
{
    cv_link **links = network->links, *tcp = links[CV_LINK_TCP], *quic = links[CV_LINK_QUIC];
    bool quic_first = quic && (!tcp || (settings->links & (TCP | QUIC)) == QUIC);
    cv_link *const carriers[CV_CARRIERS] = {quic_first ? quic : tcp, quic_first ? tcp : quic};
    if (settings->links & CV_LINK_BIT(CV_LINK_CUSTOM))
        return cv_custom_create(config, &network->custom, carriers, &links[CV_LINK_CUSTOM], error);
    if (settings->links & CV_LINK_BIT(CV_LINK_RDMA))
        return cv_network_open_rdma(config, settings, carriers, &links[CV_LINK_RDMA], error);
    return COVEY_OK;
}

covey_status cv_network_open(cv_network *network, const cv_settings *settings, cv_founder *founder,
                             cv_link_config config, cv_error *error)
{
    config.handshake_limit =
        settings->timeout ? cv_min(settings->timeout, LONGEST_HANDSHAKE) : LONGEST_HANDSHAKE;
    if (founder) {
        CV_TRY(cv_seeds_find(founder, settings, config.log, error));
        network->seed_count = cv_seeds_first(founder, settings, network->seeds);
    }
    if (settings->join.count > 0)
        CV_TRY(find_members(network, &settings->join, error));
    CV_TRY(open_ports(network, settings, founder, config, error));

    covey_status status = list_addresses(network, settings, error);
    if (status == COVEY_OK)
        status = open_shared_memory(network, settings, &config, error);
    if (status == COVEY_OK)
        status = open_rider(network, settings, &config, error);
    if (status != COVEY_OK)
        cv_network_close(network);
    return status;
}
