// Types and strides that cuDNN accepts and its kernels then ignore. All were seen on an H100, with cudnn.verify;
// docs/checks.md lists them.
#pragma once

#include "survey.h"

namespace cudnn_frontend::detail {

struct Pitfall {
    enum Need {
        PACKED,
        STRIDES_16,
        LAST_STRIDE,
        LAYOUT_OF,
        TYPE_OF,
        INT_32,
        FLOAT_32,
        FLOAT_32_64,
        NO_INDEX,
        NO_DOUBLE,
        NARROW,
        ON_DEVICE,
        ALIGNED
    };

    char const* operation;  ///< A part of its name, which is taken with a space on each side.
    char const* ports;      ///< Each with a space on each side.
    Need need;
    char const* model = nullptr;  ///< The port that LAYOUT_OF and TYPE_OF compare with.
    int arch = 0;                 ///< 9 for SM 9.x only.
};

// clang-format off
inline constexpr Pitfall PITFALLS[] = {
    {" sdpa", " Q K V O dO dQ dK dV ", Pitfall::STRIDES_16},
    {" sdpa", " Q K V O dO dQ dK dV dBias ", Pitfall::ALIGNED},
    {" sdpa", " SEQ_LEN_Q SEQ_LEN_KV CU_SEQ_LEN_Q CU_SEQ_LEN_KV SINK_TOKEN DSINK_TOKEN ", Pitfall::PACKED},
    {" sdpa", " Dropout_scale ", Pitfall::NO_DOUBLE},
    {" sdpa ", " Bias Dropout_mask ", Pitfall::LAST_STRIDE, nullptr, 9},
    {" sdpa_backward ", " SEQ_LEN_Q SEQ_LEN_KV ", Pitfall::INT_32, nullptr, 9},
    {" sdpa_backward ", " dBias ", Pitfall::TYPE_OF, "Q", 9},
    {" sdpa_fp8_backward ", " K ", Pitfall::TYPE_OF, "Q", 9},
    {" sdpa_fp8_backward ", " O ", Pitfall::NARROW, nullptr, 9},
    {" sdpa_fp8_backward ", " Descale_Q Descale_K Descale_O Descale_dO Descale_S Descale_dP Scale_dQ Scale_dK Scale_dV ", Pitfall::ON_DEVICE, nullptr, 9},
    {" matmul_fp8 ", " Descale_A Descale_B Scale_C ", Pitfall::NO_DOUBLE},
    {" moe_", " FirstTokenOffset TokenIndex TokenKs ", Pitfall::PACKED},
    {" concatenate ", " X ", Pitfall::TYPE_OF, "Y"},
    {" concatenate ", " X ", Pitfall::LAYOUT_OF, "Y"},
    {" concatenate ", " X ", Pitfall::ALIGNED},
    {" resample ", " Index ", Pitfall::LAYOUT_OF, "Y"},
    {" resample ", " X Y ", Pitfall::ALIGNED},
    {"norm", " X Y DX DY SCALE BIAS DSCALE DBIAS Dscale Dbias ", Pitfall::ALIGNED},
    {"norm", " SCALE BIAS DSCALE DBIAS Dscale Dbias MEAN INV_VARIANCE ", Pitfall::NO_INDEX},
    {"norm", " EPSILON MOMENTUM ", Pitfall::FLOAT_32_64},
    {" instancenorm", " MEAN INV_VARIANCE ", Pitfall::ALIGNED},
    {"layernorm", " MEAN INV_VARIANCE ", Pitfall::LAYOUT_OF, "X"},
    {" rmsnorm", " INV_VARIANCE ", Pitfall::LAYOUT_OF, "X"},
    {"layernorm ", " BIAS ", Pitfall::TYPE_OF, "SCALE"},
    {" rmsnorm ", " BIAS ", Pitfall::TYPE_OF, "SCALE"},
    {" batchnorm_backward ", " DX ", Pitfall::TYPE_OF, "X"},
    {" instancenorm_backward ", " DX ", Pitfall::TYPE_OF, "X"},
    {" genstats ", " SUM SQ_SUM ", Pitfall::FLOAT_32},
    {" genstats ", " SUM SQ_SUM ", Pitfall::PACKED},
    {" dbn_weight ", " DSCALE DBIAS EQ_SCALE_DY EQ_SCALE_X EQ_BIAS ", Pitfall::FLOAT_32},
    {" dbn_weight ", " DSCALE DBIAS EQ_SCALE_DY EQ_SCALE_X EQ_BIAS ", Pitfall::PACKED},
};
// clang-format on

class Pitfalls : Survey {
public:
    /// With the graph's expansion it checks views too, and has the pointers checked that need it.
    CUDNN_FRONTEND_COLD Pitfalls(Nodes const& nodes, Settings const& settings, Expansion* expansion = nullptr)
        : Survey(nodes), settings_(settings), expansion_(expansion) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            if (!gamma || find(ports, "OUT_0") != gamma) continue;
            Tensor const first = find(ports, "IN_0");
            stored_gamma_ = first && first->get_volume() > 1 ? first : find(ports, "IN_1");
        }
    }

    CUDNN_FRONTEND_COLD error_t check(Nodes const& nodes, bool nested = false) const {
        for (auto const& node : nodes) {
            error_t const result = visit(*node, nested);
            if (result.is_bad()) return node->blame(result);
        }
        return {};
    }

