/*
 * A test double of the allocator, put in at link time. It counts the blocks that are out, and fails
 * the library's requests when told to. The simulator's own, which suite.cmake renames, never fail.
 */
#ifndef TESTS_SIM_FAKE_MEMORY_H
#define TESTS_SIM_FAKE_MEMORY_H

typedef struct fake_heap {
    long blocks;

    /* NULL, or the running rank's count: the request that takes it to 0 fails. */
    unsigned *fuse;
    unsigned long failures;
} fake_heap;

extern fake_heap sim_heap;

#endif
