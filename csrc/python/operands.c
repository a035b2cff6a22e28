/* Python's objects as the solver's problem. An array is copied only if it is strided, misaligned or
 * of another type. */
#include "python/binding.h"

#include <string.h>

int numpy_type(scalar_type type)
{
    static const int types[SCALAR_TYPES] = {[FLOAT32] = NPY_FLOAT,
                                            [FLOAT64] = NPY_DOUBLE,
                                            [COMPLEX64] = NPY_CFLOAT,
                                            [COMPLEX128] = NPY_CDOUBLE};
    return types[type];
}

/* Takes over a new reference, or a failure, for the length of the call. */
static void *hold(const python_call *call, void *object)
{
    if (!object)
        return NULL;
    const int result = PyList_Append(call->held, object);
    Py_DECREF(object);
    return result == 0 ? object : NULL;
}

static PyArrayObject *as_array(const python_call *call, PyObject *object)
{
    return object ? hold(call, PyArray_FROM_OF(object, NPY_ARRAY_ENSUREARRAY)) : NULL;
}

static PyArrayObject *attribute_array(const python_call *call, PyObject *object, const char *name)
{
    return as_array(call, hold(call, PyObject_GetAttrString(object, name)));
}

static PyArrayObject *converted(const python_call *call, PyArrayObject *array, int type, int order)
{
    return hold(call, PyArray_FromArray(array, PyArray_DescrFromType(type),
                                        order | NPY_ARRAY_ALIGNED | NPY_ARRAY_FORCECAST));
}

static PyArrayObject *in_solve_type(const python_call *call, PyArrayObject *array, const char *name,
                                    int order)
{
    if (!array)
        return NULL;
    if (!PyArray_ISNUMBER(array) && !PyArray_ISOBJECT(array))
        return (void *)PyErr_Format(PyExc_TypeError, "%s must hold numbers, not %S", name,
                                    PyArray_DESCR(array));
    if (PyArray_ISCOMPLEX(array) && !is_complex(call->type))
        return (void *)PyErr_Format(PyExc_TypeError,
                                    "%s is complex, but the system is real; make b complex", name);
    return converted(call, array, numpy_type(call->type), order);
}

static bool is_function(PyObject *operand)
{
    return !PyArray_Check(operand) && PyCallable_Check(operand);
}

static bool require_csr(const python_call *call, PyObject *matrix, const char *name)
{
    PyObject *format = PyObject_HasAttrString(matrix, "format")
                           ? hold(call, PyObject_GetAttrString(matrix, "format"))
                           : NULL;
    if (format && PyUnicode_Check(format) && PyUnicode_CompareWithASCIIString(format, "csr") == 0)
        return true;
    PyErr_Format(PyExc_TypeError, "%s must be a CSR matrix, a NumPy array or a function", name);
    return false;
}

static bool has_single_precision(PyArrayObject *array)
{
    return PyArray_TYPE(array) == NPY_FLOAT || PyArray_TYPE(array) == NPY_CFLOAT;
}

bool begin_call(python_call *call, PyObject *a, PyObject *b)
{
    call->held = PyList_New(0);
    PyArrayObject *rhs = call->held ? as_array(call, b) : NULL, *values = rhs;
    if (rhs && PyArray_Check(a))
        values = (PyArrayObject *)a;
    else if (rhs && !is_function(a))
        values = require_csr(call, a, "A") ? attribute_array(call, a, "data") : NULL;
    if (!values)
        return false;
    const bool single = has_single_precision(values) && has_single_precision(rhs);
    if (PyArray_ISCOMPLEX(values) || PyArray_ISCOMPLEX(rhs))
        call->type = single ? COMPLEX64 : COMPLEX128;
    else
        call->type = single ? FLOAT32 : FLOAT64;
    call->n = PyArray_SIZE(rhs);
    return true;
}

const void *read_array(python_call *call, PyObject *object, const char *name, npy_intp *size)
{
    PyArrayObject *array =
        in_solve_type(call, as_array(call, object), name, NPY_ARRAY_C_CONTIGUOUS);
    if (!array)
        return NULL;
    *size = PyArray_SIZE(array);
    return PyArray_DATA(array);
}

const void *read_vector(python_call *call, PyObject *object, const char *name)
{
    npy_intp size = 0;
    const void *entries = read_array(call, object, name, &size);
    if (entries && size != call->n)
        return PyErr_Format(PyExc_ValueError, "%s must have shape (%zd,), but has %zd entries",
                            name, call->n, size);
    return entries;
}

