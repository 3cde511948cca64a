/* A set gives the bits of the scalar one, wherever the buffers lie and whatever the float mode. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checks.h"
#include "values.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define SHORT_MAX 70
#define ROOM (HALF_VALUES * sizeof(uint16_t))
#define GUARD 64
#define GUARD_BYTE 0xa5

/* A reduction; or if `ranks` is not 0, a division of `a`. */
typedef struct job {
    const cv_kernels *kernels;
    covey_dtype dtype;
    covey_op op;
    int ranks;
} job;

static char left[ROOM], right[ROOM], expected[ROOM], actual[ROOM];

static void run(job work, void *out, const void *a, const void *b, size_t count)
{
    if (!work.ranks) {
        cv_reduce(work.kernels, work.dtype, work.op, out, a, b, count);
        return;
    }
    memmove(out, a, count * cv_dtype_size(work.dtype));
    cv_divide(work.kernels, work.dtype, out, count, work.ranks);
}

/* Puts the scalar set's answer for `left` and `right` in `expected`. */
static void expect(job work, size_t count)
{
    work.kernels = &cv_kernels_scalar;
    run(work, expected, left, right, count);
}

static bool is_expected(job work, const void *out, size_t count)
{
    covey_dtype dtype = work.dtype;
    if (memcmp(out, expected, count * cv_dtype_size(dtype)) == 0)
        return true;
    size_t i = 0;
    while (element_at(dtype, out, i) == element_at(dtype, expected, i))
        i++;
    return failed(
        work.kernels,
        "%s %s, element %zu of %zu: %#" PRIx64 " and %#" PRIx64 " give %#" PRIx64 ", not %#" PRIx64,
        cv_dtype_name(dtype), work.ranks ? "division" : cv_op_name(work.op), i, count,
        element_at(dtype, left, i), work.ranks ? (uint64_t)work.ranks : element_at(dtype, right, i),
        element_at(dtype, out, i), element_at(dtype, expected, i));
}

static bool agrees_both_ways(job work, size_t count)
{
    expect(work, count);
    run(work, actual, left, right, count);
    if (!is_expected(work, actual, count))
        return false;
    if (work.ranks)
        return true;
    run(work, actual, right, left, count);
    return is_expected(work, actual, count) || failed(work.kernels, "with the operands swapped");
}

static bool every_job(const cv_kernels *kernels, bool (*passes)(job work))
{
    static const int ranks[] = {3, 65535};
    for (covey_dtype dtype = 0; dtype < CV_DTYPES; dtype++) {
        for (covey_op op = 0; op < CV_OPS; op++) {
            if (cv_op_applies(dtype, op) && !passes((job){kernels, dtype, op, 0}))
                return false;
        }
        for (size_t i = 0; i < CV_COUNT_OF(ranks) && cv_op_applies(dtype, COVEY_AVG); i++) {
            if (!passes((job){kernels, dtype, COVEY_AVG, ranks[i]}))
                return false;
        }
    }
    return true;
}

/* ---- Values ---------------------------------------------------------------------------------- */

static size_t fill_edge_pairs(covey_dtype dtype)
{
    const size_t count = EDGE_VALUES * EDGE_VALUES;
    for (size_t i = 0; i < count; i++) {
        set_element(dtype, left, i, edge_value(dtype, i / EDGE_VALUES));
        set_element(dtype, right, i, edge_value(dtype, i % EDGE_VALUES));
    }
    return count;
}

static bool agrees_on_edge_pairs(job work)
{
    return agrees_both_ways(work, fill_edge_pairs(work.dtype));
}

bool check_edge_pairs(const cv_kernels *kernels)
{
    return every_job(kernels, agrees_on_edge_pairs);
}

