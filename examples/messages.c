/* Rank 0 takes reports of unknown length from any rank, as they come. Then all pass one along. */
#include "example.h"

#define RING_TAG 1
#define FIRST_REPORT_TAG 100
#define MAX_REPORT 4096

static size_t report_bytes(int rank)
{
    return (size_t)(100 * rank) % MAX_REPORT;
}

static void send_report(covey_comm *world, int rank)
{
    unsigned char report[MAX_REPORT];
    for (size_t i = 0; i < report_bytes(rank); i++)
        report[i] = (unsigned char)(i + (size_t)rank);
    CHECK(covey_send(world, report, report_bytes(rank), 0, FIRST_REPORT_TAG + rank, NULL));
}

static void receive_report(covey_comm *world)
{
    /* Covey provides the buffer, and the envelope says what came. */
    void *data;
    covey_envelope from;
    CHECK(covey_recv_pooled(world, &data, MAX_REPORT, COVEY_ANY_PEER, COVEY_ANY_TAG, &from, NULL));

    const unsigned char *report = data;
    EXPECT(from.tag == FIRST_REPORT_TAG + (uint64_t)from.peer);
    EXPECT(from.bytes == report_bytes(from.peer));
    for (size_t i = 0; i < from.bytes; i++)
        EXPECT(report[i] == (unsigned char)(i + (size_t)from.peer));
    covey_release(data);
}

int main(void)
{
    covey_comm *world;
    CHECK(covey_init(NULL, &world));
    int rank = covey_rank(world), size = covey_size(world);

    if (rank != 0)
        send_report(world, rank);
    for (int i = 1; rank == 0 && i < size; i++)
        receive_report(world);

    /* Without this, a receive of any tag could take a message of the ring. */
    CHECK(covey_barrier(world, NULL));

    /* A send may wait for its receiver, so a ring sends and receives in one call. */
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, got;
    CHECK(covey_sendrecv(world, &rank, sizeof rank, next, RING_TAG, &got, sizeof got, previous,
                         RING_TAG, NULL, NULL));
    EXPECT(got == previous);

    if (rank == 0)
        printf("received %d reports\n", size - 1);
    CHECK(covey_close(world));
    return 0;
}
