# Devices, and the queues, events and captures on them.

def backend_info(backend):
    """Loads the backend's driver, if there is one, and opens no device."""
    cdef c.backend_t which = _value_of(Backend, backend)
    cdef int count
    cdef char* detail
    with nogil:
        _check(c.backend_info(which, &count, &detail))
    return BackendInfo(count, _take_text(detail))


cdef class Device(Handle):
    """Device(backend, ordinal=0)\n--\n
    One device. On CUDA it is the primary context, which PyTorch, CuPy and Numba use.
    """

    cdef c.device_t* handle

    def __init__(self, backend, ordinal=0):
        cdef c.backend_t which = _value_of(Backend, backend)
        cdef int index = _in_range(ordinal, -(2**31), 2**31 - 1)
        _check_new(self.handle)
        with nogil:
            _check(c.device_create(which, index, &self.handle))

    def __dealloc__(self):
        with nogil:
            c.device_release(self.handle)

    def __eq__(self, other):
        if not isinstance(other, Device):
            return NotImplemented
        cdef c.flag are_equal
        _check(c.device_equal(self.handle, (<Device>other).handle, &are_equal))
        return are_equal

    def __hash__(self):
        return hash(Device)

    def __repr__(self):
        return f"Device({self.backend().name!r}, {self.ordinal()})"

    cdef int backend_value(self) except -1:
        cdef c.backend_t backend
        _check(c.device_backend(self.handle, &backend))
        return backend

    cdef Pool default_pool_of(self, c.kind_t kind):
        cdef Pool pool = Pool.__new__(Pool)
        with nogil:
            _check(c.device_default_pool(self.handle, kind, &pool.handle))
        return pool

    def backend(self):
        return Backend(self.backend_value())

    def ordinal(self):
        cdef int ordinal
        _check(c.device_ordinal(self.handle, &ordinal))
        return ordinal

    def name(self):
        cdef char* name
        with nogil:
            _check(c.device_name(self.handle, &name))
        return _take_text(name)

    def native(self):
        """The CUcontext or ze_context_handle_t; 0 on host and sim."""
        cdef void* context
        _check(c.device_native(self.handle, &context))
        return <uintptr_t>context

    def memory_info(self):
        """As the driver reports it."""
        cdef c.memory_info_t info
        info.struct_size = sizeof(info)
        with nogil:
            _check(c.device_memory_info(self.handle, &info))
        return MemoryInfo(info.free_bytes, info.total_bytes)

    def synchronize(self):
        """Blocks until the work of every stream of the device is done, and tells its pools."""
        cdef Call call
        _enter(&call, self.backend_value() != c.SIM)
        with nogil:
            status = c.device_synchronize(self.handle)
        _leave(&call)
        _check(status)

    def supports(self, kind):
        """Whether a pool of this kind can be made."""
        cdef c.flag is_supported
        _check(c.device_supports(self.handle, _value_of(MemoryKind, kind), &is_supported))
        return is_supported

    def default_pool(self, kind=MemoryKind.device):
        """The pool that the whole process shares, PyTorch, CuPy and Numba included."""
        return self.default_pool_of(_value_of(MemoryKind, kind))

    def _enable_peer_access(self, Device owner not None):
        with nogil:
            _check(c.device_enable_peer_access(self.handle, owner.handle))


cdef class Event(Handle):
    """A point in a queue's work, from Queue.record."""

    cdef c.event_t* handle

    def __init__(self):
        raise TypeError("an Event comes from Queue.record or Event.wrap")

    def __dealloc__(self):
        with nogil:
            c.event_release(self.handle)

    def __eq__(self, other):
        if not isinstance(other, Event):
            return NotImplemented
        cdef c.flag are_equal
        _check(c.event_equal(self.handle, (<Event>other).handle, &are_equal))
        return are_equal

    def __hash__(self):
        return hash(Event)

    @classmethod
    def wrap(cls, Device device not None, native_event):
        """The caller's own CUevent or ze_event_handle_t.

        It must outlive the result and the work that waits for it, and be neither recorded again
        nor reset meanwhile.
        """
        cdef void* native = _to_address(native_event)
        cdef Event event = cls.__new__(cls)
        with nogil:
            _check(c.event_wrap(device.handle, native, &event.handle))
        return event

    def native(self):
        """For the driver's own calls to wait on, while this Event lives.

        On Level Zero, keep the Event until the work that waits on it has run.
        """
        cdef void* native
        with nogil:
            _check(c.event_native(self.handle, &native))
        return <uintptr_t>native

    def is_finished(self):
        """It does not block. Once it is true, pools may reuse what was freed before the event."""
        cdef c.flag is_finished
        with nogil:
            _check(c.event_is_finished(self.handle, &is_finished))
        return is_finished

    def synchronize(self):
        """Blocks until it is finished."""
        cdef Device device = Device.__new__(Device)
        _check(c.event_device(self.handle, &device.handle))
        cdef Call call
        _enter(&call, device.backend_value() != c.SIM)
        with nogil:
            status = c.event_synchronize(self.handle)
        _leave(&call)
        _check(status)


