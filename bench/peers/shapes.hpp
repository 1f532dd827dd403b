// The sizes in a request, for the operators that have many.
#pragma once

#include <cmath>
#include <limits>

#include "protocol.hpp"

struct MatmulShape {
    explicit MatmulShape(const Request& request)
        : batch(request.integer("batch")), m(request.integer("m")), n(request.integer("n")), k(request.integer("k")),
          x_stride(request.integer("x_stride")), w_is_n_by_k(request.text("weights") != "plain") {}

    int64_t batch, m, n, k, x_stride;
    bool w_is_n_by_k;
};

struct AttentionShape {
    explicit AttentionShape(const Request& request)
        : heads(request.integer("heads")), kv_heads(request.integer("kv_heads")), dim(request.integer("dim")),
          queries(request.integer("queries")), keys(request.integer("keys")) {}

    int64_t group() const { return heads / kv_heads; }
    float scale() const { return 1 / std::sqrt(static_cast<float>(dim)); }

    // A lone query sees every key, so only prefill needs a mask.
    bool masked() const { return queries > 1; }

    // The additive causal mask, queries by keys, stacked `repeats` times.
    template <typename T> T* causal_mask(Arena& arena, int64_t repeats = 1) const {
        T* mask = reinterpret_cast<T*>(arena.allocate(repeats * queries * keys * sizeof(T)));
        for (int64_t row = 0; row < repeats * queries; ++row) {
            for (int64_t key = keys - queries + row % queries + 1; key < keys; ++key) {
                mask[row * keys + key] = -std::numeric_limits<float>::infinity();
            }
        }
        return mask;
    }

    int64_t heads, kv_heads, dim, queries, keys;
};
