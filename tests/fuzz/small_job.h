/* A job of real ranks on one thread, in virtual time, that sends every kind of frame in few. */
#ifndef TESTS_FUZZ_SMALL_JOB_H
#define TESTS_FUZZ_SMALL_JOB_H

#include "fuzz/fake_wire.h"

/* It forms, works, loses a rank, recovers, admits a joiner and leaves. Returns whether all went as
 * on an honest wire. */
bool small_job_live(fake_wire *wire, bool assigned);

#endif
