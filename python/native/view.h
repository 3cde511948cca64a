/* An array's memory, held in place for as long as Covey uses it. */
#ifndef VIEW_H
#define VIEW_H

#include "handle.h"

/* The type of elements that Covey can move as bytes, but not reduce. */
#define OPAQUE_DTYPE (-1)

typedef struct view {
    void *data;
    size_t bytes;
    size_t item; /* bytes in an element */
    int dtype;   /* a covey_dtype, or OPAQUE_DTYPE */
    bool read_only;
    bool on_device; /* DLPack has said that it is in the memory of this CUDA device: */
    int device;

    /* At most one of these holds the memory. */
    Py_buffer buffer;
    PyObject *owner;
} view;

typedef enum view_use {
    READ,
    WRITE
} view_use;

/*
 * Fills a zeroed view, which must be released even after a failure. `name` is for errors. If the
 * array is on a device, that is attached to the job of `on`, or refused if `on` is HOST_ONLY.
 */
bool view_take(handle *on, view *taken, PyObject *array, view_use use, const char *name);
void view_release(view *taken);

#define HOST_ONLY ((handle *)NULL)

/* The same where only bytes matter, and None stands for an empty array. */
static inline bool view_take_bytes(handle *on, view *taken, PyObject *array, view_use use,
                                   const char *name)
{
    return array == Py_None || view_take(on, taken, array, use, name);
}

/* The same for each item of a list. */
typedef struct views {
    size_t count;
    view *each;
    covey_piece *pieces;
} views;

bool views_take(handle *on, views *taken, PyObject *arrays, view_use use, const char *name);
void views_release(views *taken);

const char *view_type_name(const view *taken);

/* The first step of view_take, and its ways to get at memory apart from the buffer protocol. */
bool view_of(view *taken, PyObject *array, const char *name);
bool view_of_dlpack(view *taken, PyObject *array, const char *name);
bool view_of_memory(view *taken, PyObject *array);  /* false, and no error, unless it is a Memory */
bool view_of_ndarray(view *taken, PyObject *array); /* likewise, unless it is a plain NumPy array */

/* view_of_ndarray knows no array until this has found NumPy, which it never imports. */
void view_look_for_numpy(void);

/* A covey.Memory over bytes of Covey's, which it passes to `release` in the end or on failure. */
PyObject *memory_adopt(void *data, size_t bytes, void (*release)(void *data));

#endif