cdef class Queue(Handle):
    """Queue(device)\n--\n
    An in-order queue: on CUDA, a non-blocking stream. Addresses are plain numbers.

    Announce any graph capture that may involve it: see Capture.
    """

    cdef c.queue_t* handle
    cdef Device known_device

    def __init__(self, Device device not None):
        _check_new(self.handle)
        with nogil:
            _check(c.queue_create(device.handle, &self.handle))

    def __dealloc__(self):
        with nogil:
            c.queue_release(self.handle)

    def __eq__(self, other):
        if not isinstance(other, Queue):
            return NotImplemented
        cdef c.flag are_equal
        _check(c.queue_equal(self.handle, (<Queue>other).handle, &are_equal))
        return are_equal

    def __hash__(self):
        return hash(Queue)

    @classmethod
    def wrap(cls, Device device not None, native_queue):
        """An existing stream, where 0 is CUDA's legacy default stream.

        Drop the result before the stream is destroyed, and announce any capture on it meanwhile.
        """
        cdef void* native = _to_address(native_queue)
        cdef Queue queue = cls.__new__(cls)
        with nogil:
            _check(c.queue_wrap(device.handle, native, &queue.handle))
        return queue

    @classmethod
    def wrap_for_framework(cls, Device device not None, native_queue, framework):
        """For an allocator that takes the place of a framework's.

        What is freed on it serves it again at once, and goes anywhere else only once all work that
        the device held at the free is done. Each `framework` has a queue of its own for a stream.
        """
        cdef void* native = _to_address(native_queue)
        text = _to_text(framework)
        cdef const char* name = text
        cdef Queue queue = cls.__new__(cls)
        with nogil:
            _check(c.queue_wrap_for_framework(device.handle, native, name, &queue.handle))
        return queue

    cpdef Device device(self):
        cdef Device device
        if self.known_device is None:
            device = Device.__new__(Device)
            _check(c.queue_device(self.handle, &device.handle))
            self.known_device = device
        return self.known_device

    cpdef uintptr_t native(self) except? 0:
        """The CUstream or the command list, to launch work on."""
        cdef void* native
        _check(c.queue_native(self.handle, &native))
        return <uintptr_t>native

    def copy(self, to, source, size):
        """In any direction. Both ranges must last until the queue has done it."""
        cdef void* target = _to_address(to)
        cdef void* origin = _to_address(source)
        cdef size_t count = _to_size(size)
        with nogil:
            _check(c.queue_copy(self.handle, target, origin, count))

    def memset(self, to, value, size):
        """Sets `size` bytes to `value`, in queue order."""
        cdef void* target = _to_address(to)
        cdef uint8_t byte = _in_range(value, 0, 255)
        cdef size_t count = _to_size(size)
        with nogil:
            _check(c.queue_memset(self.handle, target, byte, count))

    def record(self):
        """Marks the end of the work that the queue holds now."""
        cdef Event event = Event.__new__(Event)
        with nogil:
            _check(c.queue_record(self.handle, &event.handle))
        return event

    def wait(self, other):
        """Later work of this queue waits for an Event or a Queue. The host does not."""
        if not isinstance(other, (Event, Queue)):
            raise TypeError(f"expected an Event or a Queue, not {type(other).__name__}")
        cdef Event event = other.record() if isinstance(other, Queue) else other
        with nogil:
            _check(c.queue_wait(self.handle, event.handle))

    def synchronize(self):
        """Blocks until the queue's work is done.

        The device's pools then give back the idle memory that is above their release thresholds.
        """
        cdef Call call
        _enter(&call, self.device().backend_value() != c.SIM)
        with nogil:
            status = c.queue_synchronize(self.handle)
        _leave(&call)
        _check(status)


cdef class Capture(Handle):
    """Capture(device)\n--\n
    Announces graph captures on the device's family, until its `with` block ends.

    A capture that involves any Queue's stream needs one. Begin and end it inside the block.
    """

    cdef c.capture_t* handle

    def __init__(self, Device device not None):
        _check_new(self.handle)
        with nogil:
            _check(c.capture_create(device.handle, &self.handle))

    def __dealloc__(self):
        with nogil:
            c.capture_release(self.handle)

    def __enter__(self):
        if self.handle == NULL:
            raise _invalid("this Capture has ended: make a new one")
        return self

    def __exit__(self, *exception):
        cdef c.capture_t* handle = self.handle
        self.handle = NULL
        with nogil:
            _check(c.capture_release(handle))
