/*
 * One rank that a test drives through remote calls, as scripted_rank.c is through the rest. Its
 * handlers are set in the options. Each result is a line "= STATUS BLAMED_RANK TEXT".
 *
 *     call PEER HANDLER BYTES    handler 1 echoes; 2 prints "parked BYTES" and keeps the call;
 *                                3 echoes after BYTES milliseconds
 *     answer                     echoes the call that was kept
 *     get PEER BYTES             of the peer's first region
 *     put PEER BYTES
 *     expose BYTES
 */
#include <covey.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static covey_comm *world;
static void *exposed;

static struct {
    const void *data;
    size_t bytes;
    _Atomic(covey_call *) call; /* publishes the other two */
} parked;

static void report(covey_status status, const char *text)
{
    if (status == COVEY_OK)
        printf("= COVEY_OK %d %s\n", COVEY_NO_PEER, text);
    else
        printf("= %s %d %s\n", covey_status_name(status), covey_last_error_rank(),
               covey_last_error());
}

static void echo(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller;
    covey_reply(call, data, bytes);
}

static void park(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    (void)context, (void)caller;
    parked.data = data;
    parked.bytes = bytes;
    parked.call = call;
    printf("parked %zu\n", bytes);
}

static void doze(void *context, covey_call *call, int caller, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += 100)
        usleep(100000);
    echo(context, call, caller, data, bytes);
}

static size_t next_number(void)
{
    const char *word = strtok(NULL, " \n");
    return word ? strtoul(word, NULL, 10) : 0;
}

static uint8_t *pattern(size_t bytes)
{
    uint8_t *data = malloc(bytes + 1);
    if (!data)
        _exit(2);
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)(i % 251 + 1);
    return data;
}

static void ask(const char *verb)
{
    covey_remote place = {.member = next_number(), .region = 1};
    uint32_t id = strcmp(verb, "call") == 0 ? (uint32_t)next_number() : 0;
    size_t bytes = next_number();
    uint8_t *data = pattern(bytes), *back = pattern(bytes);
    covey_status status;
    if (strcmp(verb, "put") == 0) {
        status = covey_put(world, data, bytes, &place, NULL);
    } else {
        memset(back, 0, bytes);
        status =
            id ? covey_rpc(world, (int)place.member, id, data, bytes, back, bytes, NULL, 0, NULL)
               : covey_get(world, back, bytes, &place, NULL);
    }
    if (status == COVEY_OK && memcmp(data, back, bytes) != 0)
        printf("= WRONG_DATA %d in %zu bytes\n", (int)place.member, bytes);
    else
        report(status, "");
    free(data);
    free(back);
}

static void obey(const char *verb)
{
    if (strcmp(verb, "answer") == 0) {
        covey_call *call = parked.call;
        report(covey_reply(call, parked.data, parked.bytes), "");
    } else if (strcmp(verb, "expose") == 0) {
        size_t bytes = next_number();
        covey_remote start;
        exposed = pattern(bytes);
        report(covey_expose(world, exposed, bytes, COVEY_REMOTE_READ | COVEY_REMOTE_WRITE, &start),
               "");
    } else {
        ask(verb);
    }
}

static covey_status join(void)
{
    static const covey_handler_fn handlers[] = {echo, park, doze};
    covey_options *options;
    covey_status status = covey_options_create(&options);
    for (uint32_t i = 0; i < 3 && status == COVEY_OK; i++)
        status = covey_options_set_handler(options, i + 1, handlers[i], NULL, 0);
    if (status == COVEY_OK)
        status = covey_init(options, &world);
    covey_options_destroy(options);
    return status;
}

int main(void)
{
    char line[256];
    setvbuf(stdout, NULL, _IOLBF, 0);
    covey_status status = join();
    snprintf(line, sizeof line, "rank %d of %d", covey_rank(world), covey_size(world));
    report(status, line);
    for (const char *verb; fgets(line, sizeof line, stdin) && (verb = strtok(line, " \n"));)
        obey(verb);
    status = covey_close(world);
    free(exposed);
    return status != COVEY_OK;
}
