/*
 * Names this rank's RDMA devices in the error of a wait that has ended in vain. Even a fault in IP
 * may be a cable's. Other ranks repeat such errors, so the words say whose the devices are.
 */
#ifndef CV_ENGINE_CABLES_H
#define CV_ENGINE_CABLES_H

#include "engine/engine.h"

/* As lists of names. */
typedef struct cv_cables {
    char to_peer[128]; /* the one that the error blames */
    char all[128];
} cv_cables;

/* None of these adds anything if the error names the devices of rank `self` already. */
void cv_cables_name(const cv_cables *cables, int self, cv_error *error);
void cv_cables_name_to(const cv_engine *engine, const cv_card *peer, cv_error *error);

/* For any failure. It leaves alone those that are not about a wait for other ranks. */
void cv_cables_explain(const cv_engine *engine, cv_error *error);

#endif
