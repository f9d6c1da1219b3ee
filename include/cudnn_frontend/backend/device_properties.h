// A description of a GPU, with which plans are built where that GPU is absent.
#pragma once

#include "descriptor.h"

namespace cudnn_frontend {

/// Made by `build()` from a GPU, or by `deserialize()` from a saved profile. Needs cuDNN 9.8.
class DeviceProperties {
public:
    DeviceProperties& set_device_id(int32_t device_id) {
        device_id_ = device_id;
        return *this;
    }

    DeviceProperties& set_handle(cudnnHandle_t handle) {
        handle_ = handle;
        return *this;
    }

    /// Describes the GPU chosen with `set_device_id`.
    error_t build() {
        detail::Descriptor descriptor = create();
        descriptor.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_DEVICEPROP_DEVICE_ID), device_id_);
        if (handle_) descriptor.set(CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_DEVICEPROP_HANDLE), handle_);
        error_t result = adopt(descriptor);
        return result.is_good() ? result : detail::within({"device ", device_id_}, result);
    }

    /// Gives cuDNN's own JSON, unwrapped.
    error_t serialize(std::vector<uint8_t>& bytes) const {
        CUDNN_FRONTEND_REQUIRE(descriptor_, ATTRIBUTE_NOT_SET,
                               "the device properties are empty; call build() or deserialize() first");
        bytes.assign(json_.begin(), json_.end());
        return {};
    }

    /// Loads what `serialize` gave. A failure leaves the object as it was.
    error_t deserialize(std::vector<uint8_t> const& bytes) {
        std::string text(bytes.begin(), bytes.end());
        if (text.compare(0, 3, "\xEF\xBB\xBF") == 0) text.erase(0, 3);
        CUDNN_FRONTEND_REQUIRE(sm_version_in(text) > 0, INVALID_VALUE, "these ", bytes.size(),
                               " bytes are no device profile: expected UTF-8 JSON with a "
                               "positive \"deviceVer\", as DeviceProperties::serialize writes it");
        error_t result = adopt(create().set(json_attribute(), text));
        size_t const brace = text.find('{');
        if (result.is_good() || brace == std::string::npos || text.find("\"memoryBusWidth\"") != std::string::npos)
            return result;
        // Newer releases refuse the profiles of older ones for lack of this key. It only guides the heuristics, so the
        // width of the A100 and H100 stands in.
        return adopt(create().set(json_attribute(), text.insert(brace + 1, "\"memoryBusWidth\":5120,")));
    }

    detail::Descriptor const& _descriptor() const { return descriptor_; }
    std::string const& _json() const { return json_; }
    int _sm_version() const { return sm_version_in(json_); }

private:
    static detail::Descriptor create() {
        return {CUDNN_FRONTEND_SINCE(90800, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR), "device properties"};
    }

    static detail::Gated json_attribute() {
        return CUDNN_FRONTEND_SINCE(90800, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION);
    }

    // The profile is one flat record, in which 900 stands for SM 9.0 and 860 for SM 8.6.
    static int sm_version_in(std::string const& json) {
        size_t const colon = json.find(':', json.find("\"deviceVer\""));
        if (colon == std::string::npos) return 0;
        long const version = std::strtol(json.c_str() + colon + 1, nullptr, 10);
        return version > 0 && version < 100000 ? static_cast<int>(version / 10) : 0;
    }

    error_t adopt(detail::Descriptor descriptor) {
        std::string json;
        CHECK_CUDNN_FRONTEND_ERROR(descriptor.finalize().get(json_attribute(), json));
        descriptor_ = std::move(descriptor);
        json_ = std::move(json);
        return {};
    }

    int32_t device_id_ = 0;
    cudnnHandle_t handle_ = nullptr;
    detail::Descriptor descriptor_;
    std::string json_;
};

}  // namespace cudnn_frontend
