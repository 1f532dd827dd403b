// Memory for the operands of one case.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>

// Equal copies of one operand. Taking them in turn keeps the operand out of the caches.
struct Copies {
    char* first;
    int64_t stride;

    char* operator[](int64_t copy) const { return first + copy * stride; }
};

// Hands out huge-page memory, and frees all of it at once.
class Arena {
public:
    Arena() {
        void* mapping = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED) throw std::bad_alloc();
        madvise(mapping, capacity, MADV_HUGEPAGE);
        base = static_cast<char*>(mapping);
        used = round_up(reinterpret_cast<intptr_t>(base), huge_page) - reinterpret_cast<intptr_t>(base);
    }
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena() { munmap(base, capacity); }

    // Zeroed memory that has been touched, so that page faults are charged to neither set-up nor the run.
    char* allocate(int64_t bytes) {
        if (used + bytes > capacity) throw std::bad_alloc();
        char* block = base + used;
        // An output that starts a little after an input, modulo a page, would make loads wait for unrelated stores.
        used += round_up(bytes, small_page);
        for (int64_t offset = 0; offset < bytes; offset += small_page) block[offset] = 0;
        return block;
    }

    // Repeats the pattern in the file `name` until it fills `bytes`.
    char* load(const std::string& name, int64_t bytes) {
        char* block = allocate(bytes);
        const int64_t period = std::ifstream(name, std::ios::binary).read(block, bytes).gcount();
        if (period == 0) throw std::runtime_error("cannot read the input " + name);
        for (int64_t offset = period; offset < bytes; offset += period) {
            std::memcpy(block + offset, block, std::min(period, bytes - offset));
        }
        return block;
    }

    Copies replicate(void* source, int64_t bytes, int64_t count) {
        if (count == 1) return {static_cast<char*>(source), 0};
        const int64_t stride = round_up(bytes, cache_line);
        const Copies copies{allocate(stride * count), stride};
        for (int64_t copy = 0; copy < count; ++copy) std::memcpy(copies[copy], source, bytes);
        return copies;
    }

    Copies load_copies(const std::string& name, int64_t bytes, int64_t count) {
        return replicate(load(name, bytes), bytes, count);
    }

private:
    static constexpr int64_t capacity = int64_t{2} << 30;
    static constexpr int64_t huge_page = 2 << 20;
    static constexpr int64_t small_page = 4096;
    static constexpr int64_t cache_line = 64;

    static int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

    char* base;
    int64_t used;
};
