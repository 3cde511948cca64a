/*
 * The part of Open MPI's binary interface that MLX loads, on top of Covey. A handle is the address
 * of an object, and its layout is this library's own.
 *
 * MLX ignores what these calls return. So, like MPI's default error handler and unlike the rest of
 * Covey, a call that fails prints the cause and ends the process.
 */
#ifndef COMPAT_MPI_SUBSET_H
#define COMPAT_MPI_SUBSET_H

#include <stdbool.h>

#include <covey.h>

#define MPI_SUCCESS 0
#define MPI_ANY_TAG (-1)
#define MPI_UNDEFINED (-32766)
#define MPI_IN_PLACE ((void *)1)

typedef struct mpi_comm {
    covey_comm *comm; /* NULL before MPI_Init and after MPI_Finalize */
    struct mpi_comm *next;
} mpi_comm;

typedef struct mpi_type {
    covey_dtype dtype;
    size_t width; /* values of `dtype` in one element */
} mpi_type;

typedef struct mpi_op {
    covey_op builtin;
    struct mpi_reducer *reducers; /* of a user's operation, else NULL */
} mpi_op;

typedef struct mpi_status {
    int source, tag, error, cancelled;
    size_t bytes;
} mpi_status;

typedef void mpi_user_fn(void *in, void *inout, int *count, const mpi_type **type);

COVEY_API int MPI_Get_library_version(char *text, int *length);
COVEY_API int MPI_Init(int *argc, char ***argv);
COVEY_API int MPI_Finalize(void);
COVEY_API int MPI_Comm_rank(const mpi_comm *comm, int *rank);
COVEY_API int MPI_Comm_size(const mpi_comm *comm, int *size);
COVEY_API int MPI_Comm_split(const mpi_comm *comm, int color, int key, mpi_comm **child);
COVEY_API int MPI_Comm_free(mpi_comm **comm);

COVEY_API int MPI_Type_contiguous(int count, const mpi_type *old, mpi_type **type);
COVEY_API int MPI_Type_commit(mpi_type **type);
COVEY_API int MPI_Op_create(mpi_user_fn *function, int commutes, mpi_op **op);

COVEY_API int MPI_Allreduce(const void *send, void *recv, int count, const mpi_type *type,
                            const mpi_op *op, const mpi_comm *comm);
COVEY_API int MPI_Allgather(const void *send, int send_count, const mpi_type *send_type, void *recv,
                            int recv_count, const mpi_type *recv_type, const mpi_comm *comm);
COVEY_API int MPI_Send(const void *data, int count, const mpi_type *type, int peer, int tag,
                       const mpi_comm *comm);
COVEY_API int MPI_Recv(void *data, int count, const mpi_type *type, int peer, int tag,
                       const mpi_comm *comm, mpi_status *status);

extern COVEY_API mpi_comm ompi_mpi_comm_world;

/* ---- Within the library; `call` names the MPI function for the error ------------------------- */

_Noreturn void mpi_die(const char *call, const char *cause);

/* MPI_SUCCESS, if it returns. */
int mpi_check(const char *call, covey_status status);

covey_comm *mpi_open_comm(const char *call, const mpi_comm *comm);
void *mpi_allocate(const char *call, size_t bytes);
size_t mpi_bytes(const char *call, int count, const mpi_type *type);

/* A user's operation as one of Covey's, on COVEY_U8 and with counts in elements of `type`. */
covey_op mpi_user_op(const char *call, const mpi_op *op, const mpi_type *type);

#endif
