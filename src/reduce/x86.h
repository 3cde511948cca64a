/* What the x86-64 sets share. Any thread. */
#ifndef CV_REDUCE_X86_H
#define CV_REDUCE_X86_H

#include <stdbool.h>
#include <stddef.h>

/* With F16C. */
bool cv_x86_has_avx2(void);

/* Its F, BW and DQ parts, and all that cv_x86_has_avx2 asks for. */
bool cv_x86_has_avx512(void);

/* Skylake, Cascade Lake or Cooper Lake, with all that cv_x86_has_avx512 asks for. */
bool cv_x86_is_skylake_server(void);

/* Needs AVX. */
void cv_x86_copy_streaming(void *out, const void *in, size_t bytes);

#endif
