// The same as job.c, in C++.
#include <cstdio>
#include <cstdlib>

#include <covey.h>
#include <covey_link.h>

static void check(covey_status status)
{
    if (status != COVEY_OK) {
        std::fprintf(stderr, "%s\n", covey_last_error());
        std::exit(1);
    }
}

static int sum(covey_comm *comm, int32_t value)
{
    check(covey_allreduce(comm, &value, &value, 1, COVEY_I32, COVEY_SUM, nullptr));
    return value;
}

int main()
{
    covey_options *options;
    covey_comm *world, *next;
    check(covey_options_create(&options));
    check(covey_options_set_link(options, nullptr));
    check(covey_init(options, &world));
    covey_options_destroy(options);

    const int mine = covey_rank(world) + 1, before = sum(world, mine);
    uint64_t all_have_it = 1;
    check(covey_agree(world, &all_have_it));
    if (mine == covey_size(world))
        std::_Exit(0);
    if (covey_barrier(world, nullptr) == COVEY_OK)
        return 1;
    check(covey_recover(world, &next));
    std::printf("sums %d %d\n", before, sum(next, mine));
    check(covey_close(world));
    check(covey_close(next));
}