static bool agrees_on_every_half(job work)
{
    if (work.dtype != COVEY_F16 && work.dtype != COVEY_BF16)
        return true;
    uint64_t seed = work.op;
    for (size_t i = 0; i < HALF_VALUES; i++)
        set_element(work.dtype, left, i, i);
    fill(work.dtype, right, HALF_VALUES, &seed);
    if (!agrees_both_ways(work, HALF_VALUES))
        return false;
    /* Partners of a like magnitude, so that sums round and cancel in every binade. */
    for (size_t i = 0; i < HALF_VALUES; i++)
        set_element(work.dtype, right, i, i ^ (draw(&seed) & 0x8fff));
    return agrees_both_ways(work, HALF_VALUES);
}

bool check_every_half(const cv_kernels *kernels)
{
    return every_job(kernels, agrees_on_every_half);
}

/* ---- Lengths and addresses ------------------------------------------------------------------- */

/* Room for a buffer at any offset into a cache line, with guard bytes on both sides. */
typedef struct slot {
    _Alignas(64) char bytes[GUARD + 64 + ROOM + GUARD];
} slot;

static slot slots[3];

static char *place(slot *room, size_t offset, const void *content, size_t bytes)
{
    char *start = room->bytes + GUARD + offset % 64;
    memset(start - GUARD, GUARD_BYTE, GUARD + bytes + GUARD);
    return content ? memcpy(start, content, bytes) : start;
}

static bool guards_hold(const char *start, size_t bytes)
{
    char guard[GUARD];
    memset(guard, GUARD_BYTE, GUARD);
    return memcmp(start - GUARD, guard, GUARD) == 0 && memcmp(start + bytes, guard, GUARD) == 0;
}

static bool agrees_with_a_copy(job work, size_t count, uint64_t *seed)
{
    size_t bytes = count * cv_dtype_size(work.dtype);
    for (int in_place = 0; in_place < 2 && !work.ranks; in_place++) {
        char *total = place(&slots[0], draw(seed), left, bytes);
        char *operand = place(&slots[1], draw(seed), right, bytes);
        char *copy = in_place ? operand : place(&slots[2], draw(seed), NULL, bytes);
        if (cv_reduce_and_copy(work.kernels, work.dtype, work.op, total, operand, copy, count) &&
            !(is_expected(work, total, count) && is_expected(work, copy, count) &&
              guards_hold(total, bytes) && guards_hold(copy, bytes)))
            return failed(work.kernels, "with a copy, of %zu elements", count);
    }
    return true;
}

static bool agrees_at_length(job work, size_t count, uint64_t *seed)
{
    static const char *const targets[] = {"into a", "into b", "into a third buffer"};
    size_t bytes = count * cv_dtype_size(work.dtype);
    fill(work.dtype, left, count, seed);
    fill(work.dtype, right, count, seed);
    expect(work, count);
    for (size_t target = 0; target < CV_COUNT_OF(targets); target++) {
        char *a = place(&slots[0], draw(seed), left, bytes);
        char *b = place(&slots[1], draw(seed), right, bytes);
        char *out = target == 0 ? a : target == 1 ? b : place(&slots[2], draw(seed), NULL, bytes);
        run(work, out, a, b, count);
        if (!is_expected(work, out, count))
            return failed(work.kernels, "%s", targets[target]);
        if (!guards_hold(out, bytes) || (out != a && memcmp(a, left, bytes) != 0) ||
            (out != b && memcmp(b, right, bytes) != 0))
            return failed(work.kernels, "%s %s of %zu elements %s wrote outside its result",
                          cv_dtype_name(work.dtype), cv_op_name(work.op), count, targets[target]);
    }
    return agrees_with_a_copy(work, count, seed);
}

static bool agrees_at_every_length(job work)
{
    uint64_t seed = (uint64_t)(work.dtype * CV_OPS + work.op) << 32;
    for (size_t count = 0; count <= SHORT_MAX; count++) {
        if (!agrees_at_length(work, count, &seed))
            return false;
    }
    return agrees_at_length(work, 1024, &seed) && agrees_at_length(work, 2111, &seed);
}

bool check_layouts(const cv_kernels *kernels)
{
    return every_job(kernels, agrees_at_every_length);
}

