// The graph that the programs share.
#pragma once

#include <cudnn_frontend.h>

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

// These are static, so each file has copies that were compiled with its own flags.
static inline Tensor input(fe::graph::Graph& graph, char const* name, int64_t batch) {
    return graph.tensor(
        fe::graph::Tensor_attributes().set_name(name).set_dim({batch, 4, 128, 64}).set_stride({32768, 8192, 64, 1}));
}

static inline void add_attention(fe::graph::Graph& graph, int32_t sm_version, int64_t batch) {
    graph.set_io_data_type(fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(sm_version);
    auto const options = fe::graph::SDPA_attributes().set_name("layer").set_generate_stats(false);
    auto const results =
        graph.sdpa(input(graph, "Q", batch), input(graph, "K", batch), input(graph, "V", batch), options);
    results[0]->set_output(true).set_dim({batch, 4, 128, 64}).set_stride({32768, 8192, 64, 1});
}
