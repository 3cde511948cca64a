/*
 * Changes the messages that honest ends send each other, as the input says. So nearly every input
 * is nearly right, and one byte alone is a valid seed.
 *
 * The input's first byte is the target's own. Each edit after it is: a channel (8 bits), how many
 * messages of that channel pass first (8), what to do (8), a place (16), a length (8), and that
 * many bytes.
 */
#ifndef TESTS_FUZZ_MEDDLER_H
#define TESTS_FUZZ_MEDDLER_H

#include "fuzz/fuzz.h"

/* They are counted apart, so that many of the second do not drown the few of the first. */
typedef enum channel {
    SET_UP,
    TRAFFIC,
    CHANNELS
} channel;

typedef struct parcel {
    uint8_t *bytes; /* for free(); just `length` long, so that the sanitizer sees a read past it */
    size_t length;
    unsigned copies; /* 0: it is lost */

    /* Not 0: the medium does a mischief of its own, such as a split or a bounce. */
    unsigned mischief;
} parcel;

/* Returns the first byte. */
uint8_t meddler_start(const uint8_t *data, size_t size);

parcel meddle(channel way, const void *bytes, size_t length);

/* For a medium of fixed length, where what is cut off or lost reads as zeros. */
void meddle_in_place(channel way, void *bytes, size_t length);

/* Since the start. */
bool has_meddled(void);
unsigned messages_passed(void);

#endif
