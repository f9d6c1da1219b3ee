// Graphs that some engines accept and get wrong. Those engines are barred, and the others remain.
// All was seen on an H100, with cudnn.verify; docs/checks.md lists it.
#pragma once

#include "survey.h"

namespace cudnn_frontend::detail {

class EngineFaultFinder : Survey {
public:
    /// After the expansion, which tells what views have memory.
    CUDNN_FRONTEND_COLD EngineFaultFinder(Nodes const& nodes, Expansion& expansion)
        : Survey(nodes), expansion_(expansion), fused_(nodes.size() > 1) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            for (auto const& use : ports.uses) {
                if (is_computed(*node, use) && (!largest_ || size_of(*use.tensor) > size_of(largest_)))
                    largest_ = *use.tensor;
            }
        }
        for (auto const& node : nodes) {
            PortList const ports(*node);
            for (auto const& use : ports.uses) {
                if (!is_computed(*node, use) || !expansion.has_memory(*use.tensor) || (*use.tensor)->get_volume() == 1)
                    continue;
                filter_gradient_ = filter_gradient_ || is(*node, "wgrad");
                if (is(*node, " conv_")) convolution(*node, ports, use);
                if (!generic || products + (convolved != nullptr) > 1) continue;
                if (convolved) {
                    beside_convolution(*node, use);
                } else if (products) {
                    beside_product(*node, use);
                } else {
                    elementwise(*node, use);
                }
            }
        }
    }

