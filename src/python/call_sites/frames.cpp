#include "src/python/call_sites/frames.hpp"

// clang-format off
#include "toolchain/python/limited_api.h"
#include <Python.h>
// clang-format on
#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

namespace streampool::python {

/// Offsets in bytes, from CPython's headers, for 64-bit builds with a GIL.
struct FrameLayout {
  // In the thread's state, or in the `cframe` that it points to.
  std::optional<std::size_t> cframe;
  std::size_t current_frame = 0;
  // In a frame.
  std::size_t previous = 0;
  std::size_t code = 0;
  std::size_t instruction = 0;
  std::optional<std::size_t> owner;
  // In a code object. Where the bytecode lies elsewhere, `instruction` is an index.
  std::optional<std::size_t> bytecode;
  std::size_t file_name = 0;
  std::size_t function_name = 0;
};

namespace {

constexpr int kOldestMinor = 10;
constexpr std::nullopt_t kNone = std::nullopt;
constexpr auto kLayouts = std::to_array<FrameLayout>({
    {kNone, 24, 24, 32, 96, kNone, kNone, 104, 112},  // 3.10
    {56, 8, 48, 32, 56, 69, 184, 112, 120},           // 3.11
    {56, 0, 8, 0, 56, 70, 192, 112, 120},             // 3.12
    {kNone, 72, 8, 0, 56, 70, 200, 112, 120},         // 3.13
    {kNone, 72, 8, 0, 56, 74, 208, 112, 120},         // 3.14
    {kNone, 72, 8, 0, 56, 74, 208, 112, 120},         // 3.15
});

/// Frames with this owner, or a higher one, mark an entry from C and have no code.
constexpr char kFirstOwnerWithoutCode = 3;
/// Newer releases keep flags in a reference's lowest bits.
constexpr std::uintptr_t kTagBits = 3;
constexpr int kInstructionBytes = 2;

/// Every release exports it, but the stable ABI does not list it. Python's own faulthandler calls
/// it with no GIL.
const auto line_of_offset =
    reinterpret_cast<int (*)(void* code, int offset)>(dlsym(RTLD_DEFAULT, "PyCode_Addr2Line"));

template <typename Field = char*>
Field read(const char* object, std::size_t offset) {
  Field field{};
  std::memcpy(static_cast<void*>(&field), object + offset, sizeof(field));
  return field;
}

}  // namespace

const FrameLayout* frame_layout(int minor) {
  const auto index = static_cast<std::size_t>(minor - kOldestMinor);
  return index < kLayouts.size() && line_of_offset != nullptr ? &kLayouts[index] : nullptr;
}

Frame::Frame(const FrameLayout& layout, const char* frame) : layout_(&layout), frame_(frame) {
  while (frame_ != nullptr && layout.owner &&
         read<char>(frame_, *layout.owner) >= kFirstOwnerWithoutCode) {
    frame_ = read(frame_, layout.previous);
  }
}

Frame Frame::innermost(const FrameLayout& layout) {
  const char* holder = reinterpret_cast<const char*>(PyGILState_GetThisThreadState());
  if (holder != nullptr && layout.cframe) holder = read(holder, *layout.cframe);
  return {layout, holder != nullptr ? read(holder, layout.current_frame) : nullptr};
}

Frame Frame::caller() const { return {*layout_, read(frame_, layout_->previous)}; }

char* Frame::code() const {
  return reinterpret_cast<char*>(read<std::uintptr_t>(frame_, layout_->code) & ~kTagBits);
}

void* Frame::file_name() const { return read(code(), layout_->file_name); }

void* Frame::function_name() const { return read(code(), layout_->function_name); }

int Frame::line() const {
  const std::optional<std::size_t> bytecode = layout_->bytecode;
  const std::size_t instruction = layout_->instruction;
  return line_of_offset(
      code(), bytecode ? static_cast<int>(read(frame_, instruction) - (code() + *bytecode))
                       : read<int>(frame_, instruction) * kInstructionBytes);
}

// Given a `str` and enough room, these two only read.
void copy_text(void* str, std::u32string& text) {
  auto* const object = static_cast<PyObject*>(str);
  const Py_ssize_t length = PyUnicode_GetLength(object);
  text.resize(static_cast<std::size_t>(length));
  PyUnicode_AsUCS4(object, reinterpret_cast<Py_UCS4*>(text.data()), length, 0);
}

}  // namespace streampool::python
