// Tensors: the edges of a graph.
#pragma once

#include <variant>

#include "../core/error.h"
#include "scalar.h"
#include "shape.h"

namespace cudnn_frontend {
namespace detail {

/// All that a tensor is. The library works on this; users go through Tensor_attributes.
struct TensorData {
    std::string name;
    Dims dim;
    Dims stride;
    DataType_t type = DataType_t::NOT_SET;
    TensorReordering_t reordering = TensorReordering_t::NONE;
    int64_t uid = 0;
    int64_t alignment = 16;
    int64_t value_multiple = 1;  ///< A promise about its values, which no engine of cuDNN needs.
    int64_t vector_count = 1;
    int64_t vector_dimension = -1;
    int64_t ragged_multiplier = 1;
    Tensor ragged_offset;
    Scalar value;     ///< Passed at each launch.
    Scalar constant;  ///< Compiled into the kernel.
    bool has_uid = false;
    bool is_virtual = false;
    bool by_value = false;
    // What the library filled in, as opposed to the user. Inferred shapes are inferred anew by each validation.
    bool uid_assigned = false;
    bool dim_inferred = false;
    bool stride_inferred = false;

    TensorData() = default;
    CUDNN_FRONTEND_OUTLINED TensorData(TensorData const&) = default;
    CUDNN_FRONTEND_OUTLINED TensorData& operator=(TensorData const&) = default;
    CUDNN_FRONTEND_OUTLINED ~TensorData() = default;

    size_t rank() const { return dim.size(); }
    bool is_held() const { return value || constant; }
    Scalar const& held() const { return value ? value : constant; }
    bool is_packed() const { return span(dim, stride) == volume(dim); }
    int64_t bits() const {
        return saturating_product(static_cast<int64_t>(get_element_size_in_bits(type)), vector_count);
    }
    int64_t bytes_of(int64_t elements) const { return divide_up(saturating_product(elements, bits()), 8); }

    /// Whether each of these strides but those of 1 is a multiple of 16 bytes. Offsets stand in for a ragged tensor's
    /// first.
    CUDNN_FRONTEND_OUTLINED bool has_aligned_rows(Dims const& dims, Dims const& strides) const {
        for (size_t i = ragged_offset ? 1 : 0; i < dims.size(); ++i) {
            if (dims[i] > 1 && strides[i] > 1 && strides[i] % 128 * (bits() % 128) % 128 != 0) return false;
        }
        return true;
    }
    bool has_aligned_rows() const { return has_aligned_rows(dim, stride); }

    CUDNN_FRONTEND_OUTLINED void hold(Scalar scalar, graph::ScalarType kind) {
        (kind == graph::ScalarType::COMPILE_TIME_CONST ? constant : value) = scalar;
        type = scalar.type;
        dim = stride = Dims(1, 1);
        by_value = dim_inferred = stride_inferred = true;
    }

    /// Fills in what the user left empty. `strides` suit `dims`; under other dims only their order is kept.
    CUDNN_FRONTEND_OUTLINED void suggest(Dims const& dims, Dims const& strides) {
        if (dim.empty()) {
            dim = dims;
            dim_inferred = true;
        }
        if (stride.empty()) {
            stride = dim == dims ? strides : packed_like(dim, strides);
            stride_inferred = true;
        }
    }

    CUDNN_FRONTEND_COLD std::string label() const {
        std::string text = name.empty() ? "(unnamed)" : "'" + name + "'";
        if (name.empty() && has_uid) text = concat({"(uid ", uid, ")"});
        return dim.empty() ? text : concat({text, " ", dim});
    }

    CUDNN_FRONTEND_OUTLINED void describe(Fields& f, bool with_assigned_uid = true) {
        f.label("name", name);
        f.field("data_type", type);
        f.extent("dim", dim);
        f.extent("stride", stride);
        if (f.present("uid", has_uid && (with_assigned_uid || !uid_assigned))) {
            f.field("uid", uid);
            f.field_unless("uid_assigned", uid_assigned, false);
            if (f.assigns()) has_uid = true;
        }
        f.field("is_virtual", is_virtual);
        f.field_unless("is_pass_by_value", by_value, false);
        value.describe(f, "value", "value_type");
        constant.describe(f, "constant", "constant_type");
        f.field_unless("alignment", alignment, int64_t{16});
        f.field_unless("alignment_value", value_multiple, int64_t{1});
        f.field_unless("reordering_type", reordering, TensorReordering_t::NONE);
        f.field_unless("vector_count", vector_count, int64_t{1});
        f.field_unless("vector_dimension", vector_dimension, int64_t{-1});
        f.port({"ragged_offset", Port::LINK}, ragged_offset);
        f.field_unless("ragged_offset_multiplier", ragged_multiplier, int64_t{1});
    }

