// What clang parses once for a sanitized build. Most of a source file's time would go into these
// headers' templates. The g++ build goes without, and shows that each source includes what it uses.
#include "pool/graph/table.hpp"
#include "pool/pool.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/runtime/queue_state.hpp"
#include "streampool/streampool.hpp"
#include "toolchain/precompiled.hpp"
