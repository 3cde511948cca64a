#include "fuzz/meddling/fake_machine.h"

#include <stdatomic.h>
#include <sys/random.h>

#include "fuzz/fuzz.h"
#include "os/random.h"

static _Atomic cv_time now; /* RDMA's workers read it too */
static rng generator;

void fake_machine_reset(uint64_t seed)
{
    now = CV_SECOND;
    generator = (rng){.seed = seed};
}

uint64_t process_nonce(void)
{
    static uint64_t nonce;
    REQUIRE(nonce || getentropy(&nonce, sizeof nonce) == 0);
    return nonce;
}

cv_time cv_clock_now(void)
{
    return atomic_fetch_add(&now, CV_MICROSECOND);
}

void cv_clock_sleep(cv_time duration)
{
    now += duration;
}

covey_status cv_random(void *bytes, size_t length, cv_error *error)
{
    (void)error;
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rng_next(&generator);
    return COVEY_OK;
}
