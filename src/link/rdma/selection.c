/* Which ports a link uses: those of the device file, those of `rdma_devices`, or what it finds. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/parse.h"
#include "link/rdma/state.h"

#define PORTS_BY_DEFAULT 4

/* Before macOS 26.3, which is Darwin 25.3, only messages of one frame are known to work. */
static bool sends_one_frame_only(void)
{
    struct utsname system;
    if (uname(&system) != 0 || strcmp(system.sysname, "Darwin") != 0)
        return false;
    char *rest;
    long major = strtol(system.release, &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return major < 25 || (major == 25 && minor < 3);
}

static covey_status add_port(cv_rdma_link *link, const char *name, int number, int gid,
                             cv_error *error)
{
    cv_port *port = &link->ports[link->port_count];
    covey_status status = cv_port_open(port, &link->verbs, name, number, gid, error);
    if (status == COVEY_OK)
        link->port_count++;
    else
        cv_port_close(port);
    return status;
}

static cv_port *find_port(cv_rdma_link *link, const cv_device_name *name)
{
    for (int i = 0; i < link->port_count; i++) {
        if (strcmp(link->ports[i].name.text, name->text) == 0)
            return &link->ports[i];
    }
    return NULL;
}

static covey_status open_cabled(cv_rdma_link *link, const cv_settings *settings, cv_error *error)
{
    for (int peer = 0; peer < link->cabling.size; peer++) {
        const cv_cell *cell = &link->cabling.row[peer];
        for (const cv_device_name *name = cell->devices; name < cell->devices + cell->count;
             name++) {
            if (find_port(link, name))
                continue;
            covey_status status = add_port(link, name->text, 1, CV_ANY_GID, error);
            if (status != COVEY_OK) {
                return cv_fail(error, status, "cell [%d][%d] of the device file %.160s: %s",
                               link->rank, peer, settings->rdma_file, error->text);
            }
        }
    }
    return COVEY_OK;
}

typedef struct choice {
    cv_device_name name;
    int number, gid;
} choice;

static bool take_number(cv_span *text, int least, int *value)
{
    cv_error ignored;
    return !cv_span_take(text, ":") || cv_parse_integer(cv_span_trim(cv_span_take_until(text, ":")),
                                                        least, 255, value, &ignored) == COVEY_OK;
}

static covey_status parse_choices(const char *setting, choice *choices, int *count, cv_error *error)
{
    for (cv_span rest = cv_span_of(setting); rest.length > 0; cv_span_take(&rest, ",")) {
        cv_span item = cv_span_take_until(&rest, ",");
        cv_span name = cv_span_trim(cv_span_take_until(&item, ":"));
        choice next = {.number = 1, .gid = CV_ANY_GID};
        if (*count == CV_MAX_CABLES || name.length == 0 || name.length >= sizeof next.name.text ||
            !take_number(&item, 1, &next.number) || !take_number(&item, 0, &next.gid) ||
            item.length > 0) {
            return cv_fail(error, COVEY_ERR_CONFIG,
                           "bad value \"%s\" for the setting rdma_devices: expected up to %d of "
                           "NAME[:PORT[:GID]], with commas between them",
                           cv_span_excerpt(cv_span_of(setting)).text, CV_MAX_CABLES);
        }
        cv_span_copy(name, next.name.text);
        choices[(*count)++] = next;
    }
    return COVEY_OK;
}

static covey_status open_chosen(cv_rdma_link *link, const choice *choices, int count,
                                cv_error *error)
{
    for (const choice *next = choices; next < choices + count; next++) {
        covey_status status = add_port(link, next->name.text, next->number, next->gid, error);
        if (status != COVEY_OK)
            return cv_fail(error, status, "the setting rdma_devices: %s", error->text);
    }
    return COVEY_OK;
}

static covey_status check_reliable(cv_port *port, cv_error *error)
{
    if (!cv_port_is_thunderbolt(port))
        return cv_port_prepare(port, error);
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "%s is a Thunderbolt port: give the device file in the setting rdma_file",
                   port->name.text);
}

