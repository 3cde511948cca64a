/* The contract of link.h, as the same cases on every link. The rig checks each event as it comes,
 * and that no descriptor outlives a case. */
#ifndef TESTS_LINK_CONFORMANCE_H
#define TESTS_LINK_CONFORMANCE_H

#include "link/rig.h"

/* Returns how many cases failed. */
int run_conformance(const link_row *row);

#endif
