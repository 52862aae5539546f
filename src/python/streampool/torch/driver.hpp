// The CUDA driver's own functions. PyTorch has loaded the driver, but links nobody to it.
#pragma once

#include <dlfcn.h>

namespace streampool::pytorch {

/// Null if the driver is too old to have it.
template <typename Pointer>
Pointer driver_function(const char* name) {
  return reinterpret_cast<Pointer>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

}  // namespace streampool::pytorch
