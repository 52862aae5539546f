/* The C API. It is C99, and C++ may include it too. status.h has the rules that all calls share. */
#pragma once

#include "streampool/backend.h"
#include "streampool/call_sites.h"
#include "streampool/cuda_streams.h"
#include "streampool/device.h"
#include "streampool/graph.h"
#include "streampool/out_of_order_queue.h"
#include "streampool/pool.h"
#include "streampool/queue.h"
#include "streampool/sharing.h"
#include "streampool/statistics.h"
#include "streampool/status.h"
#include "streampool/version.h"
#include "streampool/virtual_memory.h"
