#include "cuda/card.h"

card cards[MAX_CARDS];
bool forked_after_start;

status refuse_forked(error *err)
{
    return FAIL(FORKED, "this process was forked after CUDA had started, and cannot use it; "
                        "start it with multiprocessing's \"spawn\" method");
}

status card_enter(card *c, error *err)
{
    if (forked_after_start)
        return refuse_forked(err);
    pthread_mutex_lock(&c->lock);
    const status result = CU(CtxPushCurrent, c->context);
    if (result != OK)
        pthread_mutex_unlock(&c->lock);
    return result;
}

status card_leave(card *c, status result, error *err)
{
    CUcontext ours;
    const CUresult popped = driver.CtxPopCurrent(&ours);
    pthread_mutex_unlock(&c->lock);
    return result != OK ? result : driver_check(popped, "cuCtxPopCurrent", err);
}

CUresult try_launch(const card *c, kernel_id kernel, scalar_type type, int blocks,
                    size_t shared_bytes, void *args)
{
    return driver.LaunchCooperativeKernel(c->kernels[kernel][type], blocks, 1, 1, c->block_threads,
                                          1, 1, shared_bytes, c->stream, &args);
}

status launch(const card *c, kernel_id kernel, scalar_type type, int blocks, void *args, error *err)
{
    return driver_check(try_launch(c, kernel, type, blocks, BLOCK_SCRATCH_BYTES, args),
                        "cuLaunchCooperativeKernel", err);
}
