// What the rows of tensors.inc and engines.inc may ask: about one tensor at one port, and about its whole graph.
#pragma once

#include "topology.h"

namespace cudnn_frontend::detail {

/// The generated docs/faults.md shows these names.
class Survey : public Facts {
public:
    /// The engines that a row is about. From ENGINE on, one by its number.
    enum Scope : unsigned {
        EVERY,
        CUBLASLT,
        COMPILED,
        PRECOMPILED,
        ELEMENTWISE,
        ENGINE,
        ENGINE_2 = ENGINE + 2,
        ENGINE_3 = ENGINE + 3,
        ENGINE_6 = ENGINE + 6,
        ENGINE_7 = ENGINE + 7,
        ENGINE_8 = ENGINE + 8,
        ENGINE_17 = ENGINE + 17,
        ENGINE_20 = ENGINE + 20,
        ENGINE_25 = ENGINE + 25,
        ENGINE_47 = ENGINE + 47,
        ENGINE_50 = ENGINE + 50,
        ENGINE_61 = ENGINE + 61
    };

    CUDNN_FRONTEND_COLD Survey(std::vector<Site> const& sites, Settings const& settings)
        : topology(sites), sites_(sites), settings_(settings) {
        version = static_cast<int64_t>(versions().running);
        waived = settings.waived.c_str();
        for (Site const& each : sites) {
            visit(each);
            if (each.is_nested) continue;
            if (&each == sites.data() || each.owner != (&each - 1)->owner) note_operation();
            narrows = narrows || (!each.is_input && array && t->bits() < 32);
            if (!largest || size_of(each.tensor) > size_of(largest)) largest = each.tensor;
        }
        for (Site const& each : sites) {
            visit(each);
            if (!gamma || each.tensor != gamma || each.is_input || !is(" pointwise ")) continue;
            stored_gamma = port("IN_0")->get_volume() > 1 ? port("IN_0") : port("IN_1");
        }
    }

    /// Turns to one of the sites.
    CUDNN_FRONTEND_COLD void visit(Site const& next) {
        site = &next;
        t = &data(next.tensor);
        input = next.is_input;
        array = next.is_stored && volume(t->dim) > 1;
        operand = array && input && is(" pointwise ");
    }

    // ---- The graph ----

    Topology topology;
    bool generic = true;  ///< It has only what cuDNN's general fusion engines take.
    int operations = 0, products = 0;
    bool reduces = false, takes_amax = false, filter_gradient = false, data_gradient = false;
    bool narrows = false;                         ///< It writes an array of less than 32 bits.
    bool multiplies_floats = false;               ///< Both operands of its matmul are FLOAT.
    bool attends = false, norm_gradient = false;  ///< The latter is that of any norm but batch norm.
    Tensor product;                               ///< The result of its matmul,
    Tensor convolved;                             ///< that of its convolution,
    Tensor normed;                                ///< the data of its batch norm,
    Tensor gamma;                                 ///< the scale of its layer or RMS norm,
    Tensor stored_gamma;                          ///< and what that scale is computed from.
    Tensor factor;                                ///< The matmul's first operand.
    Tensor largest;

    bool fused() const { return operations > 1; }
    bool alone_in_16_bits() const { return !fused() && is_16_bit_float(t->type); }
    bool beside_convolution() const { return array && generic && convolved && !products; }
    bool beside_product() const { return array && generic && !convolved && products == 1; }
    bool elementwise() const { return array && generic && !convolved && !products; }
    size_t rank() const { return data(largest).rank(); }

    /// Asking starts CUDA, so only the rows that need it do.
    int arch() const { return sm_ < 0 ? (sm_ = settings_.sm()) / 10 : sm_ / 10; }

    // ---- The site ----

    Site const* site = nullptr;
    TensorData const* t = nullptr;
    bool input = false;
    bool array = false;    ///< It is in memory, and has more than one element.
    bool operand = false;  ///< Such an input of a pointwise operation.

    bool is(char const* part) const { return site->is(part); }

    /// Whether it is the result of a pointwise operation or a reduction, outside a score_mod.
    bool is_glue() const { return !input && !site->is_nested && (is(" pointwise ") || is(" reduction ")); }
    bool follows_core() const { return topology.follows_core(*site); }

