/*
 * The format of traces, which docs/inspecting.md describes: Chrome's JSON events, one to a line.
 * A machine's ranks append whole lines to one file. One thread at a time may use it.
 */
#ifndef CV_API_TRACE_FILE_H
#define CV_API_TRACE_FILE_H

#include "engine/engine.h"

#define CV_TRACE_VERSION 1

/* A viewer wants the operations of one row not to overlap. */
#define CV_TRACE_ROWS 64

typedef struct cv_trace_event {
    cv_operation operation;
    cv_time began, lasted;
    char *failure; /* or NULL */
} cv_trace_event;

typedef struct cv_trace_file {
    char path[CV_PATH_CAPACITY + 64];
    int fd;      /* -1 unless it is open */
    int failure; /* the errno that closed it, or 0 */
    uint64_t process;
    cv_time rows_end[CV_TRACE_ROWS];
    uint64_t overflows; /* operations that found no row */
    size_t used;
    char lines[64 * CV_KIB];
} cv_trace_file;

/* `file` is zeroed. This alone reads the engine, and this alone never waits for the disk. */
void cv_trace_file_init(cv_trace_file *file, const cv_engine *engine);

void cv_trace_file_open(cv_trace_file *file);

/* Events come in the order in which they ended. */
void cv_trace_file_add(cv_trace_file *file, const cv_trace_event *event);

/* Says that so many operations after the last one are missing. */
void cv_trace_file_add_gap(cv_trace_file *file, uint64_t dropped);

void cv_trace_file_flush(cv_trace_file *file);
void cv_trace_file_close(cv_trace_file *file);

#endif
