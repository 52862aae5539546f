#pragma once

namespace streampool::engine {

/// A list threaded through its nodes' own `previous` and `next`. It is one pointer wide.
template <typename Node>
class LinkedList {
 public:
  [[nodiscard]] Node* front() const { return front_; }

  void push_front(Node* node) {
    node->next = front_;
    // The front's `previous` is the back.
    node->previous = front_ != nullptr ? front_->previous : node;
    if (front_ != nullptr) front_->previous = node;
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
    (node->next != nullptr ? node->next : front_)->previous = node->previous;
    (node == front_ ? front_ : node->previous->next) = node->next;
  }

 private:
  Node* front_ = nullptr;
};

}  // namespace streampool::engine
