/* What each end of a pipe tells the other of its rails, by a note or in a booking. */
#include <stdlib.h>

#include "link/rdma/state.h"

bool cv_rdma_build_rails(cv_rdma_pipe *pipe, cv_port *const *ports, int count)
{
    pipe->rails = calloc((size_t)count, sizeof *pipe->rails);
    pipe->waiting = calloc(CV_RDMA_REORDER, sizeof(cv_slot *));
    if (!pipe->rails || !pipe->waiting)
        return false;
    pipe->rail_count = count;
    for (int i = 0; i < count; i++) {
        pipe->rails[i].pipe = pipe;
        pipe->rails[i].port = ports[i];
        cv_rail_build(&pipe->rails[i]);
    }
    return true;
}

void cv_rdma_put_identity(const cv_rdma_link *link, cv_writer *writer)
{
    cv_put_u64(writer, link->id);
    /* Without a device file it is only for messages, and may have been assigned since. */
    int logged = link->config.log->rank;
    cv_put_u32(writer, (uint32_t)(link->thunderbolt || logged < 0 ? link->rank : logged));
}

void cv_rdma_get_identity(cv_rdma_pipe *pipe, cv_reader *reader)
{
    pipe->peer_id = cv_get_u64(reader);
    pipe->peer_rank = (int)(cv_get_u32(reader) & INT32_MAX);
}

void cv_rdma_put_endpoints(const cv_rdma_pipe *pipe, cv_writer *writer)
{
    cv_rdma_put_identity(pipe->link, writer);
    cv_put_u8(writer, (uint8_t)pipe->rail_count);
    CV_EACH_RAIL (rail, pipe)
        cv_rail_describe(rail, writer);
}

int cv_rdma_get_endpoints(cv_rdma_pipe *pipe, cv_reader *reader, cv_endpoint far[CV_MAX_CABLES])
{
    cv_rdma_get_identity(pipe, reader);
    int count = cv_get_u8(reader);
    if (count > CV_MAX_CABLES)
        return 0;
    for (int i = 0; i < count; i++)
        cv_endpoint_read(reader, &far[i]);
    return reader->failed ? 0 : count;
}

void cv_rdma_connect_rails(cv_rdma_pipe *pipe, const cv_endpoint *far, int count)
{
    while (pipe->rail_count > count)
        cv_rail_free(&pipe->rails[--pipe->rail_count]);
    for (int i = 0; i < pipe->rail_count; i++)
        cv_rail_connect(&pipe->rails[i], &far[i]);
}
