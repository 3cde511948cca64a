/* What the settings become under each launcher's variables. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "launch/launchers.h"
#include "support/test.h"

#define TORCHRUN "RANK=5", "WORLD_SIZE=8", "MASTER_ADDR=head", "MASTER_PORT=29500"
#define SLURM_JOB "SLURM_PROCID=1", "SLURM_NTASKS=2", "SLURM_JOB_ID=77"
#define SRUN SLURM_JOB, "SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=gpu[01-04,07]"
#define OPEN_MPI "OMPI_COMM_WORLD_RANK=2", "OMPI_COMM_WORLD_SIZE=3", "PMIX_NAMESPACE=a@1"

#define UNDER(...) place((char *[]){__VA_ARGS__, NULL})

static cv_settings settings;
static cv_launch launch;

/* "RANK/SIZE SEED", or the error. */
static const char *place(cv_environment environment)
{
    static cv_error error;
    cv_settings_init(&settings);
    assert_int_equal(cv_settings_load(&settings, environment, &(cv_log){0}, &error), COVEY_OK);
    covey_status status = cv_launchers_place(&settings, environment, &launch, &error);
    if (status != COVEY_OK) {
        assert_int_equal(status, COVEY_ERR_CONFIG);
        return error.text;
    }
    static const char *const venues[] = {
        [CV_MEET_ON_HOST] = "host", [CV_MEET_BY_PMI] = "pmi", [CV_MEET_BY_PMIX] = "pmix"};
    static char text[512];
    snprintf(text, sizeof text, "%d/%d %s:%u", settings.rank, settings.size,
             launch.venue == CV_MEET_AT_SEED ? settings.seed.at[0].host : venues[launch.venue],
             settings.seed.at[0].port);
    return text;
}

static const char *with_file(const char *variable, const char *content, char *rank, char *other)
{
    char entry[64];
    int path = snprintf(entry, sizeof entry, "%s=/tmp/covey-test-XXXXXX", variable) -
               (int)strlen("/tmp/covey-test-XXXXXX");
    int fd = mkstemp(entry + path);
    assert_int_equal(write(fd, content, strlen(content)), strlen(content));
    close(fd);
    const char *result = UNDER(entry, rank, other, "MLX_JACCL_COORDINATOR=10.0.0.1:32323");
    unlink(entry + path);
    return result;
}

static const char *ring(const char *content, char *rank)
{
    return with_file("MLX_HOSTFILE", content, rank, "A=");
}

static void each_launcher(void **state)
{
    (void)state;
    assert_string_equal(UNDER("RANK=3", "HOME=/"), "0/1 :0");
    assert_string_equal(UNDER(TORCHRUN), "5/8 head:22500");
    assert_string_equal(UNDER("MASTER_ADDR=fd00::1", TORCHRUN), "5/8 fd00::1:22500");
    assert_string_equal(UNDER(TORCHRUN, "LOCAL_WORLD_SIZE=8"), "5/8 host:0");
    assert_string_equal(UNDER(SRUN), "1/2 gpu01:20077");
    assert_string_equal(settings.job, "slurm-77.0");
    assert_string_equal(UNDER(SRUN, "SLURM_STEP_NUM_TASKS=4"), "1/4 gpu01:20077");
    assert_string_equal(UNDER(OPEN_MPI), "2/3 pmix:0");
    assert_string_equal(UNDER(OPEN_MPI, "OMPI_COMM_WORLD_LOCAL_SIZE=3"), "2/3 host:0");
    assert_string_equal(UNDER("JOB_COMPLETION_INDEX=2", "COVEY_SIZE=3", "COVEY_SEED=a:1"),
                        "2/3 a:1");
}

static void the_innermost_counts(void **state)
{
    (void)state;
    assert_string_equal(UNDER(SRUN, OPEN_MPI, TORCHRUN), "5/8 head:22500");
    assert_string_equal(UNDER(SRUN, OPEN_MPI, "JOB_COMPLETION_INDEX=0"), "2/3 pmix:0");
    assert_string_equal(UNDER(SRUN, "PMI_RANK=1", "PMI_SIZE=2", "PMI_FD=9"), "1/2 gpu01:20077");
    assert_string_equal(UNDER(SLURM_JOB), "0/1 :0");
    assert_string_equal(UNDER("SLURM_STEP_ID=4294967290", SRUN), "0/1 :0");
}

static void the_users_settings_win(void **state)
{
    (void)state;
    assert_string_equal(UNDER(SRUN, "COVEY_SEED=a:1"), "1/2 a:1");
    assert_string_equal(UNDER(OPEN_MPI, "COVEY_SEED=a:1", "COVEY_RANK=0"), "0/3 a:1");
    assert_string_equal(UNDER(SRUN, "COVEY_PORT=7420", "COVEY_JOB=mine"), "1/2 gpu01:7420");
    assert_string_equal(settings.job, "mine");
    assert_string_equal(UNDER(TORCHRUN, "COVEY_SIZE=1"), "0/1 :0");
    assert_string_equal(UNDER(TORCHRUN, "COVEY_JOIN=a:1"), "0/1 :0");
    assert_string_equal(UNDER(SRUN, "COVEY_SIZE=9", "COVEY_SEED=a:1"), "0/9 a:1");
    assert_false(cv_settings_has(&settings, CV_SETTING_RANK));
    assert_string_equal(UNDER("RANK=x", TORCHRUN, "COVEY_SIZE=8", "COVEY_RANK=1", "COVEY_SEED=a:1"),
                        "1/8 a:1");
    assert_string_equal(settings.job, "default");
}

