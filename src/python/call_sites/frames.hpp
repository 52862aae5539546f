// Reads the calling thread's Python frames without the GIL. PyTorch allocates with the GIL released
// and its own locks held, so taking it could deadlock. Only a thread itself changes its frames, and
// they keep their code alive, so they stand still for as long as it is in native code.
#pragma once

#include <string>

namespace streampool::python {

/// Where one release of CPython keeps what is read here.
struct FrameLayout;

/// Null for a release that is not known. `minor` is that of Python 3.
const FrameLayout* frame_layout(int minor);

/// One frame of the calling thread, or the end of its stack.
class Frame {
 public:
  static Frame innermost(const FrameLayout& layout);
  [[nodiscard]] Frame caller() const;
  explicit operator bool() const { return frame_ != nullptr; }

  /// Both are `str` objects.
  [[nodiscard]] void* file_name() const;
  [[nodiscard]] void* function_name() const;
  /// Under 1 for the interpreter's own helpers.
  [[nodiscard]] int line() const;

 private:
  /// It moves on to the first that runs code.
  Frame(const FrameLayout& layout, const char* frame);
  [[nodiscard]] char* code() const;

  const FrameLayout* layout_;
  const char* frame_;
};

void copy_text(void* str, std::u32string& text);

}  // namespace streampool::python
