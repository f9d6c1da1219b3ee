// A tensor of random numbers, from a Philox seed and offset.
#pragma once

#include <cmath>

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class RngNode;
}

namespace graph {

class Rng_attributes : public detail::Attributes<Rng_attributes> {
public:
    enum class input_names { Seed, Offset };
    enum class output_names { Y };
    detail::Ports<input_names::Offset> inputs;
    detail::Ports<output_names::Y> outputs;

    /// The result's dims and strides. Those set on the result itself win.
    Rng_attributes& set_dim(std::vector<int64_t> const& dim) { return assign(dim_, dim); }
    Rng_attributes& set_stride(std::vector<int64_t> const& stride) { return assign(stride_, stride); }
    std::vector<int64_t> get_dim() const { return dim_; }
    std::vector<int64_t> get_stride() const { return stride_; }

    /// Only BERNOULLI has engines.
    Rng_attributes& set_distribution(RngDistribution_t value) { return assign(distribution_, value); }
    RngDistribution_t get_distribution() const { return distribution_; }

    /// A fixed seed, in place of the seed and offset tensors.
    Rng_attributes& set_seed(std::optional<int64_t> seed) { return assign(seed_, seed); }
    std::optional<int64_t> get_seed() const { return seed_; }

    /// The probability of a 1.
    Rng_attributes& set_bernoulli_probability(std::optional<double> value) { return assign(probability_, value); }
    std::optional<double> get_bernoulli_probability() const { return probability_; }

private:
    friend class detail::RngNode;
    detail::Dims dim_, stride_;
    RngDistribution_t distribution_ = RngDistribution_t::NOT_SET;
    std::optional<int64_t> seed_;
    std::optional<double> probability_;
};

}  // namespace graph

namespace detail {

/// A Philox seed or offset.
inline error_t check_philox(char const* port, Tensor const& tensor) {
    CUDNN_FRONTEND_REQUIRE(tensor, ATTRIBUTE_NOT_SET, "input ", port, " is null");
    CUDNN_FRONTEND_REQUIRE(is_index_type(data(tensor).type) && tensor->get_volume() == 1, INVALID_VALUE, port, " ",
                           tensor, " of type ", data(tensor).type, " must be one INT64 or INT32 element");
    return {};
}

class RngNode final : public NodeOf<graph::Rng_attributes> {
public:
    Node* clone() const override { return new RngNode(*this); }

    explicit RngNode(graph::Rng_attributes const& attributes = {}) : NodeOf("rng", attributes) {}

    void describe(Fields& f) override {
        f.optional_input("Seed", port(In::Seed), CUDNN_ATTR_OPERATION_RNG_SEED);
        f.optional_input("Offset", port(In::Offset), CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC);
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_RNG_YDESC);
        f.extent("dim", a.dim_);
        f.extent("stride", a.stride_);
        f.field("distribution", a.distribution_);
        f.field("seed", a.seed_);
        f.field("bernoulli_probability", a.probability_);
    }

    error_t infer(Inference&) override {
        CUDNN_FRONTEND_REQUIRE(a.distribution_ != RngDistribution_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no distribution; call set_distribution");
        CUDNN_FRONTEND_REQUIRE(a.distribution_ == RngDistribution_t::BERNOULLI, GRAPH_NOT_SUPPORTED,
                               "the distribution is ", a.distribution_, ", and only BERNOULLI is supported");
        CUDNN_FRONTEND_REQUIRE(a.probability_, ATTRIBUTE_NOT_SET,
                               "it has no probability; call set_bernoulli_probability");
        CUDNN_FRONTEND_REQUIRE(*a.probability_ >= 0 && *a.probability_ <= 1, INVALID_VALUE, "the probability ",
                               *a.probability_, " must be from 0 to 1");
        if (port(In::Seed) || port(In::Offset) || !a.seed_) {
            CHECK_CUDNN_FRONTEND_ERROR(check_philox("Seed", port(In::Seed)));
            CHECK_CUDNN_FRONTEND_ERROR(check_philox("Offset", port(In::Offset)));
        }
        TensorData& y = data(port(Out::Y));
        Dims const dims = y.dim.empty() ? a.dim_ : y.dim;
        CUDNN_FRONTEND_REQUIRE(!dims.empty(), SHAPE_DEDUCTION_FAILED, "Y ", port(Out::Y),
                               " has no dims; call set_dim on it or on the attributes");
        y.suggest(dims, a.stride_.empty() ? channels_last(dims) : a.stride_);
        return {};
    }

    /// Element i, in row-major order, comes from Philox4x32-10 with the seed as its key, and i and the offset as its
    /// counter.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Dims const& dims = data(port(Out::Y)).dim;
        auto const given = [&](In key, int64_t fixed) {
            return port(key) ? r.flat(r.of(port(key))) : r.scalar(Scalar(fixed));
        };
        auto const limit = static_cast<int64_t>(std::ceil(*a.probability_ * 0x1p32));
        r.work = DataType_t::INT64;
        Recipe::Id const seed = given(In::Seed, a.seed_.value_or(0)), offset = given(In::Offset, 0);
        r.finish(port(Out::Y),
                 r.apply("PHILOX", {r.index(dims, row_major(dims)), seed, offset, r.scalar(Scalar(limit))}));
        return true;
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor rng(CUDNN_BACKEND_RNG_DESCRIPTOR, "distribution");
        rng.set(CUDNN_ATTR_RNG_DISTRIBUTION, a.distribution_)
            .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, *a.probability_);
        Descriptor op = lowering.operation(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR, *this);
        if (!port(In::Seed)) op.set(CUDNN_ATTR_OPERATION_RNG_SEED, *a.seed_);
        return op.set(CUDNN_ATTR_OPERATION_RNG_DESC, rng.finalize());
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
