/*
 * One rank that a test drives. It calls covey_init, obeys one command per line of standard input,
 * and closes at the end of it. Each result is a line "= STATUS BLAMED_RANK TEXT". Data differs by
 * rank, round and position, and a wrong element gives the status WRONG_DATA.
 *
 *     scripted_rank [FOLDER]       with FOLDER, the job forms by an all-gather through files there
 *
 *     allreduce COUNT [ROUNDS]     counts are of 32-bit elements
 *     barrier [ROUNDS]
 *     send PEER TAG COUNT [ROUNDS]
 *     recv PEER TAG COUNT [ROUNDS]
 *     start CALL...                one of those four, as a request
 *     wait                         for the oldest request
 *     falter SIGNAL COUNT          starts an allreduce, and raises SIGNAL once its results flow
 *     reduce TYPE OP ROOT          u32 or i32, sum or max; of zeros, and followed by a barrier
 *     abort MILLISECONDS           answers at once, and a second thread aborts that much later
 *     compute MILLISECONDS         keeps a core busy, and makes no call
 *     link PEER                    the text is covey_link_name
 *     split COLOR                  `use` takes it by number: the world is 0, the first child 1
 *     use NUMBER                   the communicator of later commands
 *     patience SECONDS             covey_set_late_timeout
 *     fork                         a child that sleeps until the input ends; the text is its pid
 *     close
 *     exit                         without closing
 */
#include <covey.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_REQUESTS 64
#define MAX_COMMS 8
#define PATIENCE_MS 60000

typedef enum verb {
    ALLREDUCE,
    BARRIER,
    SEND,
    RECV
} verb;

typedef struct call {
    verb verb;
    int peer;
    uint64_t tag;
    size_t count;
    uint32_t round;
    uint32_t *data;
    covey_envelope envelope;
    covey_request *request;
} call;

static covey_comm *comm; /* in use */
static covey_comm *comms[MAX_COMMS];
static long comm_count, comm_number;
static uint32_t allreduces;
static call requests[MAX_REQUESTS];
static unsigned started, waited;

static struct {
    covey_comm *comm; /* NULL until the thread has been started */
    long milliseconds;
    pthread_t thread;
} aborter;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "scripted_rank: %s\n", complaint);
    _exit(2);
}

static void say(const char *text)
{
    printf("= COVEY_OK %d %s\n", COVEY_NO_PEER, text);
}

/* Prints only a failure. */
static bool succeeded(covey_status status)
{
    if (status == COVEY_OK)
        return true;
    printf("= %s %d %s\n", covey_status_name(status), covey_last_error_rank(), covey_last_error());
    return false;
}

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long number_or(const char *text, long fallback)
{
    return text ? strtol(text, NULL, 10) : fallback;
}

static char *next_word(void)
{
    return strtok(NULL, " \n");
}

static bool next_word_is(const char *expected)
{
    const char *word = next_word();
    require(word != NULL, "a word is missing");
    return strcmp(word, expected) == 0;
}

static long next_number(void)
{
    long number = number_or(next_word(), -1);
    require(number >= 0, "a number is missing");
    return number;
}

/* ---- Data ------------------------------------------------------------------------------------ */

/* A sanitizer follows the copy or comparison of a block many times faster than its elements. */
#define UNWATCHED __attribute__((no_sanitize("address", "thread", "undefined")))
#define BLOCK 1024

UNWATCHED static uint32_t scramble(uint32_t bits)
{
    bits = (bits + 1) * 0x9e3779b1U;
    return bits ^ bits >> 15;
}

/* An element is its position's pattern times this, so that a sum over the ranks is a product too.
 */
static uint32_t weight_of(int rank)
{
    return scramble((uint32_t)rank) | 1;
}

/* Makes the elements from `first` on, and returns how many bytes they take. */
UNWATCHED static size_t make_block(const call *made, size_t first, uint32_t weight, uint32_t *block)
{
    size_t count = made->count - first < BLOCK ? made->count - first : BLOCK;
    uint32_t start = (uint32_t)first + scramble(made->round + scramble((uint32_t)made->tag));
    for (uint32_t i = 0; i < count; i++)
        block[i] = weight * scramble(start + i);
    return count * sizeof *block;
}

static void fill(const call *made)
{
    uint32_t weight = made->verb == RECV ? 0 : weight_of(covey_rank(comm)), block[BLOCK];
    for (size_t first = 0; first < made->count; first += BLOCK)
        memcpy(made->data + first, block, make_block(made, first, weight, block));
}

