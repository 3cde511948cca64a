/* The collectives other than allreduce and barrier, on sums of COVEY_U32 and never in place. */
#ifndef TESTS_SIM_BLOCKS_H
#define TESTS_SIM_BLOCKS_H

#include "sim/program.h"

static inline bool sim_has_blocks(const sim_call *call)
{
    return call->signature.kind >= CV_BROADCAST && call->signature.kind <= CV_SCATTER;
}

size_t sim_blocks_send_bytes(const sim_call *call);
size_t sim_blocks_recv_bytes(const sim_call *call);

/* The data depends on the signature, so that what comes from another call is seen to be wrong. */
void sim_blocks_fill(const sim_call *call, uint8_t *send, uint8_t *recv);
bool sim_blocks_are_right(const sim_call *call, const uint8_t *recv);

#endif
