// The thread that hands an exporter's descriptors to importers. The alternative, pidfd_getfd, needs
// the right to trace the exporter, which containers and Yama deny.
#pragma once

#include "src/sharing/export_table.hpp"
#include "src/sharing/ticket.hpp"

namespace streampool::sharing {

/// This process's exports. The first call starts to serve them, until the process ends. A forked
/// child has none of its parent's.
ExportTable& served_exports();

bool is_this_process(const Secret& exporter);

}  // namespace streampool::sharing
