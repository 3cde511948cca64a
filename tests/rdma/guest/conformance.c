/* The links' contract, on whatever RDMA the environment's settings name. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link/conformance.h"

static covey_status ride(const cv_link_config *config, cv_link *carrier, int number, cv_link **link,
                         cv_error *error)
{
    static cv_settings settings;
    cv_log log = {.rank = -1};
    char rank[16];
    snprintf(rank, sizeof rank, "%d", number);
    cv_settings_init(&settings);
    CV_TRY(cv_settings_set(&settings, "rank", rank, error));
    CV_TRY(cv_settings_load(&settings, environ, &log, error));
    return cv_rdma_create(config, &settings, (cv_link *[CV_CARRIERS]){carrier}, link, error);
}

int main(void)
{
    static const link_row row = {"rdma", cv_tcp_create, SOCK_STREAM, ride, .slow = true};
    return run_conformance(&row) != 0;
}
