#include "backends/cuda/cudss.h"

#include "backends/cuda/libraries.h"
#include "system/process.h"
#include "system/team.h"
#include "system/threads.h"

enum {
    ANALYSIS = 3,
    FACTORISATION = 4,
    SOLVE = 1008,
    GENERAL_MATRIX = 0,
    SYMMETRIC_MATRIX = 1,
    HERMITIAN_MATRIX = 2,
    WHOLE_VIEW = 0,
    LOWER_VIEW = 1,
    FROM_ZERO = 0,
    BY_COLUMNS = 0,
    INDICES_OF_32_BITS = 10,
    CONFIG_MATCHING = 3,   /* 0 turns it off; the pivots are chosen already */
    CONFIG_SOLVE_MODE = 4, /* from 1.0 on */
    DATA_INFO = 0,
    /* Places among the estimates of memory. */
    PEAK_ON_CARD = 1,
    PEAK_ON_HOST = 3,
    ESTIMATES = 16
};

/* What 0.8 has renumbered. */
typedef struct {
    int least_pivot, is_deterministic, estimates, interrupt;
} parameter_numbers;

static const parameter_numbers numbers_before_0_8 = {10, 25, 12, 22},
                               later_numbers = {9, 24, 13, 23};

static struct {
    int (*property)(int which, int *value);
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, CUstream);
    int (*set_threading_layer)(void *handle, const char *library);
    int (*create_config)(void **config);
    int (*destroy_config)(void *config);
    int (*configure)(void *config, int parameter, const void *value, size_t bytes);
    int (*create_data)(void *handle, void **data);
    int (*destroy_data)(void *handle, void *data);
    int (*set)(void *handle, void *data, int parameter, const void *value, size_t bytes);
    int (*get)(void *handle, void *data, int parameter, void *value, size_t bytes, size_t *written);
    int (*describe_dense)(void **matrix, int64_t rows, int64_t columns, int64_t stride,
                          const void *values, int type, int layout);
    int (*describe_csr)(void **matrix, int64_t rows, int64_t columns, int64_t entries,
                        const void *starts, const void *ends, const void *indices,
                        const void *values, int start_type, int index_type, int type, int kind,
                        int view, int base);
    int (*describe_csr_before_0_8)(void **matrix, int64_t rows, int64_t columns, int64_t entries,
                                   const void *starts, const void *ends, const void *indices,
                                   const void *values, int index_type, int type, int kind, int view,
                                   int base);
    int (*destroy_matrix)(void *matrix);
    int (*execute)(void *handle, int phase, void *config, void *data, void *matrix, void *solution,
                   void *rhs);
} cudss;

static const parameter_numbers *numbers; /* of the release that is in use */
static bool has_solve_modes;

/* cuDSS orders a matrix on several threads only through a library that has this symbol. Its own
 * needs libgomp, which ends the process where it cannot start a thread. So it gets cgpu's team. */
typedef void cudss_task(int task, void *context);

typedef struct {
    int (*most_threads)(void);
    void (*run_tasks)(int threads, int count, void *context, cudss_task *run);
    int (*version)(int which, int *value);
} threading_layer;

typedef struct {
    cudss_task *run;
    void *context;
} task_loop;

static void run_task(void *context, int task)
{
    const task_loop *loop = context;
    loop->run(task, loop->context);
}

static void run_tasks(int threads, int count, void *context, cudss_task *run)
{
    for_each_piece((int)larger(1, smaller(threads, allowed_threads())), count, run_task,
                   &(task_loop){run, context});
}

/* It suits each release that load_cudss accepts. */
static int layer_version(int which, int *value)
{
    return cudss.property(which, value);
}

__attribute__((visibility("default")))
const threading_layer cudssThreadingInterface = {allowed_threads, run_tasks, layer_version};

static const char *own_library;

static const char *const status_names[] = {"SUCCESS",       "NOT_INITIALIZED", "ALLOC_FAILED",
                                           "INVALID_VALUE", "NOT_SUPPORTED",   "EXECUTION_FAILED",
                                           "INTERNAL_ERROR"};

