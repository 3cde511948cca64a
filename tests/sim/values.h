/* Inputs that differ by item, rank and position, and results worked out without Covey's kernels. */
#ifndef TESTS_SIM_VALUES_H
#define TESTS_SIM_VALUES_H

#include "sim/program.h"

/* What a buffer holds until it is written. */
#define SIM_UNTOUCHED 0xa5

void sim_fill_input(const sim_call *call, uint8_t *data);
void sim_fill_message(const sim_item *item, uint8_t *data, size_t bytes);

/* The first wrong element of a result, or its count. A sum that rounds need only be close. */
size_t sim_find_wrong(const sim_call *call, const uint8_t *result);

uint64_t sim_digest(const uint8_t *data, size_t bytes);

#endif