    /// Whether it is one FLOAT over another beside a layer or RMS norm, as the inverse of the scale of an FP8 result
    /// is.
    CUDNN_FRONTEND_COLD bool is_inverse_scale() const {
        bool found = gamma && !input && is(" DIV in_FLOAT ") && !topology.is_joined(*site) && site->is_stored;
        for (char const* name : {"IN_0", "IN_1", "OUT_0"}) {
            TensorData const* const x = found ? &data(port(name)) : nullptr;
            found = x && !x->is_virtual && !x->constant && x->type == DataType_t::FLOAT && volume(x->dim) == 1;
        }
        return found;
    }

    /// Whether the tensor is in memory, or another operation reads it too.
    CUDNN_FRONTEND_COLD bool is_shared() const {
        bool shared = site->is_stored;
        for (Site const& each : sites_)
            shared = shared || (each.tensor == site->tensor && each.is_input && each.owner != site->owner);
        return shared;
    }

    /// Whether the tensor, or the `other` one, is at one of these ports of any such operation.
    CUDNN_FRONTEND_COLD bool serves(char const* operation, char const* ports, Tensor const& other = nullptr) const {
        for (Site const& each : sites_) {
            if (each.tensor == (other ? other : site->tensor) && each.is(operation) && listed(each.port, ports))
                return true;
        }
        return false;
    }

    /// Whether the tensor is in memory at one of these ports of such an operation.
    CUDNN_FRONTEND_COLD bool at(char const* operation, char const* ports) const {
        return site->is_stored && is(operation) && listed(site->port, ports);
    }

    /// The tensor at another port of this operation, or null.
    CUDNN_FRONTEND_COLD Tensor port(char const* name) const {
        Site const* at = site;
        while (at != sites_.data() && (at - 1)->owner == site->owner) --at;
        for (; at != sites_.data() + sites_.size() && at->owner == site->owner; ++at) {
            if (std::strcmp(at->port, name) == 0) return at->tensor;
        }
        return nullptr;
    }

    CUDNN_FRONTEND_COLD DataType_t type_at(char const* name) const {
        Tensor const other = port(name);
        return other ? data(other).type : t->type;
    }

    /// True too if the port has no tensor.
    CUDNN_FRONTEND_COLD bool is_wider_than(char const* name) const {
        return !port(name) || port(name)->get_volume() < volume(t->dim);
    }

    /// Whether a stride is 0: of an axis with more than one element or, with `any`, of any.
    CUDNN_FRONTEND_COLD static bool expanded(TensorData const& x, bool any = false) {
        for (size_t i = 0; i < x.rank(); ++i) {
            if (x.stride[i] == 0 && (any || x.dim[i] > 1)) return true;
        }
        return false;
    }

    /// Whether another port has every axis in full along which the tensor is expanded, and so can keep the result's
    /// dims.
    CUDNN_FRONTEND_COLD bool covered_by(char const* name, size_t last_axes_excluded = 0) const {
        TensorData const& other = data(port(name));
        bool covered = expanded(*t) && !expanded(other) && other.rank() == t->rank();
        for (size_t i = 0; covered && i < t->rank(); ++i) {
            if (t->stride[i] == 0 && t->dim[i] > 1)
                covered = other.dim[i] == t->dim[i] && i + last_axes_excluded < t->rank();
        }
        return covered;
    }

    /// Whether the axes of more than one element are in the layout's order, and the fastest of them has stride 1.
    CUDNN_FRONTEND_COLD bool follows(Dims (*layout)(Dims const&)) const {
        Dims const model = layout(t->dim);
        for (size_t i = 0; i < t->rank(); ++i) {
            if (t->dim[i] > 1 && model[i] == 1 && t->stride[i] != 1) return false;
            for (size_t j = 0; j < t->rank(); ++j) {
                if (t->dim[i] > 1 && t->dim[j] > 1 && model[i] < model[j] && t->stride[i] >= t->stride[j]) return false;
            }
        }
        return true;
    }

    /// Whether it has the layout's very strides, on the axes of one element too.
    CUDNN_FRONTEND_COLD bool exactly(Dims (*layout)(Dims const&)) const { return t->stride == layout(t->dim); }

