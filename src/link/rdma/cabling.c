#include "link/rdma/cabling.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#include "base/span.h"

#define LONGEST_FILE CV_MIB

#define refuse(error, ...) cv_fail(error, COVEY_ERR_CONFIG, __VA_ARGS__)

static covey_status parse(char *text, size_t length, json_t **rows, cv_error *error)
{
    if (length > LONGEST_FILE)
        return refuse(error, "it is longer than 1 MiB");
    if (memchr(text, 0, length))
        return refuse(error, "it is not UTF-8 text");
    cv_span trimmed = cv_span_trim((cv_span){text, length});
    /* Blanks take the place of a byte-order mark, so that lines keep their numbers. */
    for (char *at = text; at < trimmed.at; at++)
        *at = *at == '\n' ? '\n' : ' ';
    json_error_t fault;
    *rows = json_loadb(text, (size_t)(trimmed.at - text) + trimmed.length, 0, &fault);
    if (!*rows) {
        return refuse(error, "line %d, column %d is not JSON: %s", fault.line, fault.column,
                      cv_span_excerpt(cv_span_of(fault.text)).text);
    }
    return COVEY_OK;
}

static covey_status load(const char *path, json_t **rows, cv_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cv_fail_errno(error, errno, "cannot open it");
    char *text = malloc(LONGEST_FILE + 1);
    size_t length = text ? fread(text, 1, LONGEST_FILE + 1, file) : 0;
    covey_status status = !text || ferror(file) ? cv_fail_errno(error, errno, "cannot read it")
                                                : parse(text, length, rows, error);
    free(text);
    fclose(file);
    return status;
}

static const json_t *cell_at(const json_t *rows, int rank, int peer)
{
    return json_array_get(json_array_get(rows, (size_t)rank), (size_t)peer);
}

static int cables(const json_t *rows, int rank, int peer)
{
    const json_t *cell = cell_at(rows, rank, peer);
    return json_is_array(cell) ? (int)json_array_size(cell) : !json_is_null(cell);
}

static covey_status read_cell(const json_t *rows, int rank, int peer, cv_cell *out, cv_error *error)
{
    const json_t *cell = cell_at(rows, rank, peer);
    out->count = cables(rows, rank, peer);
    if (out->count > CV_MAX_CABLES) {
        return refuse(error, "cell [%d][%d] has %d cables, and the limit is %d", rank, peer,
                      out->count, CV_MAX_CABLES);
    }
    for (int k = 0; k < out->count; k++) {
        const char *name =
            json_string_value(json_is_array(cell) ? json_array_get(cell, (size_t)k) : cell);
        cv_span text = cv_span_trim(cv_span_of(name ? name : ""));
        if (text.length == 0 || text.length >= sizeof out->devices[k].text ||
            !cv_span_printable(text)) {
            return refuse(error, "cell [%d][%d] must be null, a device's name or a list of names",
                          rank, peer);
        }
        cv_span_copy(text, out->devices[k].text);
    }
    if (rank == peer && out->count > 0)
        return refuse(error, "cell [%d][%d] must be null: it is a rank and itself", rank, peer);
    return COVEY_OK;
}

static covey_status check_shape(const json_t *rows, const cv_settings *settings, cv_error *error)
{
    if (!json_is_array(rows))
        return refuse(error, "it must be a list of rows, one for each rank");
    int size = (int)json_array_size(rows);
    for (int rank = 0; rank < size; rank++) {
        const json_t *row = json_array_get(rows, (size_t)rank);
        if (!json_is_array(row))
            return refuse(error, "row [%d] must be a list of cells", rank);
        int cells = (int)json_array_size(row);
        if (cells != size) {
            return refuse(error, "it has %d rows and is not square: cell [%d][%d] is %s", size,
                          rank, cells < size ? cells : size,
                          cells < size ? "missing" : "one too many");
        }
        for (int peer = 0; peer < size; peer++) {
            cv_cell unused;
            CV_TRY(read_cell(rows, rank, peer, &unused, error));
        }
    }
    if (!cv_settings_has(settings, CV_SETTING_RANK))
        return refuse(error, "the setting rank is missing, and says which row is this machine's");
    if (size < settings->size || size <= settings->rank) {
        return refuse(error, "it has %d rows, too few for rank %d of a job of %d", size,
                      settings->rank, settings->size);
    }
    return COVEY_OK;
}

