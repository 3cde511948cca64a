/* A job whose data goes through a link of the program's own, the one in link/socket_link.c. */
#include <string.h>

#include "example.h"
#include "link/socket_link.h"

#define COUNT (1 << 18)

int main(void)
{
    covey_options *options;
    covey_comm *world;
    CHECK(covey_options_create(&options));
    CHECK(covey_options_set_link(options, &socket_link));
    /* The opt-in. With "shm,custom,tcp", a host's ranks would share memory, and TCP stand by. */
    CHECK(covey_options_set(options, "links", "custom"));
    CHECK(covey_init(options, &world));
    covey_options_destroy(options);

    int rank = covey_rank(world), size = covey_size(world);
    static int32_t values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i + rank;
    CHECK(covey_allreduce(world, values, values, COUNT, COVEY_I32, COVEY_SUM, NULL));
    for (int i = 0; i < COUNT; i++)
        EXPECT(values[i] == size * i + size * (size - 1) / 2);

    const char *link = covey_link_name(world, (rank + 1) % size);
    EXPECT(strcmp(link, size > 1 ? "custom" : "self") == 0);
    if (rank == 0)
        printf("summed %d numbers over the link \"%s\"\n", COUNT, link);
    CHECK(covey_close(world));
    return 0;
}
