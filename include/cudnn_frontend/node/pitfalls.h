// Types and strides that cuDNN accepts and its kernels then ignore. All were seen on an H100, with cudnn.verify.
#pragma once

#include "pointwise.h"

namespace cudnn_frontend::detail {

struct Pitfall {
    enum Need {
        PACKED,
        STRIDES_16,
        LAST_STRIDE,
        FILTER_ORDER,
        LAYOUT_OF,
        TYPE_OF,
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
    {" sdpa_backward ", " SEQ_LEN_KV ", Pitfall::TYPE_OF, "SEQ_LEN_Q", 9},
    {" sdpa_backward ", " dBias ", Pitfall::TYPE_OF, "Q", 9},
    {" sdpa_fp8_backward ", " K ", Pitfall::TYPE_OF, "Q", 9},
    {" sdpa_fp8_backward ", " O ", Pitfall::NARROW, nullptr, 9},
    {" sdpa_fp8_backward ", " Descale_Q Descale_K Descale_O Descale_dO Descale_S Descale_dP Scale_dQ Scale_dK Scale_dV ", Pitfall::ON_DEVICE, nullptr, 9},
    {" matmul_fp8 ", " Descale_A Descale_B Scale_C ", Pitfall::NO_DOUBLE},
    {" moe_", " FirstTokenOffset TokenIndex TokenKs ", Pitfall::PACKED},
    {" conv_", " W DW ", Pitfall::FILTER_ORDER},
    {" concatenate ", " X ", Pitfall::TYPE_OF, "Y"},
    {" concatenate ", " X ", Pitfall::LAYOUT_OF, "Y"},
    {" concatenate ", " X ", Pitfall::ALIGNED},
    {" resample ", " Index ", Pitfall::LAYOUT_OF, "Y"},
    {" resample ", " X Y ", Pitfall::ALIGNED},
    {"norm", " X Y DX DY SCALE BIAS DSCALE DBIAS ", Pitfall::ALIGNED},
    {"norm", " SCALE BIAS DSCALE DBIAS MEAN INV_VARIANCE ", Pitfall::NO_INDEX},
    {"norm", " EPSILON MOMENTUM ", Pitfall::FLOAT_32_64},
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

/// Walks a valid graph. With an expansion it notes what engines to bar and what pointers to check; without, it refuses.
class Pitfalls {
public:
    CUDNN_FRONTEND_COLD Pitfalls(Nodes const& nodes, Settings const& settings, Expansion* expansion)
        : settings_(settings), expansion_(expansion) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            if (is(*node, " conv_") && !convolved_) convolved_ = *ports.uses.back().tensor;
            if (is(*node, " matmul")) ++products_;
            if (is(*node, " batchnorm") || is(*node, " dbn_weight ")) normed_ = find(ports, "X");
            if (is(*node, "layernorm ") || is(*node, " rmsnorm ")) gamma_ = find(ports, "SCALE");
        }
    }

    CUDNN_FRONTEND_COLD error_t run(Nodes const& nodes, bool nested = false) const {
        for (auto const& node : nodes) {
            error_t const result = visit(*node, nested);
            if (result.is_bad()) return node->blame(result);
        }
        return {};
    }

private:
    CUDNN_FRONTEND_COLD static bool has(std::string const& list, char const* part) {
        return list.find(part) != std::string::npos;
    }
    CUDNN_FRONTEND_COLD static bool is(Node const& node, char const* part) {
        return has(concat({" ", node.operation, " "}), part);
    }
    static bool is_packed(TensorData const& t) { return span(t.dim, t.stride) == volume(t.dim); }

    CUDNN_FRONTEND_COLD static Tensor find(PortList const& ports, char const* name) {
        for (auto const& use : ports.uses) {
            if (name && std::strcmp(use.port.name, name) == 0) return *use.tensor;
        }
        return nullptr;
    }

