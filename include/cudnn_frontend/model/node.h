// The base class of operations.
#pragma once

#include <functional>

#include "attributes.h"
#include "context.h"

namespace cudnn_frontend {
namespace graph {
class Graph;
}

namespace detail {

class Expansion;
class Inference;
class Lowering;
class Node;
class Recipe;
class Staging;
struct Fitting;

using NodePtr = std::shared_ptr<Node>;
using Nodes = std::vector<NodePtr>;

/// A tensor in an argument list, by reference.
struct Operand {
    Operand(Tensor const& argument) : tensor(argument) {}
    Tensor const& tensor;
};
using Operands = std::initializer_list<Operand>;

/// One operation. The passes call it in the order of the members below, and put its label in front of its errors.
class Node {
public:
    CUDNN_FRONTEND_OUTLINED Node(char const* operation_name, CommonAttributes const& attributes)
        : operation(operation_name), name(attributes.name), compute_type(attributes.compute_data_type) {}
    Node& operator=(Node const&) = delete;
    CUDNN_FRONTEND_OUTLINED virtual ~Node() = default;

    /// A copy with the same tensors, for cures to change.
    virtual Node* clone() const = 0;

    /// Lists the ports and fields.
    virtual void describe(Fields& f) = 0;

    /// Refuses, when the node is added, what no later change to its tensors could make work.
    virtual error_t admit(Settings const& /*settings*/) const { return {}; }

    /// Fills in what the operation lets users leave out of its inputs.
    virtual void prepare(Inference const& /*inference*/) {}

    /// Checks the inputs, which are complete by now, and fills in the outputs' shapes.
    virtual error_t infer(Inference& inference) = 0;

    /// Refuses a valid node that cuDNN cannot run on this GPU. Zero-element graphs skip it.
    virtual error_t check_support(Settings const& /*settings*/) const { return {}; }

    /// Notes which overrides its kernels cannot follow.
    virtual void limit_shapes(Expansion& /*expansion*/) const {}

    /// Changes a copy of the node so that cuDNN gets it right, beyond what the types and strides of its tensors need.
    virtual void cure(Staging& /*staging*/) {}

    /// Appends the nodes that stand for this one and returns true, or returns false to be lowered as it is.
    virtual bool expand(Expansion& /*expansion*/, Nodes& /*out*/) const { return false; }

    /// The backend operation, not yet finalized. A node that always expands has none.
    virtual Descriptor lower(Lowering& /*lowering*/) const { return {}; }

    /// For a split graph: writes the operation as terms for our own kernels, or returns false if it cannot be.
    virtual bool compose(Recipe& /*recipe*/) const { return false; }

    /// What each result holds if an operand has no elements, where that is defined: a sum of no terms is 0.
    virtual std::optional<double> of_nothing() const {
        return is_contraction() || is("matmul_fp8") ? std::optional(0.0) : std::nullopt;
    }

    /// Whether cuDNN needs memory for this result, even if nothing reads it.
    virtual bool always_stores(Tensor const& /*result*/) const { return false; }

    /// Whether it has two operands in its first ports and a result in its last, and takes `fit`.
    virtual bool is_contraction() const { return false; }

    /// Changes a copy of a contraction to go with operands in a form that cuDNN takes.
    virtual void fit(Recipe& /*recipe*/, Fitting& /*fitting*/) {}

    bool is(char const* operation_name) const { return std::strcmp(operation, operation_name) == 0; }

    /// Whether no split of the graph can lift a refusal of this operation.
    bool is_only_cudnns() const { return !std::strncmp(operation, "sdpa", 4) || !std::strncmp(operation, "moe_", 4); }

    DataType_t compute() const { return compute_type != DataType_t::NOT_SET ? compute_type : types.compute; }

    CUDNN_FRONTEND_COLD std::string label() const { return concat({operation, " '", name, "'"}); }
    CUDNN_FRONTEND_COLD error_t blame(error_t const& error) const { return within({label()}, error); }

    char const* operation;  ///< The name of the Graph method. Its upper case is the JSON tag.
    std::string name;
    DataType_t compute_type;
    DefaultTypes types;  ///< The graph's, when the node was added.
    bool names_inputs = false;

protected:
    CUDNN_FRONTEND_OUTLINED Node(Node const&) = default;

    error_t require_compute_type() const {
        CUDNN_FRONTEND_REQUIRE(compute() != DataType_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no compute type; call set_compute_data_type on it or on the graph");
        return {};
    }
};

/// A node that holds its operation's attribute object.
template <class Attrs>
class NodeOf : public Node {
public:
    using In = typename Attrs::input_names;
    using Out = typename Attrs::output_names;

    NodeOf(char const* operation_name, Attrs const& attributes) : Node(operation_name, attributes), a(attributes) {}

    Tensor& port(In key) { return a.inputs[key]; }
    Tensor& port(Out key) { return a.outputs[key]; }
    Tensor const& port(In key) const { return a.inputs[key]; }
    Tensor const& port(Out key) const { return a.outputs[key]; }

    Attrs a;
};

CUDNN_FRONTEND_OUTLINED inline NodePtr own(Node* node) { return NodePtr(node); }

using ScoreMod = std::function<Tensor(std::shared_ptr<graph::Graph>, Tensor)>;

/// The operations that a user's callback adds between one input and one output. The callback runs once, at the first
/// validation, and again only if the input's dims change. A subgraph read from JSON has none.
struct Subgraph {
    ScoreMod callback;
    Tensor input;
    Tensor output;
    Nodes nodes;

    Subgraph() = default;
    CUDNN_FRONTEND_OUTLINED Subgraph(Subgraph const&) = default;
    CUDNN_FRONTEND_OUTLINED Subgraph& operator=(Subgraph const&) = default;
    CUDNN_FRONTEND_OUTLINED ~Subgraph() = default;

    explicit operator bool() const { return callback || output; }
};

/// One entry of a node's list of ports.
struct PortUse {
    Port port;
    Tensor* tensor;
};

/// A node's ports and subgraphs, in the order of `describe`.
class PortList final : Fields {
public:
    CUDNN_FRONTEND_OUTLINED explicit PortList(Node& node) { node.describe(*this); }
    CUDNN_FRONTEND_OUTLINED ~PortList() = default;

    std::vector<PortUse> uses;
    std::vector<Subgraph*> subgraphs;  ///< Those that are set.

private:
    void port(Port const& entry, Tensor& tensor) override { uses.push_back({entry, &tensor}); }

    void subgraph(char const*, Subgraph& body) override {
        if (body) subgraphs.push_back(&body);
    }
};

CUDNN_FRONTEND_OUTLINED inline std::vector<PortUse> uses_of(Node& node) { return std::move(PortList(node).uses); }

}  // namespace detail
}  // namespace cudnn_frontend
