// oneDNN in the dense suite. With the argument `fused`, attention goes through the graph API.
#include "onednn_attention.hpp"
#include "onednn_matmul.hpp"
#include "onednn_rows.hpp"

int main(int argc, char** argv) {
    const bool fused = argc > 1 && std::string(argv[1]) == "fused";
    Contestant([=](const Request& request, Arena& arena) {
        const std::string& op = request.text("op");
        try {
            if (op == "matmul") return matmul(request, arena);
            if (op == "attention") return fused ? fused_attention(request, arena) : composed_attention(request, arena);
            return MatrixOperators(request, arena).prepare();
        } catch (const dnnl::error& error) {
            if (error.status == dnnl_unimplemented) throw Declined("not implemented for this processor");
            throw;
        }
    }).serve();
}
