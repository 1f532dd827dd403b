// Device and pinned memory, and copies.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "stand_in.hpp"

constexpr size_t PAGE = 4096, ALIGNMENT = 256;

static std::map<const char*, Memory> allocations;
static std::set<void*> pinned;

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static void protect(const Allocation& memory, int access) { mprotect(memory.pages, memory.page_bytes, access); }

Memory find_memory(const void* address, size_t bytes) {
    const char* first = static_cast<const char*>(address);
    const auto next = allocations.upper_bound(first);
    if (next == allocations.begin()) return nullptr;
    const Memory& memory = std::prev(next)->second;
    return memory->context == current && first + bytes <= memory->start + memory->bytes ? memory : nullptr;
}

Status perform(const Work& work) {
    for (const Memory& memory : work.memory) REQUIRE(!memory || !memory->freed, ILLEGAL_ADDRESS);
    const auto protect_all = [&](int access) {
        for (const Memory& memory : work.memory)
            if (memory) protect(*memory, access);
    };
    protect_all(PROT_READ | PROT_WRITE);
    const Status status = work.run();
    protect_all(PROT_NONE);
    return status;
}

// The host's side of a copy is not touched until the copy runs.
static Status copy(void* to, const void* from, size_t bytes, Stream stream, bool to_device, bool from_device) {
    LOCK;
    const Memory target = find_memory(to, bytes), source = find_memory(from, bytes);
    REQUIRE(bool(target) == to_device && bool(source) == from_device, INVALID_VALUE);
    return enqueue(stream, {{target, source}, [=] { return memcpy(to, from, bytes), SUCCESS; }});
}

extern "C" {

// Each allocation ends as near to a guard page as its alignment allows, and starts out as NaN in every float type.
Status cuMemAlloc_v2(char** address, size_t bytes) {
    LOCK;
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(!capturing, CAPTURE_UNSUPPORTED);
    REQUIRE(bytes > 0, INVALID_VALUE);
    if (bytes > DEVICE_BYTES - current->allocated) return OUT_OF_MEMORY;
    const size_t page_bytes = round_up(bytes, PAGE);
    void* mapped = mmap(nullptr, page_bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return OUT_OF_MEMORY;
    char* pages = static_cast<char*>(mapped) + PAGE;
    *address = pages + page_bytes - round_up(bytes, ALIGNMENT);
    const Memory memory(new Allocation{current, pages, *address, page_bytes, bytes});
    allocations[*address] = memory;
    current->allocated += bytes;
    // Memory that a test takes only to exhaust the device is left untouched.
    return perform({{memory}, [&] { return memset(*address, 0xff, std::min(bytes, DEVICE_BYTES / 32)), SUCCESS; }});
}

// The real one may wait for queued work, but does not promise to.
Status cuMemFree_v2(char* address) {
    LOCK;
    REQUIRE(!capturing, CAPTURE_UNSUPPORTED);
    const Memory memory = find_memory(address, 1);
    REQUIRE(memory && memory->start == address, INVALID_VALUE);
    munmap(memory->pages - PAGE, memory->page_bytes + 2 * PAGE);
    memory->freed = true;
    current->allocated -= memory->bytes;
    allocations.erase(address);
    return SUCCESS;
}

Status cuMemHostAlloc(void** address, size_t bytes, unsigned) {
    LOCK;
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(!capturing, CAPTURE_UNSUPPORTED);
    if (bytes > DEVICE_BYTES || posix_memalign(address, PAGE, bytes) != 0) return OUT_OF_MEMORY;
    pinned.insert(*address);
    return SUCCESS;
}

Status cuMemFreeHost(void* address) {
    LOCK;
    REQUIRE(pinned.erase(address), INVALID_VALUE);
    free(address);
    return SUCCESS;
}

Status cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream stream) {
    return copy(to, from, bytes, stream, true, false);
}

Status cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream stream) {
    return copy(to, from, bytes, stream, false, true);
}

Status cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, Stream stream) {
    return copy(to, from, bytes, stream, true, true);
}

Status cuMemsetD8Async(void* to, unsigned char value, size_t bytes, Stream stream) {
    LOCK;
    const Memory target = find_memory(to, bytes);
    REQUIRE(target, INVALID_VALUE);
    return enqueue(stream, {{target}, [=] { return memset(to, value, bytes), SUCCESS; }});
}
}
