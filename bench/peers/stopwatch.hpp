// Wall-clock timing.
#pragma once

#include <chrono>

class Stopwatch {
public:
    double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
};

double seconds_of(const auto& call) {
    const Stopwatch stopwatch;
    call();
    return stopwatch.seconds();
}
