// A stand-in for the CUDA driver, NVRTC and cuBLASLt. It is one library, which the tests give all three names.
//
// It does the least that NVIDIA's documents promise. Work runs only when the host waits for it, and only the work that
// is waited for. Device memory is inaccessible except to work that was given its address. A call that breaks a rule
// fails, says why on standard error, and is counted.
#pragma once
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "thread.hpp"

// Values of `CUresult`.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
};

// What the tests can see. `Counts` in `mod.rs` has the same fields.
struct Counts {
    uint64_t kernels, graphs, products, compilations, broken_rules;
};
extern Counts counts;

Status broken(const char* function, const char* rule, Status status);
#define REQUIRE(rule, status)                                                                                          \
    if (!(rule)) return broken(__func__, #rule, status)

// A number from the environment.
long setting(const char* name, long usual);

// One thread is in the driver at a time.
extern std::mutex driver_lock;
#define LOCK const std::lock_guard lock(driver_lock)

// A device's primary context.
struct Context {
    size_t allocated = 0;
    // A fault spoils the context for good.
    Status fault = SUCCESS;
};
extern thread_local Context* current;
// Whether this thread is capturing, and so may not allocate, free or wait.
extern thread_local bool capturing;

constexpr size_t DEVICE_BYTES = size_t(1) << 30;
constexpr unsigned GROUP = 256;

struct Allocation {
    Context* context;
    char *pages, *start;
    size_t page_bytes, bytes;
    bool freed = false;
};
using Memory = std::shared_ptr<Allocation>;
// The allocation of the current context that holds `bytes` at `address`, if there is one.
Memory find_memory(const void* address, size_t bytes);

struct Work {
    // What it may touch. Null entries are ignored.
    std::vector<Memory> memory;
    std::function<Status()> run;
};
// Runs work with its memory accessible.
Status perform(const Work& work);

struct Queue;
using Stream = std::shared_ptr<Queue>*;
Status enqueue(Stream stream, Work work);

// Runs each group's threads as fibres.
Status run_groups(const Kernel& kernel, unsigned groups, const char* arguments);
