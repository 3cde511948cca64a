/* Runs the checks of tests/reduce without cmocka. test_qemu.py builds it and reads its output. */
#include <stdio.h>

#include "../reduce/checks.h"

int main(void)
{
    int failures = 0;
    printf("best: %s\n", cv_kernels_name(cv_kernels_best()));
    for (size_t set = 0; cv_kernels_at(set); set++) {
        const cv_kernels *kernels = cv_kernels_at(set);
        for (size_t i = 0; i < CV_COUNT_OF(checks) && kernels->supported(); i++) {
            bool passed = checks[i].passes(kernels);
            printf("%s: %s: %s\n", kernels->name, checks[i].name, passed ? "passed" : "FAILED");
            failures += !passed;
        }
    }
    return failures != 0;
}
