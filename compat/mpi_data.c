/* The calls that move data. MPI's any-source and null ranks have the values of Covey's. */
#include "mpi_subset.h"

int MPI_Allreduce(const void *send, void *recv, int count, const mpi_type *type, const mpi_op *op,
                  const mpi_comm *comm)
{
    covey_comm *group = mpi_open_comm(__func__, comm);
    size_t bytes = mpi_bytes(__func__, count, type);
    if (!op)
        mpi_die(__func__, "the operation is null");
    if (send == MPI_IN_PLACE)
        send = recv;
    if (op->reducers) {
        return mpi_check(__func__, covey_allreduce(group, send, recv, (size_t)count, COVEY_U8,
                                                   mpi_user_op(__func__, op, type), NULL));
    }
    size_t values = bytes / covey_dtype_size(type->dtype);
    return mpi_check(__func__,
                     covey_allreduce(group, send, recv, values, type->dtype, op->builtin, NULL));
}

int MPI_Allgather(const void *send, int send_count, const mpi_type *send_type, void *recv,
                  int recv_count, const mpi_type *recv_type, const mpi_comm *comm)
{
    covey_comm *group = mpi_open_comm(__func__, comm);
    size_t bytes = mpi_bytes(__func__, recv_count, recv_type);
    if (send == MPI_IN_PLACE)
        send = recv;
    else if (mpi_bytes(__func__, send_count, send_type) != bytes)
        mpi_die(__func__, "a rank's block is sent and received with different lengths");
    size_t values = bytes / covey_dtype_size(recv_type->dtype);
    return mpi_check(__func__, covey_allgather(group, send, recv, values, recv_type->dtype, NULL));
}

int MPI_Send(const void *data, int count, const mpi_type *type, int peer, int tag,
             const mpi_comm *comm)
{
    if (tag < 0)
        mpi_die(__func__, "the tag is negative");
    return mpi_check(__func__,
                     covey_send(mpi_open_comm(__func__, comm), data,
                                mpi_bytes(__func__, count, type), peer, (uint64_t)tag, NULL));
}

int MPI_Recv(void *data, int count, const mpi_type *type, int peer, int tag, const mpi_comm *comm,
             mpi_status *status)
{
    if (tag < MPI_ANY_TAG)
        mpi_die(__func__, "the tag is negative");
    covey_envelope got;
    mpi_check(__func__,
              covey_recv(mpi_open_comm(__func__, comm), data, mpi_bytes(__func__, count, type),
                         peer, tag == MPI_ANY_TAG ? COVEY_ANY_TAG : (uint64_t)tag, &got, NULL));
    if (status)
        *status = (mpi_status){.source = got.peer, .tag = (int)got.tag, .bytes = got.bytes};
    return MPI_SUCCESS;
}