private:
    CUDNN_FRONTEND_COLD error_t visit(Node& node, bool nested) const {
        PortList const ports(node);
        bool const pointwise = std::strcmp(node.operation, "pointwise") == 0;
        if (pointwise && !nested && products == 1)
            CHECK_CUDNN_FRONTEND_ERROR(check_index(static_cast<PointwiseNode const&>(node)));
        for (auto const& use : ports.uses) {
            if (!*use.tensor || !(expansion_ ? expansion_->has_memory(*use.tensor) : is_real(*use.tensor))) continue;
            CUDNN_FRONTEND_REQUIRE(!is_ragged(*use.tensor) || !generic || products > 1, GRAPH_NOT_SUPPORTED,
                                   use.port.name, " ", *use.tensor,
                                   " is ragged, but outside attention cuDNN ignores the offsets; pad it");
            std::string const fault = pointwise ? operand_fault(node, ports, use) : port_fault(node, ports, use);
            CUDNN_FRONTEND_REQUIRE(fault.empty(), GRAPH_NOT_SUPPORTED, use.port.name, " ", *use.tensor, " ", fault,
                                   "; cuDNN would accept it, and then compute wrong values or fault");
        }
        for (Subgraph const* body : ports.subgraphs) {
            if (body) CHECK_CUDNN_FRONTEND_ERROR(check(body->nodes, true));
        }
        return {};
    }

    CUDNN_FRONTEND_COLD error_t check_index(PointwiseNode const& node) const {
        Tensor const& y = node.port(PointwiseNode::Out::OUT_0);
        Dims const& dims = data(y).dim;
        int64_t const axis = node.a.get_axis().value_or(-1);
        CUDNN_FRONTEND_REQUIRE(node.a.get_mode() != PointwiseMode_t::GEN_INDEX || dims.size() != 3 || dims[0] == 1 ||
                                   axis < 0 || axis == 2 || arch() != 9,
                               GRAPH_NOT_SUPPORTED,
                               "on SM90, beside a batched matmul, cuDNN counts wrongly along axis ", axis, " of ", y,
                               "; pass the indices as a tensor");
        return {};
    }

    /// What the tensor lacks, or nothing.
    CUDNN_FRONTEND_COLD std::string unmet(Pitfall::Need need, Tensor const& tensor, Tensor model = nullptr) const {
        TensorData const& t = data(tensor);
        auto const strides = [&](bool sound, Pieces wanted) {
            return sound ? std::string() : concat({"has strides ", t.stride, ", but ", concat(wanted)});
        };
        auto const type = [&](bool sound, Pieces wanted) {
            return sound ? std::string() : concat({"is ", t.type, ", but must be ", concat(wanted)});
        };
        if (model && model == gamma && stored_gamma_) model = stored_gamma_;
        switch (need) {
            case Pitfall::PACKED: return strides(t.is_packed(), {"must be packed"});
            case Pitfall::LAST_STRIDE:
                return strides(t.dim.back() == 1 || t.stride.back() == 1, {"the last must be 1"});
            case Pitfall::STRIDES_16:
                return strides(t.has_aligned_rows(), {"all but the last must be multiples of 16 bytes"});
            case Pitfall::LAYOUT_OF:
                return strides(same_layout(t.dim, t.stride, packed_like(t.dim, data(model).stride)),
                               {"must be packed in the order of ", model, ", whose strides are ", data(model).stride});
            case Pitfall::TYPE_OF:
                return model ? type(t.type == data(model).type, {data(model).type, ", as ", model, " is"}) : "";
            case Pitfall::INT_32: return type(t.type == DataType_t::INT32, {"INT32"});
            case Pitfall::FLOAT_32: return type(t.type == DataType_t::FLOAT, {"FLOAT"});
            case Pitfall::FLOAT_32_64:
                return type(t.type == DataType_t::FLOAT || t.type == DataType_t::DOUBLE, {"FLOAT or DOUBLE"});
            case Pitfall::NO_INDEX: return type(!is_index_type(t.type), {"a floating-point type"});
            case Pitfall::NO_DOUBLE: return type(t.type != DataType_t::DOUBLE || t.constant, {"FLOAT"});
            case Pitfall::NARROW: return type(is_8_bit_float(t.type), {"FP8"});
            case Pitfall::ON_DEVICE: return t.by_value ? "is passed by value, but must be on the device" : "";
            case Pitfall::ALIGNED:
                if (expansion_ && !t.by_value && !expansion_->require_words(tensor))
                    return "is a slice that does not start at a multiple of 16 bytes";
        }
        return {};
    }

    CUDNN_FRONTEND_COLD std::string port_fault(Node const& node, PortList const& ports, PortUse const& use) const {
        std::string fault = is_ragged(*use.tensor) ? ragged_fault(ports, use) : "";
        std::string const operation = concat({" ", node.operation, " "});
        for (Pitfall const& row : PITFALLS) {
            if (fault.empty() && std::strstr(operation.c_str(), row.operation) && listed(use.port.name, row.ports) &&
                (!row.arch || row.arch == arch()))
                fault = unmet(row.need, *use.tensor, find(ports, row.model));
        }
        return fault;
    }

    /// Kernels index ragged offsets as plain arrays. Those of SM90 take one type for them, and one for the lengths.
    CUDNN_FRONTEND_COLD std::string ragged_fault(PortList const& ports, PortUse const& use) const {
        Tensor side = data(*use.tensor).ragged_offset;
        std::string fault = unmet(Pitfall::PACKED, side);
        Tensor const q = find(ports, "Q"), lengths = find(ports, "SEQ_LEN_KV");
        if (is_ragged(q) && listed(use.port.name, " K V O dO dQ dK dV ") && arch() == 9) {
            if (fault.empty()) fault = unmet(Pitfall::TYPE_OF, side, data(q).ragged_offset);
            if (fault.empty() && lengths) fault = unmet(Pitfall::TYPE_OF, side = lengths, find(ports, "SEQ_LEN_Q"));
        }
        return fault.empty() ? fault : concat({"is ragged, and ", side, " ", fault});
    }

    /// The engines that fuse a norm with pointwise operations look only at the norm's own tensors.
    CUDNN_FRONTEND_COLD std::string operand_fault(Node const& node, PortList const& ports, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        if (t.type == DataType_t::DOUBLE && use.port.is_input() && node.compute() != DataType_t::DOUBLE)
            return unmet(Pitfall::NO_DOUBLE, tensor);
        if (gamma && use.port.is_input() && find(ports, "OUT_0") == gamma) {
            if (volume(t.dim) > 1) return unmet(Pitfall::ALIGNED, tensor);
            return t.by_value ? unmet(Pitfall::NO_INDEX, tensor)
                              : "is added to a norm's scale, so it must be passed by value";
        }
        if (volume(t.dim) == 1) return {};
        if (!normed || get_element_size_in_bits(t.type) <= 8) return {};
        std::string fault = unmet(Pitfall::ALIGNED, tensor) + unmet(Pitfall::PACKED, tensor);
        if (!fault.empty() || t.dim != data(normed).dim || !is_real(normed)) return fault;
        return unmet(t.type == data(normed).type ? Pitfall::LAYOUT_OF : Pitfall::TYPE_OF, tensor, normed);
    }

    /// Asking starts CUDA, so only the rules that need it do.
    int arch() const { return settings_.sm() / 10; }

    Settings const& settings_;
    Expansion* expansion_;
    Tensor stored_gamma_;  // What a norm's scale is computed from.
};

}  // namespace cudnn_frontend::detail
