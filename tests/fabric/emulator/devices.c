/* The fake fabric's devices, their ports, and the controls that tests have over them. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

#undef ibv_query_port

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static fake_device devices[MOST_DEVICES];
static int device_count;
static char breach[256];

void fabric_lock(void)
{
    pthread_mutex_lock(&lock);
}

void fabric_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool fabric_require(bool holds, const fake_device *device, const char *rule)
{
    if (!holds && !breach[0])
        snprintf(breach, sizeof breach, "%s: %s", device->base.name, rule);
    return holds;
}

/* ---- Controls -------------------------------------------------------------------------------- */

static fake_device *named(const char *name)
{
    for (int i = 0; i < device_count; i++) {
        if (strcmp(devices[i].base.name, name) == 0)
            return &devices[i];
    }
    fprintf(stderr, "the fake fabric has no device %s\n", name);
    abort();
}

void fake_fabric_reset(void)
{
    fabric_lock();
    device_count = 0;
    breach[0] = '\0';
    fabric_unlock();
}

void fake_fabric_add(const char *name, fake_kind kind)
{
    fabric_lock();
    if (device_count == MOST_DEVICES)
        abort();
    fake_device *device = &devices[device_count++];
    *device = (fake_device){.kind = kind, .random = (uint64_t)device_count};
    snprintf(device->base.name, sizeof device->base.name, "%s", name);
    cv_list_init(&device->pairs);
    cv_list_init(&device->regions);
    fabric_unlock();
}

void fake_fabric_cable(const char *one, const char *other)
{
    fabric_lock();
    named(one)->far = named(other);
    named(other)->far = named(one);
    fabric_unlock();
}

void fabric_pull(fake_device *device)
{
    device->traits.state = IBV_PORT_DOWN;
    if (device->far)
        device->far->traits.state = IBV_PORT_DOWN;
}

void fake_fabric_pull(const char *name)
{
    fabric_lock();
    fabric_pull(named(name));
    fabric_unlock();
}

void fake_fabric_set(const char *name, fake_traits traits)
{
    fabric_lock();
    for (fake_device *device = devices; device < devices + device_count; device++) {
        if (!name || device == named(name)) {
            device->traits = traits;
            device->known_down &= traits.state != 0;
            fabric_pump(device);
        }
    }
    fabric_unlock();
}

fake_counts fake_fabric_counts(const char *name)
{
    uint64_t sums[sizeof(fake_counts) / sizeof(uint64_t)] = {0}, one[CV_COUNT_OF(sums)];
    fabric_lock();
    const fake_device *only = name ? named(name) : NULL;
    for (const fake_device *device = devices; device < devices + device_count; device++) {
        memcpy(one, &device->counts, sizeof one);
        for (size_t i = 0; i < CV_COUNT_OF(sums) && (!only || device == only); i++)
            sums[i] += one[i];
    }
    fabric_unlock();
    fake_counts counts;
    memcpy(&counts, sums, sizeof counts);
    return counts;
}

const char *fake_fabric_breach(void)
{
    fabric_lock();
    const char *first = breach[0] ? breach : NULL;
    fabric_unlock();
    return first;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *setting = getenv("FAKE_FABRIC");
    char *copy = strdup(setting ? setting : ""), *rest = copy;
    for (char *item; (item = strsep(&rest, " ")) && *item;) {
        const char *name = strsep(&item, ":");
        long numbers[3] = {0};
        for (int i = 0; i < 3 && item; i++)
            numbers[i] = strtol(strsep(&item, ":"), NULL, 10);
        fake_fabric_add(name, (fake_kind)numbers[0]);
        fake_fabric_set(name, (fake_traits){.state = (int)numbers[1], .no_address = !numbers[2]});
    }
    free(copy);
}

/* ---- Verbs ----------------------------------------------------------------------------------- */

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    fabric_lock();
    struct ibv_device **list = calloc((size_t)device_count + 1, sizeof(struct ibv_device *));
    for (int i = 0; i < device_count; i++)
        list[i] = &devices[i].base;
    *num_devices = device_count;
    fabric_unlock();
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = calloc(1, sizeof *context);
    context->device = device;
    context->ops = (struct ibv_context_ops){.post_send = fabric_post_send,
                                            .post_recv = fabric_post_recv,
                                            .poll_cq = fabric_poll_cq,
                                            .req_notify_cq = fabric_req_notify_cq};
    fabric_lock();
    device_of(context)->counts.objects++;
    fabric_unlock();
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    fabric_lock();
    device_of(context)->counts.objects--;
    fabric_unlock();
    free(context);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = (struct ibv_device_attr){.phys_port_cnt = 1};
    return 0;
}

static uint16_t number_of(const fake_device *device)
{
    return (uint16_t)(device - devices + 1);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    fake_device *device = device_of(context);
    if (port_num != 1)
        return EINVAL;
    fabric_lock();
    const fake_traits *traits = &device->traits;
    device->known_down = traits->state != 0;
    *(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
        .state = traits->state ? (enum ibv_port_state)traits->state : IBV_PORT_ACTIVE,
        .active_mtu = traits->mtu ? (enum ibv_mtu)traits->mtu : IBV_MTU_4096,
        .gid_tbl_len = 8,
        .lid = device->kind == FAKE_ROCE ? 0 : number_of(device),
        .link_layer =
            device->kind == FAKE_ROCE ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND};
    fabric_unlock();
    return 0;
}

static union ibv_gid gid_of(const fake_device *device, int index)
{
    uint8_t high = (uint8_t)(number_of(device) >> 8), low = (uint8_t)number_of(device);
    if (index == 0)
        return (union ibv_gid){.raw = {0xfe, 0x80, [14] = high, low}};
    bool mapped = index == IPV4_GID || (index == ROUTED_GID && device->kind == FAKE_ROCE);
    if (!mapped || device->traits.no_address || device->kind == FAKE_INFINIBAND)
        return (union ibv_gid){0};
    return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 10, 0, high, low}};
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    (void)port_num;
    fabric_lock();
    *gid = gid_of(device_of(context), index);
    fabric_unlock();
    return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the real library's name. */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (flags != 0 || entry_size != sizeof *entry)
        return EINVAL;
    entry->gid_type = gid_index == ROUTED_GID ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    return ibv_query_gid(context, (uint8_t)port_num, (int)gid_index, &entry->gid);
}

fake_device *fabric_addressee(const fake_device *from, const struct ibv_ah_attr *address)
{
    for (fake_device *device = devices; device < devices + device_count; device++) {
        union ibv_gid gid = gid_of(device, IPV4_GID);
        bool by_gid = memcmp(gid.raw, address->grh.dgid.raw, sizeof gid.raw) == 0;
        bool by_lid = address->dlid == number_of(device);
        if (device->kind == from->kind && (from->kind == FAKE_INFINIBAND || by_gid) &&
            (from->kind == FAKE_ROCE || by_lid))
            return device;
    }
    return NULL;
}