    /// In the last two axes. Kernels read a vector as contiguous, whatever the stride of its axis of 1.
    CUDNN_FRONTEND_COLD bool has_unit_stride(bool is_read) const {
        bool found = false, scalars = true;
        for (size_t i = t->rank() > 2 ? t->rank() - 2 : 0; i < t->rank(); ++i) {
            found = found || (t->stride[i] == 1 && (t->dim[i] > 1 || !is_read));
            scalars = scalars && t->dim[i] == 1;
        }
        return found || scalars;
    }

    /// Whether the last two axes are a vector whose axis of 1 has neither the stride of a row nor that of a column.
    CUDNN_FRONTEND_COLD bool odd_vector() const {
        if (t->rank() < 2) return false;
        size_t const last = t->rank() - 1, single = t->dim[last] == 1 ? last : last - 1, other = 2 * last - 1 - single;
        return t->dim[single] == 1 && t->stride[single] != 1 &&
               (t->stride[other] != 1 || t->stride[single] != t->dim[other]);
    }

    bool by_columns() const { return t->rank() > 1 && t->stride.back() != 1 && t->stride[t->rank() - 2] <= 1; }
    bool for_channels() const { return t->dim == channel_dims(t->dim); }

    /// A convolution's result with this tensor's channels. The gradient of an image has its pixels in another order.
    CUDNN_FRONTEND_COLD bool for_pixels() const {
        Dims pixels = data(convolved).dim;
        pixels[1] = t->rank() == pixels.size() ? t->dim[1] : 0;
        return t->dim == pixels && !data_gradient;
    }

    /// Whether a reduction's result has one value for each channel, for each pixel, or for each channel of each image.
    CUDNN_FRONTEND_COLD bool keeps_pixels_together() const {
        Dims const& whole = data(convolved).dim;
        if (t->rank() != whole.size() || (filter_gradient && volume(whole) > whole[0] * whole[1])) return false;
        return for_channels() || (for_pixels() && t->dim[1] == 1) ||
               (t->dim[0] == whole[0] && t->dim[1] == whole[1] && volume(t->dim) == whole[0] * whole[1]);
    }

    /// At rank 3, whether it has the rows and columns of the largest tensor.
    CUDNN_FRONTEND_COLD bool is_matrix() const {
        Dims const& whole = data(largest).dim;
        return t->rank() == 3 && t->dim[1] == whole[1] && t->dim[2] == whole[2];
    }

    /// Whether a normalized axis is slower than another one. The scale varies along those, and perhaps the batch.
    CUDNN_FRONTEND_COLD bool has_scattered_rows() const {
        Tensor const model = port(port("SCALE") ? "SCALE" : "BIAS");
        Dims const scale = model ? data(model).dim : channel_dims(t->dim);
        int64_t slowest = 0, fastest_other = TOO_LARGE;
        for (size_t i = 0; i < t->rank() && scale.size() == t->rank(); ++i) {
            if (i > 0 && scale[i] > 1) {
                slowest = std::max(slowest, t->stride[i]);
            } else if (t->dim[i] > 1) {
                fastest_other = std::min(fastest_other, t->stride[i]);
            }
        }
        return fastest_other < slowest;
    }

    /// Whether it is of the largest ragged offsets' type, among attention's matrices.
    CUDNN_FRONTEND_COLD bool has_narrower_offsets() const {
        bool wide = false;
        for (char const* name : {"Q", "K", "V", "O", "dO", "dQ", "dK", "dV"})
            wide = wide || (is_ragged(port(name)) && data(data(port(name)).ragged_offset).type == DataType_t::INT64);
        return wide && t->ragged_offset && data(t->ragged_offset).type != DataType_t::INT64;
    }

    // ---- What a copy is to be. These note it, and are true. By default it is packed, in the graph's own layout. ----

    mutable Dims wanted_dims, wanted_strides;
    mutable DataType_t wanted_type = DataType_t::NOT_SET;

    Dims natural(Dims const& dims) const {
        return convolved || normed || (generic && !products && rank() > 3) ? channels_last(dims) : row_major(dims);
    }

    bool wants(DataType_t type) const { return wanted_type = type, true; }
    CUDNN_FRONTEND_COLD bool wants(Dims (*layout)(Dims const&)) const { return wanted_strides = layout(t->dim), true; }
    CUDNN_FRONTEND_COLD bool wants_dims_of(Tensor const& model) const { return wanted_dims = data(model).dim, true; }

