// Compiled with exceptions off, and linked with with_exceptions.cpp.
#include "attention.h"

fe::error_t validate_without_exceptions(int32_t sm_version) {
    fe::graph::Graph graph;
    add_attention(graph, sm_version, 2);
    return graph.validate();
}

fe::Tensor build_without_exceptions() {
    auto&& tensor = fe::TensorBuilder().build();
    return std::move(tensor);
}