static void open_active(cv_rdma_link *link, cv_error *error)
{
    const cv_verbs *verbs = &link->verbs;
    for (int index = 0; index < verbs->device_count; index++) {
        const char *name = verbs->get_device_name(verbs->devices[index]);
        int ports = cv_port_count(verbs, index);
        for (int number = 1; number <= ports && link->port_count < PORTS_BY_DEFAULT; number++) {
            if (add_port(link, name, number, CV_ANY_GID, error) == COVEY_OK &&
                check_reliable(&link->ports[link->port_count - 1], error) != COVEY_OK)
                cv_port_close(&link->ports[--link->port_count]);
        }
    }
}

static void on_completions(cv_watch *watch, unsigned events)
{
    cv_port *port = CV_CONTAINER(watch, cv_port, watch);
    struct ibv_cq *completions;
    void *rail;
    (void)events;
    while (port->verbs->get_cq_event(port->channel, &completions, &rail) == 0) {
        port->verbs->ack_cq_events(completions, 1);
        ((cv_rail *)rail)->armed = false;
    }
}

/* Without a channel, the link wakes on a timer. */
static void open_channel(cv_rdma_link *link, cv_port *port)
{
    if (!link->verbs.create_comp_channel ||
        !(port->channel = link->verbs.create_comp_channel(port->context)))
        return;
    cv_error ignored;
    port->watch = (cv_watch){port->channel->fd, CV_READABLE, on_completions};
    if (fcntl(port->watch.fd, F_SETFL, O_NONBLOCK) != 0 ||
        cv_poller_add(link->config.poller, &port->watch, &ignored) != COVEY_OK) {
        link->verbs.destroy_comp_channel(port->channel);
        port->channel = NULL;
    }
}

/* One usable port is enough. The others keep their places, and are looked at again for each pipe.
 */
static covey_status check_ports(cv_rdma_link *link, cv_error *error)
{
    bool usable = false;
    for (cv_port *port = link->ports; port < link->ports + link->port_count; port++) {
        usable |= (link->thunderbolt ? cv_port_prepare : check_reliable)(port, error) == COVEY_OK;
        if (!link->thunderbolt)
            open_channel(link, port);
    }
    return usable ? COVEY_OK : cv_fail(error, COVEY_ERR_SYSTEM, "%s", error->text);
}

covey_status cv_rdma_select(cv_rdma_link *link, const cv_settings *settings, cv_error *error)
{
    choice choices[CV_MAX_CABLES];
    int count = 0;
    link->thunderbolt = settings->rdma_file[0] != '\0';
    link->one_frame = sends_one_frame_only();
    CV_TRY(parse_choices(settings->rdma_devices, choices, &count, error));
    if (link->thunderbolt && count > 0)
        return cv_fail(error, COVEY_ERR_CONFIG, "set only one of rdma_devices and rdma_file");
    if (link->thunderbolt)
        CV_TRY(cv_cabling_read(settings, &link->cabling, error));

    CV_TRY(cv_verbs_open(&link->verbs, error));
    link->ports = calloc((size_t)link->verbs.device_count + CV_MAX_CABLES, sizeof *link->ports);
    if (!link->ports)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    cv_error_set(error, COVEY_ERR_SYSTEM, COVEY_NO_PEER, "this rank has no cable");
    if (link->thunderbolt)
        CV_TRY(open_cabled(link, settings, error));
    else if (count > 0)
        CV_TRY(open_chosen(link, choices, count, error));
    else
        open_active(link, error);
    return check_ports(link, error);
}

int cv_rdma_ports_to(cv_rdma_link *link, int rank, cv_port *ports[CV_MAX_CABLES])
{
    if (!link->thunderbolt) {
        for (int i = 0; i < link->port_count; i++)
            ports[i] = &link->ports[i];
        return link->port_count;
    }
    if (rank < 0 || rank >= link->cabling.size)
        return 0;
    const cv_cell *cell = &link->cabling.row[rank];
    for (int i = 0; i < cell->count; i++)
        ports[i] = find_port(link, &cell->devices[i]);
    return cell->count;
}
