#include "gpu/doubles/fake_gpu.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "base/list.h"
#include "base/time.h"
#include "device/cuda/arithmetic.h"

/* No address is given out twice, so a stale one is always caught. */
#define ADDRESS_SPACE ((size_t)16 << 30)
#define ALIGNMENT 256

#define COVEY_DELAY (10 * CV_MICROSECOND)
#define PROGRAM_DELAY (300 * CV_MICROSECOND)

typedef struct allocation {
    cv_list node;
    int gpu;
    uint8_t *start, *backing;
    size_t bytes;
} allocation;

typedef struct work {
    struct work *next;
    cv_time due;
    bool (*run)(const struct work *item);
    const atomic_bool *stalls; /* or NULL */
    void *to;
    const void *from;
    size_t bytes;
    covey_dtype dtype;
    covey_op op;
    size_t count;
    int ranks;
    bool (*is_done)(void *context);
} work;

struct fake_stream {
    int gpu;
    bool coveys, held;
    work *first, *last;
    cv_time free_at;
    uint64_t queued, done, events;
};

struct fake_event {
    fake_stream *stream;
    uint64_t after;
    bool hesitates;
};

fake_world fake;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cv_list allocations = {&allocations, &allocations};
static uint8_t *space;
static size_t space_used;
static fake_stream programs[2][FAKE_GPUS];

void fake_misuse(const char *what)
{
    fprintf(stderr, "the fake GPU was misused: %s\n", what);
    abort();
}

void fake_lock(void)
{
    pthread_mutex_lock(&lock);
}

void fake_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void *fake_make(size_t bytes)
{
    void *made = calloc(1, bytes);
    if (!made)
        abort();
    return made;
}

static cv_time now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (cv_time)time.tv_sec * CV_SECOND + (cv_time)time.tv_nsec;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static allocation *find(const void *data)
{
    CV_LIST_EACH (node, &allocations) {
        allocation *each = CV_CONTAINER(node, allocation, node);
        if ((uintptr_t)data - (uintptr_t)each->start < each->bytes)
            return each;
    }
    return NULL;
}

uint8_t *fake_backing(const void *data, size_t bytes)
{
    const allocation *within = find(data);
    if (!within)
        return (uintptr_t)data - (uintptr_t)space < ADDRESS_SPACE ? NULL : (uint8_t *)data;
    size_t offset = (size_t)((const uint8_t *)data - within->start);
    return bytes <= within->bytes - offset ? within->backing + offset : NULL;
}

static uint8_t *map(size_t bytes, int protection)
{
    void *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        abort();
    return start;
}

