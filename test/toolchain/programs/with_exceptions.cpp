// Prints how each of two translation units learns that an architecture has no attention.
#include "attention.h"

fe::error_t validate_without_exceptions(int32_t sm_version);
fe::Tensor build_without_exceptions();

int main() {
    fe::Tensor const tensor = build_without_exceptions();
    std::cout << "without, v0=" << tensor.get_status() << "\n";
    try {
        fe::TensorBuilder().build();
    } catch (fe::cudnnException const& error) {
        std::cout << "with, v0=" << (std::string(error.what()) == tensor.get_error() ? "thrown" : "differs") << "\n";
    }
    for (int32_t const sm_version : {75, 90}) {
        std::cout << "without, sm" << sm_version << "=" << validate_without_exceptions(sm_version).get_code() << "\n";
        std::cout << "with, sm" << sm_version << "=";
        fe::graph::Graph graph;
        try {
            add_attention(graph, sm_version, 2);
            std::cout << graph.validate().get_code() << "\n";
        } catch (fe::cudnnGraphNotSupportedException const& error) {
            std::cout << "thrown\nmessage=" << error.what() << "\n";
        }
    }
}
