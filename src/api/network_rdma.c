#include "api/network_rdma.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/cables.h"
#include "link/rdma/cabling.h"

#define RDMA CV_LINK_BIT(CV_LINK_RDMA)
#define SOCKETS (CV_LINK_BIT(CV_LINK_TCP) | CV_LINK_BIT(CV_LINK_QUIC))

#define ON_A_MESH "allreduce:pairwise,reduce_scatter:pairwise,allgather:pairwise,broadcast:pairwise"

bool cv_network_names_rdma(const cv_settings *settings)
{
    return settings->rdma_file[0] || settings->rdma_devices[0];
}

bool cv_network_rules_out_rdma(const cv_settings *settings)
{
    return cv_settings_has(settings, CV_SETTING_LINKS) && !(settings->links & RDMA);
}

covey_status cv_network_plan_rdma(cv_settings *settings, cv_error *error)
{
    if (!cv_settings_has(settings, CV_SETTING_LINKS) &&
        (!settings->encrypt || cv_network_names_rdma(settings)))
        settings->links |= RDMA;
    if (!(settings->links & RDMA) || !settings->rdma_file[0] || settings->size == 1)
        return COVEY_OK;
    cv_cabling cabling;
    CV_TRY(cv_cabling_read(settings, &cabling, error));
    free(cabling.row);
    /* As settings these are compared between the ranks, so none can take another course alone. */
    if (cabling.ring && !cv_settings_has(settings, CV_SETTING_TOPOLOGY))
        settings->topology = (cv_topology){.shape = CV_SHAPE_CIRCLE, .degree = 2};
    bool joins_all = cabling.size == 3 || (cabling.size > 3 && !cabling.ring);
    if (joins_all && !cv_settings_has(settings, CV_SETTING_ALGORITHM))
        snprintf(settings->algorithm, sizeof settings->algorithm, ON_A_MESH);
    return COVEY_OK;
}

covey_status cv_network_open_rdma(const cv_link_config *config, const cv_settings *settings,
                                  cv_link *const carriers[CV_CARRIERS], cv_link **link,
                                  cv_error *error)
{
    covey_status status = cv_rdma_create(config, settings, carriers, link, error);
    if (status == COVEY_OK || status == COVEY_ERR_CONFIG)
        return status;
    if (!(settings->links & SOCKETS)) {
        return cv_fail(error, COVEY_ERR_CONFIG, "`links` allows only RDMA between hosts, but %s",
                       error->text);
    }
    bool asked_for = cv_settings_has(settings, CV_SETTING_LINKS) || cv_network_names_rdma(settings);
    cv_log_write(config->log, asked_for ? COVEY_LOG_WARN : COVEY_LOG_INFO, "doing without RDMA: %s",
                 error->text);
    return COVEY_OK;
}

void cv_network_name_cables(const cv_settings *settings, cv_error *error)
{
    if (cv_network_rules_out_rdma(settings))
        return;
    cv_cables cables;
    cv_cabling cabling;
    cv_error ignored;
    if (settings->rdma_file[0] && cv_cabling_read(settings, &cabling, &ignored) == COVEY_OK) {
        cv_cabling_name(&cabling, error->rank, cables.to_peer, sizeof cables.to_peer);
        cv_cabling_name(&cabling, -1, cables.all, sizeof cables.all);
        free(cabling.row);
    } else {
        snprintf(cables.all, sizeof cables.all, "%.127s", settings->rdma_devices);
        memcpy(cables.to_peer, cables.all, sizeof cables.to_peer);
    }
    cv_cables_name(&cables, settings->rank, error);
}
