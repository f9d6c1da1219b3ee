// TensorBuilder.
#pragma once

#include "../faults/sites.h"
#include "product.h"

namespace cudnn_frontend {
namespace detail::v0 {

struct TensorFields {
    Array dim, stride;
    int64_t id = 0;
    int64_t alignment = 0;
    int64_t vector_count = 1;
    int64_t vector_dimension = -1;
    DataType_t type = DataType_t::NOT_SET;
    TensorReordering_t reordering = TensorReordering_t::NONE;
    bool has_id = false;
    bool is_virtual = false;
    bool by_value = false;
    Descriptor ragged_offset;
};

}  // namespace detail::v0

class Tensor_v8 : public detail::v0::Product {
public:
    int64_t getId() const { return _fields.id; }
    int64_t getDimCount() const { return _fields.dim.size(); }
    int64_t const* getDim() const { return _fields.dim.values.data(); }
    int64_t const* getStride() const { return _fields.stride.values.data(); }
    int64_t getDimensionCount() const { return getDimCount(); }
    int64_t const* getDimArray() const { return getDim(); }
    int64_t const* getStrideArray() const { return getStride(); }
    /// Each element of a vector counts.
    int64_t getPackedElementCount() const { return detail::volume(_fields.dim.values) * _fields.vector_count; }
    int64_t getAlignment() const { return _fields.alignment; }
    bool isVirtualTensor() const { return _fields.is_virtual; }

    cudnnDataType_t getDataType() const {
        return detail::as_backend_enum<cudnnDataType_t>(detail::to_backend(_fields.type));
    }

    detail::v0::TensorFields _fields;
};

namespace detail::v0 {

template <bool Throws>
class TensorBuilder {
    using Self = TensorBuilder;

public:
    Self& setDim(int64_t count, int64_t const* dims) { return f_.dim.assign(count, dims), *this; }
    Self& setStride(int64_t count, int64_t const* strides) { return f_.stride.assign(count, strides), *this; }
    Self& setStrides(int64_t count, int64_t const* strides) { return setStride(count, strides); }
    Self& setId(int64_t id) { return f_.id = id, f_.has_id = true, *this; }
    Self& setAlignment(int64_t bytes) { return f_.alignment = bytes, *this; }
    Self& setDataType(AnyDataType type) { return f_.type = type.value, *this; }
    Self& setVirtual(bool is_virtual = true) { return f_.is_virtual = is_virtual, *this; }
    Self& setByValue(bool by_value = true) { return f_.by_value = by_value, *this; }

    Self& setReorderType(Either<TensorReordering_t, cudnnBackendTensorReordering_t> reordering) {
        return f_.reordering = reordering.value, *this;
    }

    Self& setVectorCountAndDimension(int64_t count, int64_t dimension) {
        return f_.vector_count = count, f_.vector_dimension = dimension, *this;
    }

    /// Null means that the tensor is not ragged.
    Self& setRaggedOffset(std::shared_ptr<Later<Tensor_v8, Throws>> const& offset) {
        return f_.ragged_offset = offset ? offset->_input("setRaggedOffset") : Descriptor(), *this;
    }

    /// Takes every property of `other` but its id.
    Self& cloneFrom(Tensor_v8 const& other, int64_t id) { return f_ = other._fields, setId(id); }

    Tensor_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "tensor");
        need(d, f_.has_id, {"setId was not called"});
        need(d, f_.type != DataType_t::NOT_SET, {"setDataType was not called"});
        need(d, f_.alignment > 0, {"setAlignment must be given a positive number of bytes"});
        f_.dim.check(d, "setDim", f_.dim.size());
        f_.stride.check(d, "setStride", f_.dim.size());
        // cuDNN accepts both of these, and fails much later.
        for (int64_t dim : f_.dim.values) need(d, dim > 0, {"every dim must be positive"});
        need(d, !(f_.is_virtual && f_.by_value), {"it cannot be both virtual and passed by value"});

        d.set(CUDNN_ATTR_TENSOR_DATA_TYPE, f_.type)
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, f_.dim.values)
            .set(CUDNN_ATTR_TENSOR_STRIDES, f_.stride.values)
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, f_.id)
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, f_.alignment)
            .set_unless_default(CUDNN_ATTR_TENSOR_IS_VIRTUAL, f_.is_virtual, false)
            .set_unless_default(CUDNN_ATTR_TENSOR_IS_BY_VALUE, f_.by_value, false)
            .set_unless_default(CUDNN_ATTR_TENSOR_REORDERING_MODE, f_.reordering, TensorReordering_t::NONE);
        if (f_.vector_count > 1) d.set(CUDNN_ATTR_TENSOR_VECTOR_COUNT, f_.vector_count);
        if (f_.vector_dimension >= 0) d.set(CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, f_.vector_dimension);
        if (f_.ragged_offset) d.set(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, f_.ragged_offset);

        Tensor_v8 tensor;
        tensor._fields = f_;
        tensor._adopt<Throws>(d.finalize(), {"tensor ", f_.id, " (", f_.type, ", dims ", f_.dim.values, ", strides ",
                                             f_.stride.values, ", alignment ", f_.alignment,
                                             f_.is_virtual ? ", virtual" : "", f_.by_value ? ", by value" : "", ")"});
        return tensor;
    }

private:
    Later<TensorFields, Throws> f_;
};

}  // namespace detail::v0

using Tensor = Tensor_v8;
using TensorBuilder_v8 = detail::v0::TensorBuilder<detail::v0::THROWS>;
using TensorBuilder = TensorBuilder_v8;

}  // namespace cudnn_frontend