static status check(int result, const char *call, error *err)
{
    const bool is_known = (size_t)result < sizeof status_names / sizeof *status_names;
    return result == 0 ? OK
                       : FAIL(UNSUITABLE, "cuDSS's %s gave %s (%d)", call,
                              is_known ? status_names[result] : "an error", result);
}

#define CUDSS_CALL(name, ...) check(cudss.name(__VA_ARGS__), #name, err)

status load_cudss(card *c, error *err)
{
    static const vendor_symbol symbols[] = {
        {"cudssGetProperty", &cudss.property},
        {"cudssCreate", &cudss.create},
        {"cudssDestroy", &cudss.destroy},
        {"cudssSetStream", &cudss.set_stream},
        {"cudssSetThreadingLayer", &cudss.set_threading_layer},
        {"cudssConfigCreate", &cudss.create_config},
        {"cudssConfigDestroy", &cudss.destroy_config},
        {"cudssConfigSet", &cudss.configure},
        {"cudssDataCreate", &cudss.create_data},
        {"cudssDataDestroy", &cudss.destroy_data},
        {"cudssDataSet", &cudss.set},
        {"cudssDataGet", &cudss.get},
        {"cudssMatrixCreateDn", &cudss.describe_dense},
        {"cudssMatrixCreateCsr", &cudss.describe_csr},
        {"cudssMatrixCreateCsr", &cudss.describe_csr_before_0_8},
        {"cudssMatrixDestroy", &cudss.destroy_matrix},
        {"cudssExecute", &cudss.execute},
        {0}};
    (void)c;
    int major = 0, minor = 0;
    if (numbers)
        return OK;
    TRY(load_vendor_library("cudss", symbols, err));
    if (cudss.property(MAJOR_OF_VERSION, &major) != 0 ||
        cudss.property(MINOR_OF_VERSION, &minor) != 0 ||
        !(major == 1 || (major == 0 && (minor == 7 || minor == 8))))
        return FAIL(NO_LIBRARY, "cgpu needs cuDSS 0.7, 0.8 or 1, not %d.%d; install it with: %s",
                    major, minor, installer_of("cudss"));
    has_solve_modes = major >= 1;
    own_library = library_path((const void *)&cudss);
    numbers = major == 0 && minor == 7 ? &numbers_before_0_8 : &later_numbers;
    return OK;
}

/* The first handle starts its CUDA runtime, and fails if that is too new for the driver. */
status try_cudss_handle(card *c, error *err)
{
    (void)c;
    void *handle = NULL;
    const int created = cudss.create(&handle), destroyed = handle ? cudss.destroy(handle) : 0;
    if (created != 0 || destroyed != 0)
        return FAIL(NO_LIBRARY, "cuDSS cannot start (%d); its build for this card comes with: %s",
                    created ? created : destroyed, installer_of("cudss"));
    return OK;
}

static status describe(cudss_system *s, error *err)
{
    const int type = vendor_data_types[s->type], view = s->is_hermitian ? LOWER_VIEW : WHOLE_VIEW;
    const int kind = !s->is_hermitian      ? GENERAL_MATRIX
                     : is_complex(s->type) ? HERMITIAN_MATRIX
                                           : SYMMETRIC_MATRIX;
    TRY(CUDSS_CALL(describe_dense, &s->rhs_matrix, s->n, 1, s->n, s->rhs, type, BY_COLUMNS));
    TRY(CUDSS_CALL(describe_dense, &s->solution_matrix, s->n, 1, s->n, s->solution, type,
                   BY_COLUMNS));
    if (numbers == &numbers_before_0_8)
        return CUDSS_CALL(describe_csr_before_0_8, &s->matrix, s->n, s->n, s->entries, s->starts,
                          NULL, s->columns, s->values, INDICES_OF_32_BITS, type, kind, view,
                          FROM_ZERO);
    return CUDSS_CALL(describe_csr, &s->matrix, s->n, s->n, s->entries, s->starts, NULL, s->columns,
                      s->values, INDICES_OF_32_BITS, INDICES_OF_32_BITS, type, kind, view,
                      FROM_ZERO);
}

