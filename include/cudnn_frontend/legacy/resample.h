// ResampleDescBuilder: the settings of pooling and interpolation.
#pragma once

#include "product.h"

namespace cudnn_frontend {

class ResampleDesc_v8 : public detail::v0::Product {};

namespace detail::v0 {

/// Its arrays hold integers or cudnnFraction_t. The paddings default to 0.
template <bool Throws>
class ResampleDescBuilder : public Computes<ResampleDescBuilder<Throws>> {
    using Self = ResampleDescBuilder;

    /// A null array is empty.
    struct Numbers {
        Numbers(int64_t const* first) : whole(first) {}
        Numbers(cudnnFraction_t const* first) : fractions(first) {}

        int64_t const* whole = nullptr;
        cudnnFraction_t const* fractions = nullptr;
    };

public:
    Self& setResampleMode(Either<ResampleMode_t, cudnnResampleMode_t> mode) { return mode_ = mode.value, *this; }
    Self& setPaddingMode(Either<PaddingMode_t, cudnnPaddingMode_t> mode) { return padding_ = mode.value, *this; }
    Self& setNanPropagation(cudnnNanPropagation_t nan) { return nan_ = nan, *this; }
    /// The window.
    Self& setSpatialDim(int64_t count, Numbers values) { return put(0, count, values); }
    Self& setSpatialStride(int64_t count, Numbers values) { return put(1, count, values); }
    Self& setPrePadding(int64_t count, Numbers values) { return put(2, count, values); }
    Self& setPostPadding(int64_t count, Numbers values) { return put(3, count, values); }

    ResampleDesc_v8 build() const {
        Later<Descriptor, Throws> d = start(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR, "resampling settings");
        size_t const axes = lists_[0].size();
        need(d, mode_ != ResampleMode_t::NOT_SET, {"setResampleMode was not called"});
        need(d, axes > 0, {"setSpatialDim was not called, or was given no values"});
        d.set(CUDNN_ATTR_RESAMPLE_MODE, mode_)
            .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, this->compute_)
            .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, static_cast<int64_t>(axes))
            .set(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, 1, &nan_)
            .set_unless_default(CUDNN_ATTR_RESAMPLE_PADDING_MODE, padding_, PaddingMode_t::NOT_SET);
        for (int i = 0; i < 4; ++i) {
            auto list = lists_[i];
            if (i > 1 && !called_[i]) list.assign(axes, {0, 1});
            bool good = list.size() == axes;
            for (auto const& each : list) good = good && each.numerator >= (i < 2) && each.denominator > 0;
            need(d, good, {SETTERS[i], " must be given ", axes, i < 2 ? " values above 0" : " values of 0 or more"});
            // The strides and the paddings come before the window, in reverse order.
            d.set(numbered(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS - i), CUDNN_TYPE_FRACTION, axes, list.data());
        }
        ResampleDesc_v8 settings;
        settings._adopt<Throws>(d.finalize(), {"resampling ", mode_, " in ", this->compute_});
        return settings;
    }

private:
    static constexpr char const* SETTERS[] = {"setSpatialDim", "setSpatialStride", "setPrePadding", "setPostPadding"};

    Self& put(int list, int64_t count, Numbers from) {
        lists_[list].clear();
        for (int64_t i = 0; (from.whole || from.fractions) && i < count; ++i)
            lists_[list].push_back(from.whole ? cudnnFraction_t{from.whole[i], 1} : from.fractions[i]);
        return called_[list] = true, *this;
    }

    ResampleMode_t mode_ = {};
    PaddingMode_t padding_ = {};
    int nan_ = 1;
    std::vector<Later<cudnnFraction_t, Throws>> lists_[4];
    bool called_[4] = {};
};

}  // namespace detail::v0

using ::cudnnPaddingMode_t, ::cudnnResampleMode_t;
using ResampleDesc = ResampleDesc_v8;
using ResampleDescBuilder_v8 = detail::v0::ResampleDescBuilder<detail::v0::THROWS>;
using ResampleDescBuilder = ResampleDescBuilder_v8;

}  // namespace cudnn_frontend
