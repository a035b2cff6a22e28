/* A stand-in for cuDSS, on the stand-in driver. Its factors are dense. Like the real ones they take
 * the diagonal in an order of their own, here backwards, and replace small pivots. */
#include <cuda.h>

#include <atomic>
#include <chrono>
#include <complex>
#include <cstring>
#include <map>
#include <thread>
#include <vector>

#include "../host.h"
#include "../settings.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define DRIVER(name, abi) entry<decltype(&name)>(#name, abi)
#define REQUIRE(condition)                                                                         \
    if (!(condition))                                                                              \
    return INVALID_VALUE

namespace
{
using Number = std::complex<double>;
using stand_in::setting;

enum {
    INVALID_VALUE = 3,
    EXECUTION_FAILED = 5
};

const long release = setting("CUDSS", 100);
const bool is_old = release < 8;
std::atomic<long> analyses, factorisations, objects, last_kind, stops, last_threads;

template <class Function> Function entry(const char *name, int abi)
{
    void *function;
    cuGetProcAddress_v2(name, &function, abi, 0, nullptr);
    return Function(function);
}

struct Counted {
    Counted()
    {
        objects++;
    }
    ~Counted()
    {
        objects--;
    }
};

struct ThreadingLayer {
    int (*most_threads)();
    void (*run_tasks)(int threads, int count, void *context, void (*run)(int task, void *context));
    int (*version)(int which, int *value);
};

struct Handle : Counted {
    CUstream stream = nullptr;
    const ThreadingLayer *layer = nullptr;
};

struct Config : Counted {
    double least_pivot = 1e-13;
    std::map<int, int> switches;
};

struct Matrix : Counted {
    int64_t n, entries;
    const int32_t *starts, *columns;
    void *values;
    int type, kind, view;

    bool is_complex() const
    {
        return type >= 4;
    }
    template <class Real> Number read(int64_t k) const
    {
        const Real *parts = static_cast<const Real *>(values);
        return is_complex() ? Number(parts[2 * k], parts[2 * k + 1]) : parts[k];
    }
    Number at(int64_t k) const
    {
        return type % 2 ? read<double>(k) : read<float>(k);
    }
    template <class Real> void write(int64_t k, Number value) const
    {
        Real *parts = static_cast<Real *>(values) + (is_complex() ? 2 * k : k);
        parts[0] = Real(value.real());
        if (is_complex())
            parts[1] = Real(value.imag());
    }
};

struct Data : Counted {
    const std::atomic<int32_t> *must_stop = nullptr;
    std::vector<int32_t> columns; /* as they were analysed */
    std::vector<Number> factors;
};

/* A task for each row. */
template <class Task> void share_rows(const ThreadingLayer *layer, int rows, Task task)
{
    last_threads = layer ? layer->most_threads() : 0;
    if (layer)
        layer->run_tasks(int(last_threads), rows, &task,
                         [](int row, void *own) { (*static_cast<Task *>(own))(row); });
    for (int row = 0; !layer && row < rows; row++)
        task(row);
}

int analyse(const Handle &handle, Data &data, const Matrix &a)
{
    analyses++;
    last_kind = a.kind;
    REQUIRE(a.starts[0] == 0 && a.starts[a.n] == a.entries && !(a.kind == 1 && a.is_complex()));
    for (long waited = 0; waited < setting("CUDSS_ANALYSIS_MILLISECONDS", 0); waited++) {
        if (data.must_stop && *data.must_stop && !setting("CUDSS_IS_DEAF", 0)) {
            stops++;
            return EXECUTION_FAILED;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    data.columns.assign(a.entries, 0);
    share_rows(handle.layer, int(a.n), [&](int row) {
        for (int32_t k = a.starts[row]; k < a.starts[row + 1]; k++)
            data.columns[k] += a.columns[k];
    });
    return 0;
}

int factor(Data &data, const Matrix &a, double least_pivot)
{
    factorisations++;
    REQUIRE(data.columns == std::vector(a.columns, a.columns + a.entries));
    const int64_t n = a.n;
    std::vector<Number> &lu = data.factors = std::vector<Number>(n * n);
    for (int64_t i = 0; i < n; i++)
        for (int64_t k = a.starts[i]; k < a.starts[i + 1]; k++) {
            const int64_t j = a.columns[k];
            if (a.kind != 0 && j < i)
                lu[j * n + i] = conj(a.at(k));
            if (a.kind == 0 || j <= i)
                lu[i * n + j] = a.at(k);
        }
    for (int64_t k = n - 1; k >= 0; k--) {
        if (abs(lu[k * n + k]) < least_pivot)
            lu[k * n + k] = least_pivot;
        if (a.kind != 0 && setting("CUDSS_SPOILS_SYMMETRIC", 0))
            lu[k * n + k] *= 3;
        for (int64_t i = 0; i < k; i++)
            if (const Number l = lu[i * n + k] /= lu[k * n + k]; l != 0.0)
                for (int64_t j = 0; j < k; j++)
                    lu[i * n + j] -= l * lu[k * n + j];
    }
    return 0;
}

/* The modes are 0 for the factors themselves, 1 for their transpose, and 2 for their adjoint. */
int solve(const Data &data, int mode, const Matrix &solution, const Matrix &rhs)
{
    const int64_t n = rhs.n;
    REQUIRE(mode == 0 || release >= 100);
    mode = setting("CUDSS_IGNORES_MODE", 0) ? 0 : mode;
    const auto factor = [&](int64_t i, int64_t j) {
        const Number entry = data.factors[mode == 0 ? i * n + j : j * n + i];
        return mode == 2 ? conj(entry) : entry;
    };
    REQUIRE(int64_t(data.factors.size()) == n * n && solution.values != rhs.values);
    std::vector<Number> x(n);
    for (int64_t i = n - 1; i >= 0; i--) {
        x[i] = rhs.at(i);
        for (int64_t j = i + 1; j < n; j++)
            x[i] -= factor(i, j) * x[j];
        x[i] /= mode == 0 ? 1 : factor(i, i);
    }
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < i; j++)
            x[i] -= factor(i, j) * x[j];
        x[i] /= mode == 0 ? factor(i, i) : 1;
        rhs.type % 2 ? solution.write<double>(i, x[i]) : solution.write<float>(i, x[i]);
    }
    return 0;
}

template <class Object> int create(Object **object)
{
    *object = new Object{};
    return 0;
}

template <class Object> int destroy(Object *object)
{
    delete object;
    return 0;
}
} // namespace