static bool are_neighbours(int rank, int peer, int size)
{
    return rank != peer && ((rank + 1) % size == peer || (peer + 1) % size == rank);
}

static covey_status check_cables(const json_t *rows, int size, bool ring, cv_error *error)
{
    for (int rank = 0; rank < size; rank++) {
        for (int peer = 0; peer < size; peer++) {
            if (rank == peer || (ring && !are_neighbours(rank, peer, size)))
                continue;
            /* A ring's cells all match the first. A mesh's need only match their other ends. */
            int row = ring ? 0 : peer, column = ring ? 1 : rank;
            int count = cables(rows, rank, peer), expected = cables(rows, row, column);
            if (count == 0)
                return refuse(error, "cell [%d][%d] is empty", rank, peer);
            if (count != expected) {
                return refuse(error, "cell [%d][%d] has %d cable%s, but cell [%d][%d] has %d", rank,
                              peer, count, count == 1 ? "" : "s", row, column, expected);
            }
        }
    }
    return COVEY_OK;
}

static bool fills_other_cells(const json_t *rows, int size)
{
    for (int rank = 0; rank < size; rank++) {
        for (int peer = 0; peer < size; peer++) {
            if (!are_neighbours(rank, peer, size) && cables(rows, rank, peer) == 0 && rank != peer)
                return false;
        }
    }
    return true;
}

/* As MLX does: the ring if it is asked for and sound, else the mesh, else the ring. */
static covey_status choose(const json_t *rows, int size, bool wants_ring, bool *ring,
                           cv_error *error)
{
    cv_error as_mesh, as_ring;
    bool is_mesh = check_cables(rows, size, false, &as_mesh) == COVEY_OK;
    bool is_ring = check_cables(rows, size, true, &as_ring) == COVEY_OK;
    /* A file that fills every cell means a mesh, so a fault in it is not passed over. */
    *ring = is_ring && (wants_ring || !fills_other_cells(rows, size));
    if (*ring || is_mesh)
        return COVEY_OK;
    if (is_ring || strcmp(as_mesh.text, as_ring.text) == 0)
        return refuse(error, "%s", as_mesh.text);
    return refuse(error, "it is neither a mesh (%s) nor a ring (%s)", as_mesh.text, as_ring.text);
}

static covey_status interpret(const json_t *rows, const cv_settings *settings, cv_cabling *cabling,
                              cv_error *error)
{
    CV_TRY(check_shape(rows, settings, error));
    int size = cabling->size = (int)json_array_size(rows);
    CV_TRY(choose(rows, size, settings->rdma_ring, &cabling->ring, error));
    cabling->ring &= size > 3;
    if (!(cabling->row = calloc((size_t)size, sizeof *cabling->row)))
        return cv_fail(error, COVEY_ERR_RESOURCE, "out of memory");
    for (int peer = 0; peer < size; peer++) {
        if (!cabling->ring || are_neighbours(settings->rank, peer, size))
            CV_TRY(read_cell(rows, settings->rank, peer, &cabling->row[peer], error));
    }
    return COVEY_OK;
}

covey_status cv_cabling_read(const cv_settings *settings, cv_cabling *cabling, cv_error *error)
{
    json_t *rows = NULL;
    *cabling = (cv_cabling){0};
    covey_status status = load(settings->rdma_file, &rows, error);
    if (status == COVEY_OK)
        status = interpret(rows, settings, cabling, error);
    json_decref(rows);
    if (status == COVEY_OK)
        return COVEY_OK;
    free(cabling->row);
    cabling->row = NULL;
    return refuse(error, "bad device file %.160s: %s", settings->rdma_file, error->text);
}

void cv_device_name_list(const cv_device_name *name, char *text, size_t capacity)
{
    for (cv_span rest = cv_span_of(text); rest.length > 0; cv_span_take(&rest, ",")) {
        if (cv_span_is(cv_span_trim(cv_span_take_until(&rest, ",")), name->text))
            return;
    }
    size_t used = strlen(text);
    snprintf(text + used, capacity - used, "%s%s", used ? ", " : "", name->text);
}

void cv_cabling_name(const cv_cabling *cabling, int row, char *text, size_t capacity)
{
    text[0] = '\0';
    for (int peer = 0; peer < cabling->size; peer++) {
        const cv_cell *cell = &cabling->row[peer];
        for (int i = 0; (row < 0 || peer == row) && i < cell->count; i++)
            cv_device_name_list(&cell->devices[i], text, capacity);
    }
}
