# Makes CuPy's MemoryPointer. Its constructors take a third of a warm call, so where CuPy's objects
# prove to be laid out as below, their fields are set directly.

cdef extern from "Python.h":
    enum:
        Py_tp_new
    void* PyType_GetSlot(type, int)

ctypedef object (*NewObject)(object, object, PyObject*)

cdef struct UnownedMemoryFields:
    uintptr_t ptr
    size_t size
    int device_id
    PyObject* owner

cdef struct MemoryPointerFields:
    void* methods
    uintptr_t ptr
    int device_id
    PyObject* mem


cdef inline void* _fields_of(instance) noexcept:
    return <PyObject*>instance + 1


cdef inline void _set_field(PyObject** field, value) noexcept:
    earlier = <object>field[0]
    Py_DECREF(earlier)
    Py_INCREF(value)
    field[0] = <PyObject*>value


@cython.final
@cython.internal
cdef class PointerMaker:
    cdef object memory_class, pointer_class
    # Null if the layouts are others.
    cdef NewObject new_memory, new_pointer

    def __cinit__(self, cuda):
        self.memory_class, self.pointer_class = cuda.UnownedMemory, cuda.MemoryPointer
        if self.has_known_layouts():
            self.new_memory = <NewObject>PyType_GetSlot(self.memory_class, Py_tp_new)
            self.new_pointer = <NewObject>PyType_GetSlot(self.pointer_class, Py_tp_new)

    cdef bint has_known_layouts(self) except -1:
        owner = object()
        memory = self.memory_class(0x1000, 0x2000, owner, 3)
        pointer = self.pointer_class(memory, 0x10)
        if (
            type(memory).__basicsize__ != sizeof(PyObject) + sizeof(UnownedMemoryFields)
            or type(pointer).__basicsize__ != sizeof(PyObject) + sizeof(MemoryPointerFields)
        ):
            return False
        cdef UnownedMemoryFields* first = <UnownedMemoryFields*>_fields_of(memory)
        cdef MemoryPointerFields* second = <MemoryPointerFields*>_fields_of(pointer)
        return (
            (first.ptr, first.size, first.device_id) == (0x1000, 0x2000, 3)
            and (second.ptr, second.device_id) == (0x1010, 3)
            and first.owner == <PyObject*>owner
            and second.mem == <PyObject*>memory
        )

    cdef object make(self, uintptr_t ptr, size_t size, owner, int ordinal):
        if self.new_memory == NULL:
            return self.pointer_class(self.memory_class(ptr, size, owner, ordinal), 0)
        memory = self.new_memory(self.memory_class, (), NULL)
        cdef UnownedMemoryFields* first = <UnownedMemoryFields*>_fields_of(memory)
        first.ptr, first.size, first.device_id = ptr, size, ordinal
        _set_field(&first.owner, owner)
        pointer = self.new_pointer(self.pointer_class, (), NULL)
        cdef MemoryPointerFields* second = <MemoryPointerFields*>_fields_of(pointer)
        second.ptr, second.device_id = ptr, ordinal
        _set_field(&second.mem, memory)
        return pointer
