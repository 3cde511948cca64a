/* The links' contract, for RDMA on the fake fabric. Usage: fabric.conformance [ROW [CASE_PATTERN]]
 */
#include <stdio.h>
#include <sys/socket.h>

#include "fabric/site.h"
#include "link/conformance.h"

#if CV_HAVE_QUIC
#define OTHER_CARRIER cv_quic_create, SOCK_DGRAM
#else
#define OTHER_CARRIER cv_tcp_create, SOCK_STREAM
#endif

/* A Thunderbolt port has ten queue pairs, and a bulk pipe takes two. */
static const struct {
    link_row row;
    site plan;
    fake_traits traits;
} rows[] = {
    {{"roce", OTHER_CARRIER, .ride = site_ride}, {ROCE, MOST_NODES, 2, ""}, {0}},
    {{"thunderbolt", cv_tcp_create, SOCK_STREAM, site_ride, .most_pipes = 6},
     {MESH, MOST_NODES, 3, ""},
     {.drop_one_in = 200, .damage_one_in = 200}},
};

int main(int argc, char **argv)
{
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    int failures = 0, ran = 0;
    for (size_t i = 0; i < LENGTH(rows); i++) {
        if (argc > 1 && strcmp(argv[1], rows[i].row.name) != 0)
            continue;
        site_build(rows[i].plan);
        fake_fabric_set(NULL, rows[i].traits);
        failures += run_conformance(&rows[i].row);
        site_check(NULL);
        ran++;
    }
    return ran == 0 || failures != 0;
}
