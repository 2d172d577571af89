#pragma once

#include <utility>

namespace wick::cpu {

template <typename Signature>
class FunctionRef;

/// A reference to a callable, which has to outlive it. Unlike std::function, it never allocates.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* self, Args... args) -> Result {
          return (*static_cast<const Function*>(self))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace wick::cpu
