/* covey bench: its command line. The work is in bench/. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/sweep.h"
#include "cli.h"
#include "commands.h"
#include "os.h"
#include "run/launch.h"

#define MAX_NAMES 64

static const char about[] =
    "Times an operation over a sweep of sizes, and checks every element of its results.\n"
    "With -n it starts its own ranks; otherwise it is one rank of the job in its environment.\n"
    "\n"
    "Operations:\n"
    "  allreduce (the default), broadcast, reduce, scan, exscan, barrier\n"
    "  allgather, reduce_scatter, alltoall, gather, scatter\n"
    "      A size is that of all the ranks' blocks together\n"
    "  allgatherv, reduce_scatterv, alltoallv, gatherv, scatterv\n"
    "      The same, with blocks in the ratio 1 : 2 : ... : N\n"
    "  sendrecv  Each rank sends to the next, in a ring\n"
    "  send      A stream of messages from rank 0 to rank 1";

/* The flags as they were typed; NULL where they were not. */
typedef struct bench_flags {
    const char *ranks, *least, *most, *factor, *sizes, *type, *op, *root;
    const char *warmup, *iterations, *json;
} bench_flags;

static void add_size(sweep_plan *plan, size_t bytes)
{
    if (plan->size_count == SWEEP_MAX_SIZES)
        cli_usage_error("more than %d sizes", SWEEP_MAX_SIZES);
    plan->sizes[plan->size_count++] = bytes;
}

static void plan_listed_sizes(sweep_plan *plan, const bench_flags *given)
{
    if (given->least || given->most || given->factor)
        cli_usage_error("--sizes cannot be combined with -b, -e or -f");
    const char *next = given->sizes;
    do {
        char size[64];
        size_t length = strcspn(next, ",");
        snprintf(size, sizeof size, "%.*s", (int)length, next);
        add_size(plan, cli_size("sizes", size));
        next += length;
    } while (*next++ == ',');
}

static void plan_size_range(sweep_plan *plan, const bench_flags *given)
{
    size_t least = given->least ? cli_size("minbytes", given->least) : 8;
    size_t most = given->most ? cli_size("maxbytes", given->most) : (size_t)64 << 20;
    size_t factor =
        given->factor ? (size_t)cli_integer("stepfactor", given->factor, 2, 1 << 30) : 2;
    if (least > most && given->least && given->most)
        cli_usage_error("--minbytes %s is above --maxbytes %s", given->least, given->most);
    if (least > most)
        least = most = given->least ? least : most;

    add_size(plan, least);
    for (size_t bytes = least; bytes < most && bytes <= most / factor;) {
        bytes = bytes ? bytes * factor : 1;
        add_size(plan, bytes);
    }
}

static const char *own_type_name(const char *name)
{
    static const char *const nccl_names[][2] = {
        {"int8", "i8"},   {"uint8", "u8"},   {"int32", "i32"}, {"uint32", "u32"},
        {"int64", "i64"}, {"uint64", "u64"}, {"half", "f16"},  {"bfloat16", "bf16"},
        {"float", "f32"}, {"double", "f64"},
    };
    for (size_t i = 0; i < CLI_COUNT_OF(nccl_names); i++)
        if (strcmp(name, nccl_names[i][0]) == 0)
            return nccl_names[i][1];
    return name;
}

/* Values from `first` up to but not including `end`. */
typedef struct choice {
    size_t first, end;
} choice;

/* `names` ends with NULL, which gives way to "all". */
static choice choose_or_all(const char *kind, const char *word, const char **names)
{
    size_t count = 0;
    while (names[count])
        count++;
    names[count] = "all";
    size_t chosen = cli_choose(kind, word, names, count + 1);
    return chosen == count ? (choice){0, count} : (choice){chosen, chosen + 1};
}

static void plan_kinds(sweep_plan *plan, const bench_flags *given)
{
    const char *types[MAX_NAMES + 1] = {0}, *ops[MAX_NAMES + 1] = {0};
    for (int i = 0; i < MAX_NAMES; i++) {
        types[i] = covey_dtype_name((covey_dtype)i);
        ops[i] = covey_op_name((covey_op)i);
    }
    choice type = choose_or_all("type", given->type ? own_type_name(given->type) : "f32", types);
    choice op = choose_or_all("reduction", given->op ? given->op : "sum", ops);

    for (size_t t = type.first; t < type.end; t++)
        for (size_t o = op.first; o < op.end && plan->kind_count < SWEEP_MAX_KINDS; o++)
            if (pattern_exists((covey_dtype)t, (covey_op)o))
                plan->kinds[plan->kind_count++] = (sweep_kind){(covey_dtype)t, (covey_op)o};
    if (plan->kind_count == 0)
        cli_usage_error("%s cannot be reduced with %s", types[type.first], ops[op.first]);
}

