// Prints how each of two translation units learns that an architecture has no attention.
#include "attention.h"

fe::error_t validate_without_exceptions(int32_t sm_version);

int main() {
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
