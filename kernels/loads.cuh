/* Loads of the matrix, which no kernel that multiplies by it writes. */
#pragma once

#include "kernels/numbers.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700

/* Hides how a pointer was formed. The compiler would redo that sum in 64 bits for every load. */
template <class T> __device__ const T *opaque(const T *pointer)
{
    asm("" : "+l"(pointer));
    return pointer;
}

/* These bypass the first-level cache, which is better spent on the vector that is gathered. */
#define LOAD_ONCE "ld.global.nc.L1::no_allocate"

__device__ inline int read_once(const int16_t *from)
{
    int value;
    asm(LOAD_ONCE ".s16 %0, [%1];" : "=r"(value) : "l"(from));
    return value;
}

__device__ inline int read_once(const int32_t *from)
{
    int value;
    asm(LOAD_ONCE ".s32 %0, [%1];" : "=r"(value) : "l"(from));
    return value;
}

__device__ inline float read_once(const float *from)
{
    float value;
    asm(LOAD_ONCE ".f32 %0, [%1];" : "=f"(value) : "l"(from));
    return value;
}

__device__ inline double read_once(const double *from)
{
    double value;
    asm(LOAD_ONCE ".f64 %0, [%1];" : "=d"(value) : "l"(from));
    return value;
}

__device__ inline Complex<float> read_once(const Complex<float> *from)
{
    Complex<float> value;
    asm(LOAD_ONCE ".v2.f32 {%0, %1}, [%2];" : "=f"(value.re), "=f"(value.im) : "l"(from));
    return value;
}

__device__ inline Complex<double> read_once(const Complex<double> *from)
{
    Complex<double> value;
    asm(LOAD_ONCE ".v2.f64 {%0, %1}, [%2];" : "=d"(value.re), "=d"(value.im) : "l"(from));
    return value;
}

#else

template <class T> __device__ const T *opaque(const T *pointer)
{
    return pointer;
}

template <class T> __device__ T read_once(const T *from)
{
    return *from;
}

#endif