/* Prints only a failure. */
static bool is_right(const call *made)
{
    uint32_t weight = 0;
    if (made->verb == ALLREDUCE) {
        for (int rank = 0; rank < covey_size(comm); rank++)
            weight += weight_of(rank);
    } else {
        weight = weight_of(made->verb == RECV ? made->peer : covey_rank(comm));
    }
    if (made->verb == RECV && made->envelope.bytes != made->count * sizeof *made->data) {
        printf("= WRONG_DATA %d the message has %zu bytes\n", made->peer, made->envelope.bytes);
        return false;
    }
    uint32_t block[BLOCK];
    for (size_t first = 0; first < made->count; first += BLOCK) {
        if (memcmp(made->data + first, block, make_block(made, first, weight, block)) != 0) {
            printf("= WRONG_DATA %d from element %zu on, in round %u\n", made->peer, first,
                   made->round);
            return false;
        }
    }
    return true;
}

/* ---- Calls ----------------------------------------------------------------------------------- */

static call read_call(const char *name)
{
    static const char *const names[] = {"allreduce", "barrier", "send", "recv"};
    call made = {.peer = COVEY_NO_PEER};
    require(name != NULL, "a command is missing");
    while (strcmp(name, names[made.verb]) != 0)
        require(made.verb++ != RECV, "unknown command");
    if (made.verb == SEND || made.verb == RECV) {
        made.peer = (int)next_number();
        made.tag = (uint64_t)next_number();
    }
    made.count = made.verb == BARRIER ? 0 : (size_t)next_number();
    made.data = malloc(made.count ? made.count * sizeof *made.data : 1);
    require(made.data != NULL, "out of memory");
    return made;
}

static covey_status make(call *made, covey_request **request)
{
    size_t bytes = made->count * sizeof *made->data;
    if (made->verb == ALLREDUCE)
        made->round = allreduces++;
    fill(made);
    switch (made->verb) {
    case ALLREDUCE:
        return covey_allreduce(comm, made->data, made->data, made->count, COVEY_U32, COVEY_SUM,
                               request);
    case SEND:
        return covey_send(comm, made->data, bytes, made->peer, made->tag, request);
    case RECV:
        return covey_recv(comm, made->data, bytes, made->peer, made->tag, &made->envelope, request);
    default:
        return covey_barrier(comm, request);
    }
}

static void run_blocking(const char *name)
{
    call made = read_call(name);
    bool ok = true;
    for (long left = number_or(next_word(), 1); ok && left > 0; left--, made.round++)
        ok = succeeded(make(&made, NULL)) && is_right(&made);
    if (ok)
        say("");
    free(made.data);
}

static void start_request(void)
{
    require(started - waited < MAX_REQUESTS, "too many requests");
    call *made = &requests[started % MAX_REQUESTS];
    *made = read_call(next_word());
    if (!succeeded(make(made, &made->request))) {
        free(made->data);
        return;
    }
    started++;
    say("");
}

static void wait_for_request(void)
{
    require(waited < started, "no request to wait for");
    call *made = &requests[waited++ % MAX_REQUESTS];
    if (succeeded(covey_wait(made->request)) && (!comm || is_right(made)))
        say("");
    free(made->data);
}

/* The buffer is Covey's and may not be read, but a page of it becomes resident when written. */
static bool is_touched(void *pages, size_t bytes)
{
    size_t count = (bytes - 1) / (size_t)getpagesize() + 1;
    unsigned char *resident = malloc(count);
    require(resident && mincore(pages, bytes, (void *)resident) == 0, "mincore failed");
    bool touched = memchr(resident, 1, count) != NULL;
    free(resident);
    return touched;
}

static void falter(void)
{
    int signal_number = (int)next_number();
    call made = read_call("allreduce");
    size_t bytes = made.count * sizeof *made.data;
    void *results = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(results != MAP_FAILED, "out of memory");
    made.round = allreduces++;
    fill(&made);
    covey_status status =
        covey_allreduce(comm, made.data, results, made.count, COVEY_U32, COVEY_SUM, &made.request);
    require(status == COVEY_OK, covey_last_error());

    for (long deadline = milliseconds() + PATIENCE_MS; !is_touched(results, bytes); usleep(50))
        require(milliseconds() < deadline, "the allreduce never began");
    raise(signal_number);
    if (succeeded(covey_wait(made.request)))
        say("");
    munmap(results, bytes);
    free(made.data);
}

/* A rank that only sends may get past a mismatch, but not past the barrier. */
static void reduce(void)
{
    covey_dtype dtype = next_word_is("i32") ? COVEY_I32 : COVEY_U32;
    covey_op op = next_word_is("max") ? COVEY_MAX : COVEY_SUM;
    int root = (int)next_number();
    uint32_t zeros[BLOCK] = {0};
    if (succeeded(covey_reduce(comm, zeros, zeros, BLOCK, dtype, op, root, NULL)) &&
        succeeded(covey_barrier(comm, NULL)))
        say("");
}

static void *abort_later(void *unused)
{
    poll(NULL, 0, (int)aborter.milliseconds);
    require(covey_abort(aborter.comm) == COVEY_OK, "cannot abort");
    return unused;
}

