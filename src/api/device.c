/* The public calls that attach a device and name a stream. */
#include "api/device.h"

#include "device/cuda/adapter.h"

static _Thread_local void *current_stream;

void *covey_set_stream(void *stream)
{
    void *last = current_stream;
    current_stream = stream;
    return last;
}

/* Makes `error`, which may be the thread's own, that of covey_CALL. */
static covey_status report(const char *call, const cv_error *error)
{
    covey_status status = error->status;
    return cv_fail(cv_last_error(), status, "covey_%s: %s", call, error->text);
}

/* ---- Attaching ------------------------------------------------------------------------------- */

static covey_status refuse_second(const cv_device *attached, cv_error *error)
{
    return cv_fail(error, COVEY_ERR_ARGUMENT, "this rank has attached %s, and may have only one",
                   attached->name);
}

/* `*attached` is the rank's device if it has one, whether or not that is this one. */
static covey_status attach(covey_comm *comm, const covey_device *adapter, cv_device **attached,
                           cv_error *error)
{
    cv_runtime *runtime = comm->runtime;
    cv_device *device;
    if ((*attached = cv_comm_device(comm)))
        return refuse_second(*attached, error);
    CV_TRY(cv_device_create(adapter, runtime->options.settings.timeout, &device, error));
    if (!atomic_compare_exchange_strong(&runtime->device, attached, device)) {
        device->adapter.destroy = NULL;
        cv_device_destroy(device);
        return refuse_second(*attached, error);
    }
    atomic_store(&runtime->minds_devices, true);
    return COVEY_OK;
}

covey_status covey_attach_device(covey_comm *comm, const covey_device *device)
{
    if (!comm || !device)
        return cv_bad_argument("covey_attach_device: %s is NULL", comm ? "device" : "comm");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_device *attached;
    cv_error error;
    if (attach(comm, device, &attached, &error) != COVEY_OK)
        return report("attach_device", &error);
    return COVEY_OK;
}

static covey_status attach_cuda(covey_comm *comm, int ordinal, cv_error *error)
{
    const covey_options *options = &comm->runtime->options;
    cv_device *attached = cv_comm_device(comm);
    if (attached)
        return cv_cuda_is(&attached->adapter, ordinal) ? COVEY_OK : refuse_second(attached, error);

    covey_device adapter;
    CV_TRY(cv_cuda_open(ordinal, options->settings.nccl, &options->log, &adapter, error));
    covey_status status = attach(comm, &adapter, &attached, error);
    if (status != COVEY_OK)
        adapter.destroy(adapter.context);
    /* Another thread may have been quicker. */
    return attached && cv_cuda_is(&attached->adapter, ordinal) ? COVEY_OK : status;
}

covey_status covey_attach_cuda(covey_comm *comm, int ordinal)
{
    if (!comm)
        return cv_bad_argument("covey_attach_cuda: comm is NULL");
    CV_TRY(cv_runtime_refuse_inherited(comm->runtime));
    cv_error error;
    return attach_cuda(comm, ordinal, &error) == COVEY_OK ? COVEY_OK
                                                          : report("attach_cuda", &error);
}

/* ---- For other calls ------------------------------------------------------------------------- */

static covey_status locate(const cv_device *device, const cv_buffer *buffer, bool *on_device,
                           cv_error *error)
{
    for (size_t offset = 0; offset < buffer->bytes;) {
        covey_piece run = cv_buffer_run(buffer, offset);
        bool found;
        CV_TRY(cv_device_locate(device, run.data, run.bytes, &found, error));
        if (offset > 0 && found != *on_device)
            return cv_fail(error, COVEY_ERR_ARGUMENT, "some are on %s, and some on the host",
                           device->name);
        *on_device = found;
        offset += run.bytes;
    }
    return COVEY_OK;
}

covey_status cv_call_locate(const cv_device *device, const char *call, const char *name,
                            const cv_buffer *buffer, bool *on_device)
{
    cv_error error;
    *on_device = false;
    if (!device || locate(device, buffer, on_device, &error) == COVEY_OK)
        return COVEY_OK;
    cv_error_set(&error, error.status, error.rank, "%s: %s", name, error.text);
    return report(call, &error);
}

covey_status cv_call_mark_stream(const cv_device *device, const char *call, cv_mark *mark)
{
    cv_error error;
    if (!device || cv_mark_stream(device, current_stream, mark, &error) == COVEY_OK)
        return COVEY_OK;
    return report(call, &error);
}

covey_status cv_call_require_host(const cv_runtime *runtime, const char *call, const char *name,
                                  const void *data, size_t bytes)
{
    const cv_device *device = cv_runtime_is_inherited(runtime) ? NULL : runtime->device;
    cv_buffer buffer = cv_buffer_plain(data, bytes);
    bool on_device;
    CV_TRY(cv_call_locate(device, call + strlen("covey_"), name, &buffer, &on_device));
    if (device && on_device)
        return cv_bad_argument("%s: %s is on %s, but must be on the host", call, name,
                               device->name);
    return COVEY_OK;
}