static status configure(const card *c, cudss_system *s, error *err)
{
    const int no = 0, yes = 1;
    TRY(CUDSS_CALL(create, &s->handle));
    TRY(CUDSS_CALL(set_stream, s->handle, c->stream));
    if (own_library) /* should it refuse, it finds the same order on one thread */
        (void)cudss.set_threading_layer(s->handle, own_library);
    TRY(CUDSS_CALL(create_config, &s->config));
    TRY(CUDSS_CALL(configure, s->config, CONFIG_MATCHING, &no, sizeof no));
    TRY(CUDSS_CALL(configure, s->config, numbers->is_deterministic, &yes, sizeof yes));
    TRY(CUDSS_CALL(configure, s->config, numbers->least_pivot, &s->least_pivot, sizeof(double)));
    TRY(CUDSS_CALL(create_data, s->handle, &s->data));
    /* It keeps the address. Should it refuse, work that is abandoned only runs to its end. */
    (void)cudss.set(s->handle, s->data, numbers->interrupt, (const void *)&s->must_stop,
                    sizeof s->must_stop);
    return OK;
}

static status execute(cudss_system *s, int phase, const char *name, error *err)
{
    return check(cudss.execute(s->handle, phase, s->config, s->data, s->matrix, s->solution_matrix,
                               s->rhs_matrix),
                 name, err);
}

status cudss_analyse(const card *c, cudss_system *s, error *err)
{
    int64_t estimates[ESTIMATES] = {0};
    size_t written, free_bytes, total_bytes;
    TRY(configure(c, s, err));
    TRY(describe(s, err));
    TRY(CU(MemGetInfo, &free_bytes, &total_bytes)); /* its peak counts what the analysis keeps */
    const double on_host = available_bytes();
    TRY(execute(s, ANALYSIS, "analysis", err));
    TRY(drain(c, err));
    TRY(CUDSS_CALL(get, s->handle, s->data, numbers->estimates, estimates, sizeof estimates,
                   &written));
    if (estimates[PEAK_ON_CARD] > (int64_t)free_bytes || (double)estimates[PEAK_ON_HOST] > on_host)
        return FAIL(UNSUITABLE,
                    "cuDSS would need %.3g GB on cuda:%d and %.3g GB on the host, but %.3g and "
                    "%.3g are free",
                    1e-9 * (double)estimates[PEAK_ON_CARD], c->ordinal,
                    1e-9 * (double)estimates[PEAK_ON_HOST], 1e-9 * (double)free_bytes,
                    1e-9 * on_host);
    return OK;
}

status cudss_factor(const card *c, cudss_system *s, error *err)
{
    int info = 0;
    size_t written;
    TRY(execute(s, FACTORISATION, "factorisation", err));
    TRY(drain(c, err));
    TRY(CUDSS_CALL(get, s->handle, s->data, DATA_INFO, &info, sizeof info, &written));
    return info == 0 ? OK : FAIL(UNSUITABLE, "cuDSS's factorisation has failed with %d", info);
}

static status set_mode(cudss_system *s, int mode, error *err)
{
    return CUDSS_CALL(configure, s->config, CONFIG_SOLVE_MODE, &mode, sizeof mode);
}

status cudss_solve(cudss_system *s, factor_use use, error *err)
{
    if (use == AS_FACTORED)
        return execute(s, SOLVE, "solve", err);
    if (!has_solve_modes)
        return FAIL(UNSUITABLE, "cuDSS solves with a transpose only from release 1.0 on");
    TRY(set_mode(s, use, err));
    const status result = execute(s, SOLVE, "transposed solve", err);
    TRY(set_mode(s, AS_FACTORED, err));
    return result;
}

status cudss_forget(const card *c, cudss_system *s, error *err)
{
    const status drained = drain(c, err);
    void *const matrices[] = {s->matrix, s->rhs_matrix, s->solution_matrix};
    int failure = s->data ? cudss.destroy_data(s->handle, s->data) : 0;
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        failure |= matrices[i] ? cudss.destroy_matrix(matrices[i]) : 0;
    failure |= s->config ? cudss.destroy_config(s->config) : 0;
    failure |= s->handle ? cudss.destroy(s->handle) : 0;
    return drained != OK ? drained : check(failure, "clean-up", err);
}