static void slurm_node_lists(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"a", "host:"},
                                           {"n[007]", "host:"},
                                           {"a,b", " a:"},
                                           {"n[9-10]", " n9:"},
                                           {"r[1-2]n[03,5]x,b", " r1n03x:"},
                                           {"n[1],m2", " n1:"},
                                           {"n[", "bad value"},
                                           {"n[]", "bad value"},
                                           {"n]1", "bad value"},
                                           {",a", "not a host"},
                                           {"a b,c", "not a host"}};
    for (size_t i = 0; i < CV_COUNT_OF(cases); i++) {
        char entry[64];
        snprintf(entry, sizeof entry, "SLURM_STEP_NODELIST=%s", cases[i][0]);
        assert_contains(UNDER(entry, SRUN), cases[i][1]);
    }
}

static void mlx_files(void **state)
{
    (void)state;
    assert_string_equal(ring("\n", "MLX_RANK=0"), "0/1 :0");
    assert_string_equal(ring("\xef\xbb\xbf[[\"a:1\", \"b:2\"],\r\n[\"c:3\"]]", "MLX_RANK=1"),
                        "1/2 a:1");
    assert_string_equal(ring("[[\"fd00::1:7\"], [\"c:3\"]]", "MLX_RANK=1"), "1/2 fd00::1:7");
    assert_string_equal(ring("[[\"[fd00::1]:7\"], [\"c:3\"]]", "MLX_RANK=1"), "1/2 fd00::1:7");
    assert_contains(ring("[[\"x:1\"], [\"b:1\"], [\"0.0.0.0:1\"], [\"d:1\"]]", "MLX_RANK=2"),
                    "set COVEY_SEED");
    assert_contains(ring("[[\"a:1\"],\n[\"b:2\"", "MLX_RANK=0"), ":2: ']' expected");
    assert_contains(ring("{}", "MLX_RANK=0"), "expected a list");
    assert_contains(ring("[[], []]", "MLX_RANK=0"), "no \"address:port\" for rank 0");
    assert_contains(ring("[[\"a:1\"], [\"b:2\"]]", "MLX_RANK=2"), "in MLX_RANK");
    assert_contains(UNDER("MLX_RANK=0", "MLX_HOSTFILE=/nonexistent"), "cannot read /nonexistent");

    const char *cables = "[[null, \"rdma_en2\"], [\"rdma_en2\", null]]";
    assert_string_equal(with_file("MLX_IBV_DEVICES", cables, "MLX_RANK=0", "JACCL_RANK=1"),
                        "1/2 10.0.0.1:32323");
    assert_contains(settings.rdma_file, "covey-test-");
    assert_false(settings.rdma_ring);
    with_file("JACCL_IBV_DEVICES", cables, "JACCL_RANK=0", "MLX_JACCL_RING=");
    assert_true(settings.rdma_ring);
}

static void jaccl_names_stand_alone_and_come_first(void **state)
{
    (void)state;
    char devices[] = "JACCL_IBV_DEVICES=/tmp/covey-test-XXXXXX", *path = strchr(devices, '/');
    FILE *file = fdopen(mkstemp(path), "w");
    assert_non_null(file);
    fputs("[[null, \"rdma_en2\"], [\"rdma_en2\", null]]", file);
    fclose(file);

    assert_string_equal(UNDER(devices, "JACCL_RANK=1", "JACCL_COORDINATOR=a:1"), "1/2 a:1");
    assert_string_equal(settings.rdma_file, path);
    assert_false(settings.rdma_ring);
    assert_string_equal(UNDER("MLX_IBV_DEVICES=/nonexistent", "MLX_RANK=0",
                              "MLX_JACCL_COORDINATOR=b:2", devices, "JACCL_RANK=1",
                              "JACCL_COORDINATOR=a:1", "JACCL_RING=1"),
                        "1/2 a:1");
    assert_string_equal(settings.rdma_file, path);
    assert_true(settings.rdma_ring);
    assert_contains(UNDER(devices, "JACCL_RANK=2", "JACCL_COORDINATOR=a:1"), "in JACCL_RANK");
    unlink(path);
}

static void errors_say_what_to_set(void **state)
{
    (void)state;
    assert_string_equal(UNDER("RANK=8", TORCHRUN), "under torchrun: bad value \"8\" in RANK: "
                                                   "expected a whole number from 0 to 7");
    assert_contains(UNDER("MASTER_PORT=", TORCHRUN), "MASTER_PORT is not set");
    assert_contains(UNDER("JOB_COMPLETION_INDEX=0"), "set COVEY_SIZE");
    assert_contains(UNDER("JOB_COMPLETION_INDEX=0", "COVEY_SIZE=2"), "set COVEY_SEED");
    assert_contains(UNDER("PMIX_NAMESPACE=", OPEN_MPI), "set COVEY_SEED");
    assert_contains(UNDER("PMI_RANK=0", "PMI_SIZE=2", "PMI_FD=999"), "set COVEY_SEED");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher),
        cmocka_unit_test(the_innermost_counts),
        cmocka_unit_test(the_users_settings_win),
        cmocka_unit_test(slurm_node_lists),
        cmocka_unit_test(mlx_files),
        cmocka_unit_test(jaccl_names_stand_alone_and_come_first),
        cmocka_unit_test(errors_say_what_to_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
