/* Python's arrays as the solver's. One on the host is copied only if it is strided, misaligned or
 * of another type. One on a card is a cgpu._card_arrays.CardArray, and never copied. */
#include "python/binding.h"

int numpy_type(scalar_type type)
{
    static const int types[SCALAR_TYPES] = {[FLOAT32] = NPY_FLOAT,
                                            [FLOAT64] = NPY_DOUBLE,
                                            [COMPLEX64] = NPY_CFLOAT,
                                            [COMPLEX128] = NPY_CDOUBLE};
    return types[type];
}

void *hold(const python_call *call, void *object)
{
    if (!object)
        return NULL;
    const int result = PyList_Append(call->held, object);
    Py_DECREF(object);
    return result == 0 ? object : NULL;
}

PyObject *attribute(const python_call *call, PyObject *object, const char *name)
{
    return hold(call, PyObject_GetAttrString(object, name));
}

PyArrayObject *as_array(const python_call *call, PyObject *object)
{
    return object ? hold(call, PyArray_FROM_OF(object, NPY_ARRAY_ENSUREARRAY)) : NULL;
}

PyArrayObject *converted(const python_call *call, PyArrayObject *array, int type, int order)
{
    return hold(call, PyArray_FromArray(array, PyArray_DescrFromType(type),
                                        order | NPY_ARRAY_ALIGNED | NPY_ARRAY_FORCECAST));
}

PyArrayObject *in_solve_type(const python_call *call, PyArrayObject *array, const char *name,
                             int order)
{
    if (array && !PyArray_ISNUMBER(array) && !PyArray_ISOBJECT(array))
        return (void *)PyErr_Format(PyExc_TypeError, "%s must hold numbers, not %S", name,
                                    PyArray_DESCR(array));
    return array ? converted(call, array, numpy_type(call->type), order) : NULL;
}

bool is_on_card(PyObject *object)
{
    return object && !PyArray_Check(object) && PyObject_HasAttrString(object, "card_fields");
}

bool read_array(const python_call *call, PyObject *object, const char *name, caller_array *array,
                npy_intp *size)
{
    if (is_on_card(object)) {
        PyObject *fields = attribute(call, object, "card_fields");
        unsigned long long address = 0;
        long long stride = 0;
        int element = 0;
        if (!fields || !PyArg_ParseTuple(fields, "KiLn", &address, &element, &stride, size))
            return false;
        *array = (caller_array){(void *)(uintptr_t)address, true, element, stride};
        return true;
    }
    PyArrayObject *host = in_solve_type(call, as_array(call, object), name, NPY_ARRAY_C_CONTIGUOUS);
    if (!host)
        return false;
    *size = PyArray_SIZE(host);
    *array = (caller_array){.data = PyArray_DATA(host)};
    return true;
}

bool read_vector(const python_call *call, PyObject *object, const char *name, npy_intp size,
                 caller_array *vector)
{
    npy_intp found = 0;
    if (!read_array(call, object, name, vector, &found))
        return false;
    if (found != size)
        PyErr_Format(PyExc_ValueError, "%s must have shape (%zd,), but has %zd entries", name, size,
                     found);
    return found == size;
}

bool renew_x(python_call *call)
{
    Py_CLEAR(call->x);
    caller_array *x = call->x_memory;
    if (!x->on_card) {
        call->x = PyArray_SimpleNew(1, &call->n, numpy_type(call->type));
        x->data = call->x ? PyArray_DATA((PyArrayObject *)call->x) : NULL;
        return call->x != NULL;
    }
    const size_t bytes = round_up(larger(call->n, 1), VECTOR_PADDING) * scalar_bytes(call->type);
    error err;
    status result;
    WITHOUT_GIL(call, result = gpu_allocate(call->card, bytes, &x->data, &err));
    call->x = result == OK ? export_vector(call, x->data, bytes) : raise_failure(result, &err);
    return call->x != NULL;
}
