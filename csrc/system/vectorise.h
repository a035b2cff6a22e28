#ifndef CGPU_SYSTEM_VECTORISE_H
#define CGPU_SYSTEM_VECTORISE_H

#include <stdint.h> /* defines __GLIBC__ */

/* Compiles a function for AVX2 as well, and lets the loader choose. Neither version fuses a
 * multiplication with an addition, so both give the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* A helper of such a function must be compiled into each version of it. */
#define INLINED static inline __attribute__((always_inline))

#endif
