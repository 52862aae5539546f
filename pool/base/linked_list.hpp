#pragma once

namespace streampool::engine {

/// A list threaded through its nodes' own `previous` and `next`. It is one pointer wide.
template <typename Node>
class LinkedList {
 public:
  [[nodiscard]] Node* front() const { return front_; }

  void push_front(Node* node) {
    node->next = front_;
    // The front's `previous` is the back. In an empty list, the node is its own successor for this.
    Node* const second = select(front_ != nullptr, front_, node);
    node->previous = node;
    node->previous = second->previous;
    second->previous = node;
    front_ = node;
  }

  void push_back(Node* node) {
    if (front_ == nullptr) return push_front(node);
    node->next = nullptr;
    node->previous = front_->previous;
    node->previous->next = node;
    front_->previous = node;
  }

  void remove(Node* node) {
    select(node->next != nullptr, node->next, front_)->previous = node->previous;
    *select(node == front_, &front_, &node->previous->next) = node->next;
  }

 private:
  // The heap's lists are as often empty as not, so a conditional move beats a branch.
  template <typename T>
  static T* select(bool condition, T* one, T* other) {
    return __builtin_expect_with_probability(condition, 1, 0.5) ? one : other;
  }

  Node* front_ = nullptr;
};

}  // namespace streampool::engine