static bool require_shape(const python_call *call, PyObject *matrix, const char *name)
{
    PyObject *shape = hold(call, PyObject_GetAttrString(matrix, "shape"));
    PyObject *square = shape ? hold(call, Py_BuildValue("nn", call->n, call->n)) : NULL;
    const int equal = square ? PyObject_RichCompareBool(shape, square, Py_EQ) : -1;
    if (equal == 0)
        PyErr_Format(PyExc_ValueError, "%s has shape %R, but b asks for %R", name, shape, square);
    return equal == 1;
}

bool read_pattern(python_call *call, PyObject *matrix, const char *name, npy_intp rows,
                  csr_matrix *csr)
{
    PyArrayObject *indptr = attribute_array(call, matrix, "indptr");
    PyArrayObject *indices = indptr ? attribute_array(call, matrix, "indices") : NULL;
    if (!indices)
        return false;
    if (!PyArray_ISINTEGER(indptr) || !PyArray_ISINTEGER(indices)) {
        PyErr_Format(PyExc_TypeError, "%s.indptr and %s.indices must hold integers, not %S and %S",
                     name, name, PyArray_DESCR(indptr), PyArray_DESCR(indices));
        return false;
    }
    if (PyArray_SIZE(indptr) != rows + 1) {
        PyErr_Format(PyExc_ValueError, "%s.indptr must have shape (%zd,), but has %zd entries",
                     name, rows + 1, PyArray_SIZE(indptr));
        return false;
    }
    csr->wide_indices = !PyArray_CanCastSafely(PyArray_TYPE(indptr), NPY_INT32) ||
                        !PyArray_CanCastSafely(PyArray_TYPE(indices), NPY_INT32);
    const int type = csr->wide_indices ? NPY_INT64 : NPY_INT32;
    indptr = converted(call, indptr, type, NPY_ARRAY_C_CONTIGUOUS);
    indices = indptr ? converted(call, indices, type, NPY_ARRAY_C_CONTIGUOUS) : NULL;
    if (!indices)
        return false;
    csr->indptr = PyArray_DATA(indptr);
    csr->indices = PyArray_DATA(indices);
    csr->capacity = PyArray_SIZE(indices);
    return true;
}

static bool read_sparse(python_operator *source, linear_operator *op)
{
    python_call *call = source->call;
    PyObject *matrix = source->object;
    if (!require_csr(call, matrix, op->name) || !require_shape(call, matrix, op->name) ||
        !read_pattern(call, matrix, op->name, call->n, &op->csr))
        return false;
    npy_intp values = 0;
    op->csr.values =
        read_array(call, hold(call, PyObject_GetAttrString(matrix, "data")), op->name, &values);
    op->csr.capacity = smaller(op->csr.capacity, values);
    op->kind = SPARSE;
    return op->csr.values != NULL;
}

static bool read_dense(python_operator *source, linear_operator *op)
{
    const python_call *call = source->call;
    PyArrayObject *array = as_array(call, source->object);
    if (!array || !require_shape(call, (PyObject *)array, op->name))
        return false;
    op->row_major = !PyArray_IS_F_CONTIGUOUS(array);
    array = in_solve_type(call, array, op->name,
                          op->row_major ? NPY_ARRAY_C_CONTIGUOUS : NPY_ARRAY_F_CONTIGUOUS);
    if (!array)
        return false;
    source->object = (PyObject *)array;
    op->dense = PyArray_DATA(array);
    op->kind = DENSE;
    return true;
}

bool read_operator(python_operator *source, linear_operator *op)
{
    *op =
        (linear_operator){.name = source->name, .apply = apply_python_operator, .context = source};
    if (source->object == Py_None)
        return true;
    if (is_function(source->object)) {
        op->kind = HOST_FUNCTION;
        return true;
    }
    return PyArray_Check(source->object) ? read_dense(source, op) : read_sparse(source, op);
}

/* The index of `choice` among the NULL-ended `choices`, or -1. */
static int read_choice(const char *name, const char *choice, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(choice, choices[i]) == 0)
            return i;
    PyErr_Format(PyExc_ValueError, "%s cannot be '%s'", name, choice);
    return -1;
}

bool read_options(const char *device, const char *precision, const char *engine,
                  solve_options *options)
{
    static const char *const devices[] = {"auto", "cpu", "cuda", NULL};
    static const char *const precisions[] = {"auto", "full", "mixed", NULL};
    static const char *const engines[] = {"native", "vendor", NULL};
    if (options->card < DEFAULT_CARD || options->card >= MAX_CARDS) {
        PyErr_Format(PyExc_ValueError, "device must name a card below %d, not cuda:%d", MAX_CARDS,
                     options->card);
        return false;
    }
    const int where = read_choice("device", device, devices);
    const int how = where < 0 ? -1 : read_choice("precision", precision, precisions);
    const int by = how < 0 ? -1 : read_choice("engine", engine, engines);
    if (by < 0)
        return false;
    options->device = where;
    options->precision = how;
    options->vendor = by == 1;
    return true;
}
