/*
 * What the timing loop needs from the library that it measures. Only the main thread calls these.
 * A call that fails prints the cause and ends the process.
 */
#ifndef BENCH_ADAPTER_H
#define BENCH_ADAPTER_H

#include <stddef.h>

void adapter_start(int *rank, int *size);
void adapter_finish(void);

/* What carries data to the next rank, or "unknown" if the library does not tell. */
const char *adapter_link(void);

void adapter_barrier(void);
void adapter_sum(const float *send, float *recv, size_t count);
double adapter_max(double mine);
void adapter_send(const float *data, size_t count, int peer);
void adapter_recv(float *data, size_t count, int peer);

#endif
