# Python's values as C's, and back. Nothing is wrapped around or cut short.

cdef object _invalid(str message):
    return Error(ErrorCode.invalid_argument, message)


cdef object _in_range(value, first, last):
    number = PyNumber_Index(value)
    if not first <= number <= last:
        raise _invalid(f"{number} is not from {first} to {last}")
    return number


cdef extern from "Python.h":
    # It leaves its error set.
    size_t unchecked_size "PyLong_AsSize_t"(object)


cdef inline size_t _to_size(value) except? 0:
    cdef size_t size = unchecked_size(value)
    if size != <size_t>-1:
        return size
    PyErr_Clear()
    return _in_range(value, 0, c.NO_LIMIT)


cdef inline void* _to_address(value) except? NULL:
    return <void*>_to_size(value)


cdef bytes _to_text(value):
    text = os.fsencode(value)
    if b"\0" in text:
        raise _invalid(f"{value!r} has a NUL character")
    return text


cdef int _value_of(kind, member) except -1:
    """Of an enum's member, or of its name."""
    found = kind.__members__.get(member) if isinstance(member, str) else member
    if not isinstance(found, kind):
        choices = ", ".join(kind.__members__)
        raise _invalid(f"{member!r} is no {kind.__name__}: choose from {choices}")
    return found.value


cdef str _decode(const char* text):
    return text[:strlen(text)].decode("utf-8", "replace")


cdef str _take_text(char* text):
    try:
        return _decode(text)
    finally:
        c.free_text(text)
