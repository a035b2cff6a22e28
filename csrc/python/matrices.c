/* Work on a host matrix that needs no solver: checking its pattern, copying it, and ILU(0). */
#include "python/binding.h"

#include <stdlib.h>

#include "cpu/ilu.h"
#include "solver/inspect.h"
#include "system/team.h"
#include "system/threads.h"

PyObject *core_check_pattern(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *matrix;
    const char *name;
    Py_ssize_t rows, columns, values;
    if (!PyArg_ParseTuple(args, "Osnnn", &matrix, &name, &rows, &columns, &values))
        return NULL;
    python_call call = {.held = PyList_New(0)};
    csr_matrix csr = {.name = name, .rows = rows, .columns = columns};
    status result = CALLER_FAILED;
    error err;
    if (call.held && read_pattern(&call, matrix, &csr)) {
        csr.capacity = smaller(csr.capacity, values);
        WITHOUT_GIL(&call, result = inspect_pattern(&csr, threads_for(csr.capacity), &err));
    }
    Py_XDECREF(call.held);
    return result == OK ? Py_NewRef(Py_None) : raise_failure(result, &err);
}

PyObject *core_copy(PyObject *module, PyObject *args)
{
    (void)module;
    Py_buffer to, from;
    if (!PyArg_ParseTuple(args, "w*y*", &to, &from))
        return NULL;
    const int64_t bytes = smaller(to.len, from.len);
    python_call call;
    WITHOUT_GIL(&call, copy_in_parallel(to.buf, from.buf, bytes, threads_for(bytes / 8)));
    PyBuffer_Release(&to);
    PyBuffer_Release(&from);
    return Py_NewRef(Py_None);
}

/* The matrix is cgpu's own copy: checked, sorted, and of a floating type. */
static bool read_factors(python_call *call, PyObject *matrix, csr_matrix *csr)
{
    call->held = PyList_New(0);
    PyObject *values = call->held ? attribute(call, matrix, "data") : NULL;
    return values && infer_system(call, values, values) && read_matrix(call, matrix, "M", csr);
}

PyObject *core_ilu_factor(PyObject *module, PyObject *matrix)
{
    (void)module;
    python_call call = {0};
    csr_matrix csr;
    void *marks = NULL;
    error err;
    const status result = read_factors(&call, matrix, &csr)
                              ? allocate(&marks, 2 * csr.rows * sizeof(int64_t), "ILU(0)", &err)
                              : CALLER_FAILED;
    long long bad_row = -1;
    if (result == OK)
        WITHOUT_GIL(&call, bad_row = ilu_factor(&csr, call.type, marks));
    free(marks);
    Py_XDECREF(call.held);
    return result == OK ? PyLong_FromLongLong(bad_row) : raise_failure(result, &err);
}

PyObject *core_ilu_solve(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *matrix, *b;
    if (!PyArg_ParseTuple(args, "OO", &matrix, &b))
        return NULL;
    caller_array in, out = {0};
    python_call call = {.x_memory = &out};
    csr_matrix csr;
    if (read_factors(&call, matrix, &csr)) {
        call.n = csr.rows;
        if (read_vector(&call, b, "b", call.n, &in) && renew_x(&call))
            WITHOUT_GIL(&call, ilu_solve(&csr, call.type, in.data, out.data));
    }
    Py_XDECREF(call.held);
    return call.x;
}