    /// True unless it is packed in the model's order.
    CUDNN_FRONTEND_COLD bool wants_order_of(Tensor const& model) const {
        wanted_strides = packed_like(t->dim, data(model).stride);
        return !same_layout(t->dim, t->stride, wanted_strides);
    }

    /// Whether an image or a filter is channels-last or row-major, but for the stride of a spatial axis of 1. Where the
    /// two layouts are the same, it does not matter.
    CUDNN_FRONTEND_COLD bool wants_pixels_in_order() const {
        bool const is_last = follows(channels_last);
        if (is_last == follows(row_major) || t->vector_count > 1) return false;
        wanted_strides = t->stride;
        int64_t least = is_last ? t->dim[1] : 1;
        bool misleads = false;
        for (size_t i = t->rank(); i-- > 2; least = wanted_strides[i] * t->dim[i]) {
            int64_t most = TOO_LARGE;
            for (size_t j = 0; j < i; ++j) most = t->dim[j] > 1 && !(is_last && j == 1) ? t->stride[j] : most;
            if (t->dim[i] > 1 || (t->stride[i] >= least && t->stride[i] <= (least == 1 ? 1 : most))) continue;
            wanted_strides[i] = least;
            misleads = misleads || least != t->stride[i];
        }
        return misleads;
    }

    /// Whether the tensors at these ports differ in layout, and this one is not the first one's, packed.
    CUDNN_FRONTEND_COLD bool wants_layout_of(std::initializer_list<char const*> names) const {
        Tensor const first = port(*names.begin());
        bool is_among = false, differ = false;
        for (char const* name : names) {
            Tensor const other = port(name);
            if (!first || (other && (!is_real(other) || data(other).dim != t->dim))) return false;
            is_among = is_among || std::strcmp(name, site->port) == 0;
            differ = differ || (other && data(other).stride != data(first).stride);
        }
        TensorData const& model = data(first);
        wanted_strides = model.is_packed() ? model.stride
                         : expanded(model) ? natural(model.dim)
                                           : packed_like(model.dim, model.stride);
        return is_among && differ && t->stride != wanted_strides;
    }

    /// Whether the row applies at this site.
    CUDNN_FRONTEND_COLD bool shows(Fault const& row) const {
        wanted_dims.clear();
        wanted_strides.clear();
        wanted_type = t->type;
        // Blackwell has other engines for fusions, of which nothing is known.
        return row.matches(*this) && (row.scope != COMPILED || arch() < 10);
    }

    CUDNN_FRONTEND_COLD std::string describe(Fault const& row) const {
        return concat({site->port, " ", site->tensor, " of type ", t->type, " and strides ", t->stride, ": ",
                       row.reason, " [", row.id, "]"});
    }

private:
    static std::pair<int64_t, size_t> size_of(Tensor const& tensor) {
        return {tensor->get_volume(), data(tensor).rank()};
    }

    CUDNN_FRONTEND_COLD void note_operation() {
        ++operations;
        if (is(" conv_") && !convolved) convolved = port(is("fprop") ? "Y" : is("dgrad") ? "DX" : "DW");
        if (is(" matmul")) ++products, product = port("C"), factor = port("A");
        if (is(" matmul")) multiplies_floats = type_at("A") == DataType_t::FLOAT && type_at("B") == DataType_t::FLOAT;
        if (is(" batchnorm") || is(" dbn_weight ")) normed = port("X");
        if (is("layernorm ") || is(" rmsnorm ")) gamma = port("SCALE");
        reduces = reduces || is(" reduction ");
        takes_amax = takes_amax || is(" reduction AMAX ");
        filter_gradient = filter_gradient || is("wgrad");
        data_gradient = data_gradient || is("dgrad");
        attends = attends || is(" sdpa");
        norm_gradient = norm_gradient || (is("norm_backward ") && !is(" batchnorm"));
        generic = generic && (is(" conv_") || is(" matmul") || is(" pointwise ") || is(" reduction ") || is(" slice "));
    }

    std::vector<Site> const& sites_;
    Settings const& settings_;
    mutable int sm_ = -1;
};

}  // namespace cudnn_frontend::detail
