#include "fabric/pair.h"

#include <sys/socket.h>

pair make_pair(void)
{
    static const link_row row = {"rdma", cv_tcp_create, SOCK_STREAM, .ride = site_ride};
    void *state = (void *)&row;
    rig_setup(&state);
    return (pair){.rig = state};
}

pair connect_pair(void)
{
    pair ends = make_pair();
    ends.out = rig_connect(ends.rig, ends.rig->a, ends.rig->b, CV_LANE_BULK, &ends.in);
    return ends;
}

void send_more(const pair *ends, size_t bytes)
{
    ends->out->goal = ends->out->sent.length + bytes;
    rig_exchange(ends->rig, ends->out, ends->in);
}

const char *dial_in_vain(const pair *ends)
{
    cv_address address = node_address(ends->rig->b, CV_FAMILY_IPV4);
    end *dialler = node_dial(ends->rig->a, &address, CV_LANE_BULK);
    RUN_UNTIL(ends->rig, dialler->closed || dialler->opened);
    assert_false(dialler->opened);
    return dialler->detail;
}

void disconnect(pair *ends)
{
    rig_teardown((void **)&ends->rig);
    site_check(NULL);
}