    CUDNN_FRONTEND_COLD error_t visit(Node& node, bool nested) const {
        PortList const ports(node);
        std::string const operation = concat({" ", node.operation, " "});
        bool const pointwise = operation == " pointwise ";
        if (pointwise && !nested && products_ == 1)
            CHECK_CUDNN_FRONTEND_ERROR(check_index(static_cast<PointwiseNode const&>(node)));
        for (auto const& use : ports.uses) {
            Tensor const& tensor = *use.tensor;
            if (!is_real(tensor)) continue;
            std::string fault = pointwise ? operand_fault(node, ports, use) : offsets_fault(ports, use);
            for (Pitfall const& row : PITFALLS) {
                if (pointwise || !fault.empty()) break;
                if (!has(operation, row.operation) || !has(row.ports, concat({" ", use.port.name, " "}).c_str()))
                    continue;
                if (!row.arch || row.arch == settings_.sm() / 10)
                    fault = unmet(row.need, tensor, find(ports, row.model));
            }
            CUDNN_FRONTEND_REQUIRE(fault.empty(), GRAPH_NOT_SUPPORTED, use.port.name, " ", tensor, " ", fault,
                                   "; cuDNN would accept it, and then compute wrong values or fault");
            if (expansion_ && !nested) note_engines(operation, use);
        }
        for (Subgraph const* body : ports.subgraphs) {
            if (body) CHECK_CUDNN_FRONTEND_ERROR(run(body->nodes, true));
        }
        return {};
    }

    CUDNN_FRONTEND_COLD error_t check_index(PointwiseNode const& node) const {
        Tensor const& y = node.port(PointwiseNode::Out::OUT_0);
        Dims const& dims = data(y).dim;
        int64_t const axis = node.a.get_axis().value_or(-1);
        CUDNN_FRONTEND_REQUIRE(node.a.get_mode() != PointwiseMode_t::GEN_INDEX || dims.size() != 3 || dims[0] == 1 ||
                                   axis < 0 || axis == 2 || settings_.sm() / 10 != 9,
                               GRAPH_NOT_SUPPORTED,
                               "on SM90, beside a batched matmul, cuDNN counts wrongly along axis ", axis, " of ", y,
                               "; pass the indices as a tensor");
        return {};
    }

    /// What the tensor lacks, or nothing.
    CUDNN_FRONTEND_COLD std::string unmet(Pitfall::Need need, Tensor const& tensor,
                                          Tensor const& model = nullptr) const {
        TensorData const& t = data(tensor);
        auto const strides = [&](bool sound, Pieces wanted) {
            return sound ? std::string() : concat({"has strides ", t.stride, ", but ", concat(wanted)});
        };
        auto const type = [&](bool sound, Pieces wanted) {
            return sound ? std::string() : concat({"is ", t.type, ", but must be ", concat(wanted)});
        };
        auto const bits = static_cast<int64_t>(get_element_size_in_bits(t.type));
        bool sound = true;
        switch (need) {
            case Pitfall::PACKED: return strides(is_packed(t), {"must be packed"});
            case Pitfall::LAST_STRIDE:
                return strides(t.dim.back() == 1 || t.stride.back() == 1, {"the last must be 1"});
            case Pitfall::STRIDES_16:
                for (size_t i = t.ragged_offset ? 1 : 0; i + 1 < t.rank(); ++i)
                    sound = sound && (t.dim[i] == 1 || t.stride[i] % (128 / bits) == 0);
                return strides(sound, {"all but the last must be multiples of ", 128 / bits, ", which is 16 bytes"});
            case Pitfall::FILTER_ORDER:
                for (size_t i = 2; i < t.rank(); ++i) {
                    for (size_t j = 2; j < i; ++j)
                        sound = sound && (t.dim[i] == 1 || t.dim[j] == 1 || t.stride[i] < t.stride[j]);
                }
                return strides(sound, {"must be row-major or channels-last"});
            case Pitfall::LAYOUT_OF:
                return strides(same_layout(t.dim, t.stride, packed_like(t.dim, data(model).stride)),
                               {"must be packed in the order of ", model, ", whose strides are ", data(model).stride});
            case Pitfall::TYPE_OF:
                if (!model || (data(model).is_virtual && model == gamma_)) return {};
                return type(t.type == data(model).type, {data(model).type, ", as ", model, " is"});
            case Pitfall::FLOAT_32: return type(t.type == DataType_t::FLOAT, {"FLOAT"});
            case Pitfall::FLOAT_32_64:
                return type(t.type == DataType_t::FLOAT || t.type == DataType_t::DOUBLE, {"FLOAT or DOUBLE"});
            case Pitfall::NO_INDEX: return type(!is_index_type(t.type), {"a floating-point type"});
            case Pitfall::NO_DOUBLE: return type(t.type != DataType_t::DOUBLE || t.constant, {"FLOAT"});
            case Pitfall::NARROW: return type(bits == 8, {"FP8"});
            case Pitfall::ON_DEVICE: return t.by_value ? "is passed by value, but must be on the device" : "";
            case Pitfall::ALIGNED:
                if (expansion_ && !t.by_value) expansion_->aligned.push_back(t.uid);
        }
        return {};
    }

