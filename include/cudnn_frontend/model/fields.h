// The visitor to which an object lists its ports and data, once. Checks, uids, keys and JSON all derive from that list.
#pragma once

#include <optional>

#include "../core/enums.h"
#include "../core/gate.h"
#include "../core/pinned.h"

namespace cudnn_frontend {
namespace graph {
class Tensor_attributes;
}

namespace detail {

using Tensor = std::shared_ptr<graph::Tensor_attributes>;
using Tensors = std::vector<Tensor>;
struct Subgraph;

/// The attribute of a port that cuDNN is not told of.
constexpr Gated UNBOUND(-1, 0, "");

struct Port {
    enum Role {
        INPUT,
        OPTIONAL_INPUT,
        RESULT,           ///< An output that the graph creates and returns.
        UNWANTED_RESULT,  ///< A result that these attributes do not produce; it is returned as null.
        OPTIONAL_OUTPUT,  ///< An output that the user creates and passes to a setter.
        FOREIGN,          ///< A port of a related operation, which must stay empty.
        LINK,             ///< A reference from something that is no node.
    };

    char const* name;
    Role role;
    DataType_t type = DataType_t::NOT_SET;  ///< The default for a tensor without a type, ahead of the graph's.
    Gated attribute = UNBOUND;              ///< What the backend's operation calls it.

    bool is_input() const { return role == INPUT || role == OPTIONAL_INPUT; }
    bool is_required() const { return role == INPUT || role == RESULT; }
};

class Fields : Pinned {
public:
    explicit Fields(bool assigns = false) : assigns_(assigns) {}

    /// Whether this visitor fills the object in. Others never write to it, so threads may share the object.
    bool assigns() const { return assigns_; }

    virtual void port(Port const& port, Tensor& tensor) = 0;
    virtual void subgraph(char const* /*name*/, Subgraph& /*body*/) {}

    virtual void inputs(char const* name, Tensors& tensors) {
        for (auto& tensor : tensors) input(name, tensor);
    }

    void input(char const* name, Tensor& tensor, Gated attribute = UNBOUND) { input_if(true, name, tensor, attribute); }
    void optional_input(char const* name, Tensor& tensor, Gated attribute = UNBOUND) {
        input_if(false, name, tensor, attribute);
    }

    CUDNN_FRONTEND_OUTLINED void input_if(bool required, char const* name, Tensor& tensor, Gated attribute) {
        port({name, required ? Port::INPUT : Port::OPTIONAL_INPUT, DataType_t::NOT_SET, attribute}, tensor);
    }

    CUDNN_FRONTEND_OUTLINED void result(char const* name, Tensor& tensor, Gated attribute = UNBOUND,
                                        bool wanted = true) {
        port({name, wanted ? Port::RESULT : Port::UNWANTED_RESULT, DataType_t::NOT_SET, attribute}, tensor);
    }

    /// Whether a field that may be absent is to be visited.
    virtual bool present(char const* /*name*/, bool /*has_value*/) { return false; }

    virtual void field(char const* /*name*/, bool& /*value*/) {}
    virtual void field(char const* /*name*/, int64_t& /*value*/) {}
    virtual void field(char const* /*name*/, double& /*value*/) {}
    virtual void field(char const* /*name*/, std::string& /*value*/) {}
    virtual void field(char const* /*name*/, Dims& /*value*/) {}
    virtual void enumerator(char const* /*name*/, EnumInfo const& /*info*/, int64_t& /*value*/) {}

    /// Text for people, which keys leave out.
    virtual void label(char const* name, std::string& value) { field(name, value); }

    /// Dims or strides, which keys leave out under dynamic shapes.
    virtual void extent(char const* name, Dims& value) { field(name, value); }

    template <class Enum, class = decltype(_enum_info(Enum{}))>
    void field(char const* name, Enum& value) {
        auto number = static_cast<int64_t>(value);
        enumerator(name, _enum_info(value), number);
        if (assigns_) value = static_cast<Enum>(number);
    }

    template <class Type>
    CUDNN_FRONTEND_OUTLINED void field(char const* name, std::optional<Type>& value) {
        if (!present(name, value.has_value())) return;
        if (!value) value.emplace();
        field(name, *value);
    }

    /// A field that is written only when it differs from `fallback`.
    template <class Type>
    void field_unless(char const* name, Type& value, std::common_type_t<Type> const& fallback) {
        if (present(name, value != fallback)) field(name, value);
    }

    // Comparing with an empty list draws a false -Wnonnull from g++ 13.
    void field_unless_empty(char const* name, std::vector<int64_t>& list) {
        if (present(name, !list.empty())) field(name, list);
    }

protected:
    ~Fields() = default;

private:
    bool assigns_;
};

}  // namespace detail
}  // namespace cudnn_frontend
