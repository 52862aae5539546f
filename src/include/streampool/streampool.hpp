// The C++ API.
#pragma once

#include "streampool/budget.hpp"
#include "streampool/buffer.hpp"
#include "streampool/device.hpp"
#include "streampool/error.hpp"
#include "streampool/event.hpp"
#include "streampool/growable_buffer.hpp"
#include "streampool/host_import.hpp"
#include "streampool/log.hpp"
#include "streampool/memory.hpp"
#include "streampool/memory_kind.hpp"
#include "streampool/out_of_order_queue.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"
#include "streampool/statistics.hpp"
#include "streampool/version.h"
#include "streampool/virtual_memory.hpp"
