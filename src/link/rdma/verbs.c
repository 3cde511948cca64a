#include "link/rdma/verbs.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#define CALL(name, is_needed)                                                                      \
    {                                                                                              \
        "ibv_" #name, offsetof(cv_verbs, name), is_needed                                          \
    }

static const struct {
    const char *symbol;
    size_t offset;
    bool needed;
} calls[] = {
    CALL(get_device_list, true),
    CALL(free_device_list, true),
    CALL(get_device_name, true),
    CALL(open_device, true),
    CALL(close_device, true),
    CALL(query_device, true),
    CALL(query_port, true),
    CALL(query_gid, true),
    CALL(alloc_pd, true),
    CALL(dealloc_pd, true),
    CALL(reg_mr, true),
    CALL(dereg_mr, true),
    CALL(create_cq, true),
    CALL(destroy_cq, true),
    CALL(create_qp, true),
    CALL(modify_qp, true),
    CALL(query_qp, true),
    CALL(destroy_qp, true),
    CALL(create_comp_channel, false),
    CALL(destroy_comp_channel, false),
    CALL(get_cq_event, false),
    CALL(ack_cq_events, false),
    CALL(wc_status_str, false),
    CALL(reg_dmabuf_mr, false),
    {"_ibv_query_gid_ex", offsetof(cv_verbs, query_gid_ex), false},
};

static covey_status load(cv_verbs *verbs, cv_error *error)
{
    /* Its drivers leave pointers to themselves behind, so it must never be unmapped. */
    static const char *const names[] = {"libibverbs.so.1", "librdma.dylib"};
    for (size_t i = 0; i < CV_COUNT_OF(names) && !verbs->library; i++)
        verbs->library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!verbs->library) {
        return cv_fail(error, COVEY_ERR_SYSTEM,
                       "there is no verbs library: on Linux, install libibverbs and its providers "
                       "(rdma-core); a Mac needs macOS 26.2 or later");
    }
    for (size_t i = 0; i < CV_COUNT_OF(calls); i++) {
        void *address = dlsym(verbs->library, calls[i].symbol);
        if (!address && calls[i].needed) {
            return cv_fail(error, COVEY_ERR_SYSTEM,
                           "the verbs library lacks %s: install a newer one", calls[i].symbol);
        }
        memcpy((char *)verbs + calls[i].offset, &address, sizeof address);
    }
    return COVEY_OK;
}

covey_status cv_verbs_open(cv_verbs *verbs, cv_error *error)
{
    *verbs = (cv_verbs){0};
    CV_TRY(load(verbs, error));
    verbs->devices = verbs->get_device_list(&verbs->device_count);
    if (verbs->devices && verbs->device_count > 0)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "there is no RDMA device: on Linux, load the adapter's driver and ib_uverbs, "
                   "and give a container /dev/infiniband; on a Mac, run `rdma_ctl enable` once in "
                   "Recovery");
}

void cv_verbs_close(cv_verbs *verbs)
{
    if (verbs->devices)
        verbs->free_device_list(verbs->devices);
    if (verbs->library)
        dlclose(verbs->library);
    *verbs = (cv_verbs){0};
}
