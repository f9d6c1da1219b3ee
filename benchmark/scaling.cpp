// The C++ half of scaling.py: one round for one graph. It prints each step's name, CPU seconds and peak heap bytes.
#include <cudnn_frontend.h>
#include <malloc.h>

#include <ctime>
#include <iostream>

namespace scaling {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

size_t live_bytes = 0, peak_bytes = 0;

/// The shapes of scaling_worker.py.
void describe(Graph& graph, std::string const& shape, int nodes) {
    graph.set_io_data_type(fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    auto const input = [&] {
        return graph.tensor(fe::graph::Tensor_attributes().set_dim({4, 16, 64}).set_stride({1024, 64, 1}));
    };
    auto const add = fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD);
    Tensor const first = input();
    Tensor last = first;
    for (int i = 0; i < nodes; ++i) {
        last = shape == "chain" ? graph.pointwise(last, first, add) : graph.pointwise(first, input(), add);
        if (shape != "chain" || i == nodes - 1) last->set_output(true);
    }
}

template <class Step>
void measure(char const* name, Step step) {
    size_t const before = peak_bytes = live_bytes;
    std::clock_t const start = std::clock();
    step();
    double const seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    std::cout << name << '\t' << seconds << '\t' << peak_bytes - before << '\n';
}

void require(fe::error_t const& result) {
    if (result.is_bad()) throw std::runtime_error(result.get_message());
}

}  // namespace scaling

void* operator new(size_t size) {
    void* const memory = std::malloc(size);
    if (!memory) throw std::bad_alloc();
    scaling::live_bytes += malloc_usable_size(memory);
    scaling::peak_bytes = std::max(scaling::peak_bytes, scaling::live_bytes);
    return memory;
}

void operator delete(void* memory) noexcept {
    scaling::live_bytes -= malloc_usable_size(memory);
    std::free(memory);
}

void operator delete(void* memory, size_t) noexcept { operator delete(memory); }

int main(int count, char** arguments) {
    using namespace scaling;
    if (count != 3) return std::cerr << "usage: scaling chain|wide NODES\n", 2;
    auto graph = std::make_unique<Graph>();
    Graph copy;
    std::string text;
    size_t key = 0;
    measure("add nodes", [&] { describe(*graph, arguments[1], std::stoi(arguments[2])); });
    measure("validate", [&] { require(graph->validate()); });
    measure("key", [&] { key = graph->key(); });
    measure("write JSON", [&] { text = graph->print(); });
    measure("read JSON", [&] { require(copy.deserialize(nlohmann::json::parse(text))); });
    measure("destroy", [&] { graph.reset(); });
    if (copy.key() != key) return std::cerr << "the graph that was read back has another key\n", 1;
}
