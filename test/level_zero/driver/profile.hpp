#pragma once

namespace streampool::test::ze {

/// The driver that this one poses as; by default, Intel's current one. README.md describes each
/// switch.
struct Profile {
  bool new_api = true;
  bool import = true;
  bool relaxed_limits = true;
  bool long_patterns = true;
  bool virtual_memory = true;
  bool peer_access = true;
  bool peer_residency = true;
  bool device_status = true;
  bool staged_copies = true;
  bool host_copies = true;
  bool double_mapping = false;
  bool access_rights = false;
  bool peer_mappings = false;
  bool large = false;
  bool mixed_caps = false;
  bool implicit_residency = false;
  bool overcommit_pages = false;
  bool reuse_list_handles = false;
  bool verbose = false;
};

/// Read once, from ZE_TEST_DRIVER_PROFILE.
const Profile& profile();

}  // namespace streampool::test::ze
