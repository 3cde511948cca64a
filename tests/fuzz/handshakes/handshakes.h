/* The parts of the handshakes target. Each returns whether all went as between honest ends. */
#ifndef TESTS_FUZZ_HANDSHAKES_H
#define TESTS_FUZZ_HANDSHAKES_H

#include "fuzz/meddling/fake_machine.h"
#include "fuzz/meddling/meddler.h"

/* key_agreement.c */
bool draw_a_key(void);
bool receive_a_key(void);
bool compare_keys(void);

/* side_channel.c */
bool hear_that_all_are_ready(void);
bool hear_that_one_is_not(void);
bool gather_cards(void);

/* host_meeting.c */
bool host_a_meeting(void);
bool attend_a_meeting(void);
bool attend_a_failed_meeting(void);

/* Each in a file of its own. */
bool talk_in_shared_memory(void);
bool talk_over_quic(void);
bool talk_over_a_custom_link(void);

#endif
