/*
 * The checks on one set of kernels. They do without cmocka so that tests/neon can cross-compile
 * them. Each returns false after it has described the first difference on stderr.
 */
#ifndef TESTS_REDUCE_CHECKS_H
#define TESTS_REDUCE_CHECKS_H

#include "reduce/kernels.h"

/* Against what is known without running any kernel. */
bool check_known_results(const cv_kernels *kernels);
bool check_known_quotients(const cv_kernels *kernels);
bool check_halves_round_to_nearest(const cv_kernels *kernels);

/* Against the scalar set. */
bool check_edge_pairs(const cv_kernels *kernels);
bool check_every_half(const cv_kernels *kernels);
bool check_layouts(const cv_kernels *kernels);
bool check_page_ends(const cv_kernels *kernels);
bool check_float_modes(const cv_kernels *kernels);

bool check_copies(const cv_kernels *kernels);

typedef struct check {
    const char *name;
    bool (*passes)(const cv_kernels *kernels);
} check;

static const check checks[] = {
    {"known results", check_known_results},
    {"known quotients", check_known_quotients},
    {"halves round to nearest", check_halves_round_to_nearest},
    {"edge pairs", check_edge_pairs},
    {"every half", check_every_half},
    {"layouts", check_layouts},
    {"page ends", check_page_ends},
    {"float modes", check_float_modes},
    {"copies", check_copies},
};

#endif
