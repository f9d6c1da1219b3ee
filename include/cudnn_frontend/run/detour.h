// Attention with a scale that is passed by value, and that turns out to be one which cuDNN's kernel gets wrong. For
// that launch alone, cuDNN gets a positive scale, and copies of Q and K that take the sign or the 0.
#pragma once

#include "../backend/stream_memory.h"
#include "../kernel/errands.h"
#include "../kernel/source.h"
#include "overrides.h"

namespace cudnn_frontend::detail {

/// It holds the copies, so it must last until the plan is launched. Its kernels are compiled when first needed.
class Detour {
public:
    CUDNN_FRONTEND_COLD Detour(Layout const& layout, TranslatedOverrides const* overrides, cudaStream_t stream,
                               float scale)
        : roles_(layout.roles), words_(layout.detour.words), stream_(stream), scale_(scale) {
        if (overrides) overrides->apply(layout.detour.follows, words_.data());
    }

    /// Changes the plan's pointers.
    CUDNN_FRONTEND_COLD error_t take(void** pointers) {
        pointers_ = pointers;
        for (size_t i = 0; i < words_.size() / Role::WORDS; ++i)
            CHECK_CUDNN_FRONTEND_ERROR(
                copy(&words_[i * Role::WORDS], Role::Q + 2 * static_cast<int64_t>(i), memory_[i]));
        rest_ = scale_ == 0 ? 1 : -scale_;
        return exchange(Role::SCALE, &rest_), error_t{};
    }

private:
    /// Gives the pointer that has this role, and puts `fresh` in its place unless that is null.
    CUDNN_FRONTEND_COLD void* exchange(int64_t role, void* fresh = nullptr) {
        void* old = nullptr;
        for (size_t i = 0; i < roles_.size(); ++i) {
            if (roles_[i] == role) old = fresh ? std::exchange(pointers_[i], fresh) : pointers_[i];
        }
        return old;
    }

    CUDNN_FRONTEND_COLD error_t launch(Errand const& errand, std::initializer_list<void*> pointers) const {
        Module const* module = nullptr;
        Parameters parameters{};
        std::memcpy(parameters.values, pointers.begin(), pointers.size() * sizeof(void*));
        std::copy(errand.words.begin(), errand.words.end(), parameters.values + Parameters::POINTERS);
        CHECK_CUDNN_FRONTEND_ERROR(find_kernel(errand.kernel, Parameters::POINTERS, 0, current_sm_version(), module));
        return module->launch(errand.blocks, parameters, stream_);
    }

    /// The copy has the strides that the plan was built for. That of a ragged tensor has evenly spaced sequences.
    CUDNN_FRONTEND_COLD error_t copy(int64_t const* w, int64_t role, StreamMemory& memory) {
        int64_t const size = w[0], code = w[1], multiplier = std::max<int64_t>(code / 32, 1), count = w[4];
        Tensor const from = make_tensor();
        from->set_dim({w + 4, w + 8})
            .set_stride({w + 8, w + 12})
            .set_data_type(size == 1 ? DataType_t::INT8 : DataType_t::HALF);
        Tensor const to = make_tensor(*from);
        Dims& strides = data(to).stride;
        if (code) strides[0] = round_up(span({1, w[5], w[6], w[7]}, strides), 16 * multiplier);
        CUDNN_FRONTEND_REQUIRE(code % 32 != 4 || saturating_product(count, strides[0] / multiplier) <= INT32_MAX,
                               INVALID_VARIANT_PACK, "a scale of ", double{scale_},
                               " needs a copy that is too large for ",
                               "INT32 ragged offsets; give it as a number when you build the graph [scale-by-value]");
        int64_t const bytes = round_up(data(to).bytes_of(span(data(to).dim, strides)), 16);
        CHECK_CUDNN_FRONTEND_ERROR(
            memory.allocate(bytes + 16 + 8 * (count + 1), stream_, "cudaMallocAsync for a scale of 0 or less"));
        char *const elements = memory.data(), *const offsets = elements + bytes + 16;
        void *const source = exchange(role, elements), *const starts = exchange(role + 1, offsets);
        Errand rows = errands::rows(to, from, {});
        rows.words[5] = code;
        rows.words[6] = w[2];
        if (scale_ < 0)
            CHECK_CUDNN_FRONTEND_ERROR(launch(rows, {elements, source, nullptr, starts, exchange(Role::LENGTHS)}));
        if (code)
            CHECK_CUDNN_FRONTEND_ERROR(
                launch(errands::begin("offsets", {}, {count, strides[0] / multiplier, code % 32}, 1), {offsets}));
        return launch(errands::sign({}, bytes / 4, scale_, size == 1 ? 0x80808080 : 0x80008000),
                      {elements, nullptr, elements + bytes});
    }

    Dims const& roles_;
    Dims words_;
    cudaStream_t stream_;
    float scale_, rest_ = 1;
    void** pointers_ = nullptr;
    StreamMemory memory_[2];
};

}  // namespace cudnn_frontend::detail
