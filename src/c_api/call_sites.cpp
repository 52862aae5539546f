#include "streampool/call_sites.h"

#include "src/c_api/calls.hpp"
#include "streampool/call_sites.hpp"

namespace c_api = streampool::c_api;

streampool_status_t streampool_register_call_site(const char* place, const char* source,
                                                  uint32_t* site) {
  return c_api::returning(site, [&] {
    return streampool::register_call_site(c_api::required(place, "the place"),
                                          c_api::or_empty(source));
  });
}

streampool_status_t streampool_call_site(uint32_t site, const char** place, const char** source) {
  if (source != nullptr) *source = nullptr;
  return c_api::returning(place, [&] {
    const streampool::CallSite known = streampool::call_site(site);
    c_api::result(source) = known.source.data();
    return known.place.data();
  });
}

streampool_status_t streampool_set_call_site_callback(streampool_call_site_callback_t callback) {
  return c_api::guarded([&] { streampool::set_call_site_callback(callback); });
}

streampool_status_t streampool_call_site_of(const void* pointer, uint32_t* site) {
  return c_api::returning(site, [&] { return streampool::call_site_of(pointer); });
}