    /// Kernels index ragged offsets as plain arrays, and but for those of Stats as arrays of one type.
    CUDNN_FRONTEND_COLD std::string offsets_fault(PortList const& ports, PortUse const& use) const {
        Tensor const& offsets = data(*use.tensor).ragged_offset;
        if (!offsets) return {};
        std::string fault = unmet(Pitfall::PACKED, offsets);
        Tensor const q = find(ports, "Q");
        if (fault.empty() && is_ragged(q) && has(" K V O dO dQ dK dV ", concat({" ", use.port.name, " "}).c_str()) &&
            settings_.sm() / 10 == 9)
            fault = unmet(Pitfall::TYPE_OF, offsets, data(q).ragged_offset);
        return fault.empty() ? fault : concat({"is ragged, and its offset ", offsets, " ", fault});
    }

    /// The engines that fuse a norm with pointwise operations look only at the norm's own tensors.
    CUDNN_FRONTEND_COLD std::string operand_fault(Node const& node, PortList const& ports, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        if (volume(t.dim) == 1 && use.port.is_input()) {
            if (gamma_ && find(ports, "OUT_0") == gamma_ && !t.by_value)
                return "is added to a norm's scale, so it must be passed by value";
            return node.compute() == DataType_t::DOUBLE ? "" : unmet(Pitfall::NO_DOUBLE, tensor);
        }
        if (!normed_ || get_element_size_in_bits(t.type) <= 8) return {};
        std::string const fault = unmet(Pitfall::ALIGNED, tensor) + unmet(Pitfall::PACKED, tensor);
        if (!fault.empty() || t.dim != data(normed_).dim || !is_real(normed_)) return fault;
        return t.type == data(normed_).type ? unmet(Pitfall::LAYOUT_OF, tensor, normed_)
                                            : unmet(Pitfall::TYPE_OF, tensor, normed_);
    }

    /// Where only some engines go wrong, the others remain.
    CUDNN_FRONTEND_COLD void note_engines(std::string const& operation, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        if (volume(t.dim) == 1 ||
            !has(" matmul matmul_fp8 pointwise reduction slice conv_fprop conv_dgrad conv_wgrad ", operation.c_str()))
            return;
        if (!use.port.is_input() && !contains(t.stride, 1))
            expansion_->faults.compiled =
                concat({"would write ", tensor, " as if one of its strides ", t.stride, " were 1"});
        if (t.alignment < 16 && !convolved_)
            expansion_->faults.cublaslt = concat({"would ignore the alignment of ", tensor});
        if (tensor == convolved_ && t.type == DataType_t::INT32)
            expansion_->faults.precompiled = concat({"would scale the INT32 result ", tensor, " wrongly"});
        bool const fused = convolved_ && (operation == " pointwise " || !is_real(convolved_));
        if (fused && (t.alignment < 16 || (operation == " pointwise " && use.port.is_input() && !is_packed(t))))
            expansion_->faults.precompiled = concat({"would ignore the strides or the alignment of ", tensor});
    }

    Settings const& settings_;
    Expansion* expansion_;
    int products_ = 0;
    Tensor convolved_;  // The result of the graph's convolution,
    Tensor normed_;     // the data of its batch norm,
    Tensor gamma_;      // and the scale of its layer or RMS norm.
};

}  // namespace cudnn_frontend::detail
