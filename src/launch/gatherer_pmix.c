/*
 * PMIx, as Open MPI's mpirun serves it. Its library is loaded at run time, so the few parts of its
 * standard ABI that are needed are declared here.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "launch/gatherer.h"
#include "os/clock.h"
#include "os/platform.h"

#define LIBRARY CV_SHARED_LIBRARY("pmix", "2")

#define KEY_FORMAT "covey.%u"
#define KEY_CAPACITY 32
#define FENCE_INTERVAL CV_MILLISECOND
#define FENCE_PATIENCE CV_SECOND
#define FENCE_PENDING 1 /* no status: those are 0 or less */

enum {
    PMIX_OPERATION_SUCCEEDED = -157,
    PMIX_ERR_TIMEOUT = -24,
    PMIX_BOOL = 1,
    PMIX_INT = 6,
    PMIX_BYTE_OBJECT = 27,
    PMIX_GLOBAL = 3
};

typedef struct pmix_proc {
    char space[256];
    uint32_t rank;
} pmix_proc;

typedef struct pmix_value {
    uint16_t type;
    union {
        bool flag;
        int integer;
        struct {
            void *data;
            size_t bytes;
        } object;
        void *widest[3];
    };
} pmix_value;

typedef struct pmix_info {
    char key[512];
    uint32_t flags;
    pmix_value value;
} pmix_info;

typedef struct pmix_calls {
    int (*init)(pmix_proc *self, pmix_info *info, size_t count);
    int (*finalize)(const pmix_info *info, size_t count);
    int (*put)(uint8_t scope, const char *key, pmix_value *value);
    int (*commit)(void);
    int (*fence)(const pmix_proc *procs, size_t proc_count, const pmix_info *info, size_t count,
                 void (*done)(int status, void *context), void *context);
    int (*get)(const pmix_proc *owner, const char *key, const pmix_info *info, size_t count,
               pmix_value **value);
    const char *(*describe)(int status);
} pmix_calls;

typedef struct pmix_gatherer {
    cv_gatherer base;
    pmix_calls call;
    pmix_proc self;
    bool must_finalize;
    bool has_returned; /* this process has used PMIx before */
} pmix_gatherer;

