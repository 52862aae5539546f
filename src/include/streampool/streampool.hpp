// The C++ API.
#pragma once

#include "streampool/budget.hpp"
#include "streampool/buffer.hpp"
#include "streampool/device.hpp"
#include "streampool/error.hpp"
#include "streampool/growable_buffer.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"
#include "streampool/virtual_memory.hpp"