/* Guard bytes cannot show a read past a buffer's end, but a page that faults can. */
static bool agrees_at_page_ends(job work)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return failed(work.kernels, "cannot map three pages");
    bool ok = mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0 ||
              failed(work.kernels, "cannot open a page");
    uint64_t seed = 1;
    fill(work.dtype, left, SHORT_MAX, &seed);
    memcpy(right, left, SHORT_MAX * cv_dtype_size(work.dtype));
    expect(work, SHORT_MAX);
    for (size_t count = 0; ok && count <= SHORT_MAX; count++) {
        size_t bytes = count * cv_dtype_size(work.dtype);
        char *ends[] = {pages + page, pages + 2 * page - bytes};
        for (size_t i = 0; ok && i < CV_COUNT_OF(ends); i++) {
            memcpy(ends[i], left, bytes);
            run(work, ends[i], ends[i], ends[i], count);
            ok = is_expected(work, ends[i], count);
        }
    }
    munmap(pages, 3 * page);
    return ok;
}

bool check_page_ends(const cv_kernels *kernels)
{
    return every_job(kernels, agrees_at_page_ends);
}

static bool copies(const cv_kernels *kernels, size_t offset, size_t bytes, uint64_t *seed)
{
    const char *in = left + draw(seed) % 64;
    char *out = place(&slots[0], offset, NULL, bytes);
    (draw(seed) % 2 ? cv_copy_streaming : cv_copy_long)(kernels, out, in, bytes);
    return (memcmp(out, in, bytes) == 0 && guards_hold(out, bytes)) ||
           failed(kernels, "a copy of %zu bytes to offset %zu is wrong", bytes, offset);
}

bool check_copies(const cv_kernels *kernels)
{
    uint64_t seed = 1;
    fill(COVEY_U64, left, ROOM / 8, &seed);
    for (size_t offset = 0; offset < 64; offset++) {
        for (size_t bytes = 0; bytes <= 200; bytes++) {
            if (!copies(kernels, offset, bytes, &seed))
                return false;
        }
        if (!copies(kernels, offset, 100003, &seed))
            return false;
    }
    return true;
}

/* ---- The caller's floating-point mode -------------------------------------------------------- */

#if defined(__x86_64__)

/* MXCSR: as at start-up, FTZ, DAZ, the three other roundings, every trap, and all at once. */
static const uint64_t modes[] = {0x1f80, 0x9f80, 0x1fc0, 0x3f80, 0x5f80, 0x7f80, 0x0000, 0xe040};

static uint64_t get_mode(void)
{
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
}

static void set_mode(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)

/* FPCR: as at start-up, FZ, the three other roundings, AHP, every trap, and all at once. */
static const uint64_t modes[] = {0, 1 << 24, 1 << 22, 2 << 22, 3 << 22, 1 << 26, 0x9f00, 0x7c89f00};

static uint64_t get_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else

#include <fenv.h>

static const uint64_t modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

static uint64_t get_mode(void)
{
    return (uint64_t)fegetround();
}

static void set_mode(uint64_t mode)
{
    fesetround((int)mode);
}

#endif

static bool agrees_in_every_mode(job work)
{
    size_t count = fill_edge_pairs(work.dtype);
    expect(work, count);
    for (size_t i = 0; i < CV_COUNT_OF(modes); i++) {
        set_mode(modes[i]);
        uint64_t before = get_mode(); /* A processor need not have every bit. */
        run(work, actual, left, right, count);
        uint64_t after = get_mode();
        set_mode(modes[0]);
        if (after != before)
            return failed(work.kernels, "mode %#" PRIx64 " became %#" PRIx64, before, after);
        if (!is_expected(work, actual, count))
            return failed(work.kernels, "in mode %#" PRIx64, before);
    }
    return true;
}

bool check_float_modes(const cv_kernels *kernels)
{
    return every_job(kernels, agrees_in_every_mode);
}
