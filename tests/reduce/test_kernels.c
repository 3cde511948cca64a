/* Runs every check on every set of kernels that this processor supports. */
#include <stdio.h>

#include "checks.h"
#include "support/test.h"

typedef struct trial {
    const cv_kernels *kernels;
    const check *check;
    char name[64];
} trial;

static void run_trial(void **state)
{
    const trial *self = *state;
    assert_true(self->check->passes(self->kernels));
}

static int count_failures(const cv_kernels *kernels)
{
    trial trials[CV_COUNT_OF(checks)];
    struct CMUnitTest tests[CV_COUNT_OF(checks)];
    for (size_t i = 0; i < CV_COUNT_OF(checks); i++) {
        trial *self = &trials[i];
        *self = (trial){.kernels = kernels, .check = &checks[i]};
        snprintf(self->name, sizeof self->name, "%s: %s", kernels->name, checks[i].name);
        tests[i] = (struct CMUnitTest){self->name, run_trial, .initial_state = self};
    }
    return cmocka_run_group_tests_name(kernels->name, tests, NULL, NULL);
}

int main(void)
{
    int failures = 0;
    for (size_t i = 0; cv_kernels_at(i); i++) {
        if (cv_kernels_at(i)->supported())
            failures += count_failures(cv_kernels_at(i));
    }
    for (size_t i = 0; cv_kernels_at(i); i++) {
        const cv_kernels *kernels = cv_kernels_at(i);
        printf("%s: %s\n", kernels->name,
               kernels->supported() ? "ran" : "NOT RUN, since this processor cannot");
    }
    return failures != 0;
}
