// What the driver offers the thread of a kernel that is running, and what a compiled kernel offers the driver.
#pragma once

struct Index {
    unsigned x;
};

struct Machine {
    Index thread, group, groups;
    void (*barrier)();
    unsigned long long (*shuffle_xor)(unsigned long long value, int mask);
};

// A module's `stand_in_kernel`. Its parameters are `pointers` addresses and then one structure.
struct Kernel {
    int pointers;
    unsigned long structure_bytes;
    void (*run)(const Machine* machine, const char* arguments);
};
