// Prints the first plan of each operation's graph. Usage: first_plans PROFILE.json
#include <fstream>
#include <iostream>
#include <iterator>

#include "../../cpp/operation_graphs.h"

namespace fe = cudnn_frontend;

int main(int argc, char** argv) {
    std::ifstream file(argc > 1 ? argv[1] : "");
    auto device = std::make_shared<fe::DeviceProperties>();
    if (device->deserialize({std::istreambuf_iterator<char>(file), {}}).is_bad()) return 1;
    fe::graph::Graph base;
    base.set_io_data_type(fe::DataType_t::HALF).set_intermediate_data_type(fe::DataType_t::FLOAT);
    base.set_compute_data_type(fe::DataType_t::FLOAT).set_device_properties(device).set_sm_version(90);
    for (auto& each : support::operation_graphs(base)) {
        std::string name = "none";
        if (each.graph.validate().is_good() && each.graph.build_operation_graph().is_good() &&
            each.graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}).is_good()) {
            (void)each.graph.get_plan_name_at_index(0, name);
        }
        std::cout << each.name << " " << name << "\n";
    }
}
