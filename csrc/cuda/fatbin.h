/* The compiled kernels, embedded in the extension. */
#ifndef CGPU_CUDA_FATBIN_H
#define CGPU_CUDA_FATBIN_H

/* An image for cuModuleLoadData. Its own header gives its size. */
extern const unsigned char cgpu_fatbin[] __attribute__((visibility("hidden")));

#endif
