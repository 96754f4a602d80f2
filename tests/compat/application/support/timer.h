#ifndef TIMER_H
#define TIMER_H
#include <chrono>
#include <vector>

class Timer {
 public:
  Timer();
  int size() const;  // Device code has a `size` too.

 private:
  std::vector<std::chrono::steady_clock::time_point> marks_;
};
inline Timer::Timer() : marks_{std::chrono::steady_clock::now()} {}
inline int Timer::size() const { return marks_.size(); }

#endif
