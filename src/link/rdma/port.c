#include "link/rdma/port.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "link/links.h"

#define THUNDERBOLT_PREFIX "rdma_en"
#define MOST_GIDS 256

static covey_status refuse_name(const cv_verbs *verbs, const char *name, cv_error *error)
{
    char known[200] = "";
    for (int i = 0; i < verbs->device_count; i++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                 verbs->get_device_name(verbs->devices[i]));
    }
    return cv_fail(error, COVEY_ERR_CONFIG, "this machine has no device %s, only %s", name, known);
}

covey_status cv_port_open(cv_port *port, const cv_verbs *verbs, const char *name, int number,
                          int gid, cv_error *error)
{
    *port = (cv_port){.verbs = verbs, .number = (uint8_t)number, .wanted_gid = gid};
    snprintf(port->name.text, sizeof port->name.text, "%s", name);
    int index = 0;
    while (index < verbs->device_count &&
           strcmp(verbs->get_device_name(verbs->devices[index]), name) != 0)
        index++;
    if (index == verbs->device_count)
        return refuse_name(verbs, name, error);

    port->context = verbs->open_device(verbs->devices[index]);
    if (!port->context) {
        return cv_fail_errno(error, errno, "cannot open %s (check the rights to /dev/infiniband)",
                             name);
    }
    if (verbs->query_port(port->context, port->number, &port->state) != 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "%s has no port %d", name, number);
    return COVEY_OK;
}

void cv_port_close(cv_port *port)
{
    if (port->channel)
        port->verbs->destroy_comp_channel(port->channel);
    if (port->domain)
        port->verbs->dealloc_pd(port->domain);
    if (port->context)
        port->verbs->close_device(port->context);
    *port = (cv_port){0};
}

int cv_port_count(const cv_verbs *verbs, int index)
{
    struct ibv_device_attr device = {0};
    struct ibv_context *context = verbs->open_device(verbs->devices[index]);
    if (!context)
        return 1;
    bool told = verbs->query_device(context, &device) == 0 && device.phys_port_cnt > 0;
    verbs->close_device(context);
    return told ? device.phys_port_cnt : 1;
}

bool cv_port_is_thunderbolt(const cv_port *port)
{
    return strncmp(port->name.text, THUNDERBOLT_PREFIX, strlen(THUNDERBOLT_PREFIX)) == 0;
}

bool cv_port_uses_lids(const cv_port *port)
{
    return port->state.link_layer != IBV_LINK_LAYER_ETHERNET && !cv_port_is_thunderbolt(port);
}

bool cv_port_is_active(cv_port *port)
{
    if (port->verbs->query_port(port->context, port->number, &port->state) != 0)
        port->state.state = IBV_PORT_DOWN;
    return port->state.state == IBV_PORT_ACTIVE;
}

static void name_state(const cv_port *port, char *text, size_t capacity)
{
    static const char *const names[] = {[IBV_PORT_DOWN] = "down",
                                        [IBV_PORT_INIT] = "init",
                                        [IBV_PORT_ARMED] = "armed",
                                        [IBV_PORT_ACTIVE] = "active",
                                        [IBV_PORT_ACTIVE_DEFER] = "active-defer"};
    unsigned state = port->state.state;
    if (state < CV_COUNT_OF(names) && names[state])
        snprintf(text, capacity, "%s", names[state]);
    else
        snprintf(text, capacity, "%u", state);
}

/* ---- GIDs ------------------------------------------------------------------------------------ */

static bool is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t mapped[12] = {[10] = 0xff, 0xff};
    return memcmp(gid->raw, mapped, sizeof mapped) == 0;
}

/* 0 if it cannot be used. Of RoCE's two versions only the second is routed, and a link-local
 * address is not. Thunderbolt connects by IPv4 alone. */
static int merit_of(const cv_port *port, int index, union ibv_gid *gid)
{
    static const union ibv_gid none;
    const cv_verbs *verbs = port->verbs;
    if (verbs->query_gid(port->context, port->number, index, gid) != 0 ||
        memcmp(gid->raw, none.raw, sizeof none.raw) == 0)
        return 0;
    if (port->wanted_gid != CV_ANY_GID)
        return index == port->wanted_gid;
    if (cv_port_uses_lids(port))
        return 1;
    if (cv_port_is_thunderbolt(port))
        return is_ipv4(gid);

    cv_gid_entry entry;
    bool routed = verbs->query_gid_ex &&
                  verbs->query_gid_ex(port->context, port->number, (uint32_t)index, &entry, 0,
                                      sizeof entry) == 0 &&
                  entry.type == CV_GID_ROCE_V2;
    bool link_local = gid->raw[0] == 0xfe && gid->raw[1] == 0x80;
    return link_local ? 0 : 1 + 2 * is_ipv4(gid) + routed;
}

