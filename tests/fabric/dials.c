/* Looks into a job's engines, to tell when its connections have settled. */
#include "api/comm.h"
#include "link/rdma/state.h"

#include "fabric/site.h"

static bool is_dialling(cv_engine *engine)
{
    cv_link *link = engine->links[CV_LINK_RDMA];
    if (!cv_list_empty(&engine->dials) || !link)
        return !cv_list_empty(&engine->dials);
    CV_LIST_EACH (each, &CV_CONTAINER(link, cv_rdma_link, base)->pipes) {
        if (cv_rdma_pipe_at(each)->phase != CV_PHASE_OPEN)
            return true;
    }
    return false;
}

void await_dials(const job *team)
{
    cv_time deadline = cv_clock_now() + PATIENCE;
    for (bool dialling = true; dialling; cv_thread_yield()) {
        assert_true(cv_clock_now() < deadline);
        dialling = false;
        for (int rank = 0; rank < team->size; rank++)
            cv_driver_enter(&team->ranks[rank]->runtime->driver);
        for (int rank = 0; rank < team->size; rank++) {
            dialling |= is_dialling(&team->ranks[rank]->runtime->job.engine);
            cv_driver_leave(&team->ranks[rank]->runtime->driver);
        }
    }
}
