/*
 * A test double of the PMIx client, whose server never ends a fence for a process that has
 * finalized and come back. Values are files in the folder that TEST_PMIX_STORE names.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))
#define PATH_CAPACITY 1024
#define VALUE_CAPACITY 65536

enum {
    FAILED = -1,
    TIMED_OUT = -24,
    BYTE_OBJECT = 27
};

typedef struct process {
    char space[256];
    uint32_t rank;
} process;

typedef struct value {
    uint16_t type;
    void *data;
    size_t bytes;
} value;

typedef void fence_callback(int status, void *context);

EXPORTED int PMIx_Init(process *self, const void *info, size_t count);
EXPORTED int PMIx_Finalize(const void *info, size_t count);
EXPORTED int PMIx_Put(uint8_t scope, const char *key, const value *given);
EXPORTED int PMIx_Commit(void);
EXPORTED int PMIx_Fence_nb(const process *all, size_t size, const void *info, size_t count,
                           fence_callback *done, void *context);
EXPORTED int PMIx_Get(const process *owner, const char *key, const void *info, size_t count,
                      value **found);
EXPORTED const char *PMIx_Error_string(int status);

static uint32_t own_rank;
static bool has_finalized;
static fence_callback *lost_fence;
static void *lost_context;

static void find(char *path, const char *key, uint32_t rank)
{
    snprintf(path, PATH_CAPACITY, "%s/%s-%u", getenv("TEST_PMIX_STORE"), key, (unsigned)rank);
}

/* Long after its caller has given up. */
static void end_lost_fence(void)
{
    if (lost_fence)
        lost_fence(FAILED, lost_context);
    lost_fence = NULL;
}

int PMIx_Init(process *self, const void *info, size_t count)
{
    (void)info, (void)count;
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    self->rank = own_rank = rank ? (uint32_t)strtoul(rank, NULL, 10) : 0;
    return 0;
}

int PMIx_Finalize(const void *info, size_t count)
{
    (void)info, (void)count;
    end_lost_fence();
    has_finalized = true;
    return 0;
}

int PMIx_Put(uint8_t scope, const char *key, const value *given)
{
    (void)scope;
    char draft[PATH_CAPACITY], path[PATH_CAPACITY];
    find(draft, "draft", own_rank);
    find(path, key, own_rank);
    FILE *file = fopen(draft, "wb");
    if (!file)
        return FAILED;
    bool whole = fwrite(given->data, 1, given->bytes, file) == given->bytes;
    return fclose(file) == 0 && whole && rename(draft, path) == 0 ? 0 : FAILED;
}

int PMIx_Commit(void)
{
    return 0;
}

int PMIx_Fence_nb(const process *all, size_t size, const void *info, size_t count,
                  fence_callback *done, void *context)
{
    (void)all, (void)size, (void)info, (void)count;
    end_lost_fence();
    if (has_finalized) {
        lost_fence = done;
        lost_context = context;
    } else {
        done(0, context);
    }
    return 0;
}

int PMIx_Get(const process *owner, const char *key, const void *info, size_t count, value **found)
{
    (void)info, (void)count;
    char path[PATH_CAPACITY];
    find(path, key, owner->rank);
    FILE *file = fopen(path, "rb");
    if (!file)
        return has_finalized ? FAILED : TIMED_OUT;
    void *data = malloc(VALUE_CAPACITY);
    if (!data || !(*found = malloc(sizeof **found)))
        abort();
    **found = (value){BYTE_OBJECT, data, fread(data, 1, VALUE_CAPACITY, file)};
    fclose(file);
    return 0;
}

const char *PMIx_Error_string(int status)
{
    return status == TIMED_OUT ? "a timeout" : "a failure";
}
