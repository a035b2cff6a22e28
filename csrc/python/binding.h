/* What the files of the extension module share. */
#ifndef CGPU_PYTHON_BINDING_H
#define CGPU_PYTHON_BINDING_H

#include <Python.h>

#define PY_ARRAY_UNIQUE_SYMBOL cgpu_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "solver/placement.h"

/* One call from Python, during which the solver runs without the GIL and calls back. */
typedef struct {
    PyThreadState *thread; /* set while the GIL is released */
    int warning_level;     /* how many frames up the user's code is */
    scalar_type type;
    npy_intp n;
    PyObject *after_step, *after_cycle; /* borrowed; NULL for none */
    PyObject *held;                     /* a list that keeps the arrays alive */
} python_call;

/* A dense array or a callable that the solver multiplies by on the host. */
typedef struct {
    python_call *call;
    PyObject *object;
    const char *name;
} python_operator;

/* callbacks.c */
caller_hooks hooks_of(python_call *call);
status apply_python_operator(void *context, const void *in, void *out);
status find_library_in_python(const char *name, char *path, size_t capacity, error *err);
/* Sets the exception that stands for a failure, and returns NULL. */
PyObject *raise_failure(status code, const error *err);

/* operands.c. Each returns false, or NULL, with an exception set. */
int numpy_type(scalar_type type);
/* Chooses the call's type and size. */
bool begin_call(python_call *call, PyObject *a, PyObject *b);
const void *read_vector(python_call *call, PyObject *object, const char *name);
const void *read_array(python_call *call, PyObject *object, const char *name, npy_intp *size);
bool read_pattern(python_call *call, PyObject *matrix, const char *name, npy_intp rows,
                  csr_matrix *csr);
bool read_operator(python_operator *source, linear_operator *op);
bool read_options(const char *device, const char *precision, const char *engine,
                  solve_options *options);

/* The module's functions. */
PyObject *core_gmres(PyObject *module, PyObject *args, PyObject *keywords);
PyObject *core_check_pattern(PyObject *module, PyObject *args);
PyObject *core_startup_report(PyObject *module, PyObject *unused);
PyObject *core_apply_operation(PyObject *module, PyObject *args);
PyObject *core_cores_in_quota(PyObject *module, PyObject *args);

#endif