EXPORT int cudssGetProperty(int which, int *value)
{
    *value = int(which == 0 ? release / 100 : release % 100);
    return 0;
}

EXPORT int cudssCreate(Handle **handle)
{
    size_t free_bytes, total_bytes;
    REQUIRE(DRIVER(cuMemGetInfo, 3020)(&free_bytes, &total_bytes) == CUDA_SUCCESS); /* a context */
    return create(handle);
}

EXPORT int cudssDestroy(Handle *handle)
{
    return destroy(handle);
}

EXPORT int cudssSetStream(Handle *handle, CUstream stream)
{
    handle->stream = stream;
    return 0;
}

EXPORT int cudssSetThreadingLayer(Handle *handle, const char *library)
{
    const auto *layer =
        static_cast<const ThreadingLayer *>(stand_in_symbol(library, "cudssThreadingInterface"));
    int major = -1;
    REQUIRE(layer && !setting("CUDSS_REFUSES_THREADS", 0));
    REQUIRE(is_old || (layer->version(0, &major) == 0 && major == release / 100));
    handle->layer = layer;
    return 0;
}

EXPORT int cudssConfigCreate(Config **config)
{
    return create(config);
}

EXPORT int cudssConfigDestroy(Config *config)
{
    return destroy(config);
}

EXPORT int cudssConfigSet(Config *config, int parameter, const void *value, size_t bytes)
{
    const bool is_pivot = parameter == (is_old ? 10 : 9);
    REQUIRE(bytes == (is_pivot ? sizeof(double) : sizeof(int)));
    std::memcpy(is_pivot ? (void *)&config->least_pivot : &config->switches[parameter], value,
                bytes);
    return 0;
}

EXPORT int cudssDataCreate(Handle *, Data **data)
{
    return create(data);
}

EXPORT int cudssDataDestroy(Handle *, Data *data)
{
    return destroy(data);
}

EXPORT int cudssDataSet(Handle *, Data *data, int parameter, const void *value, size_t)
{
    REQUIRE(parameter == (is_old ? 22 : 23));
    data->must_stop = static_cast<const std::atomic<int32_t> *>(value);
    return 0;
}

EXPORT int cudssDataGet(Handle *, Data *data, int parameter, void *value, size_t bytes,
                        size_t *written)
{
    const bool is_info = parameter == 0;
    REQUIRE(!data->columns.empty() && (is_info || parameter == (is_old ? 12 : 13)));
    REQUIRE(bytes == (is_info ? sizeof(int) : 16 * sizeof(int64_t)));
    std::memset(value, 0, *written = bytes);
    if (!is_info)
        static_cast<int64_t *>(value)[1] = setting("CUDSS_BYTES", 0);
    return 0;
}

EXPORT int cudssMatrixCreateDn(Matrix **matrix, int64_t rows, int64_t columns, int64_t stride,
                               void *values, int type, int layout)
{
    REQUIRE(columns == 1 && stride >= rows && layout == 0);
    *matrix = new Matrix{{}, rows, rows, nullptr, nullptr, values, type, 0, 0};
    return 0;
}

/* Before 0.8 there is one type less, and the last of these is not an argument. */
EXPORT int cudssMatrixCreateCsr(Matrix **matrix, int64_t rows, int64_t columns, int64_t entries,
                                const int32_t *starts, const void *ends, const int32_t *indices,
                                void *values, int a, int b, int c, int d, int e, int f)
{
    const int given[] = {a, a, b, c, d, e, f}, *own = given + !is_old;
    REQUIRE(rows == columns && !ends && own[0] == 10 && own[1] == 10 && own[5] == 0);
    REQUIRE(own[4] == (own[3] != 0));
    *matrix = new Matrix{{}, rows, entries, starts, indices, values, own[2], own[3], own[4]};
    return 0;
}

EXPORT int cudssMatrixDestroy(Matrix *matrix)
{
    return destroy(matrix);
}

EXPORT int cudssExecute(Handle *handle, int phase, Config *config, Data *data, Matrix *a,
                        Matrix *solution, Matrix *rhs)
{
    REQUIRE(handle->stream && config->switches[is_old ? 25 : 24] == 1); /* it is deterministic */
    REQUIRE(a->type == rhs->type && a->type == solution->type && a->n == rhs->n);
    if (DRIVER(cuStreamSynchronize, 2000)(handle->stream) != CUDA_SUCCESS ||
        phase == setting("CUDSS_FAILING_PHASE", 0))
        return EXECUTION_FAILED;
    REQUIRE(phase == 3 || phase == 4 || phase == 1008);
    return phase == 3   ? analyse(*handle, *data, *a)
           : phase == 4 ? factor(*data, *a, config->least_pivot)
                        : solve(*data, config->switches[4], *solution, *rhs);
}

EXPORT void stand_in_cudss_counts(long *counts)
{
    for (const long count :
         {+analyses, +factorisations, +objects, +last_kind, +stops, +last_threads})
        *counts++ = count;
}
