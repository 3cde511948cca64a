/* The device file: which of its Thunderbolt ports each rank has cabled to each other rank. */
#ifndef CV_LINK_RDMA_CABLING_H
#define CV_LINK_RDMA_CABLING_H

#include "base/settings.h"

/* The most cables, or ports, between two ranks. */
#define CV_MAX_CABLES 8

typedef struct cv_device_name {
    char text[64];
} cv_device_name;

/* Position k is the same cable at both ends. */
typedef struct cv_cell {
    int count;
    cv_device_name devices[CV_MAX_CABLES];
} cv_cell;

typedef struct cv_cabling {
    int size;
    bool ring;    /* only neighbours are joined, and some ranks are not neighbours */
    cv_cell *row; /* this rank's, without the cells that a ring leaves unused; for free() */
} cv_cabling;

/* Reads `rdma_file` and checks all of it. Any fault is COVEY_ERR_CONFIG, and names its cell. */
CV_MUST_USE covey_status cv_cabling_read(const cv_settings *settings, cv_cabling *cabling,
                                         cv_error *error);

/* Lists the devices toward the rank in that row; toward any, if it is negative. */
void cv_cabling_name(const cv_cabling *cabling, int row, char *text, size_t capacity);

/* Adds a name to such a list, unless it is there. */
void cv_device_name_list(const cv_device_name *name, char *text, size_t capacity);

#endif
