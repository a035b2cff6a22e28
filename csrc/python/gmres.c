/* _core.gmres, and the check that must come before SciPy converts a matrix for it. */
#include "python/binding.h"

#include "solver/inspect.h"
#include "system/threads.h"

enum {
    DEFAULT_RESTART = 20,
    DEFAULT_CYCLES_PER_UNKNOWN = 10,
    MAX_RESTART = 1 << 30
};

typedef struct {
    python_operator operators[ROLES];
    PyObject *b, *x0, *stats;
    long long restart, maxiter;
    solve_request request;
    solve_options options;
} gmres_arguments;

static bool store_stats(PyObject *stats, const solve_outcome *outcome)
{
    const solve_counts *counts = &outcome->counts;
    PyObject *device = outcome->on_card ? PyUnicode_FromFormat("cuda:%d", outcome->card)
                                        : PyUnicode_FromString("cpu");
    PyObject *found = Py_BuildValue(
        "{sN si sL sL sL sL sL}", "device", device, "threads", outcome->threads, "cycles",
        (long long)counts->cycles, "iterations", (long long)counts->steps, "card_iterations",
        (long long)counts->card_steps, "fused_iterations", (long long)counts->fused_steps,
        "narrow_iterations", (long long)counts->narrow_steps);
    const bool stored = found && PyDict_Update(stats, found) == 0;
    Py_XDECREF(found);
    return stored;
}

static bool read_problem(python_call *call, gmres_arguments *given, linear_system *system)
{
    if (!begin_call(call, given->operators[MATRIX].object, given->b))
        return false;
    if (given->restart < 1 || given->maxiter < 0) {
        PyErr_SetString(PyExc_ValueError, "restart and maxiter must be at least 1");
        return false;
    }
    system->type = call->type;
    system->n = call->n;
    system->restart = (int)smaller(smaller(given->restart, larger(call->n, 1)), MAX_RESTART);
    for (int role = 0; role < ROLES; role++)
        if (!read_operator(&given->operators[role], &system->operators[role]))
            return false;
    solve_request *request = &given->request;
    request->maxiter = given->maxiter ? given->maxiter : DEFAULT_CYCLES_PER_UNKNOWN * call->n;
    request->hooks = hooks_of(call);
    request->b = read_vector(call, given->b, "b");
    if (!request->b || given->x0 == Py_None)
        return request->b != NULL;
    request->x0 = read_vector(call, given->x0, "x0");
    return request->x0 != NULL;
}

static PyObject *solve_given(python_call *call, gmres_arguments *given)
{
    linear_system system = {0};
    if (!read_problem(call, given, &system))
        return NULL;
    PyObject *x = PyArray_SimpleNew(1, &call->n, numpy_type(call->type));
    if (!x)
        return NULL;
    given->request.x = PyArray_DATA((PyArrayObject *)x);
    solve_outcome outcome = {.converged = true};
    error err;
    call->thread = PyEval_SaveThread();
    const status result = solve(&system, &given->request, &given->options, &outcome, &err);
    PyEval_RestoreThread(call->thread);
    if (result == OK && (!given->stats || store_stats(given->stats, &outcome)))
        return Py_BuildValue("NL", x, outcome.converged ? 0LL : given->request.maxiter);
    Py_DECREF(x);
    return result == OK ? NULL : raise_failure(result, &err);
}

PyObject *core_gmres(PyObject *module, PyObject *args, PyObject *keywords)
{
    (void)module;
    static char *names[] = {"A",          "b",           "x0",      "M",       "right",
                            "rtol",       "atol",        "restart", "maxiter", "count_steps",
                            "after_step", "after_cycle", "device",  "card",    "precision",
                            "engine",     "caps",        "stats",   NULL};
    python_call call = {.warning_level = 3};
    gmres_arguments given = {
        .operators = {{&call, NULL, "A"}, {&call, Py_None, "M"}, {&call, Py_None, "right"}},
        .x0 = Py_None,
        .restart = DEFAULT_RESTART,
        .request = {.rtol = 1e-5},
        .options = {.card = DEFAULT_CARD},
    };
    PyObject *after_step = Py_None, *after_cycle = Py_None;
    const char *device = "auto", *precision = "auto", *engine = "native";
    launch_caps *caps = &given.options.caps;
    int count_steps = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "OO|O$OOddLLpOOsiss(iii)O!:gmres", names,
            &given.operators[MATRIX].object, &given.b, &given.x0,
            &given.operators[LEFT_PRECONDITIONER].object,
            &given.operators[RIGHT_PRECONDITIONER].object, &given.request.rtol, &given.request.atol,
            &given.restart, &given.maxiter, &count_steps, &after_step, &after_cycle, &device,
            &given.options.card, &precision, &engine, &caps->blocks, &caps->shared_bytes,
            &caps->launch_steps, &PyDict_Type, &given.stats) ||
        !read_options(device, precision, engine, &given.options))
        return NULL;
    given.request.maxiter_counts_steps = count_steps;
    call.after_step = after_step == Py_None ? NULL : after_step;
    call.after_cycle = after_cycle == Py_None ? NULL : after_cycle;
    PyObject *result = solve_given(&call, &given);
    Py_XDECREF(call.held);
    return result;
}

PyObject *core_check_pattern(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *matrix;
    const char *name;
    Py_ssize_t rows, columns, values;
    if (!PyArg_ParseTuple(args, "Osnnn", &matrix, &name, &rows, &columns, &values))
        return NULL;
    python_call call = {.held = PyList_New(0)};
    csr_matrix csr;
    status result = CALLER_FAILED;
    error err;
    if (call.held && read_pattern(&call, matrix, name, rows, &csr)) {
        csr.capacity = smaller(csr.capacity, values);
        call.thread = PyEval_SaveThread();
        result = inspect_pattern(&csr, rows, columns, name, threads_for(csr.capacity), &err);
        PyEval_RestoreThread(call.thread);
    }
    Py_XDECREF(call.held);
    return result == OK ? Py_NewRef(Py_None) : raise_failure(result, &err);
}