static bool pick_gid(cv_port *port)
{
    int best = 0;
    port->gid = (union ibv_gid){0};
    for (int index = 0; index < port->state.gid_tbl_len && index < MOST_GIDS; index++) {
        union ibv_gid gid;
        int merit = merit_of(port, index, &gid);
        if (merit > best) {
            best = merit;
            port->gid = gid;
            port->gid_index = index;
        }
    }
    return best > 0;
}

covey_status cv_port_inspect(cv_port *port, cv_error *error)
{
    const char *name = port->name.text;
    bool active = cv_port_is_active(port), has_gid = pick_gid(port);
    if (!active) {
        char state[16];
        name_state(port, state, sizeof state);
        bool unmanaged = cv_port_uses_lids(port) && (port->state.state == IBV_PORT_INIT ||
                                                     port->state.state == IBV_PORT_ARMED);
        return cv_fail(error, COVEY_ERR_SYSTEM, "the state of port %u of %s is %s: %s",
                       port->number, name, state,
                       unmanaged ? "start a subnet manager, such as opensm"
                                 : "check its cable, and that the other end is up");
    }
    if (has_gid)
        return COVEY_OK;
    if (port->wanted_gid != CV_ANY_GID)
        return cv_fail(error, COVEY_ERR_SYSTEM, "%s has no GID %d", name, port->wanted_gid);
    if (cv_port_is_thunderbolt(port)) {
        return cv_fail(error, COVEY_ERR_SYSTEM,
                       "%s has no IPv4 address: take %s out of the Thunderbolt Bridge and give it "
                       "one",
                       name, name + strlen("rdma_"));
    }
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "%s has no IPv4 address: give one to its network interface", name);
}

covey_status cv_port_prepare(cv_port *port, cv_error *error)
{
    /* Memory that is registered while a port is down must serve when it comes up. A Mac gives
     * such a port no domain. */
    covey_status status = cv_port_inspect(port, error);
    if (!port->domain && (status == COVEY_OK || !cv_port_is_thunderbolt(port)))
        port->domain = port->verbs->alloc_pd(port->context);
    if (status == COVEY_OK && !port->domain)
        return cv_fail_errno(error, errno, "%s gives no protection domain", port->name.text);
    return status;
}

/* ---- The survey ------------------------------------------------------------------------------ */

static void describe(const cv_verbs *verbs, int index, int number, covey_rdma_device *device)
{
    cv_port port;
    cv_error error;
    const char *name = verbs->get_device_name(verbs->devices[index]);
    *device = (covey_rdma_device){.port = number};
    if (cv_port_open(&port, verbs, name, number, CV_ANY_GID, &error) != COVEY_OK ||
        cv_port_inspect(&port, &error) != COVEY_OK)
        snprintf(device->problem, sizeof device->problem, "%.255s", error.text);

    const char *kind = cv_port_uses_lids(&port) ? "infiniband" : "roce";
    snprintf(device->name, sizeof device->name, "%s", name);
    snprintf(device->kind, sizeof device->kind, "%s",
             cv_port_is_thunderbolt(&port) ? "thunderbolt" : kind);
    name_state(&port, device->state, sizeof device->state);
    const uint8_t *ip = port.gid.raw + 12;
    if (is_ipv4(&port.gid))
        snprintf(device->address, sizeof device->address, "%u.%u.%u.%u", ip[0], ip[1], ip[2],
                 ip[3]);
    cv_port_close(&port);
}

covey_status cv_rdma_survey(covey_rdma_device *devices, size_t capacity, size_t *count,
                            cv_error *error)
{
    cv_verbs verbs;
    covey_status status = cv_verbs_open(&verbs, error);
    *count = 0;
    for (int index = 0; status == COVEY_OK && index < verbs.device_count; index++) {
        int ports = cv_port_count(&verbs, index);
        for (int number = 1; number <= ports; number++, ++*count) {
            if (*count < capacity)
                describe(&verbs, index, number, &devices[*count]);
        }
    }
    cv_verbs_close(&verbs);
    return status;
}