/* It is never unloaded: an MPI library may share it. */
static void *load_library(const char *folder)
{
    char path[CV_PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/" LIBRARY, folder ? folder : "");
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (!library && folder)
        library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    return library ? library : dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
}

static bool bind_call(void *library, const char *name, void *call)
{
    void *found = dlsym(library, name);
    memcpy(call, &found, sizeof found);
    return found;
}

static bool bind_calls(void *library, pmix_calls *call)
{
    return bind_call(library, "PMIx_Init", &call->init) &&
           bind_call(library, "PMIx_Finalize", &call->finalize) &&
           bind_call(library, "PMIx_Put", &call->put) &&
           bind_call(library, "PMIx_Commit", &call->commit) &&
           bind_call(library, "PMIx_Fence_nb", &call->fence) &&
           bind_call(library, "PMIx_Get", &call->get) &&
           bind_call(library, "PMIx_Error_string", &call->describe);
}

static covey_status check(const pmix_gatherer *self, const char *call, int status, cv_error *error)
{
    if (status == 0)
        return COVEY_OK;
    return cv_fail(error, COVEY_ERR_SYSTEM,
                   "%s failed with %s; to do without PMIx, set COVEY_SEED to rank 0's host and a "
                   "free port",
                   call, self->call.describe(status));
}

static void release(pmix_value *value)
{
    if (value->type == PMIX_BYTE_OBJECT)
        free(value->object.data);
    free(value);
}

static bool took_part_in(const pmix_gatherer *self, unsigned round)
{
    static const pmix_info at_once = {"pmix.immediate", 0, {.type = PMIX_BOOL, .flag = true}};
    char key[KEY_CAPACITY];
    snprintf(key, sizeof key, KEY_FORMAT, round);
    pmix_value *value;
    if (self->call.get(&self->self, key, &at_once, 1, &value) != 0)
        return false;
    release(value);
    return true;
}

static covey_status pmix_open(cv_gatherer *gatherer, cv_error *error)
{
    pmix_gatherer *self = (pmix_gatherer *)gatherer;
    void *library = load_library(gatherer->place.pmix_folder);
    if (!library || !bind_calls(library, &self->call)) {
        return cv_fail(error, COVEY_ERR_CONFIG,
                       "%s; put its folder in LD_LIBRARY_PATH, or pass mpirun "
                       "-x COVEY_SEED=HOST:PORT with rank 0's host and a free port",
                       dlerror());
    }
    CV_TRY(check(self, "PMIx_Init", self->call.init(&self->self, NULL, 0), error));
    self->must_finalize = true;
    while (took_part_in(self, gatherer->round + 1))
        gatherer->round++;
    self->has_returned = gatherer->round > 0;
    return COVEY_OK;
}

/* Of the library's thread and the waiting one, the later frees `context`. */
static void on_fence(int status, void *context)
{
    if (atomic_exchange((atomic_int *)context, status) != FENCE_PENDING)
        free(context);
}

/* The blocking fence has no deadline that every server keeps. */
static covey_status fence(const pmix_gatherer *self, cv_time deadline, cv_error *error)
{
    static const pmix_info collect = {"pmix.collect", 0, {.type = PMIX_BOOL, .flag = true}};
    atomic_int *outcome = malloc(sizeof *outcome);
    if (!outcome)
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    atomic_init(outcome, FENCE_PENDING);
    int status = self->call.fence(NULL, 0, &collect, 1, on_fence, outcome);
    if (status == 0) {
        while (atomic_load(outcome) == FENCE_PENDING && cv_clock_now() < deadline)
            cv_clock_sleep(FENCE_INTERVAL);
        status = atomic_exchange(outcome, 0);
        if (status == FENCE_PENDING)
            return cv_gatherer_fail_late(&self->base, error);
    }
    free(outcome);
    return check(self, "PMIx_Fence", status == PMIX_OPERATION_SUCCEEDED ? 0 : status, error);
}

static covey_status get(const pmix_gatherer *self, int rank, const char *key, uint8_t *part,
                        size_t bytes, cv_error *error)
{
    static const pmix_info seconds = {"pmix.timeout", 0, {.type = PMIX_INT, .integer = 3}};
    pmix_proc owner = self->self;
    owner.rank = (uint32_t)rank;
    pmix_value *value;
    int status;
    for (;; cv_clock_sleep(FENCE_INTERVAL)) {
        if (cv_clock_now() >= self->base.deadline)
            return cv_gatherer_fail_late(&self->base, error);
        status = self->call.get(&owner, key, &seconds, 1, &value);
        /* Without a fence the part may be yet to come, and servers word that in several ways. */
        if (status == 0 || (status != PMIX_ERR_TIMEOUT && !self->has_returned))
            break;
    }
    CV_TRY(check(self, "PMIx_Get", status, error));
    bool fits = value->type == PMIX_BYTE_OBJECT && value->object.bytes == bytes;
    if (fits)
        memcpy(part, value->object.data, bytes);
    release(value);
    return fits ? COVEY_OK
                : cv_blame(error, COVEY_ERR_SYSTEM, rank, "rank %d's part is malformed", rank);
}

static covey_status pmix_gather(cv_gatherer *gatherer, const uint8_t *mine, uint8_t *all,
                                size_t bytes, cv_error *error)
{
    pmix_gatherer *self = (pmix_gatherer *)gatherer;
    char key[KEY_CAPACITY];
    snprintf(key, sizeof key, KEY_FORMAT, gatherer->round);
    pmix_value value = {.type = PMIX_BYTE_OBJECT, .object = {(void *)mine, bytes}};
    CV_TRY(check(self, "PMIx_Put", self->call.put(PMIX_GLOBAL, key, &value), error));
    CV_TRY(check(self, "PMIx_Commit", self->call.commit(), error));
    /* A server can miscount fences once a client has finalized and come back. Such a client can
     * still ask for each part, though that takes seconds. Never to finalize would be no cure:
     * mpirun ends a job in which a process leaves by _exit or exec without it. */
    cv_time patience = cv_min(FENCE_PATIENCE, gatherer->timeout / 2);
    if (self->has_returned)
        (void)fence(self, cv_clock_now() + patience, &(cv_error){0});
    else
        CV_TRY(fence(self, gatherer->deadline, error));
    for (int rank = 0; rank < gatherer->place.size; rank++)
        CV_TRY(get(self, rank, key, all + (size_t)rank * bytes, bytes, error));
    return COVEY_OK;
}

static void pmix_close(cv_gatherer *gatherer)
{
    pmix_gatherer *self = (pmix_gatherer *)gatherer;
    if (self->must_finalize)
        self->call.finalize(NULL, 0);
}

const cv_gatherer_kind cv_gatherer_by_pmix = {"through PMIx", sizeof(pmix_gatherer), pmix_open,
                                              pmix_gather, pmix_close};
