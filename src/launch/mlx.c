/* A rank of mlx.launch, with its ring or its jaccl back end. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "base/parse.h"
#include "launch/launch.h"

#define LONGEST_FILE (16 * CV_MIB)

/* JACCL's own names come before MLX's. */
static const char *either(cv_environment environment, const char *jaccl_name, const char *mlx_name)
{
    return cv_variable(environment, jaccl_name) ? jaccl_name : mlx_name;
}

static bool is_present(cv_environment environment, const char *start)
{
    while (*environment && strncmp(*environment, start, strlen(start)) != 0)
        environment++;
    return *environment;
}

/* The list in `text`, with an entry for each rank; NULL for the blank that stands for one rank. */
static covey_status parse_list(cv_span text, const char *path, json_t **list, cv_error *error)
{
    json_error_t fault;
    cv_span_take(&text, "\xef\xbb\xbf");
    if (cv_span_trim(text).length == 0)
        return COVEY_OK;
    *list = json_loadb(text.at, text.length, 0, &fault);
    if (!*list)
        return cv_fail(error, COVEY_ERR_CONFIG, "%s:%d: %s", path, fault.line, fault.text);
    if (json_array_size(*list) == 0 || json_array_size(*list) > CV_MAX_RANKS)
        return cv_fail(error, COVEY_ERR_CONFIG, "%s: expected a list with an entry for each rank",
                       path);
    return COVEY_OK;
}

/* The caller releases `*list`, even after a failure. */
static covey_status load_list(cv_environment environment, const char *variable, json_t **list,
                              cv_error *error)
{
    const char *path = cv_variable(environment, variable);
    FILE *file = fopen(path, "re");
    char *text = file ? malloc(LONGEST_FILE) : NULL;
    size_t length = text ? fread(text, 1, LONGEST_FILE, file) : 0;
    covey_status status = COVEY_ERR_CONFIG;
    if (!text || ferror(file)) {
        cv_fail_errno(error, errno, "cannot read %s, which %s names", path, variable);
        error->status = status;
    } else if (length == LONGEST_FILE) {
        cv_error_set(error, status, COVEY_NO_PEER, "%s is too long to list ranks", path);
    } else {
        status = parse_list((cv_span){text, length}, path, list, error);
    }
    free(text);
    if (file)
        fclose(file);
    return status;
}

/* MLX puts no brackets around an IPv6 address, so the port is what follows the last colon. */
static covey_status set_seed(cv_launch *place, const char *address, const char *source,
                             cv_error *error)
{
    const char *colon = address ? strrchr(address, ':') : NULL;
    int port;
    if (!colon || cv_parse_integer(cv_span_trim(cv_span_of(colon + 1)), 1, UINT16_MAX, &port,
                                   error) != COVEY_OK)
        return cv_fail(error, COVEY_ERR_CONFIG, "%s has no \"address:port\" for rank 0", source);
    place->venue = CV_MEET_AT_SEED;
    snprintf(place->job, sizeof place->job, "mlx-%d", port);
    cv_span host = {address, (size_t)(colon - address)};
    return cv_launch_set_seed(place, host, port, source, error);
}

static const char *first_address(const json_t *ring, int rank)
{
    return json_string_value(json_array_get(json_array_get(ring, (size_t)rank), 0));
}

static covey_status read_ring(const json_t *ring, const char *path, cv_launch *place,
                              cv_error *error)
{
    /* Such a file is this rank's own, and is right only about its two neighbours. */
    const char *own = first_address(ring, place->rank);
    if (own && strncmp(own, "0.0.0.0:", strlen("0.0.0.0:")) == 0 && place->size > 3) {
        place->venue = CV_MEET_NOWHERE;
        place->why_no_seed = "each rank's MLX_HOSTFILE names only its neighbours";
        return COVEY_OK;
    }
    return set_seed(place, first_address(ring, 0), path, error);
}

static covey_status read_list(cv_environment environment, const char *variable, bool is_ring,
                              json_t **list, cv_launch *place, cv_error *error)
{
    CV_TRY(load_list(environment, variable, list, error));
    place->size = *list ? (int)json_array_size(*list) : 1;
    CV_TRY(cv_variable_integer(environment, either(environment, "JACCL_RANK", "MLX_RANK"), 0,
                               place->size - 1, &place->rank, error));
    if (place->size == 1)
        return COVEY_OK;
    if (is_ring)
        return read_ring(*list, cv_variable(environment, variable), place, error);
    place->rdma_file = cv_variable(environment, variable);
    place->rdma_ring =
        is_present(environment, "JACCL_RING=") || is_present(environment, "MLX_JACCL_RING=");
    const char *coordinator = either(environment, "JACCL_COORDINATOR", "MLX_JACCL_COORDINATOR");
    return set_seed(place, cv_variable(environment, coordinator), coordinator, error);
}

covey_status cv_mlx_read(cv_environment environment, cv_launch *place, cv_error *error)
{
    const char *variable = either(environment, "JACCL_IBV_DEVICES", "MLX_IBV_DEVICES");
    bool is_ring = !cv_variable(environment, variable);
    if (is_ring && !cv_variable(environment, variable = "MLX_HOSTFILE")) {
        place->venue = CV_MEET_NOWHERE;
        place->why_no_seed = "neither MLX_HOSTFILE nor MLX_IBV_DEVICES is set";
        return cv_variable_integer(environment, either(environment, "JACCL_RANK", "MLX_RANK"), 0,
                                   CV_MAX_RANKS - 1, &place->rank, error);
    }
    json_t *list = NULL;
    covey_status status = read_list(environment, variable, is_ring, &list, place, error);
    json_decref(list);
    return status;
}
