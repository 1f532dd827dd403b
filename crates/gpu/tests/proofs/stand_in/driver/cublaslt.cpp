// cuBLASLt's products of column-major matrices. It takes every liberty with precision that the caller leaves open.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "stand_in.hpp"

namespace {

enum { OK = 0, NOT_READY_FOR_USE = 1, INVALID = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70 };
constexpr uint32_t REDUCE_IN_PLACE = 1, REDUCE_IN_OUTPUT_TYPE = 4;
constexpr uint64_t INPUT_TF32 = uint64_t(4) << 16;
constexpr size_t WORKSPACE_BYTES = 4096, WORKSPACE_ALIGNMENT = 256;

#define CHECK(rule, status) REQUIRE(rule, Status(status))

struct Layout {
    int type;
    int64_t rows, cols, leading;
    int32_t batch = 1;
    int64_t batch_step = 0;

    size_t size() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }
    size_t span() const { return ((batch - 1) * batch_step + (cols - 1) * leading + rows) * size(); }
    size_t offset(int64_t matrix, int64_t row, int64_t col, bool transposed) const {
        return (matrix * batch_step + (transposed ? col + row * leading : row + col * leading)) * size();
    }
};

struct Operation {
    int compute, scale;
    int32_t transpose_a = 0, transpose_b = 0;
};

struct Preference {
    uint64_t workspace = 0, implementations = ~uint64_t(0);
    uint32_t reductions = 7, alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
    uint64_t alignments[4], workspace, rounds_inputs, rounds_partial_sums, unused;
};

struct Heuristic {
    Algorithm algorithm;
    size_t workspace;
    int status;
    float waves;
    int reserved[4];
};

template <class T> int set(T& field, const void* value, size_t bytes) {
    CHECK(bytes == sizeof field, INVALID);
    memcpy(&field, value, bytes);
    return OK;
}

double load(const char* at, int type) {
    switch (type) {
    case F64: return *reinterpret_cast<const double*>(at);
    case F32: return *reinterpret_cast<const float*>(at);
    case F16: return *reinterpret_cast<const _Float16*>(at);
    default: return std::bit_cast<float>(uint32_t(*reinterpret_cast<const uint16_t*>(at)) << 16);
    }
}

void store(char* at, int type, double value) {
    const uint32_t bits = std::bit_cast<uint32_t>(float(value));
    switch (type) {
    case F64: *reinterpret_cast<double*>(at) = value; break;
    case F32: *reinterpret_cast<float*>(at) = value; break;
    case F16: *reinterpret_cast<_Float16*>(at) = float(value); break;
    default: *reinterpret_cast<uint16_t*>(at) = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

float to_tf32(float value) { return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffu); }

struct Product {
    Operation operation;
    Layout a, b, d;

    int64_t depth() const { return operation.transpose_a ? a.rows : a.cols; }

    int check(const Layout& c) const {
        for (const Layout& matrix : {a, b, c, d}) {
            CHECK(matrix.rows > 0 && matrix.cols > 0 && matrix.leading >= matrix.rows, INVALID);
            CHECK(std::max(matrix.cols, matrix.leading) <= INT32_MAX, NOT_SUPPORTED);
            CHECK(matrix.batch == d.batch && matrix.batch > 0 && matrix.batch_step >= 0, INVALID);
        }
        CHECK((operation.transpose_a ? a.cols : a.rows) == d.rows, INVALID);
        CHECK((operation.transpose_b ? b.rows : b.cols) == d.cols, INVALID);
        CHECK((operation.transpose_b ? b.cols : b.rows) == depth(), INVALID);
        CHECK(c.rows == d.rows && c.cols == d.cols && c.type == d.type, INVALID);
        CHECK(a.type == b.type && (d.type == a.type || (d.type == F32 && a.size() == 2)), NOT_SUPPORTED);
        CHECK(operation.compute == (a.type == F64 ? COMPUTE_64F : COMPUTE_32F), NOT_SUPPORTED);
        CHECK(operation.scale == (a.type == F64 ? F64 : F32), NOT_SUPPORTED);
        return OK;
    }

    // One matrix of a factor as `lines` runs along the depth.
    template <class T>
    std::vector<T> widen(const Algorithm& algorithm, const char* from, const Layout& layout, int matrix, int64_t lines,
                         bool transposed) const {
        std::vector<T> values;
        for (int64_t line = 0; line < lines; line++)
            for (int64_t k = 0; k < depth(); k++) {
                const T value = load(from + layout.offset(matrix, line, k, transposed), layout.type);
                values.push_back(algorithm.rounds_inputs ? to_tf32(value) : value);
            }
        return values;
    }

    template <class T> void run(const Algorithm& algorithm, const char* from_a, const char* from_b, char* to) const {
        for (int matrix = 0; matrix < d.batch; matrix++) {
            const auto rows = widen<T>(algorithm, from_a, a, matrix, d.rows, operation.transpose_a);
            const auto cols = widen<T>(algorithm, from_b, b, matrix, d.cols, !operation.transpose_b);
            for (int64_t col = 0; col < d.cols; col++)
                for (int64_t row = 0; row < d.rows; row++) {
                    char* at = to + d.offset(matrix, row, col, false);
                    T sum = 0;
                    for (int64_t k = 0; k < depth(); k++) {
                        if (algorithm.rounds_partial_sums && k % 16 == 0) {
                            store(at, d.type, sum);
                            sum = load(at, d.type);
                        }
                        sum += rows[row * depth() + k] * cols[col * depth() + k];
                    }
                    store(at, d.type, sum);
                }
        }
    }
};

} // namespace

