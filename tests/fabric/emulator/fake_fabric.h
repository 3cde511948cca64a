/*
 * A test double of libibverbs, under its name, whose devices are joined in memory. Its Thunderbolt
 * ports keep to Apple's technote TN3205 and to what MLX's users have reported; its InfiniBand and
 * RoCE ports hang on one switch. A call that breaks their rules is recorded as a breach.
 *
 * A program that cannot call these names its devices in FAKE_FABRIC, as "NAME:KIND:STATE:HAS_IPV4"
 * with spaces between them and numbers for the last three. Any thread may call anything.
 */
#ifndef TESTS_FABRIC_FAKE_FABRIC_H
#define TESTS_FABRIC_FAKE_FABRIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum fake_kind {
    FAKE_THUNDERBOLT,
    FAKE_ROCE,
    FAKE_INFINIBAND
} fake_kind;

/* All zero is a sound device. */
typedef struct fake_traits {
    int state; /* 0 for active; else an ibv_port_state */
    bool no_address;
    int mtu;                /* 0 for the largest; else an ibv_mtu */
    bool one_frame;         /* as before macOS 26.3 */
    bool local_access_only; /* it refuses to register with the remote flags */
    unsigned depth;         /* if not 0, the most that it grants */
    size_t pin_limit;       /* if not 0, the longest region that it registers */
    bool peer_memory;       /* it refuses dma-bufs */

    /* Of what it sends. */
    bool stalled; /* nothing leaves, and nothing completes */
    unsigned drop_one_in, damage_one_in;
    uint64_t fail_after; /* if not 0, the send that passes this count of bytes fails, once */
    uint64_t pull_after; /* if not 0, its cable is pulled amid the send that passes this count */
    size_t fail_over;    /* if not 0, every longer send fails */
} fake_traits;

typedef struct fake_counts {
    uint64_t wire_bytes, written_bytes; /* all that left it, and the RDMA writes among that */
    uint64_t received_bytes;
    uint64_t dropped, damaged, failed;
    uint64_t unready; /* sends for which no receive was posted */
    uint64_t longest_send;
    uint64_t registrations, dmabufs, pairs_made;
    uint64_t registered, most_registered; /* bytes */
    uint64_t waiting_writes;
    uint64_t objects; /* of any kind, that are yet to be destroyed */
} fake_counts;

/* Forgets all devices and breaches. */
void fake_fabric_reset(void);

void fake_fabric_add(const char *name, fake_kind kind);

/* Joins two Thunderbolt ports, or moves their ends of other cables. */
void fake_fabric_cable(const char *one, const char *other);

/* Both ends of its cable go down. */
void fake_fabric_pull(const char *name);

/* A NULL name stands for every device: all get the traits, and the counts are summed. */
void fake_fabric_set(const char *name, fake_traits traits);
fake_counts fake_fabric_counts(const char *name);

/* The first breach, or NULL. */
const char *fake_fabric_breach(void);

#endif
