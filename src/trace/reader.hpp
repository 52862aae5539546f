#pragma once

#include <filesystem>

#include "src/trace/error.hpp"
#include "src/trace/trace.hpp"

namespace streampool::trace {

/// Reads any format of docs/traces.md. By default it must have an alloc. Throws TraceError.
Trace read_trace(const std::filesystem::path& path, const Limits& limits = {});

}  // namespace streampool::trace
