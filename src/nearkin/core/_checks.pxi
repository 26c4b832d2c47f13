# From Python objects to checked C values. Part of _core.pyx.

cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"The kernels were given {what}.")
    return 0


cdef int allocated(bint fine) except -1:
    if not fine:
        raise MemoryError("nearkin could not allocate its working memory.")
    return 0


cdef void *address(array, str kinds, int item_bytes, int64_t count, bint write=False) except? NULL:
    """The data of `count` items in C order, or NULL for None. It lives as long as `array`."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | write * PyBUF_WRITABLE)
    cdef void *data = view.buf
    cdef Py_UCS4 kind = view.format[0]
    if view.itemsize == 4 and kind in "lL":  # Windows' names for integers of 32 bits
        kind = "i" if kind == "l" else "I"
    cdef bint fits = (
        view.itemsize == item_bytes and view.len == count * item_bytes
        and view.format[1] == 0 and kind in kinds
    )
    PyBuffer_Release(&view)
    require(fits, "an array of the wrong type or size")
    return data


cdef double *doubles(array, int64_t count, bint write=False) except? NULL:
    return <double *>address(array, "d", 8, count, write)


cdef int64_t *longs(array, int64_t count, bint write=False) except? NULL:
    return <int64_t *>address(array, "lq", 8, count, write)


cdef int64_t *longs_below(array, int64_t count, int64_t end) except? NULL:
    require(array is not None, "no array")
    cdef int64_t *values = longs(array, count)
    cdef int64_t i
    cdef bint inside = True
    for i in range(count):
        inside &= 0 <= values[i] < end
    require(inside, "an index out of range")
    return values


cdef int32_t *ints_within(array, int64_t start, int64_t end, bint write=False) except? NULL:
    cdef int64_t i, count = len(array)
    cdef int32_t *values = <int32_t *>address(array, "i", 4, count, write)
    cdef bint inside = True
    for i in range(count):
        inside &= start <= values[i] < end
    require(inside, "an index out of range")
    return values


cdef Matrix matrix_of(array) except *:
    cdef Py_buffer view
    cdef Matrix matrix = Matrix(NULL, 0, 0, UINT8, NULL)
    if isinstance(array, UnitRows):
        matrix = matrix_of(array.values)
        matrix.scales = doubles(array.scales, matrix.n_rows)
        return matrix
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef int position = -1
    if view.ndim == 2 and view.format[1] == 0:
        position = "Bbefd".find(<Py_UCS4>view.format[0])
        matrix = Matrix(view.buf, view.shape[0], view.shape[1], <ValueType>position, NULL)
    PyBuffer_Release(&view)
    require(position >= 0, "a matrix of the wrong type")
    return matrix


cdef int64_t covering(array, int64_t n_numbers) except -1:
    """The length of an array that is read by number, and may go on to other references."""
    if array is None:
        return 0
    require(len(array) >= n_numbers, "an array of the wrong type or size")
    return len(array)


cdef Exclusion exclusion_of(exclusion, int64_t n_queries, int64_t n_numbers) except *:
    query_groups, groups, mask = exclusion
    return Exclusion(
        longs(query_groups, n_queries), longs(groups, covering(groups, n_numbers)),
        <uint8_t *>address(mask, "?", 1, covering(mask, n_numbers)),
    )


cdef Ballots ballots_of(ballots, int64_t n_numbers) except *:
    cells, amounts, width = ballots
    cdef int64_t n_cells = cells.shape[1], count = covering(cells, n_numbers) * n_cells
    require(0 < width < INT32_MAX, "a tally of no width")
    return Ballots(longs(cells, count), doubles(amounts, count), n_cells, width)


cdef Voters voters_of(voters, int64_t n_references) except *:
    labels, n_classes, weights = voters
    return Voters(
        longs_below(labels, n_references, n_classes), doubles(weights, n_references), n_classes
    )
