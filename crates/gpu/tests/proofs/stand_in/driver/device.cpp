// Devices, contexts and errors.
#include <cstdio>
#include <cstdlib>

#include "stand_in.hpp"

Counts counts;
std::mutex driver_lock;
thread_local Context* current;
thread_local bool capturing;

static Context contexts[2];
static bool initialized;

static int device_count() { return setting("STAND_IN_DEVICES", std::size(contexts)); }

long setting(const char* name, long usual) {
    const char* value = getenv(name);
    return value ? atol(value) : usual;
}

Status broken(const char* function, const char* rule, Status status) {
    fprintf(stderr, "stand-in: %s requires %s\n", function, rule);
    counts.broken_rules++;
    return status;
}

#define REQUIRE_DEVICE(device)                                                                                         \
    REQUIRE(initialized, NOT_INITIALIZED);                                                                             \
    REQUIRE(device >= 0 && device < device_count(), INVALID_DEVICE)

extern "C" {

Counts stand_in_counts() {
    LOCK;
    return counts;
}

Status cuDriverGetVersion(int* version) {
    *version = setting("STAND_IN_VERSION", 13000);
    return SUCCESS;
}

Status cuGetErrorName(int status, const char** name) {
    *name = status == OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
            : status == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
            : status == LAUNCH_FAILED   ? "CUDA_ERROR_LAUNCH_FAILED"
                                        : nullptr;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuInit(unsigned flags) {
    REQUIRE(flags == 0, INVALID_VALUE);
    const int status = device_count() == 0 ? long(NO_DEVICE) : setting("STAND_IN_START_STATUS", SUCCESS);
    initialized = status == SUCCESS;
    return status;
}

Status cuDeviceGetCount(int* count) {
    REQUIRE(initialized, NOT_INITIALIZED);
    *count = device_count();
    return SUCCESS;
}

Status cuDeviceGet(int* device, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return SUCCESS;
}

Status cuDeviceGetName(char* name, int length, int device) {
    REQUIRE_DEVICE(device);
    snprintf(name, length, "Stand-in %d", device);
    return SUCCESS;
}

Status cuDeviceTotalMem_v2(size_t* bytes, int device) {
    REQUIRE_DEVICE(device);
    *bytes = DEVICE_BYTES;
    return SUCCESS;
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
    enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    REQUIRE_DEVICE(device);
    const int capability = setting("STAND_IN_CAPABILITY", 90);
    switch (attribute) {
    case MULTIPROCESSOR_COUNT: *value = 4; break;
    case CAPABILITY_MAJOR: *value = capability / 10; break;
    case CAPABILITY_MINOR: *value = capability % 10; break;
    default: return broken(__func__, "an attribute that is modelled", INVALID_VALUE);
    }
    return SUCCESS;
}

Status cuDevicePrimaryCtxRetain(Context** context, int device) {
    REQUIRE_DEVICE(device);
    *context = &contexts[device];
    return SUCCESS;
}

Status cuCtxGetCurrent(Context** context) {
    REQUIRE(initialized, NOT_INITIALIZED);
    *context = current;
    return SUCCESS;
}

Status cuCtxSetCurrent(Context* context) {
    REQUIRE(!context || context == &contexts[0] || context == &contexts[1], INVALID_CONTEXT);
    current = context;
    return SUCCESS;
}
}
