#include "os/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach/vm_inherit.h>
#endif

#include "os/descriptor.h"
#include "os/platform.h"
#include "os/random.h"

#if CV_PORTABLE

/* It has a name only for a moment. */
static covey_status open_memory(int *fd, cv_error *error)
{
    uint64_t number;
    CV_TRY(cv_random(&number, sizeof number, error));
    char name[32]; /* macOS takes no more */
    snprintf(name, sizeof name, "/covey-%016" PRIx64, number);
    cv_fork_hold();
    int opened = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (opened >= 0)
        shm_unlink(name);
    *fd = cv_descriptor_record(opened);
    cv_fork_release();
    return *fd < 0 ? cv_fail_errno(error, errno, "cannot create shared memory") : COVEY_OK;
}

/* There are no seals, but macOS lets such memory be sized only once. */
static bool fix_size(int fd, size_t bytes)
{
    return ftruncate(fd, (off_t)bytes) == 0;
}

static bool has_fixed_size(int fd)
{
    (void)fd;
    return true;
}

#else

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static covey_status open_memory(int *fd, cv_error *error)
{
    cv_fork_hold();
    *fd = cv_descriptor_record(memfd_create("covey", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    cv_fork_release();
    return *fd < 0 ? cv_fail_errno(error, errno, "cannot create shared memory") : COVEY_OK;
}

static bool fix_size(int fd, size_t bytes)
{
    return ftruncate(fd, (off_t)bytes) == 0 && fcntl(fd, F_ADD_SEALS, SEALS) == 0;
}

static bool has_fixed_size(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & SEALS) == SEALS;
}

#endif

/* Where this fails, a child only keeps the pages from being freed. */
static void keep_from_children(void *base, size_t bytes)
{
#ifdef __APPLE__
    minherit(base, bytes, VM_INHERIT_NONE);
#else
    madvise(base, bytes, MADV_DONTFORK);
#endif
}

/* The size that the system reports for memory of `bytes`. */
static size_t reported_size(size_t bytes)
{
#ifdef __APPLE__
    size_t page = cv_page_bytes();
    return (bytes + page - 1) / page * page;
#else
    return bytes;
#endif
}

static covey_status map(int fd, size_t bytes, void **base, cv_error *error)
{
    cv_fork_hold();
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED)
        keep_from_children(mapped, bytes);
    cv_fork_release();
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
    if (!fix_size(fd, bytes))
        return cv_fail_errno(error, errno, "cannot create %zu bytes of shared memory", bytes);
    return map(fd, bytes, base, error);
}

covey_status cv_shared_create(size_t bytes, int *fd, void **base, cv_error *error)
{
    if (exceeds_file_limit(bytes))
        return cv_fail(error, COVEY_ERR_RESOURCE,
                       "%zu bytes of shared memory exceed the limit on file size (ulimit -f)",
                       bytes);
    CV_TRY(open_memory(fd, error));
    covey_status status = seal_and_map(*fd, bytes, base, error);
    if (status != COVEY_OK)
        cv_descriptor_close(*fd);
    return status;
}

covey_status cv_shared_map(int fd, size_t bytes, void **base, cv_error *error)
{
    /* Seals first: until they are known to be on, the size may change. */
    if (!has_fixed_size(fd))
        return cv_fail(error, COVEY_ERR_SYSTEM, "the shared memory is not sealed");

    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return cv_fail_errno(error, errno, "cannot measure shared memory");
    if ((size_t)facts.st_size != reported_size(bytes))
        return cv_fail(error, COVEY_ERR_SYSTEM, "the shared memory has %zu bytes, not %zu",
                       (size_t)facts.st_size, bytes);
    return map(fd, bytes, base, error);
}

void cv_shared_unmap(void *base, size_t bytes)
{
    if (bytes > 0)
        munmap(base, bytes);
}

void cv_shared_bequeath(void *base, size_t bytes)
{
#ifdef __APPLE__
    minherit(base, bytes, VM_INHERIT_SHARE);
#else
    madvise(base, bytes, MADV_DOFORK);
#endif
}

void cv_shared_protect(void *base, size_t bytes)
{
    mprotect(base, bytes, PROT_READ);
}

bool cv_shared_can_discard(void)
{
    return !CV_PORTABLE;
}

void cv_shared_discard(void *base, size_t bytes)
{
#if CV_PORTABLE
    (void)base;
    (void)bytes;
#else
    madvise(base, bytes, MADV_REMOVE);
#endif
}

size_t cv_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}
