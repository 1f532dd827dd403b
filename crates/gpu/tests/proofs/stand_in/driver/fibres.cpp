// Runs a group's threads as fibres.
//
// Each warp runs as far as it can before the next one starts, and warps go in the opposite order in every other group,
// so a missing barrier gives a wrong result. A barrier or a shuffle that some thread never reaches fails the launch.
#include <algorithm>

#include "stand_in.hpp"

// Saves the registers that a call preserves and the stack pointer, in `*from`, and resumes what was saved at `to`.
// `swapcontext` would make a system call each time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
    .pushsection .text
    .hidden switch_stack
    .globl switch_stack
switch_stack:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    pop %rax
    jmp *%rax
    .popsection
)");

namespace {

constexpr unsigned WARP = 32, SAVED_REGISTERS = 6;
// The size is no power of two, so that the stacks' tops do not compete for one set of the cache.
constexpr size_t STACK_WORDS = 8192 + 40;

enum class Stop { BARRIER, SHUFFLE, END };

struct Fibre {
    void* saved;
    Stop stop;
    unsigned long long offered, received;
    int mask;
};

Fibre fibres[GROUP];
alignas(16) void* stacks[GROUP][STACK_WORDS];
void* scheduler;
const Kernel* kernel;
const char* arguments;
extern Machine machine;

Fibre& running() { return fibres[machine.thread.x]; }

void stop_at(Stop stop) {
    running().stop = stop;
    switch_stack(&running().saved, scheduler);
}

unsigned long long shuffle_xor(unsigned long long value, int mask) {
    running().offered = value;
    running().mask = mask;
    stop_at(Stop::SHUFFLE);
    return running().received;
}

Machine machine = {{}, {}, {}, [] { stop_at(Stop::BARRIER); }, shuffle_xor};

void start() {
    kernel->run(&machine, arguments);
    stop_at(Stop::END);
}

bool stopped_alike(const Fibre* first, unsigned count) {
    return std::all_of(first, first + count, [&](const Fibre& fibre) { return fibre.stop == first->stop; });
}

// Runs a warp up to its next barrier or its end.
Status run_warp(unsigned first) {
    for (Fibre* lanes = fibres + first;;) {
        for (machine.thread.x = first; machine.thread.x < first + WARP; machine.thread.x++)
            switch_stack(&scheduler, running().saved);
        REQUIRE(stopped_alike(lanes, WARP), LAUNCH_FAILED);
        if (lanes->stop != Stop::SHUFFLE) return SUCCESS;
        for (unsigned lane = 0; lane < WARP; lane++) {
            REQUIRE(unsigned(lanes[lane].mask) < WARP, LAUNCH_FAILED);
            lanes[lane].received = lanes[lane ^ lanes[lane].mask].offered;
        }
    }
}

Status run_group(bool backwards) {
    for (unsigned thread = 0; thread < GROUP; thread++) {
        // The word above it stands for a return address, which aligns the stack as a call would.
        void** resume_at = std::end(stacks[thread]) - 2;
        *resume_at = reinterpret_cast<void*>(start);
        fibres[thread].saved = resume_at - SAVED_REGISTERS;
    }
    do {
        for (unsigned first = 0; first < GROUP; first += WARP)
            if (const Status status = run_warp(backwards ? GROUP - WARP - first : first)) return status;
        REQUIRE(stopped_alike(fibres, GROUP), LAUNCH_FAILED);
    } while (fibres->stop != Stop::END);
    return SUCCESS;
}

} // namespace

Status run_groups(const Kernel& chosen, unsigned groups, const char* values) {
    kernel = &chosen;
    arguments = values;
    machine.groups.x = groups;
    for (machine.group.x = 0; machine.group.x < groups; machine.group.x++)
        if (const Status status = run_group((machine.group.x + counts.kernels) % 2)) return status;
    counts.kernels++;
    return SUCCESS;
}
