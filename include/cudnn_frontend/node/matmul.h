// Batched matrix product.
#pragma once

#include "fitting.h"
#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class MatmulNode;
}

namespace graph {

class Matmul_attributes : public detail::Attributes<Matmul_attributes> {
public:
    enum class input_names { A, B, M_override, N_override, K_override };
    enum class output_names { C };
    detail::Ports<input_names::K_override> inputs;
    detail::Ports<output_names::C> outputs;

    /// INT32 tensors with the true size of each batch entry.
    Matmul_attributes& set_m_override(detail::Tensor const& m) { return assign(inputs[input_names::M_override], m); }
    Matmul_attributes& set_n_override(detail::Tensor const& n) { return assign(inputs[input_names::N_override], n); }
    Matmul_attributes& set_k_override(detail::Tensor const& k) { return assign(inputs[input_names::K_override], k); }

    /// What C holds beyond the overridden sizes.
    Matmul_attributes& set_padding(double value) { return assign(padding_, value); }

private:
    friend class detail::MatmulNode;
    double padding_ = 0;
};

}  // namespace graph

namespace detail {

inline error_t product_dims(Tensor const& a, Tensor const& b, Dims& dims) {
    CUDNN_FRONTEND_REQUIRE(data(a).rank() >= 2 && data(b).rank() >= 2, INVALID_VALUE, "A ", a, " and B ", b,
                           " must have rank 2 or more");
    size_t const rank = std::max(data(a).rank(), data(b).rank());
    Dims const left = widened(data(a).dim, rank), right = widened(data(b).dim, rank);
    CUDNN_FRONTEND_REQUIRE(left[rank - 1] == right[rank - 2], INVALID_VALUE, "the inner dims ", left[rank - 1], " and ",
                           right[rank - 2], " must be equal (A ", a, ", B ", b, ")");
    dims = left;
    dims.back() = right.back();
    for (size_t i = 0; i + 2 < rank; ++i) {
        // Batch dims may differ by a whole factor, as grouped heads do. An empty one wins over 1.
        int64_t const small = left[i] < right[i] ? left[i] : right[i];
        int64_t const large = left[i] < right[i] ? right[i] : left[i];
        CUDNN_FRONTEND_REQUIRE(small == 0 ? large <= 1 : large % small == 0, INVALID_VALUE, "on batch axis ", i,
                               ", neither of ", left[i], " and ", right[i], " is a multiple of the other (A ", a,
                               ", B ", b, ")");
        dims[i] = small == 0 ? 0 : large;
    }
    return {};
}

class MatmulNode final : public NodeOf<graph::Matmul_attributes> {
public:
    Node* clone() const override { return new MatmulNode(*this); }

    explicit MatmulNode(graph::Matmul_attributes const& attributes = {}) : NodeOf("matmul", attributes) {
        names_inputs = true;
    }

