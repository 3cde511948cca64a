#include "os/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static covey_status map(int fd, size_t bytes, void **base, cv_error *error)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return cv_fail_errno(error, errno, "cannot map %zu bytes of shared memory", bytes);
    *base = mapped;
    return COVEY_OK;
}

/* The kernel counts this memory as a file, and kills a process that grows one past its limit. */
static bool exceeds_file_limit(size_t bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

static covey_status seal_and_map(int fd, size_t bytes, void **base, cv_error *error)
{
    if (ftruncate(fd, (off_t)bytes) != 0 || fcntl(fd, F_ADD_SEALS, SEALS) != 0)
        return cv_fail_errno(error, errno, "cannot create %zu bytes of shared memory", bytes);
    return map(fd, bytes, base, error);
}

covey_status cv_shared_create(size_t bytes, int *fd, void **base, cv_error *error)
{
    if (exceeds_file_limit(bytes))
        return cv_fail(error, COVEY_ERR_RESOURCE,
                       "%zu bytes of shared memory exceed the limit on file size (ulimit -f)",
                       bytes);
    *fd = memfd_create("covey", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0)
        return cv_fail_errno(error, errno, "cannot create shared memory");

    covey_status status = seal_and_map(*fd, bytes, base, error);
    if (status != COVEY_OK)
        close(*fd);
    return status;
}

covey_status cv_shared_map(int fd, size_t bytes, void **base, cv_error *error)
{
    /* Seals first: until they are known to be on, the size may change. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the shared memory is not sealed");

    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return cv_fail_errno(error, errno, "cannot measure shared memory");
    if ((size_t)facts.st_size != bytes)
        return cv_fail(error, COVEY_ERR_SYSTEM, "the shared memory has %zu bytes, not %zu",
                       (size_t)facts.st_size, bytes);
    return map(fd, bytes, base, error);
}

void cv_shared_unmap(void *base, size_t bytes)
{
    munmap(base, bytes);
}
