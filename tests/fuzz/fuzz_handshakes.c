/*
 * What ranks say to each other before any frame. The input's first byte picks one of the exchanges
 * below, and the rest is a meddler's edits to it.
 */
#include "fuzz/handshakes/handshakes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool (*const exchanges[])(void) = {draw_a_key,
                                              receive_a_key,
                                              compare_keys,
                                              hear_that_all_are_ready,
                                              hear_that_one_is_not,
                                              gather_cards,
                                              host_a_meeting,
                                              attend_a_meeting,
                                              attend_a_failed_meeting,
                                              talk_in_shared_memory,
                                              talk_over_quic,
                                              talk_over_a_custom_link};
    size_t kind = meddler_start(data, size);
    if (kind >= CV_COUNT_OF(exchanges))
        return 0;
    fake_machine_reset(0);
    bool went_well = exchanges[kind]();
    REQUIRE(went_well || has_meddled());
    return 0;
}
