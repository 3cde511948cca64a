#include "gpu/rig.h"

#include <stdlib.h>

backend device;

static long objects_before;

cluster gpus_open_bare(const char *hosts, const char *settings)
{
    objects_before = fake.objects;
    return cluster_open(hosts, settings);
}

cluster gpus_open(const char *hosts, const char *settings)
{
    cluster team = gpus_open_bare(hosts, settings);
    for (int rank = 0; rank < team.size; rank++)
        assert_ok(device.attach(team.ranks[rank], rank));
    return team;
}

void gpus_close(cluster *team)
{
    cluster_close(team);
    assert_int_equal(fake.objects, objects_before);
    assert_int_equal(fake.unfinished, 0);
    assert_int_equal(fake.fabrics_opened, fake.fabrics_closed);
    fake = (fake_world){.objects = objects_before};
}

uint8_t *put(int gpu, const void *bytes, size_t length)
{
    uint8_t *data = device.allocate(gpu, length);
    device.upload(gpu, data, bytes, length);
    return data;
}

void assert_holds(int gpu, void *data, const void *expected, size_t length)
{
    uint8_t *got = allocate(length);
    device.download(gpu, got, data, length);
    device.release(gpu, data);
    assert_same_bytes(got, expected, length, "device memory");
    free(got);
}