    /// Says what is wrong with the tensor, without naming it.
    CUDNN_FRONTEND_OUTLINED error_t check() const {
        CUDNN_FRONTEND_REQUIRE(!dim.empty(), ATTRIBUTE_NOT_SET, "it has no dims; call set_dim");
        CUDNN_FRONTEND_REQUIRE(!stride.empty(), ATTRIBUTE_NOT_SET, "it has no strides; call set_stride");
        CUDNN_FRONTEND_REQUIRE(dim.size() == stride.size(), ATTRIBUTE_NOT_SET, "it has ", dim.size(), " dims but ",
                               stride.size(), " strides ", stride);
        CUDNN_FRONTEND_REQUIRE(rank() <= MAX_RANK, INVALID_VALUE, "its rank is ", rank(), "; cuDNN takes 1 to 8");
        for (size_t i = 0; i < rank(); ++i) {
            CUDNN_FRONTEND_REQUIRE(dim[i] >= 0, INVALID_VALUE, "dim ", i, " is ", dim[i], "; dims cannot be negative");
            CUDNN_FRONTEND_REQUIRE(stride[i] >= 0, INVALID_VALUE, "its strides ", stride, " cannot be negative");
        }
        auto const element_bytes = static_cast<int64_t>(get_element_size_in_bits(type) + 7) / 8;
        int64_t const elements = volume(dim) > span(dim, stride) ? volume(dim) : span(dim, stride);
        CUDNN_FRONTEND_REQUIRE(elements < TOO_LARGE && saturating_product(elements, element_bytes) < TOO_LARGE,
                               INVALID_VALUE, "with strides ", stride, " its size overflows 64 bits");
        CUDNN_FRONTEND_REQUIRE(alignment > 0, INVALID_VALUE, "its alignment ", alignment, " must be positive");
        CUDNN_FRONTEND_REQUIRE(
            vector_count == 1 ||
                (vector_count > 1 && vector_dimension >= 0 && vector_dimension < static_cast<int64_t>(rank())),
            INVALID_VALUE, "it cannot have vectors of ", vector_count, " along axis ", vector_dimension);
        CUDNN_FRONTEND_REQUIRE(ragged_multiplier > 0, INVALID_VALUE, "its ragged offset multiplier ", ragged_multiplier,
                               " must be positive");
        return check_by_value();
    }

private:
    error_t check_by_value() const {
        CUDNN_FRONTEND_REQUIRE(!(is_virtual && by_value), ATTRIBUTE_NOT_SET,
                               "it cannot be both virtual and passed by value");
        CUDNN_FRONTEND_REQUIRE(by_value || !is_held(), ATTRIBUTE_NOT_SET,
                               "it holds a value, so it must be passed by value");
        CUDNN_FRONTEND_REQUIRE(!(value && constant), ATTRIBUTE_NOT_SET,
                               "it holds both a run-time value and a compile-time constant");
        CUDNN_FRONTEND_REQUIRE(!by_value || volume(dim) == 1, INVALID_VALUE,
                               "it is passed by value, so it must have one element");
        Scalar const& held = this->held();
        CUDNN_FRONTEND_REQUIRE(!held || ((held.type == type || value.is_also(type)) && held.is_valid()), INVALID_VALUE,
                               "its type is ", type, " but it holds a ", held.type,
                               " value; make it from a value of its own type");
        return {};
    }
};

}  // namespace detail

namespace graph {

/// A tensor's description. Graphs hand out shared pointers to these, and read them as late as `validate()`.
class Tensor_attributes {
public:
    using uid_t = int64_t;
    using pass_by_values_t = std::variant<int64_t, int32_t, half, float, double, nv_bfloat16>;

    Tensor_attributes() = default;

    /// A scalar that the graph holds. The argument's type becomes its data type.
    Tensor_attributes(int64_t x, ScalarType kind = ScalarType::RUNTIME_PARAM) { data_.hold(detail::Scalar(x), kind); }
    Tensor_attributes(int32_t x, ScalarType kind = ScalarType::RUNTIME_PARAM) { data_.hold(detail::Scalar(x), kind); }
    Tensor_attributes(half x, ScalarType kind = ScalarType::RUNTIME_PARAM) { data_.hold(detail::Scalar(x), kind); }
    Tensor_attributes(float x, ScalarType kind = ScalarType::RUNTIME_PARAM) { data_.hold(detail::Scalar(x), kind); }
    Tensor_attributes(double x, ScalarType kind = ScalarType::RUNTIME_PARAM) { data_.hold(detail::Scalar(x), kind); }
    Tensor_attributes(nv_bfloat16 x, ScalarType kind = ScalarType::RUNTIME_PARAM) {
        data_.hold(detail::Scalar(x), kind);
    }

    /// A label for messages. It need not be unique.
    Tensor_attributes& set_name(std::string const& name) { return data_.name = name, *this; }
    std::string get_name() const { return data_.name; }

    Tensor_attributes& set_dim(std::vector<int64_t> const& dim) {
        return data_.dim = dim, data_.dim_inferred = false, *this;
    }
    std::vector<int64_t> get_dim() const { return data_.dim; }
    int64_t get_volume() const { return detail::volume(data_.dim); }

