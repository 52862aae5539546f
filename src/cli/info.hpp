#pragma once

namespace streampool::cli {

/// Prints each backend with its devices, or the reason that it has none.
void run_info();

}  // namespace streampool::cli
