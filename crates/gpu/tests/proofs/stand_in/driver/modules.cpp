// NVRTC, modules and launches. A binary is a shared library of the host's, after its length.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "stand_in.hpp"

namespace {

// A misaligned access, or one outside an array, stops the process.
constexpr char COMPILE[] = "g++ -std=c++17 -Og -w -pipe -fno-strict-aliasing -fno-exceptions -fmax-errors=3 "
                           "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -shared -fPIC "
                           "-I\"$STAND_IN_SOURCES\" -include kernel.hpp";
constexpr char EPILOGUE[] = "\nextern \"C\" const Kernel stand_in_kernel = Describe<entry>::kernel;\n";
constexpr int ARCHITECTURES[] = {75, 80, 86, 89, 90, 100};

// A folder that lasts as long as this does.
struct Scratch {
    std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";

    Scratch() {
        if (!mkdtemp(folder.data())) abort();
    }
    ~Scratch() { std::filesystem::remove_all(folder); }

    void write(const char* name, std::string_view bytes) const { std::ofstream(folder + "/" + name) << bytes; }
    std::string read(const char* name) const {
        return (std::ostringstream() << std::ifstream(folder + "/" + name).rdbuf()).str();
    }
};

struct Program {
    std::string source, log, binary;
    // A virtual architecture gives no cubin.
    bool is_virtual = false;
};

struct Module {
    Context* context;
    const Kernel* kernel;
};

int give_size(const std::string& bytes, size_t* size) { return *size = bytes.size() + 1, 0; }
int give(const std::string& bytes, char* to) { return memcpy(to, bytes.c_str(), bytes.size() + 1), 0; }

} // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, 0; }
const char* nvrtcGetErrorString(int status) { return status == 6 ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR unknown"; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = std::size(ARCHITECTURES), 0; }
int nvrtcGetSupportedArchs(int* list) { return memcpy(list, ARCHITECTURES, sizeof ARCHITECTURES), 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    *program = new Program{source, {}, {}};
    return 0;
}

int nvrtcDestroyProgram(Program** program) {
    delete *program;
    *program = nullptr;
    return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
    enum { INVALID_OPTION = 5, COMPILATION = 6 };
    // Any other option could change the arithmetic.
    for (const std::string& option : std::vector<std::string>(options, options + count)) {
        if (!option.starts_with("--gpu-architecture=") && !option.starts_with("--std=")) return INVALID_OPTION;
        program->is_virtual |= option.starts_with("--gpu-architecture=compute_");
    }
    const Scratch scratch;
    const char* damage = setting("STAND_IN_REFUSES_KERNELS", 0) ? "#error this compiler refuses everything\n" : "";
    scratch.write("kernel.cpp", damage + program->source + EPILOGUE);
    const int failed = system(("cd '" + scratch.folder + "' && " + COMPILE + " kernel.cpp -o kernel.so 2>log").c_str());
    program->log = scratch.read("log");
    const std::string library = scratch.read("kernel.so");
    program->binary = std::to_string(library.size()) + " " + library;
    LOCK;
    counts.compilations++;
    return failed ? COMPILATION : 0;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give_size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return give(program->log, to); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return give_size(program->binary, size); }
int nvrtcGetPTX(Program* program, char* to) { return give(program->binary, to); }

int nvrtcGetCUBINSize(Program* program, size_t* size) {
    return program->is_virtual ? *size = 0 : give_size(program->binary, size);
}

int nvrtcGetCUBIN(Program* program, char* to) { return program->is_virtual ? 0 : give(program->binary, to); }

Status cuModuleLoadData(Module** module, const char* image) {
    LOCK;
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(!capturing, CAPTURE_UNSUPPORTED);
    char* space;
    const size_t bytes = strtoul(image, &space, 10);
    const Scratch scratch;
    scratch.write("kernel.so", {space + 1, bytes});
    void* library = dlopen((scratch.folder + "/kernel.so").c_str(), RTLD_NOW);
    REQUIRE(library, INVALID_IMAGE);
    *module = new Module{current, static_cast<const Kernel*>(dlsym(library, "stand_in_kernel"))};
    return SUCCESS;
}

Status cuModuleGetFunction(Module** function, Module* module, const char* name) {
    REQUIRE(strcmp(name, "entry") == 0, NOT_FOUND);
    *function = module;
    return SUCCESS;
}

Status cuLaunchKernel(Module* function, unsigned groups, unsigned groups_y, unsigned groups_z, unsigned threads,
                      unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Stream stream, void** parameters,
                      void** extra) {
    LOCK;
    const Kernel* kernel = function->kernel;
    REQUIRE(function->context == current, INVALID_HANDLE);
    REQUIRE(groups > 0 && groups <= INT32_MAX && groups_y == 1 && groups_z == 1, INVALID_VALUE);
    REQUIRE(threads == GROUP && threads_y == 1 && threads_z == 1 && shared_bytes == 0 && !extra, INVALID_VALUE);
    REQUIRE(8 * kernel->pointers + kernel->structure_bytes <= 4096, INVALID_VALUE);

    std::string arguments;
    std::vector<Memory> memory;
    for (int i = 0; i < kernel->pointers; i++) {
        arguments.append(static_cast<char*>(parameters[i]), 8);
        memory.push_back(find_memory(*static_cast<void**>(parameters[i]), 0));
    }
    arguments.append(static_cast<char*>(parameters[kernel->pointers]), kernel->structure_bytes);
    return enqueue(stream, {memory, [=] { return run_groups(*kernel, groups, arguments.data()); }});
}
}