private:
    static std::pair<int64_t, size_t> size_of(Tensor const& tensor) {
        return {tensor->get_volume(), data(tensor).rank()};
    }

    /// A slice reaches a kernel only as another operation's operand, or as an output.
    static bool is_computed(Node const& node, PortUse const& use) {
        return *use.tensor &&
               (std::strcmp(node.operation, "slice") != 0 || (!use.port.is_input() && is_real(*use.tensor)));
    }
    /// Whether the axes of more than one element are in the model's order, and the fastest of them has stride 1.
    CUDNN_FRONTEND_COLD static bool follows(TensorData const& t, Dims (*layout)(Dims const&)) {
        Dims const model = layout(t.dim);
        for (size_t i = 0; i < t.rank(); ++i) {
            if (t.dim[i] > 1 && model[i] == 1 && t.stride[i] != 1) return false;
            for (size_t j = 0; j < t.rank(); ++j) {
                if (t.dim[i] > 1 && t.dim[j] > 1 && model[i] < model[j] && t.stride[i] >= t.stride[j]) return false;
            }
        }
        return true;
    }

    /// Blackwell has other engines for fusions, and those are not barred.
    CUDNN_FRONTEND_COLD void bar(std::string& fault, bool sound, Tensor const& tensor, char const* need) const {
        if (sound || !fault.empty() || (&fault == &expansion_.faults.compiled && expansion_.settings.sm() >= 100))
            return;
        fault = concat({"would give wrong values for ", tensor, " of type ", data(tensor).type, " and strides ",
                        data(tensor).stride, "; ", need});
    }

    CUDNN_FRONTEND_COLD void convolution(Node const& node, PortList const& ports, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        EngineFaults& faults = expansion_.faults;
        bool const last = follows(t, channels_last);
        bool const ordinary = last || follows(t, row_major);
        bar(faults.precompiled, ordinary || !listed(use.port.name, " W DW "), tensor,
            "it needs a row-major or channels-last filter");
        bar(faults.compiled, ordinary || !listed(use.port.name, " DW "), tensor,
            "it needs a row-major or channels-last filter");
        bar(faults.precompiled, t.type != DataType_t::INT32, tensor, "it misreads the scale of INT32 results");
        bar(faults.compiled, t.type != DataType_t::DOUBLE, tensor, "it has no DOUBLE");
        if (!use.port.is_input()) return;
        TensorData const& first = data(*ports.uses[0].tensor);
        bar(faults.compiled,
            t.type == first.type || !is_16_bit_float(t.type) || !is_16_bit_float(first.type) || first.is_virtual,
            tensor, "it needs both operands in one type");
        if (is(node, "wgrad") && last)
            bar(faults.compiled, t.has_aligned_rows(), tensor, "it needs channels in multiples of 16 bytes");
        // Alone, a convolution of 16-bit tensors also gets engines that transpose them.
        if (!is(node, "fprop") || (!last && !fused_ && is_16_bit_float(t.type))) return;
        bar(faults.compiled, last && (t.is_packed() || t.has_aligned_rows()), tensor,
            "it needs channels-last, and gaps only in multiples of 16 bytes");
    }

    CUDNN_FRONTEND_COLD void beside_convolution(Node const& node, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        EngineFaults& faults = expansion_.faults;
        bool const operand = use.port.is_input() && is(node, " pointwise ");
        if (expansion_.alignment(tensor) < 16) {
            bool const aligned = !fused_ || expansion_.require_words(tensor);
            bar(faults.precompiled, aligned, tensor, "it needs slices that start at a multiple of 16 bytes");
            bar(faults.compiled, fused_ && (aligned || operand), tensor, "it needs an alignment of 16");
        }
        if (operand || (fused_ && !use.port.is_input()))
            bar(faults.compiled, follows(t, channels_last), tensor, "it needs channels-last");
        if (!operand) return;
        Dims pixels = data(convolved).dim;
        pixels[1] = t.rank() == pixels.size() ? t.dim[1] : 0;
        bool const for_channels = t.dim == channel_dims(t.dim);
        bar(faults.compiled, for_channels || t.dim == pixels || !broadcasts_to(t.dim, data(convolved).dim), tensor,
            "it broadcasts only a scalar, [1,C,1,1] and [N,1,H,W]");
        bar(faults.compiled,
            !filter_gradient_ || t.dim == data(convolved).dim ||
                convolved->get_volume() == pixels[0] * data(convolved).dim[1],
            tensor, "beside the gradient of a filter it broadcasts only scalars");
        bar(faults.precompiled, !for_channels || t.is_packed(), tensor, "it needs a packed bias");
    }

    CUDNN_FRONTEND_COLD void beside_product(Node const& node, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        EngineFaults& faults = expansion_.faults;
        bar(faults.cublaslt, expansion_.alignment(tensor) >= 16, tensor, "it needs an alignment of 16");
        if (is(node, " reduction ") && !use.port.is_input()) {
            bar(faults.compiled, same_layout(t.dim, t.stride, row_major(t.dim)), tensor,
                "it needs a packed, row-major result");
        } else if (!use.port.is_input() || is(node, " pointwise ")) {
            bar(faults.compiled, has_unit_stride(t, use.port.is_input()), tensor,
                "it needs a stride of 1 along the rows or the columns");
        }
    }

    /// In the last two axes. Kernels read a vector as contiguous, whatever the stride of its axis of 1.
    CUDNN_FRONTEND_COLD static bool has_unit_stride(TensorData const& t, bool is_read) {
        bool found = false, scalars = true;
        for (size_t i = t.rank() > 2 ? t.rank() - 2 : 0; i < t.rank(); ++i) {
            found = found || (t.stride[i] == 1 && (t.dim[i] > 1 || !is_read));
            scalars = scalars && t.dim[i] == 1;
        }
        return found || scalars;
    }

    /// The engine takes rank 3 as the result of a batched product, and higher ranks as that of a convolution.
    CUDNN_FRONTEND_COLD void elementwise(Node const& node, PortUse const& use) const {
        Tensor const& tensor = *use.tensor;
        TensorData const& t = data(tensor);
        Dims const& whole = data(largest_).dim;
        std::string& fault = expansion_.faults.elementwise;

        bar(fault, whole.size() > 2, tensor, "it needs rank 3 or more, so put a dim of 1 in front");
        if (whole.size() > 3)
            return bar(fault, t.rank() < whole.size() || follows(t, channels_last), tensor, "it needs channels-last");
        if (whole.size() < 3) return;
        bar(fault, has_unit_stride(t, t.dim != whole), tensor, "it needs a stride of 1 along the rows or the columns");
        if (is(node, " reduction "))
            bar(fault, !use.port.is_input() || t.stride.back() == 1, tensor, "it reduces only rank 4 in channels-last");
        Dims dims(3, 1);
        broadcast_into(dims, t.dim);
        bool const matrix = dims[1] == whole[1] && dims[2] == whole[2];
        bar(fault, whole[0] == 1 || matrix || (dims[0] > 1 && dims[1] * dims[2] > 1), tensor,
            "with a batch above 1 it broadcasts along one axis or all, so merge the batch into the rows");
        bar(fault, matrix || t.is_packed(), tensor, "it needs broadcast operands packed");
    }

    Expansion& expansion_;
    bool fused_;
    bool filter_gradient_ = false;
    Tensor largest_;
};

}  // namespace cudnn_frontend::detail
