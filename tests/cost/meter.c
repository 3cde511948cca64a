#include "cost/meter.h"

#include <stdlib.h>

#include "support/test.h"

#if defined(__x86_64__) && defined(__linux__) && !CV_ASAN && !CV_TSAN

#include <malloc.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    TRAP_FLAG = 0x100,
    MOST_STEPS = 1000000
};

/* The linker's names for the two ends of the program's own code. */
extern const char program_start[] __asm__("__executable_start"), program_end[] __asm__("etext");

static cost *volatile tally;
static const char *volatile previous;
static volatile long steps;
static volatile sig_atomic_t stepping;

static bool is_own(const char *code)
{
    return (uintptr_t)code >= (uintptr_t)program_start && (uintptr_t)code < (uintptr_t)program_end;
}

static bool is_allocator(uintptr_t code)
{
    return code == (uintptr_t)malloc || code == (uintptr_t)calloc || code == (uintptr_t)realloc ||
           code == (uintptr_t)posix_memalign || code == (uintptr_t)aligned_alloc ||
           code == (uintptr_t)memalign;
}

static void count(const char *next)
{
    /* An instruction with a `rep` prefix traps once for each repeat. */
    if (next == previous)
        return;
    tally->instructions += is_own(next);
    tally->library_calls += is_own(previous) && !is_own(next);
    tally->allocations += is_allocator((uintptr_t)next);
    tally->system_calls += next[0] == 0x0f && next[1] == 0x05;
    previous = next;
}

static void on_trap(int number, siginfo_t *info, void *interrupted)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)interrupted)->uc_mcontext.gregs;
    if (!stepping) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    if (++steps == MOST_STEPS) {
        static const char text[] = "the metered call does not end: it may be waiting for a peer\n";
        _exit(write(STDERR_FILENO, text, sizeof text - 1) < 0 ? 2 : 1);
    }
    const char *next;
    memcpy((void *)&next, &registers[REG_RIP], sizeof next);
    count(next);
}

void meter_run(void (*work)(void *), void *context, cost *total)
{
    struct sigaction trap = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, before;
    assert_int_equal(sigaction(SIGTRAP, &trap, &before), 0);
    tally = total;
    previous = program_start;
    steps = 0;
    stepping = true;
    /* A function that makes calls has nothing below its stack pointer for the push to spoil. */
    __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "cc", "memory");
    work(context);
    stepping = false;
    assert_int_equal(sigaction(SIGTRAP, &before, NULL), 0);
    tally = NULL;
}

static void do_nothing(void *context)
{
    (void)context;
}

bool meter_works(void)
{
    cost seen = {0};
    meter_run(do_nothing, NULL, &seen);
    return seen.instructions > 0;
}

#else

void meter_run(void (*work)(void *), void *context, cost *total)
{
    (void)work, (void)context, (void)total;
    fail_msg("there is no meter here");
}

bool meter_works(void)
{
    return false;
}

#endif