    void describe(Fields& f) override {
        f.input("A", port(In::A), CUDNN_ATTR_OPERATION_MATMUL_ADESC);
        f.input("B", port(In::B), CUDNN_ATTR_OPERATION_MATMUL_BDESC);
        f.optional_input("M_override", port(In::M_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC);
        f.optional_input("N_override", port(In::N_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC);
        f.optional_input("K_override", port(In::K_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC);
        f.result("C", port(Out::C), CUDNN_ATTR_OPERATION_MATMUL_CDESC);
        f.field("padding", a.padding_);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        Dims dims;
        CHECK_CUDNN_FRONTEND_ERROR(product_dims(port(In::A), port(In::B), dims));
        for (In key : {In::M_override, In::N_override, In::K_override}) {
            CUDNN_FRONTEND_REQUIRE(!port(key) || is_index_type(data(port(key)).type), INVALID_VALUE, "the override ",
                                   port(key), " must be INT32, not ", data(port(key)).type);
            CUDNN_FRONTEND_REQUIRE(!port(key) || data(port(key)).dim[0] == 1 || data(port(key)).dim[0] == dims[0],
                                   GRAPH_NOT_SUPPORTED, "the override ", port(key),
                                   " must have one entry for each of the ", dims[0], " products");
        }
        return expect_shape("C", port(Out::C), dims, row_major(dims));
    }

    error_t check_support(Settings const&) const override {
        CUDNN_FRONTEND_REQUIRE(data(port(In::A)).rank() == data(port(In::B)).rank(), GRAPH_NOT_SUPPORTED,
                               "cuDNN needs one rank for A ", port(In::A), " and B ", port(In::B));
        return {};
    }

    bool is_contraction() const override {
        return !port(In::M_override) && !port(In::N_override) && !port(In::K_override);
    }

    /// cuDNN gets rank 3. Where all products share B, the batch joins the rows of A.
    CUDNN_FRONTEND_COLD void fit(Recipe& r, Fitting& f) override {
        DataType_t const type = f.common_type(port(In::A), port(In::B), types.io);
        int64_t const multiple = f.level == Fitting::AS_GIVEN ? 1 : 128 / std::max<int64_t>(8, Recipe::bits_of(type));
        Dims dims[2];
        bool shared[2];
        for (int side : {0, 1}) {
            Term const& x = r[f.operands[side] = batched(r, f.operands[side], dims[side])];
            Dims const strides = strides_in(x, dims[side].size());
            shared[side] = Dims(strides.begin(), strides.end() - 2) == Dims(strides.size() - 2, 0);
        }
        int64_t const m = dims[0].end()[-2], k = dims[0].back(), n = dims[1].back(), count = volume(dims[0]) / m / k;
        bool const joins =
            shared[1] && !restride(dims[0], strides_in(r[f.operands[0]], dims[0].size()), {count * m, k}).empty();
        f.folded = joins ? Dims{1, count * m, n} : Dims{count, m, n};
        f.padded = {f.folded[0], f.level >= Fitting::WIDENED ? round_up(f.folded[1], multiple) : f.folded[1],
                    round_up(n, multiple)};
        f.order = row_major;
        for (int side : {0, 1}) {
            Recipe::Id& x = f.operands[side];
            Dims folded = side ? Dims{f.folded[0], k, n} : Dims{f.folded[0], f.folded[1], k}, padded = folded;
            if (shared[side] && (side || !shared[1])) {
                folded[0] = padded[0] = 1;
                Dims const single(dims[side].end() - 2, dims[side].end());
                if (volume(r[x].dim) > volume(single))
                    x = r.view(x, single, Dims(r[x].stride.end() - 2, r[x].stride.end()));
                dims[side] = widened(single, r[x].dim.size());
            }
            padded[side ? 1 : 2] = round_up(k, multiple);
            padded[side ? 2 : 1] = f.padded[side ? 2 : 1];
            Dims const strides = restride(dims[side], strides_in(r[x], dims[side].size()), folded);
            bool const by_columns = !strides.empty() && strides[1] == 1 && folded[1] > 1 && folded[2] > 1;
            // Tensor cores read 8 bits only along the sum.
            bool const turned =
                Recipe::bits_of(type) == 8 ? side == 1 : by_columns && (side || f.level == Fitting::AS_GIVEN);
            // A view with whole words between its rows, such as a slice of a wider matrix, needs no copy.
            bool has_gaps = f.level == Fitting::AS_GIVEN && r[x].type == type && r.alignment(x) % 16 == 0 &&
                            !strides.empty() && folded[1] > 1 && folded[2] > 1 && strides[turned ? 1 : 2] == 1 &&
                            !overlaps(folded, strides);
            for (size_t i : {size_t{0}, size_t{turned ? 2U : 1U}})
                has_gaps =
                    has_gaps && (folded[i] == 1 || (strides[i] > 1 && strides[i] * Recipe::bits_of(type) % 128 == 0));
            Dims kept = strides;
            if (has_gaps && folded[0] == 1) kept[0] = folded[turned ? 2 : 1] * strides[turned ? 2 : 1];
            x = has_gaps ? r.view(x, folded, kept)
                         : r.padded(x, dims[side], folded, padded, turned ? column_major : row_major, type);
        }
    }

    /// For the types that cuDNN has no engine for, each element is a sum of our own.
    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        DataType_t const type = Fitting{Fitting::WIDENED, {}}.common_type(port(In::A), port(In::B), types.io);
        if (type != DataType_t::DOUBLE || !is_contraction()) return false;
        r.work = is_float(data(port(In::A)).type) || is_float(data(port(In::B)).type) ? type : DataType_t::INT64;
        Dims factors, rows = data(port(Out::C)).dim;
        for (In key : {In::A, In::B}) {
            Dims dims;
            Recipe::Id const x = batched(r, r.of(port(key)), dims);
            dims = r[x].dim;
            dims.insert(key == In::A ? dims.end() : dims.end() - 2, 1);
            factors.push_back(r.reshaped(x, dims));
        }
        rows.insert(rows.end() - 1, 1);
        return r.finish(port(Out::C),
                        r.reshaped(r.reduce("ADD", r.apply("MUL", factors), rows), data(port(Out::C)).dim)),
               true;
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor matmul(CUDNN_BACKEND_MATMUL_DESCRIPTOR, "matmul settings");
        matmul.set(CUDNN_ATTR_MATMUL_COMP_TYPE, compute())
            .set_unless_default(CUDNN_ATTR_MATMUL_PADDING_VALUE, a.padding_, 0.0);
        return lowering.operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul.finalize());
    }

private:
    /// An operand with a matrix for each of the result's. A smaller batch dim serves runs of the larger.
    CUDNN_FRONTEND_COLD Recipe::Id batched(Recipe& r, Recipe::Id x, Dims& dims) const {
        dims = data(port(Out::C)).dim;
        Dims const own = widened(r[x].dim, dims.size());
        std::copy(own.end() - 2, own.end(), dims.end() - 2);
        if (broadcasts_to(own, dims)) return x;
        Dims runs = dims;
        for (size_t i = 0; i < dims.size(); ++i) runs[i] /= own[i];
        return r.repeated(r.reshaped(x, own), runs, dims);
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
