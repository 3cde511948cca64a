/* Boards, the fallback from them, and what communicators cost. It looks inside the library. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/comm.h"
#include "engine/board.h"
#include "groups/family.h"

static int seats_of(const covey_comm *comm)
{
    return comm->group->board ? comm->group->board->seats : 0;
}

static void ranks_of_one_host_get_a_board(void **state)
{
    (void)state;
    job team = job_open(&on_mixed, 6, ""); /* ranks 1 and 4 have hosts of their own */
    family world = family_of(&team);
    family parts = split_all(world, (int[]){0, 0, 1, 0, 1, 0}, (int[]){3, 2, 0, 1, 0, 0});
    const int seats[] = {3, 0, 0, 3, 0, 3};
    for (int rank = 0; rank < team.size; rank++)
        assert_int_equal(seats_of(parts.at[rank]), seats[rank]);
    assert_sums(parts, 100003);
    close_all(&parts);
    job_close(&team);
}

/* ---- A link double that cannot share --------------------------------------------------------- */

static covey_status refuse_to_publish(cv_link *link, uint64_t label, size_t bytes,
                                      cv_segment **segment, cv_error *error)
{
    (void)link, (void)label, (void)bytes, (void)segment;
    return cv_fail(error, COVEY_ERR_RESOURCE, "no memory to share");
}

static const cv_sharing_ops *real_sharing;

/* The owner denies it. */
static covey_status fetch_wrongly(cv_link *link, const cv_address *owner, uint64_t label,
                                  size_t bytes, cv_error *error)
{
    return real_sharing->fetch(link, owner, label, bytes + 1, error);
}

static void use_ops(covey_comm *comm, const cv_link_ops *ops)
{
    cv_driver_enter(&comm->runtime->driver);
    comm->group->engine->links[CV_LINK_SHM]->ops = ops;
    cv_driver_leave(&comm->runtime->driver);
}

static void all_do_without_boards_if_one_must(void **state)
{
    (void)state;
    job team = job_open(&on_mixed, 4, "");
    family world = family_of(&team);
    const cv_link_ops *real = world.at[0]->group->engine->links[CV_LINK_SHM]->ops;
    real_sharing = real->sharing;
    cv_sharing_ops sharing = *real_sharing;
    cv_link_ops broken = *real;
    sharing.publish = refuse_to_publish;
    sharing.fetch = fetch_wrongly;
    broken.sharing = &sharing;

    for (int culprit = 0; culprit < team.size; culprit += 3) {
        use_ops(world.at[culprit], &broken);
        family copy = duplicate_all(world);
        use_ops(world.at[culprit], real);
        family next = duplicate_all(copy);
        for (int rank = 0; rank < team.size; rank++) {
            assert_int_equal(seats_of(copy.at[rank]), 0);
            assert_int_equal(seats_of(next.at[rank]), rank == 1 ? 0 : 3);
        }
        assert_sums(copy, 100003);
        assert_sums(next, 100003);
        close_all(&copy);
        close_all(&next);
    }
    job_close(&team);
}

/* ---- Costs ----------------------------------------------------------------------------------- */

static void one_rank_at_the_limit_fails_all_of_its_color(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 3, "");
    family world = family_of(&team);
    covey_comm *hoard[CV_MAX_GROUPS - 1];
    for (size_t i = 0; i < LENGTH(hoard); i++)
        assert_ok(covey_subgroup(world.at[1], (int[]){1}, 1, &hoard[i]));

    errand calls[MOST_RANKS] = {0};
    for (int kind = 0; kind < 2; kind++) {
        for (int rank = 0; rank < team.size; rank++) {
            calls[rank] = (errand){.call = kind ? call_subgroup : call_split,
                                   .comm = world.at[rank],
                                   .color = rank / 2,
                                   .members = rank < 2 ? (lineup){2, {0, 1}} : (lineup){1, {2}}};
        }
        family children = run_errands(calls);
        for (int rank = 0; rank < 2; rank++)
            assert_blames(calls[rank].result, COVEY_ERR_RESOURCE, 1, "1024 communicators open");
        assert_outcome(calls[2].result, COVEY_OK, "");
        close_all(&children);
    }
    assert_ok(covey_close(hoard[0]));
    family copy = duplicate_all(world);
    assert_sums(copy, 10);
    close_all(&copy);
    for (size_t i = 1; i < LENGTH(hoard); i++)
        assert_ok(covey_close(hoard[i]));
    job_close(&team);
}

typedef struct usage {
    size_t heap;
    int descriptors, segments;
} usage;

static usage measure(void)
{
    usage now = {.heap = mallinfo2().uordblks};
    DIR *folder = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_true(folder && maps);
    while (readdir(folder))
        now.descriptors++;
    for (char line[512]; fgets(line, sizeof line, maps);)
        now.segments += strstr(line, "memfd:") || strstr(line, "/dev/shm/covey-");
    closedir(folder);
    fclose(maps);
    return now;
}

static covey_status churn(covey_comm *world, void *context)
{
    covey_status status = COVEY_OK;
    for (int round = 0; round < *(int *)context && status == COVEY_OK; round++) {
        covey_comm *child;
        status = round % 2 ? covey_duplicate(world, &child)
                           : covey_subgroup(world, (int[]){1, 0}, 2, &child);
        /* It is never read. */
        if (status == COVEY_OK)
            status = covey_send(child, &round, sizeof round, 1 - covey_rank(child), 0, NULL);
        if (status == COVEY_OK)
            status = covey_barrier(child, NULL);
        covey_close(child);
    }
    return status == COVEY_OK ? covey_barrier(world, NULL) : status;
}

/* Under a sanitizer the heap's figure is 0, and the leak check stands in for it. */
static void thousands_of_communicators_leave_nothing_behind(void **state)
{
    (void)state;
    job team = job_open(&on_shm, 2, "");
    job_run(&team, churn, &(int){100});
    usage before = measure();
    job_run(&team, churn, &(int){SANITIZED ? 100 : 2000});
    usage after = measure();
    assert_true(before.segments > 0);
    assert_int_equal(after.segments, before.segments);
    assert_in_range(after.descriptors, 0, before.descriptors + 2);
    assert_in_range(after.heap, 0, before.heap + 64 * KIB);
    job_close(&team);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_of_one_host_get_a_board),
        cmocka_unit_test(all_do_without_boards_if_one_must),
        cmocka_unit_test(one_rank_at_the_limit_fails_all_of_its_color),
        cmocka_unit_test(thousands_of_communicators_leave_nothing_behind),
    };
    forget_environment();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
