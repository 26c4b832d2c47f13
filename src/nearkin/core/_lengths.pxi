# The lengths of rows, for cosine and the inner product. Part of _core.pyx.

cdef double LONGEST_ROW = 1e140  # measure_rows calls a row extreme beyond this and its reciprocal


cdef class UnitRows:
    """Rows in their own dtype, which the kernels read at length 1."""

    cdef readonly object values, scales, shape

    def __cinit__(self, values, scales):
        self.values, self.scales, self.shape = values, scales, values.shape

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return UnitRows(self.values[rows], self.scales[rows])

    def __array__(self, dtype=None, copy=None):
        return self.values * self.scales[:, None]


cdef tuple scales_of(array, const double *weights):
    """Return what gives each row length 1, and whether that is out of range for some."""
    cdef Matrix matrix = matrix_of(array)
    cdef int64_t n_extreme = 0
    scales = np.empty(matrix.n_rows)
    cdef double *out = doubles(scales, matrix.n_rows, True)
    with nogil:
        fine = kernels.measure_rows(&matrix, weights, out, &n_extreme)
    allocated(fine)
    return scales, n_extreme > 0


cdef UnitRows unit_view(array, const double *weights, factors):
    """Rows whose squares are out of range go into a copy, times a power of two."""
    scales, extreme = scales_of(array, weights)
    if extreme:
        chosen, array = ~np.isfinite(scales), np.array(array, np.float64)
        rows = array[chosen] * (1 if factors is None else factors > 0)
        array[chosen] = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
        scales = scales_of(array, weights)[0]
    return UnitRows(array, scales)


cdef product_scales(array):
    """Return 1 / length, at most, for each row, and refuse one whose products could overflow."""
    scales, extreme = scales_of(array, NULL)
    if extreme and np.isnan(scales).any():
        raise ValueError(
            f"inner_product takes rows up to a length of {LONGEST_ROW}, beyond which their "
            "products may overflow float64."
        )
    return np.where(scales > 0, np.minimum(scales, LONGEST_ROW), LONGEST_ROW)
