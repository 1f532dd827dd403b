// Finds MKL's fastest mode for a matrix by trying them all.
#pragma once

#include <cmath>

#include "mkl_matrix.hpp"

// Stands for a kernel that runs so often that its set-up is free.
constexpr int endless_calls = 1'000'000'000;

inline std::vector<Mode> with_and_without_optimising(std::vector<Mode> modes) {
    for (Mode mode : std::vector(modes)) {
        mode.optimised = true;
        modes.push_back(mode);
    }
    return modes;
}

inline std::vector<Mode> product_modes(const Request& request) {
    const int block = request.integer("block");
    std::vector<Mode> modes{{general}};
    if (block > 1) modes.push_back({general, false, block});
    if (request.flag("symmetric")) modes.push_back({mirrored, true});
    if (request.flag("symmetric") && block > 1) modes.push_back({mirrored, true, block});
    return with_and_without_optimising(modes);
}

struct Trial {
    Mode mode;
    Operator apply;
    double setup_seconds;
};

// The mode with the least time for its set-up and `calls` calls from `x` into `y`. Each meets the best so far.
inline Trial fastest(const Csr& a, const std::vector<Mode>& modes, int width, int calls, const double* x, double* y) {
    const auto cost = [=](const Trial& trial) {
        const auto call = [&] { trial.apply(x, y); };
        const double once = seconds_of(call);
        return trial.setup_seconds + calls * (once < 1e-3 ? median_seconds(call, 2e-3) : once);
    };
    // They take turns, so that a slow moment of the machine does not decide.
    const auto beats = [&](const Trial& challenger, const Trial& holder) {
        double challenger_cost = INFINITY, holder_cost = INFINITY;
        for (int round = 0; round < 3; ++round) {
            challenger_cost = std::min(challenger_cost, cost(challenger));
            holder_cost = std::min(holder_cost, cost(holder));
            if (challenger_cost > 2 * holder_cost) break;
        }
        return challenger_cost < holder_cost;
    };
    std::optional<Trial> best;
    for (const Mode& mode : modes) {
        try {
            const Stopwatch setup;
            const Trial trial{mode, Operator(a, mode, width, calls), setup.seconds()};
            trial.apply(x, y);
            if (!best || beats(trial, *best)) best = trial;
        } catch (const Declined&) {
            // MKL has no kernel for some modes, and says so only when it is asked to run one.
        }
    }
    return best.value();
}
