#pragma once

#include <level_zero/ze_ddi.h>

namespace streampool::test::ze {

void add_append_entries(ze_command_list_dditable_t& table);

}  // namespace streampool::test::ze
