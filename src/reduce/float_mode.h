/*
 * The calling thread's floating-point mode. Kernels run in the default one: round to nearest even,
 * subnormals kept, no traps. Writing the control register stalls the pipeline, so it is written
 * only for a caller who has changed it.
 */
#ifndef CV_REDUCE_FLOAT_MODE_H
#define CV_REDUCE_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t cv_float_mode; /* MXCSR */

#define CV_FLOAT_MODE_DEFAULT 0x1f80U
#define CV_MXCSR_STICKY_FLAGS 0x3fU

static inline cv_float_mode cv_float_mode_get(void)
{
    cv_float_mode mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void cv_float_mode_set(cv_float_mode mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

static inline bool cv_float_mode_is_default(cv_float_mode mode)
{
    return (mode & ~CV_MXCSR_STICKY_FLAGS) == CV_FLOAT_MODE_DEFAULT;
}

#elif defined(__aarch64__)

typedef uint64_t cv_float_mode; /* FPCR */

#define CV_FLOAT_MODE_DEFAULT 0U

static inline cv_float_mode cv_float_mode_get(void)
{
    cv_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void cv_float_mode_set(cv_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline bool cv_float_mode_is_default(cv_float_mode mode)
{
    return mode == CV_FLOAT_MODE_DEFAULT;
}

#else

#include <fenv.h>

/* Portable C cannot see flush-to-zero, so no mode that it reads counts as the default. */
typedef struct cv_float_mode {
    bool is_default;
    fenv_t environment;
} cv_float_mode;

#define CV_FLOAT_MODE_DEFAULT ((cv_float_mode){.is_default = true})

static inline cv_float_mode cv_float_mode_get(void)
{
    cv_float_mode mode = {.is_default = false};
    (void)fegetenv(&mode.environment);
    return mode;
}

static inline void cv_float_mode_set(cv_float_mode mode)
{
    (void)fesetenv(mode.is_default ? FE_DFL_ENV : &mode.environment);
}

static inline bool cv_float_mode_is_default(cv_float_mode mode)
{
    return mode.is_default;
}

#endif

/* Returns the caller's mode, for cv_float_mode_leave. */
static inline cv_float_mode cv_float_mode_enter(void)
{
    cv_float_mode callers = cv_float_mode_get();
    if (!cv_float_mode_is_default(callers))
        cv_float_mode_set(CV_FLOAT_MODE_DEFAULT);
    return callers;
}

static inline void cv_float_mode_leave(cv_float_mode callers)
{
    if (!cv_float_mode_is_default(callers))
        cv_float_mode_set(callers);
}

#endif
