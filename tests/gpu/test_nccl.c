/*
 * The real NCCL, between processes, even on one GPU. Covey and NCCL both refuse ranks that share a
 * device, so each rank tells Covey that its device is another one, and NCCL that its host is. NCCL
 * then moves the bytes through sockets on the loopback.
 */
#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cuda/adapter.h"
#include "gpu/rig.h"

#define SECONDS_ALLOWED 150
#define WORDS (4 * MIB)

typedef struct scene {
    const char *hosts, *settings;
    member_fn *body;
    int last_ranks_signal; /* that it sends itself in place of its first exchange */
} scene;

/* ---- One rank -------------------------------------------------------------------------------- */

static covey_device cuda;
static atomic_long exchanges;
static int own_signal;

static covey_status counted_exchange(void *fabric, const covey_move *moves, size_t count,
                                     covey_why *why)
{
    if (own_signal)
        kill(getpid(), own_signal);
    exchanges++;
    return cuda.fabric_exchange(fabric, moves, count, why);
}

static bool attach_disguised(covey_comm *comm, int rank)
{
    cv_error error;
    if (cv_cuda_open(0, true, &(cv_log){0}, &cuda, &error) != COVEY_OK || !cuda.fabric_open)
        return false;
    covey_device disguised = cuda;
    disguised.id[0] = (uint8_t)rank;
    disguised.fabric_exchange = counted_exchange;
    return covey_attach_device(comm, &disguised) == COVEY_OK;
}

static int be_rank(const scene *play, int rank, uint16_t port)
{
    char settings[200], name[32], fault[512] = "it could not start";
    int size = (int)strlen(play->hosts);
    alarm(SECONDS_ALLOWED);
    snprintf(name, sizeof name, "covey-test-%d", rank);
    setenv("NCCL_HOSTID", name, 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_NET", "Socket", 1);
    own_signal = rank == size - 1 ? play->last_ranks_signal : 0;
    snprintf(settings, sizeof settings, "nccl=on seed=127.0.0.1:%u rank=%d size=%d %s", port, rank,
             size, play->settings);
    covey_comm *comm = cluster_join(play->hosts[rank], settings);
    bool right = comm && !cuda_backend_open(&device) && attach_disguised(comm, rank) &&
                 play->body(comm, play->hosts, fault, sizeof fault);
    bool has_company =
        strchr(play->hosts, play->hosts[rank]) != strrchr(play->hosts, play->hosts[rank]);
    if (!right)
        fprintf(stderr, "rank %d: %s (%s)\n", rank, fault, covey_last_error());
    else if (has_company && exchanges == 0)
        fprintf(stderr, "rank %d did not use NCCL\n", rank);
    else
        return covey_close(comm) != COVEY_OK;
    return 1;
}

static covey_status sum_ramps(covey_comm *comm, bool *right)
{
    static uint32_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = (uint32_t)i;
    void *data = put(0, words, sizeof words);
    covey_status status = covey_allreduce(comm, data, data, WORDS, COVEY_U32, COVEY_SUM, NULL);
    device.download(0, words, data, sizeof words);
    device.release(0, data); /* which waits for every kernel, and so for the abort */
    *right = true;
    for (size_t i = 0; i < WORDS; i++)
        *right &= words[i] == (uint32_t)i * (uint32_t)covey_size(comm);
    return status;
}

static bool outlive_the_last(covey_comm *comm, const void *context, char *fault, size_t capacity)
{
    (void)context;
    bool right;
    covey_comm *next;
    snprintf(fault, capacity, "a sum that lacks a rank did not fail");
    if (sum_ramps(comm, &right) == COVEY_OK)
        return false;
    printf("rank %d: %s\n", covey_rank(comm), covey_last_error());
    long before = exchanges;
    snprintf(fault, capacity, "the survivors did not meet and sum through a new NCCL communicator");
    return covey_recover(comm, &next) == COVEY_OK && covey_size(next) == covey_size(comm) - 1 &&
           covey_barrier(next, NULL) == COVEY_OK && exchanges == before + 1 &&
           sum_ramps(next, &right) == COVEY_OK && right && exchanges > before + 1 &&
           covey_close(next) == COVEY_OK;
}

/* ---- The job --------------------------------------------------------------------------------- */

static uint16_t free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    close(fd);
    return ntohs(address.sin_port);
}

static int status_of(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void every_rank_is_content(void **state)
{
    const scene *play = *state;
    int size = (int)strlen(play->hosts), failures = 0;
    uint16_t port = free_port();
    pid_t ranks[MOST_MEMBERS];
    fflush(NULL);
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = fork();
        assert_true(ranks[rank] >= 0);
        if (ranks[rank] == 0) {
            int status = be_rank(play, rank, port);
            fflush(NULL);
            _exit(status);
        }
    }
    for (int rank = 0; rank < size; rank++) {
        bool doomed = rank == size - 1 && play->last_ranks_signal;
        if (doomed)
            kill(ranks[rank], SIGKILL);
        failures += status_of(ranks[rank]) != (doomed ? -1 : 0);
    }
    assert_int_equal(failures, 0);
}

/* In a child, since a process that has used CUDA cannot fork one that does. */
static bool machine_will_do(void)
{
    pid_t child = fork();
    if (child != 0)
        return child > 0 && status_of(child) == 0;
    const char *lacking = cuda_backend_open(&device);
    if (!lacking && !dlopen("libnccl.so.2", RTLD_NOW))
        lacking = "there is no NCCL (libnccl.so.2)";
    if (lacking)
        printf("skipped: %s\n", lacking);
    fflush(stdout);
    _exit(lacking != NULL);
}

int main(void)
{
    static scene scenes[] = {{"aabb", "segment=64", run_calls_on_fabric, 0},
                             {"abaa", "segment=64", run_calls_on_fabric, 0},
                             {"aaa", "", outlive_the_last, SIGKILL},
                             {"aaa", "dead_after=5", outlive_the_last, SIGSTOP}};
    const struct CMUnitTest tests[] = {
        {"two hosts of two", every_rank_is_content, NULL, NULL, &scenes[0]},
        {"hosts of three and one", every_rank_is_content, NULL, NULL, &scenes[1]},
        {"a rank dies inside NCCL", every_rank_is_content, NULL, NULL, &scenes[2]},
        {"a rank freezes inside NCCL", every_rank_is_content, NULL, NULL, &scenes[3]}};
    forget_environment();
    return machine_will_do() ? cmocka_run_group_tests(tests, NULL, NULL) > 0 : 77;
}
