/*
 * A long link, for Linux: `delay MICROSECONDS NAME NAME` makes two tunnel devices, and passes what
 * enters either out of the other that much later. It prints "ready", and runs until it is killed.
 * Packets keep their segmentation offload, so that the line takes little from the ranks' cores.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* UDP segmentation, which older headers lack. */
#define OFFLOAD_UDP 0x60

#define LARGEST_PACKET (65536 + 64)
#define MOST_HELD (1 << 16)

typedef struct packet {
    int64_t due;
    size_t length;
    uint8_t *bytes;
} packet;

/* One direction. What comes while it is full is lost. */
typedef struct line {
    int in, out;
    size_t first, count;
    packet held[MOST_HELD];
} line;

static int64_t microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int open_tunnel(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    unsigned long offloads = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6;
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0 ||
        (ioctl(fd, TUNSETOFFLOAD, offloads | OFFLOAD_UDP) != 0 &&
         ioctl(fd, TUNSETOFFLOAD, offloads) != 0)) {
        perror("cannot make a tunnel device");
        exit(EXIT_FAILURE);
    }
    return fd;
}

static void take_in(line *way, int64_t delay)
{
    static uint8_t buffer[LARGEST_PACKET];
    for (ssize_t length; (length = read(way->in, buffer, sizeof buffer)) > 0;) {
        uint8_t *bytes = way->count < MOST_HELD ? malloc((size_t)length) : NULL;
        if (!bytes)
            continue;
        memcpy(bytes, buffer, (size_t)length);
        way->held[(way->first + way->count++) % MOST_HELD] =
            (packet){microseconds() + delay, (size_t)length, bytes};
    }
}

/* Returns how long it is until the next packet is due, or `longest` if that is less. */
static int64_t let_out(line *way, int64_t longest)
{
    for (; way->count > 0; way->count--, way->first++) {
        packet *next = &way->held[way->first % MOST_HELD];
        int64_t left = next->due - microseconds();
        if (left > 0)
            return left < longest ? left : longest;
        ssize_t lost_if_down = write(way->out, next->bytes, next->length);
        (void)lost_if_down;
        free(next->bytes);
    }
    return longest;
}

int main(int argc, char **argv)
{
    int64_t delay = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (delay <= 0) {
        fprintf(stderr, "usage: %s MICROSECONDS NAME NAME\n", argv[0]);
        return EXIT_FAILURE;
    }
    static line ways[2];
    ways[0].in = ways[1].out = open_tunnel(argv[2]);
    ways[1].in = ways[0].out = open_tunnel(argv[3]);
    puts("ready");
    fflush(stdout);
    for (;;) {
        int64_t rest = let_out(&ways[1], let_out(&ways[0], 999999));
        struct pollfd watched[] = {{.fd = ways[0].in, .events = POLLIN},
                                   {.fd = ways[1].in, .events = POLLIN}};
        ppoll(watched, 2, &(struct timespec){.tv_nsec = rest * 1000}, NULL);
        take_in(&ways[0], delay);
        take_in(&ways[1], delay);
    }
}
