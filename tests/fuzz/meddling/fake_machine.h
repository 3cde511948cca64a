/* Test doubles of os/clock.c and os/random.c, so that no run waits and a finding comes again. */
#ifndef TESTS_FUZZ_FAKE_MACHINE_H
#define TESTS_FUZZ_FAKE_MACHINE_H

#include "os/clock.h"

/* Sets the clock back, and restarts the random bytes. Time passes by cv_clock_sleep, and a little
 * with each reading. */
void fake_machine_reset(uint64_t seed);

/* Truly random, and fixed for the process: for the names of sockets, which no other may share. */
uint64_t process_nonce(void);

#endif
