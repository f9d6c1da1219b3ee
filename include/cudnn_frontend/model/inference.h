// The pass that checks the data flow and fills in types and shapes, one node after another.
#pragma once

#include "tensor_index.h"

namespace cudnn_frontend::detail {

class Inference {
public:
    /// Runs a subgraph's callback on a new Graph, which this layer cannot name.
    using Tracer = void (*)(Subgraph&, Settings const&);

    Inference(Settings const& settings, Tracer tracer) : settings_(settings), tracer_(tracer) {}

    CUDNN_FRONTEND_OUTLINED error_t run(Nodes const& nodes) {
        for (auto const& node : nodes) {
            error_t const result = visit(*node);
            if (result.is_bad()) return node->blame(result);
        }
        return {};
    }

    /// Traces and checks a subgraph of `owner` that maps a virtual tensor of `dims` to another.
    CUDNN_FRONTEND_OUTLINED error_t run(char const* name, Subgraph& body, Node const& owner, Dims const& dims) {
        if (!body) return {};
        CUDNN_FRONTEND_REQUIRE(!nested_, GRAPH_NOT_SUPPORTED, "a ", name, " cannot be used inside another callback");
        if (body.callback && (!body.output || data(body.input).dim != dims)) trace(name, body, owner, dims);
        CUDNN_FRONTEND_REQUIRE(body.input && body.output, INVALID_VALUE, name, " returned no tensor");
        CUDNN_FRONTEND_REQUIRE(data(body.input).dim == dims && data(body.input).is_virtual, INVALID_VALUE, name,
                               " takes a virtual tensor of dims ", dims, ", not ", body.input);
        CHECK_CUDNN_FRONTEND_ERROR(complete({name, Port::LINK}, body.input, owner));
        states_.set(body.input, WRITTEN);

        nested_ = true;
        error_t const result = run(body.nodes);
        nested_ = false;
        if (result.is_bad()) return within({name}, result);
        CUDNN_FRONTEND_REQUIRE(is_result(body.output) && data(body.output).dim == dims, INVALID_VALUE, name,
                               " must return the scores or a result of their dims ", dims, ", not ", body.output);
        return {};
    }

    /// Whether a node seen so far writes the tensor.
    bool is_result(Tensor const& tensor) const { return states_.find(tensor) == WRITTEN; }

    /// Whether the tensor's values exist before the graph runs: it is an input, or a view of one.
    bool is_in_memory(Tensor const& tensor) const { return !is_result(tensor) || views_.has(tensor); }
    void note_view(Tensor const& tensor) { views_.set(tensor, 0); }

    /// About the first virtual tensor with no type. That is no fault until the graph is lowered.
    error_t untyped;

private:
    enum State : size_t { READ, WRITTEN };

    void trace(char const* name, Subgraph& body, Node const& owner, Dims const& dims) const {
        body.output = nullptr;
        body.nodes.clear();
        body.input = make_tensor();
        body.input->set_name(concat({owner.name, "::", name})).set_dim(dims).set_stride(row_major(dims));
        body.input->set_is_virtual(true).set_data_type(owner.types.intermediate);
        Settings inner = settings_;
        inner.name = data(body.input).name;
        inner.types = owner.types;
        tracer_(body, inner);
    }

    error_t visit(Node& node) {
        node.types.fill_from(settings_.types);
        node.prepare(*this);
        PortList const ports(node);
        for (auto const& use : ports.uses) {
            CUDNN_FRONTEND_REQUIRE(*use.tensor || !use.port.is_required(), ATTRIBUTE_NOT_SET,
                                   use.port.is_input() ? "input " : "output ", use.port.name, " is null");
            CUDNN_FRONTEND_REQUIRE(
                !*use.tensor || (use.port.role != Port::UNWANTED_RESULT && use.port.role != Port::FOREIGN),
                INVALID_VALUE, "with these attributes it has no port ", use.port.name, " for ", *use.tensor);
            if (*use.tensor && use.port.is_input()) CHECK_CUDNN_FRONTEND_ERROR(read(use.port, *use.tensor, node));
        }
        for (auto const& use : ports.uses) {
            if (*use.tensor && !use.port.is_input()) CHECK_CUDNN_FRONTEND_ERROR(claim(use.port, *use.tensor));
        }
        widen_scalars(ports);
        CHECK_CUDNN_FRONTEND_ERROR(node.infer(*this));
        for (auto const& use : ports.uses) {
            if (*use.tensor && !use.port.is_input()) CHECK_CUDNN_FRONTEND_ERROR(finish(use.port, *use.tensor, node));
        }
        return {};
    }

