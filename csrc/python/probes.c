/* For the tests: parts that a whole solve would not show one at a time. */
#include "python/binding.h"

#include <string.h>

#include "cpu/cpu.h"
#include "solver/inspect.h"
#include "system/threads.h"

typedef struct {
    const char *operation;
    solve_options options;
    linear_system system;
    const char *basis; /* `restart` vectors */
    const void *b;
    double factor;
    void *out;
    cplx *numbers; /* the weights going in; the dots, the squares or the gain coming out */
} probe;

static status create_backend(probe *p, const caller_hooks *hooks, backend **be, error *err)
{
    TRY(inspect_operator(&p->system.operators[MATRIX], p->system.type, p->system.n, 1, err));
    if (p->options.device == DEVICE_CPU)
        return cpu_backend_create(&p->system, be, err);
    const start_goal goal = {gpu_default_card(), (1U << (p->options.vendor ? COMPONENTS : 1)) - 1};
    gpu_start(goal, true);
    TRY(wait_for_start(goal, hooks, err));
    return gpu_backend_create(&p->system, goal.card, p->options.vendor, p->options.caps, be, err);
}

/* Works on `w`, a copy of b in the type of the basis. */
static status operate(probe *p, backend *be, vectors basis, void *w, error *err)
{
    const backend_operations *ops = be->ops;
    if (strcmp(p->operation, "project") == 0)
        return ops->project(be, basis, w, p->numbers, err);
    if (strcmp(p->operation, "subtract") == 0)
        return ops->subtract(be, basis, p->numbers, p->factor, w, w, &p->numbers->re, err);
    if (strcmp(p->operation, "residual") == 0)
        return ops->multiply(be, MATRIX, basis.type, basis.data, be->b, w, err);
    p->numbers[0] = cplx_of(p->system.operators[MATRIX].gain, 0);
    return ops->multiply(be, MATRIX, basis.type, basis.data, NULL, w, err);
}

static status run_probe(probe *p, backend *be, error *err)
{
    const scalar_type wide = p->system.type, type = p->system.mixed ? narrowed(wide) : wide;
    const vectors basis = {be->basis, type, p->system.restart};
    for (int i = 0; i <= basis.count; i++) {
        const void *source =
            i < basis.count ? p->basis + i * p->system.n * scalar_bytes(wide) : p->b;
        TRY(be->ops->write(be, be->b, source, err));
        TRY(be->ops->convert(be, wide, be->b, 1, type, vector_at(be, be->basis, type, i), err));
    }
    if (strcmp(p->operation, "combine") == 0) {
        TRY(be->ops->combine(be, basis, p->numbers, p->factor, be->b, be->x[0], err));
        return be->ops->read(be, be->x[0], p->out, err);
    }
    void *w = vector_at(be, be->basis, type, basis.count);
    TRY(operate(p, be, basis, w, err));
    /* As it is stored: the caller views the bytes in the type of the basis. */
    TRY(be->ops->convert(be, type, w, 1, type, be->x[0], err));
    return be->ops->read(be, be->x[0], p->out, err);
}

static bool read_probe(probe *p, python_operator *a, PyObject *b, PyObject *basis)
{
    python_call *call = a->call;
    npy_intp entries = 0;
    if (!begin_call(call, a->object, b) || !read_operator(a, &p->system.operators[MATRIX]))
        return false;
    p->system.type = call->type;
    p->system.n = call->n;
    p->system.mixed = p->options.precision == PRECISION_MIXED;
    p->b = read_vector(call, b, "b");
    p->basis = p->b ? read_array(call, basis, "basis", &entries) : NULL;
    if (p->basis && entries != call->n * p->system.restart)
        p->basis = (void *)PyErr_Format(PyExc_ValueError, "there must be a vector for each number");
    return p->basis != NULL;
}

static status probe_without_gil(probe *p, python_call *call, error *err)
{
    const caller_hooks hooks = hooks_of(call);
    backend *be = NULL;
    call->thread = PyEval_SaveThread();
    status result = create_backend(p, &hooks, &be, err);
    if (result == OK) {
        result = run_probe(p, be, err);
        be->ops->destroy(be);
    }
    PyEval_RestoreThread(call->thread);
    return result;
}

PyObject *core_apply_operation(PyObject *module, PyObject *args)
{
    (void)module;
    python_call call = {.warning_level = 1};
    python_operator a = {.call = &call, .name = "A"};
    probe p = {0};
    PyObject *b, *basis, *out = NULL;
    Py_buffer numbers;
    const char *device, *precision, *engine;
    if (!PyArg_ParseTuple(args, "sOOOw*dsssi", &p.operation, &a.object, &b, &basis, &numbers,
                          &p.factor, &device, &precision, &engine, &p.options.caps.blocks))
        return NULL;
    p.numbers = numbers.buf;
    p.system.restart = (int)(numbers.len / (Py_ssize_t)sizeof(cplx));
    if (read_options(device, precision, engine, &p.options) && read_probe(&p, &a, b, basis))
        out = PyArray_SimpleNew(1, &call.n, numpy_type(call.type));
    if (out) {
        p.out = PyArray_DATA((PyArrayObject *)out);
        error err;
        const status result = probe_without_gil(&p, &call, &err);
        if (result != OK) {
            Py_DECREF(out);
            out = raise_failure(result, &err);
        }
    }
    PyBuffer_Release(&numbers);
    Py_XDECREF(call.held);
    return out;
}

PyObject *core_cores_in_quota(PyObject *module, PyObject *args)
{
    (void)module;
    const char *membership, *root;
    if (!PyArg_ParseTuple(args, "ss", &membership, &root))
        return NULL;
    return PyLong_FromLong(cores_in_quota(membership, root));
}
