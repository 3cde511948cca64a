/* The job and its communicators. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi_subset.h"

#define VERSION_CAPACITY 256

/* Also the head of the list of those split from it, which MPI_Finalize closes. */
mpi_comm ompi_mpi_comm_world;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

/* Not exit: MLX's destructors would wait for the very thread that this may be. */
void mpi_die(const char *call, const char *cause)
{
    fprintf(stderr, "covey: %s: %s\n", call, cause);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

int mpi_check(const char *call, covey_status status)
{
    if (status != COVEY_OK)
        mpi_die(call, covey_last_error());
    return MPI_SUCCESS;
}

covey_comm *mpi_open_comm(const char *call, const mpi_comm *comm)
{
    if (!comm || !comm->comm)
        mpi_die(call, "the communicator is null, or the job has not begun or has ended");
    return comm->comm;
}

void *mpi_allocate(const char *call, size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        mpi_die(call, "out of memory");
    return memory;
}

/* MLX takes only a library whose text names Open MPI. */
int MPI_Get_library_version(char *text, int *length)
{
    *length = snprintf(text, VERSION_CAPACITY, "Covey %s, Open MPI ABI subset", covey_version());
    return MPI_SUCCESS;
}

/* MLX calls it again for each name under which the back end is asked for. */
int MPI_Init(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    if (ompi_mpi_comm_world.comm)
        return MPI_SUCCESS;
    return mpi_check(__func__, covey_init(NULL, &ompi_mpi_comm_world.comm));
}

/* Only the last close delivers what is still on its way. MLX may free its groups after this. */
int MPI_Finalize(void)
{
    pthread_mutex_lock(&list_lock);
    for (mpi_comm *each = &ompi_mpi_comm_world; each; each = each->next) {
        mpi_check(__func__, covey_close(each->comm));
        each->comm = NULL;
    }
    pthread_mutex_unlock(&list_lock);
    return MPI_SUCCESS;
}

int MPI_Comm_rank(const mpi_comm *comm, int *rank)
{
    *rank = covey_rank(mpi_open_comm(__func__, comm));
    return MPI_SUCCESS;
}

int MPI_Comm_size(const mpi_comm *comm, int *size)
{
    *size = covey_size(mpi_open_comm(__func__, comm));
    return MPI_SUCCESS;
}

int MPI_Comm_split(const mpi_comm *comm, int color, int key, mpi_comm **child)
{
    if (color < 0 && color != MPI_UNDEFINED)
        mpi_die(__func__, "the colour is negative");
    covey_comm *parent = mpi_open_comm(__func__, comm), *made;
    mpi_check(__func__, covey_split(parent, color < 0 ? COVEY_NO_COLOR : color, key, &made));
    *child = NULL;
    if (!made)
        return MPI_SUCCESS;

    *child = mpi_allocate(__func__, sizeof **child);
    pthread_mutex_lock(&list_lock);
    **child = (mpi_comm){made, ompi_mpi_comm_world.next};
    ompi_mpi_comm_world.next = *child;
    pthread_mutex_unlock(&list_lock);
    return MPI_SUCCESS;
}

int MPI_Comm_free(mpi_comm **comm)
{
    pthread_mutex_lock(&list_lock);
    mpi_comm **link = &ompi_mpi_comm_world.next;
    while (*link && *link != *comm)
        link = &(*link)->next;
    if (!*link)
        mpi_die(__func__, "the communicator is not one from MPI_Comm_split");
    *link = (*comm)->next;
    pthread_mutex_unlock(&list_lock);

    mpi_check(__func__, covey_close((*comm)->comm));
    free(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}