    error_t read(Port const& port, Tensor const& tensor, Node const& node) {
        if (states_.has(tensor)) return {};
        CUDNN_FRONTEND_REQUIRE(!data(tensor).is_virtual || data(tensor).by_value, INVALID_VALUE, "input ", port.name,
                               " ", tensor, " is virtual, but no earlier operation of this graph produces it");
        states_.set(tensor, READ);
        return complete(port, tensor, node);
    }

    error_t claim(Port const& port, Tensor const& tensor) {
        TensorData& t = data(tensor);
        CUDNN_FRONTEND_REQUIRE(!states_.has(tensor), INVALID_VALUE, "output ", port.name, " ", tensor, " is already ",
                               is_result(tensor) ? "written" : "read", " in this graph; give it a tensor of its own");
        CUDNN_FRONTEND_REQUIRE(!t.by_value, ATTRIBUTE_NOT_SET, "output ", port.name, " ", tensor,
                               " cannot be passed by value");
        states_.set(tensor, WRITTEN);
        if (t.dim_inferred) t.dim.clear();
        if (t.stride_inferred) t.stride.clear();
        if (t.type == DataType_t::NOT_SET) t.type = port.type;
        return {};
    }

    error_t finish(Port const& port, Tensor const& tensor, Node const& node) {
        CHECK_CUDNN_FRONTEND_ERROR(complete(port, tensor, node));
        TensorData const& t = data(tensor);
        CUDNN_FRONTEND_REQUIRE(t.is_virtual || t.ragged_offset || !overlaps(t.dim, t.stride), INVALID_VALUE, "output ",
                               port.name, " ", tensor, " has strides ", t.stride, ", under which its elements overlap");
        return {};
    }

    error_t complete(Port const& port, Tensor const& tensor, Node const& node) {
        TensorData& t = data(tensor);
        if (t.type == DataType_t::NOT_SET) t.type = port.type;
        if (t.type == DataType_t::NOT_SET) t.type = t.is_virtual ? node.types.intermediate : node.types.io;
        error_t result = check(t);
        bool const lacks_type = result.is_good() && t.bits() == 0;
        if (lacks_type) {
            result = fail(error_code_t::ATTRIBUTE_NOT_SET,
                          {"it has no data type; call set_data_type on it, or ",
                           t.is_virtual ? "set_intermediate_data_type" : "set_io_data_type", " on the graph"});
        }
        if (result.is_good()) return result;
        result = within({port.name, " ", tensor}, result);
        if (!lacks_type || !t.is_virtual) return result;
        if (untyped.is_good()) untyped = node.blame(result);
        return {};
    }

    static error_t check(TensorData const& t) {
        CHECK_CUDNN_FRONTEND_ERROR(t.check());
        if (!t.ragged_offset) return {};
        TensorData const& offset = data(t.ragged_offset);
        CHECK_CUDNN_FRONTEND_ERROR(t.ragged_offset->validate());
        CUDNN_FRONTEND_REQUIRE(
            is_index_type(offset.type) && !offset.is_virtual && !offset.by_value && !offset.ragged_offset,
            INVALID_VALUE, "its ragged offset ", t.ragged_offset, " of type ", offset.type,
            " must be a plain INT32 or INT64 tensor on the device");
        CUDNN_FRONTEND_REQUIRE(offset.dim[0] > t.dim[0], INVALID_VALUE, "its ragged offset ", t.ragged_offset,
                               " needs one entry more than the batch size ", t.dim[0]);
        return {};
    }

    // A scalar made from a value has no rank of its own: it takes that of the other tensors of its first node.
    // A later node must not change it, since results have been inferred from it by then.
    void widen_scalars(PortList const& ports) {
        size_t rank = 1;
        for (auto const& use : ports.uses) {
            if (*use.tensor && rank <= 1 && !data(*use.tensor).is_held()) rank = data(*use.tensor).rank();
        }
        for (auto const& use : ports.uses) {
            if (!*use.tensor) continue;
            TensorData& t = data(*use.tensor);
            if (!t.is_held() || ranked_.has(*use.tensor)) continue;
            ranked_.set(*use.tensor, 0);
            if (t.dim_inferred && t.stride_inferred && t.rank() == 1 && rank > 1) t.dim = t.stride = Dims(rank, 1);
        }
    }

    Settings const& settings_;
    Tracer tracer_;
    IndexMap states_;
    IndexMap views_;
    IndexMap ranked_;
    bool nested_ = false;
};

/// For a result whose dims follow from the inputs: fills them in, or checks those that the user set.
CUDNN_FRONTEND_OUTLINED inline error_t expect_shape(char const* port, Tensor const& tensor, Dims const& dims,
                                                    Dims const& strides) {
    data(tensor).suggest(dims, strides);
    CUDNN_FRONTEND_REQUIRE(data(tensor).dim == dims, INVALID_VALUE, port, " ", tensor, " must have dims ", dims);
    return {};
}

}  // namespace cudnn_frontend::detail
