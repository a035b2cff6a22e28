/* The CSR product. The includer defines VALUE and REAL (the real types of the matrix and of the
 * vectors), PARTS (2 for a complex type) and TYPED(name).
 * Sums are double, since this is also the true residual and a row may be very long. */

INLINED cplx TYPED(term)(const csr_matrix *a, bool wide, int64_t entry, const REAL *in)
{
    const VALUE *value = (const VALUE *)a->values + entry * PARTS;
    const int64_t column =
        wide ? ((const int64_t *)a->indices)[entry] : ((const int32_t *)a->indices)[entry];
    const REAL *x = in + column * PARTS;
    if (PARTS == 1)
        return cplx_of((double)value[0] * x[0], 0);
    return cplx_multiply(cplx_of(value[0], value[PARTS - 1]), cplx_of(x[0], x[PARTS - 1]));
}

INLINED void TYPED(product)(csr_matrix a, bool wide, double gain, const REAL *in, const REAL *rhs,
                            REAL *out, row_range rows)
{
    a.wide_indices = wide; /* a constant, to the compiler */
    int64_t entry = csr_row_start(&a, rows.first);
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t end = csr_row_start(&a, row + 1);
        cplx sum = {0, 0};
        /* Four terms are added among themselves first, to shorten the chain through `sum`. */
        for (; entry + 4 <= end; entry += 4)
            sum = cplx_add(sum, cplx_add(cplx_add(TYPED(term)(&a, wide, entry, in),
                                                  TYPED(term)(&a, wide, entry + 1, in)),
                                         cplx_add(TYPED(term)(&a, wide, entry + 2, in),
                                                  TYPED(term)(&a, wide, entry + 3, in))));
        for (; entry < end; entry++)
            sum = cplx_add(sum, TYPED(term)(&a, wide, entry, in));
        out[row * PARTS] = (REAL)(rhs ? rhs[row * PARTS] - sum.re : gain * sum.re);
        if (PARTS == 2)
            out[row * PARTS + 1] = (REAL)(rhs ? rhs[row * PARTS + 1] - sum.im : gain * sum.im);
    }
}

VECTORISED static void TYPED(product_32)(const csr_matrix *a, double gain, const void *in,
                                         const void *rhs, void *out, row_range rows)
{
    TYPED(product)(*a, false, gain, in, rhs, out, rows);
}

VECTORISED static void TYPED(product_64)(const csr_matrix *a, double gain, const void *in,
                                         const void *rhs, void *out, row_range rows)
{
    TYPED(product)(*a, true, gain, in, rhs, out, rows);
}

#undef VALUE
#undef REAL
#undef PARTS
#undef TYPED