void *fake_allocate(int gpu, size_t bytes)
{
    if (gpu >= 0 && fake.largest_allocation && bytes > (size_t)fake.largest_allocation)
        return NULL;
    allocation *made = fake_make(sizeof *made);
    bool mapped = gpu < 0 || fake.in_reach;
    *made = (allocation){.gpu = gpu, .bytes = bytes};
    made->start = made->backing = mapped ? map(bytes, PROT_READ | PROT_WRITE) : fake_make(bytes);
    fake.objects++;
    fake.pinned_bytes += gpu < 0 ? (long)bytes : 0;
    fake_lock();
    space = space ? space : map(ADDRESS_SPACE, PROT_NONE);
    if (!mapped) {
        made->start = space + space_used;
        space_used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    cv_list_append(&allocations, &made->node);
    fake_unlock();
    return made->start;
}

void fake_release(void *data)
{
    fake_lock();
    allocation *gone = find(data);
    if (!gone || gone->start != data)
        fake_misuse("memory was released that was not allocated");
    cv_list_remove(&gone->node);
    fake_unlock();
    fake.pinned_bytes -= gone->gpu < 0 ? (long)gone->bytes : 0;
    if (gone->backing == gone->start)
        munmap(gone->backing, gone->bytes);
    else
        free(gone->backing);
    free(gone);
    fake.objects--;
}

int fake_owner(const void *data)
{
    fake_lock();
    const allocation *within = find(data);
    int owner = within ? within->gpu : FAKE_PAGEABLE;
    fake_unlock();
    return owner;
}

/* ---- Streams --------------------------------------------------------------------------------- */

fake_stream *fake_stream_create(int gpu)
{
    fake_stream *stream = fake_make(sizeof *stream);
    *stream = (fake_stream){.gpu = gpu, .coveys = true};
    fake.objects++;
    return stream;
}

static fake_stream *programs_stream(int which, int gpu)
{
    fake_stream *stream = &programs[which][gpu];
    fake_lock();
    if (stream->gpu != gpu) /* only the first time, since others read it without the lock */
        stream->gpu = gpu;
    fake_unlock();
    return stream;
}

fake_stream *fake_default_stream(int gpu)
{
    return programs_stream(0, gpu);
}

fake_stream *fake_side_stream(int gpu)
{
    return programs_stream(1, gpu);
}

int fake_stream_gpu(const fake_stream *stream)
{
    return stream->gpu;
}

void fake_stream_hold(fake_stream *stream, bool held)
{
    fake_lock();
    stream->held = held;
    fake_unlock();
}

/* A broken device drops its work. */
static bool has_done(fake_stream *stream, uint64_t count)
{
    fake_lock();
    bool broken = fake.broken[stream->gpu];
    while (stream->first && stream->done < count && !stream->held) {
        work *next = stream->first;
        if (!broken && (next->due > now() || !next->run(next)))
            break;
        stream->first = next->next;
        free(next);
        stream->done++;
        fake.unfinished -= stream->coveys;
    }
    bool done = stream->done >= cv_min(count, stream->queued);
    fake_unlock();
    return done;
}

bool fake_stream_is_idle(fake_stream *stream)
{
    return has_done(stream, UINT64_MAX);
}

void fake_stream_destroy(fake_stream *stream)
{
    if (stream->done < stream->queued)
        fake_misuse("a stream was destroyed with work that nobody had waited for");
    free(stream);
    fake.objects--;
}

static void enqueue(fake_stream *stream, work item, cv_time duration)
{
    work *kept = fake_make(sizeof *kept);
    *kept = item;
    fake_lock();
    stream->free_at = cv_max(stream->free_at, now()) + duration;
    kept->due = stream->free_at + (stream->coveys ? COVEY_DELAY : PROGRAM_DELAY);
    *(stream->first ? &stream->last->next : &stream->first) = kept;
    stream->last = kept;
    stream->queued++;
    fake.unfinished += stream->coveys;
    fake_unlock();
}

/* ---- Work ------------------------------------------------------------------------------------ */

static uint8_t *reach(const void *data, size_t bytes)
{
    uint8_t *backing = fake_backing(data, bytes);
    if (!backing)
        fake_misuse("work ran on memory that had been released, or beyond its end");
    return backing;
}

static bool run_copy(const work *item)
{
    if (item->stalls && *item->stalls)
        return false;
    memcpy(reach(item->to, item->bytes), reach(item->from, item->bytes), item->bytes);
    return true;
}

bool fake_copy(fake_stream *stream, void *to, const void *from, size_t bytes)
{
    int target = fake_owner(to), source = fake_owner(from);
    fake_lock();
    bool valid = fake_backing(to, bytes) && fake_backing(from, bytes);
    fake_unlock();
    if (!valid || (target != stream->gpu && source != stream->gpu))
        return false;
    work item = {.run = run_copy, .to = to, .from = from, .bytes = bytes};
    if (stream->coveys) {
        fake.pageable_copies += target == FAKE_PAGEABLE || source == FAKE_PAGEABLE;
        fake.fetched[stream->gpu] += target < 0 ? (long)bytes : 0;
        fake.stored[stream->gpu] += source < 0 ? (long)bytes : 0;
        item.stalls = source < 0 ? &fake.stores_stall[stream->gpu] : NULL;
    }
    long rate = stream->coveys && target != source ? fake.bytes_per_second : 0;
    enqueue(stream, item, rate ? bytes * CV_SECOND / (size_t)rate : 0);
    return true;
}

static bool run_kernel(const work *item)
{
    void *total = reach(item->to, item->bytes);
    const void *operand = reach(item->from, item->bytes);
    for (size_t i = 0; i < item->count; i++) {
        if (item->ranks)
            cv_element_divide(item->dtype, total, i, item->ranks);
        else
            cv_element_reduce(item->dtype, item->op, total, operand, i);
    }
    return true;
}

static void launch(fake_stream *stream, work item)
{
    static const size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8};
    if (fake_owner(item.to) != stream->gpu || fake_owner(item.from) != stream->gpu ||
        ((uintptr_t)item.to | (uintptr_t)item.from) % sizes[item.dtype] != 0)
        fake_misuse("a kernel was given memory that is misaligned, or not its device's");
    item.run = run_kernel;
    item.bytes = item.count * sizes[item.dtype];
    enqueue(stream, item, 0);
}

void fake_reduce(fake_stream *stream, covey_dtype dtype, covey_op op, void *total,
                 const void *operand, size_t count)
{
    launch(stream, (work){.dtype = dtype, .op = op, .to = total, .from = operand, .count = count});
}

void fake_divide(fake_stream *stream, covey_dtype dtype, void *data, size_t count, int ranks)
{
    launch(stream,
           (work){.dtype = dtype, .to = data, .from = data, .count = count, .ranks = ranks});
}

static bool run_await(const work *item)
{
    return item->is_done(item->to);
}

void fake_await(fake_stream *stream, bool (*is_done)(void *context), void *context)
{
    enqueue(stream, (work){.run = run_await, .is_done = is_done, .to = context}, 0);
}

/* ---- Events ---------------------------------------------------------------------------------- */

fake_event *fake_event_create(void)
{
    fake.objects++;
    return fake_make(sizeof(fake_event));
}

void fake_event_record(fake_event *event, fake_stream *stream)
{
    fake_lock();
    bool hesitates = fake.hesitates && stream->coveys && stream->events++ % 2 == 0;
    *event = (fake_event){stream, stream->queued, hesitates};
    fake_unlock();
}

bool fake_event_is_reached(fake_event *event)
{
    bool done = has_done(event->stream, event->after);
    if (!done || !event->hesitates)
        return done;
    event->hesitates = false;
    return false;
}

bool fake_event_is_broken(const fake_event *event)
{
    return fake.broken[event->stream->gpu];
}

void fake_event_destroy(fake_event *event)
{
    free(event);
    fake.objects--;
}
