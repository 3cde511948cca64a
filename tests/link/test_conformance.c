/* Usage: link.conformance [LINK [CASE_PATTERN]]. RDMA is in the suites `fabric` and `rdma`. */
#include <sys/socket.h>

#include "link/conformance.h"

static const link_row links[] = {
    {.name = "shm", .create = cv_shm_create},
    {.name = "tcp", .create = cv_tcp_create, .socket_type = SOCK_STREAM},
#if CV_HAVE_QUIC
    {.name = "quic", .create = cv_quic_create, .socket_type = SOCK_DGRAM},
#endif
};

int main(int argc, char **argv)
{
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    int failures = 0, ran = 0;
    for (const link_row *row = links; row < links + CV_COUNT_OF(links); row++) {
        if (argc > 1 && strcmp(argv[1], row->name) != 0)
            continue;
        failures += run_conformance(row);
        ran++;
    }
    return ran == 0 || failures != 0;
}
