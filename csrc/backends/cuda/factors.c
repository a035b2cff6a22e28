/* cuDSS's analysis takes seconds on the host. So it runs on a thread of its own, without the card's
 * lock. A caller that is interrupted asks it to stop, and leaves it to clean up. */
#include "backends/cuda/factors.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "backends/cuda/cudss.h"
#include "backends/cuda/ring.h"
#include "system/clock.h"
#include "system/process.h"
#include "system/scheduler.h"
#include "system/threads.h"

#define EXIT_GRACE_SECONDS 0.5

struct card_factors {
    atomic_int users; /* the caller, and a thread while it runs */
    card *card;
    memory_block memory;
    cudss_system system;
    int threads;
    bool is_running; /* under `lock` */
    status result;
    error failure;
};

static mutex lock = MUTEX_INITIALISER;
static condition_variable ended = CONDITION_INITIALISER;
static atomic_int threads_running;

status gpu_require_cudss(int ordinal, error *err)
{
    const start_goal goal = {ordinal, 1U << KERNELS | 1U << CUDSS};
    gpu_start(goal, false);
    for (const char *phase;;) {
        const start_state state = gpu_await(goal, INTERRUPT_CHECK_SECONDS, &phase, err);
        if (state != START_RUNNING)
            return state == START_READY ? OK : (err->code = UNSUITABLE);
        TRY(poll_interrupt());
    }
}

status gpu_free_bytes(int ordinal, double *bytes, error *err)
{
    size_t free_bytes = 0, total_bytes;
    const status result = ON_CARD(&cards[ordinal], CU(MemGetInfo, &free_bytes, &total_bytes));
    *bytes = (double)free_bytes;
    return result;
}

void gpu_release_factors(card_factors *f)
{
    if (!f || --f->users > 0)
        return;
    error ignored, *err = &ignored;
    (void)ON_CARD(f->card, cudss_forget(f->card, &f->system, err));
    release_block(&f->memory, false);
    free(f);
}

static status factor(card_factors *f, error *err)
{
    CUcontext ours;
    TRY(CU(CtxPushCurrent, f->card->context));
    status result = f->system.handle ? OK : cudss_analyse(f->card, &f->system, err);
    if (result == OK && !f->system.must_stop)
        result = cudss_factor(f->card, &f->system, err);
    const CUresult popped = driver.CtxPopCurrent(&ours);
    return result != OK ? result : driver_check(popped, "cuCtxPopCurrent", err);
}

static void *run_thread(void *given)
{
    card_factors *f = given;
    set_thread_limit(f->threads);
    f->result = factor(f, &f->failure);
    mutex_lock(&lock);
    f->is_running = false;
    const bool is_abandoned = f->system.must_stop;
    f->users -= !is_abandoned; /* so that the caller's release frees the memory at once */
    condition_broadcast(&ended);
    mutex_unlock(&lock);
    if (is_abandoned)
        gpu_release_factors(f);
    mutex_lock(&lock);
    threads_running--;
    condition_broadcast(&ended);
    mutex_unlock(&lock);
    return NULL;
}

static bool is_any_running(void)
{
    return threads_running > 0 && !forked_after_start;
}

/* cuDSS's destructors must not run while a thread is inside it. */
static void await_threads(void)
{
    if (!is_any_running())
        return;
    const double deadline = seconds_now() + EXIT_GRACE_SECONDS;
    mutex_lock(&lock);
    while (is_any_running() && condition_wait_until(&ended, &lock, deadline))
        ;
    mutex_unlock(&lock);
    cut_exit_short_if(is_any_running);
}

static status await_thread(card_factors *f, error *err)
{
    status interrupted = OK;
    mutex_lock(&lock);
    while (f->is_running && interrupted == OK) {
        (void)condition_wait_until(&ended, &lock, seconds_now() + INTERRUPT_CHECK_SECONDS);
        mutex_unlock(&lock);
        interrupted = poll_interrupt();
        mutex_lock(&lock);
    }
    f->system.must_stop = interrupted != OK;
    mutex_unlock(&lock);
    TRY(interrupted);
    if (f->result != OK)
        *err = f->failure;
    return f->result;
}

static status factor_aside(card_factors *f, error *err)
{
    static atomic_flag guards_exit = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&guards_exit))
        call_at_exit(await_threads);
    f->users++;
    f->is_running = true;
    threads_running++;
    if (start_background_thread(run_thread, f) == 0)
        return await_thread(f, err);
    f->users--;
    threads_running--;
    return factor(f, err);
}

status gpu_refactor(card_factors *f, const csr_matrix *matrix, error *err)
{
    TRY(gpu_upload(f->card->ordinal, f->system.values, matrix->values.data,
                   matrix->entries * scalar_bytes(f->system.type), err));
    return factor_aside(f, err);
}

static size_t padded_bytes(const cudss_system *s)
{
    return round_up(s->n, VECTOR_PADDING) * scalar_bytes(s->type);
}

static void carve_system(cudss_system *s, arena *plan)
{
    s->starts = carve(plan, s->n + 1, sizeof(int32_t));
    s->columns = carve(plan, s->entries, sizeof(int32_t));
    s->values = carve(plan, s->entries, scalar_bytes(s->type));
    s->rhs = carve(plan, 1, padded_bytes(s));
    s->solution = carve(plan, 1, padded_bytes(s));
}

status gpu_factor(int ordinal, factor_request request, card_factors **created, error *err)
{
    const csr_matrix *a = request.matrix;
    TRY(allocate((void **)created, sizeof **created, "factors", err));
    card_factors *f = *created;
    *f = (card_factors){.users = 1,
                        .card = &cards[ordinal],
                        .threads = request.threads,
                        .system = {.type = (scalar_type)a->values.element,
                                   .n = a->rows,
                                   .entries = a->entries,
                                   .is_hermitian = request.is_hermitian,
                                   .least_pivot = request.least_pivot}};
    cudss_system *s = &f->system;
    arena plan = {0};
    carve_system(s, &plan);
    TRY(allocate_on(ordinal, plan.bytes, "a matrix to factor", &f->memory, err));
    carve_system(s, &(arena){.base = (uintptr_t)f->memory.address});
    TRY(ON_CARD(f->card, zero_on_card(f->card, s->rhs, padded_bytes(s), err)));
    TRY(ON_CARD(f->card, zero_on_card(f->card, s->solution, padded_bytes(s), err)));
    TRY(gpu_upload(ordinal, s->starts, a->indptr, (a->rows + 1) * sizeof(int32_t), err));
    TRY(gpu_upload(ordinal, s->columns, a->indices, a->entries * sizeof(int32_t), err));
    return gpu_refactor(f, a, err);
}

void *gpu_rhs_of(const card_factors *f)
{
    return f->system.rhs;
}

void *gpu_solution_of(const card_factors *f)
{
    return f->system.solution;
}

status gpu_solve_by_factors(card_factors *f, factor_use use, error *err)
{
    return ON_CARD(f->card, cudss_solve(&f->system, use, err));
}
