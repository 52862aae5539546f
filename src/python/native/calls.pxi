# What a call into the library may raise: its own failure, or what Python code raised inside it.
# That code is a signal's handler during a wait, or a pool's handler or pause callback.

cdef int _check(c.status status) except -1 nogil:
    if status == c.SUCCESS:
        return 0
    with gil:
        message = _decode(c.last_error())
        if status == c.OUT_OF_MEMORY:
            raise OutOfMemory(message)
        raise Error(ErrorCode(status), message)


cdef struct Call:
    # An exception cannot pass through the library, so it waits here.
    PyObject* error
    bint raises_for_handler
    Call* outer
    c.check_t outer_check


cdef extern from *:
    """static _Thread_local void* this_threads_call;"""
    void* this_threads_call


cdef unsigned long _main_thread = threading.main_thread().ident
# It tells a child's blocks from those that it has inherited.
cdef int _fork_count = 0


def _note_fork():
    global _main_thread, _fork_count
    _main_thread = PyThread_get_thread_ident()
    _fork_count += 1


os.register_at_fork(after_in_child=_note_fork)


cdef void _enter(Call* call, bint is_interruptible) noexcept:
    global this_threads_call
    cdef c.check_t check = NULL
    # Python runs signals' handlers on its main thread alone.
    if is_interruptible and <unsigned long>PyThread_get_thread_ident() == _main_thread:
        check = _is_interrupted
    call.error = NULL
    call.raises_for_handler = True
    call.outer = <Call*>this_threads_call
    call.outer_check = c.exchange_interrupt_check(check)
    this_threads_call = call


cdef int _leave(Call* call) except -1:
    global this_threads_call
    this_threads_call = call.outer
    c.exchange_interrupt_check(call.outer_check)
    if call.error == NULL:
        return 0
    error = <object>call.error
    Py_DECREF(error)
    raise error


cdef void _keep_error(Call* call, error) noexcept:
    if call.error == NULL:
        Py_INCREF(error)
        call.error = <PyObject*>error


cdef c.flag _is_interrupted() noexcept with gil:
    global this_threads_call
    cdef Call* call = <Call*>this_threads_call
    this_threads_call = NULL
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        _keep_error(call, error)
    this_threads_call = call
    return call.error != NULL


cdef int _raise_later(error) except -1:
    """Where an exception would be lost, Ctrl-C is delivered again. Any other is printed."""
    if isinstance(error, KeyboardInterrupt):
        PyErr_SetInterrupt()
    else:
        sys.excepthook(type(error), error, error.__traceback__)
    return 0


# By the pool's number, since a pool may have any number of Python objects, or none.
cdef dict _handlers = {}


cdef c.flag _call_handler(size_t size, void* pool_number) noexcept with gil:
    global this_threads_call
    cdef Call* call = <Call*>this_threads_call
    cdef c.check_t check = c.exchange_interrupt_check(NULL)
    this_threads_call = NULL
    try:
        handler = _handlers.get(<uintptr_t>pool_number)
        return handler is not None and bool(handler(size))
    except BaseException as error:
        if call != NULL and (call.raises_for_handler or isinstance(error, KeyboardInterrupt)):
            _keep_error(call, error)
        else:
            _raise_later(error)
        return False
    finally:
        this_threads_call = call
        c.exchange_interrupt_check(check)


# Likewise, the one for before a pause and the one for after a resume.
cdef dict _pause_callbacks = {}


cdef c.status _call_pause_callback(void* pool_number, int which) noexcept with gil:
    global this_threads_call
    cdef Call* call = <Call*>this_threads_call
    cdef c.check_t check = c.exchange_interrupt_check(NULL)
    this_threads_call = NULL
    try:
        callback = _pause_callbacks.get(<uintptr_t>pool_number, (None, None))[which]
        if callback is not None:
            callback()
        return c.SUCCESS
    except BaseException as error:
        if call != NULL:
            _keep_error(call, error)
        else:
            _raise_later(error)
        return c.UNKNOWN
    finally:
        this_threads_call = call
        c.exchange_interrupt_check(check)


cdef c.status _call_before_pause(void* pool_number) noexcept nogil:
    return _call_pause_callback(pool_number, 0)


cdef c.status _call_after_resume(void* pool_number) noexcept nogil:
    return _call_pause_callback(pool_number, 1)


cdef class Handle:
    """Owns one of the C API's handles."""

    cdef object __weakref__

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} cannot be copied or sent to another process")


cdef int _check_new(void* handle) except -1:
    if handle != NULL:
        raise TypeError("the object has been made already")
    return 0
