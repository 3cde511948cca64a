/*
 * What heartbeats and goodbyes say of a rank's collectives: how far they are, who holds them up,
 * and what broke them. It shows a mismatch even between ranks that exchange no frame, leads from
 * a waiting rank to the late one, and spreads a failure.
 */
#ifndef CV_MEMBER_REPORT_H
#define CV_MEMBER_REPORT_H

#include "engine/group.h"

#define CV_REPORT_BYTES (112 + CV_ERROR_BYTES)

void cv_report_put(cv_writer *writer, const cv_group *group);

/* Reads the report of `rank` and acts on it. Gives the number of collectives that it has finished,
 * and returns whether it was well formed. */
CV_MUST_USE bool cv_report_take(cv_reader *reader, cv_group *group, int rank, uint64_t *finished);

#endif
