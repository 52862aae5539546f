#pragma once

namespace streampool::engine {

/// Base of abstract classes, which are used by reference and never copied.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

}  // namespace streampool::engine