static void start_aborter(void)
{
    require(!aborter.comm, "a second abort");
    aborter.comm = comm;
    aborter.milliseconds = next_number();
    require(pthread_create(&aborter.thread, NULL, abort_later, NULL) == 0, "no thread");
    say("");
}

static void compute(void)
{
    for (long until = milliseconds() + next_number(); milliseconds() < until;)
        continue;
    say("");
}

static void fork_sleeper(void)
{
    pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 10 * PATIENCE_MS);
        _exit(0);
    }
    printf("= COVEY_OK %d %d\n", COVEY_NO_PEER, child);
}

static void split(void)
{
    require(comm_count < MAX_COMMS, "too many communicators");
    if (succeeded(covey_split(comm, (int)next_number(), 0, &comms[comm_count++])))
        say("");
}

static void use(void)
{
    comm_number = next_number();
    require(comm_number < comm_count, "no such communicator");
    comm = comms[comm_number];
    say("");
}

static bool close_comm(long number)
{
    if (aborter.comm && aborter.comm == comms[number]) {
        pthread_join(aborter.thread, NULL);
        aborter.comm = NULL;
    }
    covey_status status = covey_close(comms[number]);
    comms[number] = NULL;
    comm = comms[comm_number];
    return succeeded(status);
}

static void obey(const char *name)
{
    require(name != NULL, "an empty line");
    if (strcmp(name, "start") == 0) {
        start_request();
    } else if (strcmp(name, "wait") == 0) {
        wait_for_request();
    } else if (strcmp(name, "falter") == 0) {
        falter();
    } else if (strcmp(name, "reduce") == 0) {
        reduce();
    } else if (strcmp(name, "abort") == 0) {
        start_aborter();
    } else if (strcmp(name, "compute") == 0) {
        compute();
    } else if (strcmp(name, "link") == 0) {
        const char *link = covey_link_name(comm, (int)next_number());
        say(link ? link : "none");
    } else if (strcmp(name, "patience") == 0) {
        if (succeeded(covey_set_late_timeout(comm, (double)next_number())))
            say("");
    } else if (strcmp(name, "fork") == 0) {
        fork_sleeper();
    } else if (strcmp(name, "split") == 0) {
        split();
    } else if (strcmp(name, "use") == 0) {
        use();
    } else if (strcmp(name, "close") == 0) {
        if (close_comm(comm_number))
            say("");
    } else if (strcmp(name, "exit") == 0) {
        exit(0);
    } else {
        run_blocking(name);
    }
}

/* ---- Forming --------------------------------------------------------------------------------- */

static bool publish_part(const char *path, const void *part, size_t bytes)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.draft", path);
    FILE *file = fopen(draft, "wb");
    if (!file)
        return false;
    bool whole = fwrite(part, 1, bytes, file) == bytes;
    return fclose(file) == 0 && whole && rename(draft, path) == 0;
}

static bool await_part(const char *path, void *part, size_t bytes)
{
    for (long deadline = milliseconds() + PATIENCE_MS; milliseconds() < deadline; usleep(2000)) {
        FILE *file = fopen(path, "rb");
        if (file) {
            bool whole = fread(part, 1, bytes, file) == bytes;
            return fclose(file) == 0 && whole;
        }
    }
    return false;
}

static int gather_through_files(void *folder, const void *mine, void *all, size_t bytes)
{
    static int round;
    char path[PATH_MAX];
    round++;
    snprintf(path, sizeof path, "%s/%d.%ld", (char *)folder, round,
             number_or(getenv("COVEY_RANK"), 0));
    if (!publish_part(path, mine, bytes))
        return 1;
    for (long rank = 0; rank < number_or(getenv("COVEY_SIZE"), 1); rank++) {
        snprintf(path, sizeof path, "%s/%d.%ld", (char *)folder, round, rank);
        if (!await_part(path, (char *)all + (size_t)rank * bytes, bytes))
            return 2;
    }
    return 0;
}

static covey_status join(char *folder)
{
    if (!folder)
        return covey_init(NULL, &comm);
    covey_options *options;
    require(covey_options_create(&options) == COVEY_OK, "out of memory");
    covey_options_set_allgather(options, gather_through_files, folder);
    covey_status status = covey_init(options, &comm);
    covey_options_destroy(options);
    return status;
}

int main(int argc, char **argv)
{
    char line[256];
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!succeeded(join(argc > 1 ? argv[1] : NULL)))
        return 0;
    comms[comm_count++] = comm;
    snprintf(line, sizeof line, "rank %d of %d", covey_rank(comm), covey_size(comm));
    say(line);
    while (fgets(line, sizeof line, stdin))
        obey(strtok(line, " \n"));
    bool closed = true;
    for (long number = 0; number < comm_count; number++)
        closed &= close_comm(number);
    return closed ? 0 : 1;
}