extern "C" {

const char* cublasLtGetStatusName(int) { return "CUBLAS_STATUS_STAND_IN"; }

// A handle is the context that it was made in.
int cublasLtCreate(Context** handle) {
    CHECK(current && !capturing, NOT_READY_FOR_USE);
    *handle = current;
    return OK;
}

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t cols, int64_t leading) {
    CHECK(type == F32 || type == F64 || type == F16 || type == BF16, NOT_SUPPORTED);
    *layout = new Layout{type, int64_t(rows), int64_t(cols), leading};
    return OK;
}

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t bytes) {
    enum { BATCH_COUNT = 5, STRIDED_BATCH_OFFSET = 6 };
    CHECK(attribute == BATCH_COUNT || attribute == STRIDED_BATCH_OFFSET, INVALID);
    return attribute == BATCH_COUNT ? set(layout->batch, value, bytes) : set(layout->batch_step, value, bytes);
}

int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
    *operation = new Operation{compute, scale};
    return OK;
}

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t bytes) {
    enum { TRANSA = 3, TRANSB = 4 };
    CHECK(attribute == TRANSA || attribute == TRANSB, INVALID);
    return set(attribute == TRANSA ? operation->transpose_a : operation->transpose_b, value, bytes);
}

int cublasLtMatmulPreferenceCreate(Preference** preference) { return *preference = new Preference, OK; }

int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t bytes) {
    enum { MAX_WORKSPACE_BYTES = 1, REDUCTION_SCHEME_MASK = 3, ALIGNMENT_A = 5, ALIGNMENT_D = 8, IMPL_MASK = 12 };
    if (attribute == MAX_WORKSPACE_BYTES) return set(preference->workspace, value, bytes);
    if (attribute == REDUCTION_SCHEME_MASK) return set(preference->reductions, value, bytes);
    if (attribute == IMPL_MASK) return set(preference->implementations, value, bytes);
    CHECK(attribute >= ALIGNMENT_A && attribute <= ALIGNMENT_D, INVALID);
    return set(preference->alignments[attribute - ALIGNMENT_A], value, bytes);
}

int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, OK; }
int cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, OK; }
int cublasLtMatmulPreferenceDestroy(Preference* preference) { return delete preference, OK; }

int cublasLtMatmulAlgoGetHeuristic(Context* handle, Operation* operation, Layout* a, Layout* b, Layout* c, Layout* d,
                                   Preference* preference, int wanted, Heuristic* results, int* found) {
    LOCK;
    CHECK(handle == current && wanted > 0, INVALID);
    if (const int status = Product{*operation, *a, *b, *d}.check(*c)) return status;
    *found = 0;
    if (setting("STAND_IN_HAS_NO_ALGORITHMS", 0)) return NOT_SUPPORTED;
    Algorithm algorithm = {};
    std::copy_n(preference->alignments, 4, algorithm.alignments);
    algorithm.workspace = std::min(preference->workspace, WORKSPACE_BYTES);
    // NVIDIA_TF32_OVERRIDE can turn TF32 on whatever the compute type says.
    algorithm.rounds_inputs = a->type == F32 && preference->implementations & INPUT_TF32;
    algorithm.rounds_partial_sums = preference->reductions & (REDUCE_IN_PLACE | REDUCE_IN_OUTPUT_TYPE);
    results[(*found)++] = {algorithm, algorithm.workspace, OK, 1, {}};
    return OK;
}

int cublasLtMatmul(Context* handle, Operation* operation, const char* alpha, const char* a, Layout* a_layout,
                   const char* b, Layout* b_layout, const char* beta, const char* c, Layout* c_layout, char* d,
                   Layout* d_layout, const Algorithm* algorithm, char* workspace, size_t workspace_bytes,
                   Stream stream) {
    LOCK;
    const Product product = {*operation, *a_layout, *b_layout, *d_layout};
    CHECK(handle == current && algorithm, INVALID);
    if (const int status = product.check(*c_layout)) return status;
    // Only the plain product is modelled.
    CHECK(load(alpha, operation->scale) == 1 && load(beta, operation->scale) == 0, NOT_SUPPORTED);
    CHECK(workspace_bytes >= algorithm->workspace && uintptr_t(workspace) % WORKSPACE_ALIGNMENT == 0, INVALID);

    const std::array<const char*, 4> matrices = {a, b, c, d};
    const std::array layouts = {a_layout, b_layout, c_layout, d_layout};
    std::vector<Memory> memory;
    for (int i = 0; i < 4; i++) {
        const uintptr_t batch_bytes = layouts[i]->batch_step * layouts[i]->size();
        CHECK((uintptr_t(matrices[i]) | batch_bytes) % algorithm->alignments[i] == 0, NOT_SUPPORTED);
        CHECK(memory.emplace_back(find_memory(matrices[i], layouts[i]->span())), INVALID);
    }
    CHECK(workspace_bytes == 0 || memory.emplace_back(find_memory(workspace, workspace_bytes)), INVALID);

    const auto run = [=, algorithm = *algorithm] {
        std::fill_n(workspace, workspace_bytes, char(0xff));
        if (product.a.type == F64) product.run<double>(algorithm, a, b, d);
        else product.run<float>(algorithm, a, b, d);
        counts.products++;
        return SUCCESS;
    };
    return enqueue(stream, {memory, run}) ? EXECUTION_FAILED : OK;
}
}