static void make_plan(sweep_plan *plan, const char *name, const bench_flags *given)
{
    const bench_operation *operation = bench_operation_find(name);
    *plan = (sweep_plan){.operation = operation, .warmup = 2, .json = given->json != NULL};
    if (given->op && !operation->reduces)
        cli_usage_error("%s reduces nothing, so it takes no --op", name);
    if (given->root && !bench_has_root(operation))
        cli_usage_error("%s has no root, so it takes no --root", name);
    if (!bench_moves_data(operation) &&
        (given->least || given->most || given->factor || given->sizes || given->type))
        cli_usage_error("%s moves no data, so it takes no size or type", name);

    if (!bench_moves_data(operation))
        add_size(plan, 0);
    else if (given->sizes)
        plan_listed_sizes(plan, given);
    else
        plan_size_range(plan, given);
    plan_kinds(plan, given);
    if (given->root && strcmp(given->root, "all") == 0)
        plan->root = SWEEP_EVERY_ROOT;
    else if (given->root)
        plan->root = (int)cli_integer("root", given->root, 0, INT32_MAX);
    if (given->warmup)
        plan->warmup = cli_integer("warmup", given->warmup, 0, INT32_MAX);
    if (given->iterations)
        plan->iterations = cli_integer("iters", given->iterations, 1, INT32_MAX);
}

/* Starts ranks of this same program, with those of `flags` that were given. */
static int launch_ranks(int size, const char *operation, const cli_flag *flags)
{
    char path[PATH_MAX];
    if (os_own_path(path, sizeof path) != 0)
        return cli_fail("cannot find this program's own path: %s", strerror(errno));
    char spellings[MAX_NAMES][32];
    char *argv[2 * MAX_NAMES] = {path, "bench", (char *)operation};
    for (size_t i = 0, words = 3; flags[i].name; i++) {
        if (!*flags[i].value)
            continue;
        snprintf(spellings[i], sizeof spellings[i], "--%s", flags[i].name);
        argv[words++] = spellings[i];
        if (flags[i].placeholder)
            argv[words++] = (char *)*flags[i].value;
    }
    launch_plan job = launch_defaults(size, argv);
    return launch(&job);
}

int cmd_bench(int argc, char **argv)
{
    bench_flags given = {0};
    const cli_flag flags[] = {
        {'n', "ranks", "N", "Start N ranks on this machine", &given.ranks},
        {'b', "minbytes", "SIZE", "The first size (8)", &given.least},
        {'e', "maxbytes", "SIZE", "The greatest size (64M)", &given.most},
        {'f', "stepfactor", "N", "From one size to the next (2)", &given.factor},
        {0, "sizes", "LIST", "These sizes alone, such as 8,1K,4M", &given.sizes},
        {'d', "datatype", "TYPE", "A type such as i32, bf16 or f64, or all (f32)", &given.type},
        {'o', "op", "OP", "sum, prod, min, max, avg, band, bor, bxor or all (sum)", &given.op},
        {'r', "root", "RANK", "The root, or all (0)", &given.root},
        {'w', "warmup", "N", "Calls before the timed ones (2)", &given.warmup},
        {0, "iters", "N", "Timed calls (as many as take 30 ms)", &given.iterations},
        {0, "json", NULL, "Print JSON in place of the table", &given.json},
        {0},
    };
    const cli_syntax syntax = {.command = "bench",
                               .usage = "[OPERATION] [FLAG...]",
                               .about = about,
                               .flags = flags,
                               .max_operands = 1};
    const char *name = cli_parse(&syntax, argc, argv) ? argv[0] : "allreduce";
    sweep_plan plan;
    make_plan(&plan, name, &given);
    if (!given.ranks)
        return sweep_run(&plan);

    int size =
        (int)cli_integer("ranks", given.ranks, bench_min_ranks(plan.operation), LAUNCH_MAX_RANKS);
    if (plan.root >= size)
        cli_usage_error("--root %d is not a rank of a job of %d", plan.root, size);
    given.ranks = NULL; /* or each rank would start ranks too */
    return launch_ranks(size, name, flags);
}
