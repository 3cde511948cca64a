/* The same collectives and messages on real GPUs. With more ranks than those, some share one. */
#include <stdio.h>

#include "gpu/rig.h"

int main(void)
{
    forget_environment();
    const char *lacking = cuda_backend_open(&device);
    if (lacking) {
        printf("skipped: %s\n", lacking);
        return 77;
    }
    if (fake.objects > 0) {
        puts("the driver that was loaded is the test double");
        return 1;
    }
    int failed = run_collectives() + run_messages();
    cuda_backend_close();
    return failed > 0;
}
