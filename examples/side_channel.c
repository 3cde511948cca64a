/*
 * Processes that can already talk form a job through that channel, with no seed address and no
 * key. Here they are a parent and its child on a socket pair; MPI_Allgather would do as well.
 */
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "example.h"

typedef struct channel {
    int socket, rank;
} channel;

static int allgather(void *context, const void *mine, void *all, size_t bytes)
{
    const channel *self = context;
    for (int rank = 0; rank < 2; rank++) {
        char *block = (char *)all + (size_t)rank * bytes;
        ssize_t moved = rank == self->rank
                            ? send(self->socket, memcpy(block, mine, bytes), bytes, 0)
                            : recv(self->socket, block, bytes, MSG_WAITALL);
        if (moved != (ssize_t)bytes)
            return -1;
    }
    return 0;
}

static void run_rank(channel *self)
{
    /* The callback keeps its own deadline. */
    struct timeval patience = {.tv_sec = 30};
    EXPECT(setsockopt(self->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    EXPECT(setsockopt(self->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0);

    covey_options *options;
    covey_comm *world;
    CHECK(covey_options_create(&options));
    CHECK(covey_options_set(options, "size", "2"));
    CHECK(covey_options_set(options, "rank", self->rank == 0 ? "0" : "1"));
    CHECK(covey_options_set_allgather(options, allgather, self));
    CHECK(covey_init(options, &world));
    covey_options_destroy(options);
    close(self->socket); /* the job has its own links from here on */

    int32_t value = 10 + self->rank;
    CHECK(covey_allreduce(world, &value, &value, 1, COVEY_I32, COVEY_SUM, NULL));
    EXPECT(value == 21);
    CHECK(covey_close(world));
}

int main(void)
{
    int sockets[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pid_t child = fork();
    EXPECT(child >= 0);

    int rank = child == 0 ? 1 : 0;
    close(sockets[1 - rank]);
    run_rank(&(channel){sockets[rank], rank});
    if (rank == 1)
        return 0;

    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    printf("formed a job over a socket pair\n");
    return 0;
}