    /// Strides count elements.
    Tensor_attributes& set_stride(std::vector<int64_t> const& stride) {
        return data_.stride = stride, data_.stride_inferred = false, *this;
    }
    std::vector<int64_t> get_stride() const { return data_.stride; }

    /// NOT_SET takes the graph's intermediate type if the tensor is virtual, else its I/O type.
    Tensor_attributes& set_data_type(DataType_t type) { return data_.type = type, *this; }
    DataType_t get_data_type() const { return data_.type; }

    /// The tensor's key at execution. Any value is valid, 0 too. A tensor without one gets one when the graph is built.
    Tensor_attributes& set_uid(uid_t uid) {
        return data_.uid = uid, data_.has_uid = true, data_.uid_assigned = false, *this;
    }
    Tensor_attributes& clear_uid() { return set_uid(0), data_.has_uid = false, *this; }
    uid_t get_uid() const { return data_.uid; }
    bool has_uid() const { return data_.has_uid; }

    /// Results of operations start virtual: they have no memory until they are made outputs.
    Tensor_attributes& set_output(bool value) { return set_is_virtual(!value); }
    Tensor_attributes& set_is_virtual(bool value) { return data_.is_virtual = value, *this; }
    bool get_is_virtual() const { return data_.is_virtual; }

    /// One element that is read from host memory during `execute`.
    Tensor_attributes& set_is_pass_by_value(bool value) { return data_.by_value = value, *this; }
    bool get_is_pass_by_value() const { return data_.by_value; }

    // The members that use the variant are templates, so that only their callers pay for compiling it.
    template <class Variant = pass_by_values_t>
    std::optional<Variant> get_pass_by_value() const {
        return as_variant<Variant>(data_.value);
    }

    /// Compiles a value into the kernel. Needs cuDNN 9.22.
    template <class Variant = pass_by_values_t>
    Tensor_attributes& set_compile_time_constant(std::common_type_t<Variant> const& value) {
        data_.constant = std::visit([](auto number) { return detail::Scalar(number); }, value);
        if (data_.type == DataType_t::NOT_SET) data_.type = data_.constant.type;
        return set_is_pass_by_value(true);
    }
    Tensor_attributes& set_as_runtime_parameter() { return data_.constant = {}, set_is_pass_by_value(true); }
    bool get_has_compile_time_constant() const { return static_cast<bool>(data_.constant); }

    template <class Variant = pass_by_values_t>
    std::optional<Variant> get_compile_time_constant() const {
        return as_variant<Variant>(data_.constant);
    }

    /// A [B+1,1,1,1] INT32 or INT64 tensor with the start of each batch entry, in elements times the multiplier.
    Tensor_attributes& set_ragged_offset(std::shared_ptr<Tensor_attributes> const& offset) {
        return data_.ragged_offset = offset, *this;
    }
    std::shared_ptr<Tensor_attributes> get_ragged_offset() const { return data_.ragged_offset; }
    Tensor_attributes& set_ragged_offset_multiplier(int64_t value) { return data_.ragged_multiplier = value, *this; }
    int64_t get_ragged_offset_multiplier() const { return data_.ragged_multiplier; }

    Tensor_attributes& set_reordering_type(TensorReordering_t value) { return data_.reordering = value, *this; }
    TensorReordering_t get_reordering_type() const { return data_.reordering; }

    /// A promise about the pointer, in bytes. The default is 16.
    Tensor_attributes& set_alignment(int64_t bytes) { return data_.alignment = bytes, *this; }
    int64_t get_alignment() const { return data_.alignment; }

    Tensor_attributes& set_vector_count_and_dimension(int64_t count, int64_t dimension) {
        return data_.vector_count = count, data_.vector_dimension = dimension, *this;
    }
    int64_t get_vector_count() const { return data_.vector_count; }
    int64_t get_vector_dimension() const { return data_.vector_dimension; }

    /// Checks this tensor alone.
    error_t validate() const {
        error_t result = data_.check();
        return result.is_good() ? result : detail::within({"tensor ", _label()}, result);
    }

    detail::TensorData& _data() { return data_; }
    std::string _label() const { return data_.label(); }

private:
    template <class Variant>
    static std::optional<Variant> as_variant(detail::Scalar const& scalar) {
        if (!scalar) return std::nullopt;
        return scalar.visit([](auto number) { return Variant(std::in_place_type<decltype(number)>, number); });
    }

    detail::TensorData data_;
};

}  // namespace graph

namespace detail {

inline TensorData& data(Tensor const& tensor) { return tensor->_data(); }

CUDNN_FRONTEND_OUTLINED inline Tensor make_tensor(graph::Tensor_attributes const& attributes = {}) {
    return Tensor(new graph::Tensor_attributes(attributes));
}

inline bool is_ragged(Tensor const& tensor) { return tensor && data(tensor).ragged_offset; }
inline bool is_real(Tensor const& tensor) { return tensor && !data(tensor).is_virtual; }

}  // namespace detail
}  // namespace cudnn_frontend
