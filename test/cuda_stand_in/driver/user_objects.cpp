#include <climits>
#include <cstddef>
#include <memory>

#include "test/cuda_stand_in/driver/context.hpp"
#include "test/cuda_stand_in/driver/graph.hpp"
#include "test/cuda_stand_in/driver/handles.hpp"

namespace streampool::stand_in {
namespace {

struct UserObject {
  Task destructor;
  std::size_t of_callers = 0;
  std::size_t of_graphs = 0;
};

using UserObjects = Handles<CUuserObject, UserObject>;

/// Destructors run one at a time, as work that belongs to none of the program's contexts.
struct Destructors {
  Context context;
  WorkPointer last;
};

UserObject& find_object(CUuserObject handle) {
  return *UserObjects::get(handle, CUDA_ERROR_INVALID_VALUE);
}

void require_count(unsigned count) { require(count != 0 && count <= INT_MAX); }

void destroy_if_unused(CUuserObject handle) {
  const UserObject& object = find_object(handle);
  if (object.of_callers != 0 || object.of_graphs != 0) return;
  auto& [context, last] = immortal<Destructors>();
  last = start_after({last}, context, object.destructor);
  UserObjects::remove(handle);
}

void create(CUuserObject* handle, void* data, CUhostFn destroy, unsigned count, unsigned flags) {
  require(handle != nullptr && destroy != nullptr && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  require_count(count);
  *handle =
      UserObjects::add(std::make_shared<UserObject>(UserObject{[=] { destroy(data); }, count}));
}

void release(CUuserObject handle, unsigned count) {
  UserObject& object = find_object(handle);
  require_count(count);
  require(count <= object.of_callers);
  object.of_callers -= count;
  destroy_if_unused(handle);
}

/// A graph gives up all its references at once, so one stands for `count`.
void retain_for_graph(CUgraph graph_handle, CUuserObject handle, unsigned count, unsigned flags) {
  Graph& graph = find_graph(graph_handle);
  UserObject& object = find_object(handle);
  require_count(count);
  require(flags == 0 || (flags == CU_GRAPH_USER_OBJECT_MOVE && count <= object.of_callers));
  if (flags == CU_GRAPH_USER_OBJECT_MOVE) object.of_callers -= count;
  ++object.of_graphs;
  graph.objects.emplace_back(&object, [handle](UserObject* held) {
    --held->of_graphs;
    destroy_if_unused(handle);
  });
}

const Exports exports{
    STAND_IN_EXPORT(cuUserObjectCreate, 11030, create),
    STAND_IN_EXPORT(cuUserObjectRelease, 11030, release),
    STAND_IN_EXPORT(cuGraphRetainUserObject, 11030, retain_for_graph),
};

}  // namespace
}  // namespace streampool::stand_in
