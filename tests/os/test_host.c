#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/cgroup.h"
#include "os/host.h"
#include "os/interface.h"

static void describe(cv_host *host)
{
    cv_error error;
    assert_int_equal(cv_host_describe(host, &error), COVEY_OK);
}

static void describes_this_process(void **state)
{
    (void)state;
    cv_host host, again;
    describe(&host);
    describe(&again);
    char name[CV_HOST_NAME_CAPACITY];
    assert_int_equal(gethostname(name, sizeof name), 0);
    assert_string_equal(host.name, name);
    assert_int_equal(host.pid, getpid());
    assert_int_equal(host.user, geteuid());
    assert_int_equal(host.machine, again.machine);
    assert_int_equal(host.network, again.network);
}

static void cores_follow_the_affinity_mask(void **state)
{
    (void)state;
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    int core = sched_getcpu();
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    cv_host host;
    describe(&host);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);

    uint64_t expected[CV_CORE_WORDS] = {0};
    expected[core % 256 / 64] = (uint64_t)1 << core % 64;
    assert_memory_equal(host.cores, expected, sizeof expected);
}

static void *describe_in_new_network(void *host)
{
    if (unshare(CLONE_NEWNET) != 0)
        return NULL;
    describe(host);
    return host;
}

static void another_network_namespace_is_the_same_machine(void **state)
{
    (void)state;
    cv_host here, there;
    describe(&here);
    pthread_t thread;
    void *described;
    assert_int_equal(pthread_create(&thread, NULL, describe_in_new_network, &there), 0);
    pthread_join(thread, &described);
    if (!described)
        skip();
    assert_int_equal(here.machine, there.machine);
    assert_int_not_equal(here.network, there.network);
}

static void a_lack_of_descriptors_is_told_and_not_guessed_around(void **state)
{
    (void)state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    cv_host host;
    cv_address address;
    size_t count;
    cv_error errors[3] = {0};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    cv_host_describe(&host, &errors[0]);
    cv_address_list_own(&address, 1, &count, &errors[1]);
    cv_interface_addresses("*", &address, 1, &count, &errors[2]);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    for (size_t i = 0; i < CV_COUNT_OF(errors); i++)
        assert_int_equal(errors[i].status, COVEY_ERR_RESOURCE);
}

static void lists_the_environment(void **state)
{
    (void)state;
    assert_int_equal(setenv("TEST_HOST_MARK", "1", 1), 0);
    int marks = 0;
    for (char *const *entry = cv_host_environment(); *entry; entry++)
        marks += strcmp(*entry, "TEST_HOST_MARK=1") == 0;
    assert_int_equal(marks, 1);
}

/* ---- Control groups, in a made-up tree that is the working directory ------------------------- */

static int enter_tree(void **state)
{
    const char *parent = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/covey-test-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(path) || chdir(path) != 0)
        return -1;
    *state = getcwd(NULL, 0);
    return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static int remove_tree(void **state)
{
    int result = chdir("/") | nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static uint32_t quota(void)
{
    return cv_cgroup_core_quota("membership", ".");
}

static void the_tightest_unified_quota_counts(void **state)
{
    (void)state;
    assert_int_equal(quota(), 0);
    assert_int_equal(mkdir("pod", 0700) | mkdir("pod/job", 0700), 0);
    put("membership", "nonsense\n0::/pod/job\n");
    put("pod/job/cpu.max", "max 100000\n");
    assert_int_equal(quota(), 0);
    put("pod/job/cpu.max", "400000 100000\n");
    assert_int_equal(quota(), 4);
    put("pod/cpu.max", "150000 100000\n");
    assert_int_equal(quota(), 2);
    put("pod/cpu.max", "150000 0\n");
    assert_int_equal(quota(), 4);
}

static void an_old_style_quota_is_found_at_a_containers_root(void **state)
{
    (void)state;
    assert_int_equal(mkdir("cpu", 0700), 0);
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "300000\n");
    put("membership", "5:cpuset:/docker/abc\n");
    assert_int_equal(quota(), 0);
    put("membership", "5:cpuset:/docker/abc\n4:cpuacct,cpu:/docker/abc\n");
    assert_int_equal(quota(), 3);
    put("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota(), 0);
}

#define TREE_TEST(test) cmocka_unit_test_setup_teardown(test, enter_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_this_process),
        cmocka_unit_test(cores_follow_the_affinity_mask),
        cmocka_unit_test(another_network_namespace_is_the_same_machine),
        cmocka_unit_test(a_lack_of_descriptors_is_told_and_not_guessed_around),
        cmocka_unit_test(lists_the_environment),
        TREE_TEST(the_tightest_unified_quota_counts),
        TREE_TEST(an_old_style_quota_is_found_at_a_containers_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
