// The operation graph inside cuDNN's JSON of a plan, so that the rows apply to a plan whoever saved it.
#pragma once

#include "../core/limits.h"
#include "table.h"

namespace cudnn_frontend::detail {

class SavedGraph {
public:
    /// Of a plan that cuDNN has loaded. One whose JSON is laid out in an unknown way has no operations.
    CUDNN_FRONTEND_COLD explicit SavedGraph(std::string const& plan) {
        size_t const start = plan.find('{', plan.find("\"operationGraph\""));
        char const* at = plan.c_str() + (start == std::string::npos ? plan.size() : start);
        read(at, graph_, 0);
        for (Value const& each : items(graph_, "tensors")) {
            Tensor const tensor = make_tensor();
            TensorData& t = data(tensor);
            t.name = text(each, "name");
            t.uid = std::strtoll(t.name.c_str(), nullptr, 10);
            for (Value const& size : items(each, "dim")) t.dim.push_back(size.integer);
            for (Value const& stride : items(each, "stride")) t.stride.push_back(stride.integer);
            auto const* type = _enum_info(t.type).find(after(text(each, "dataType"), "CUDNN_DATA_"));
            t.type = type ? static_cast<DataType_t>(type->value) : t.type;
            t.is_virtual = text(each, "isVirtual") == "true";
            t.by_value = text(each, "isByValue") == "true";
            t.alignment = std::strtoll(text(each, "ptrAlignment").c_str(), nullptr, 10);
            if (each.find("isRagged")) t.ragged_offset = make_tensor();
            if (t.check().is_good() && type) tensors_.push_back(tensor);
        }
    }

    std::vector<Value> const& operations() const { return items(graph_, "nodes"); }
    bool is_attention() const { return text(graph_, "finalizeMode").find("SDPA") != std::string::npos; }
    static bool is(Value const& operation, char const* part) {
        return text(operation, "operation").find(part) != std::string::npos;
    }

    /// The tensor at a port, by cuDNN's name for that, or null.
    CUDNN_FRONTEND_COLD Tensor at(Value const& operation, char const* port) const {
        std::string const name = text(operation, port);
        for (auto const& tensor : tensors_) {
            if (data(tensor).name == name) return tensor;
        }
        return nullptr;
    }

    /// The engines that get it wrong, if it is a fusion or a pooling. A plan cannot be lowered again, so it takes no
    /// cure.
    CUDNN_FRONTEND_COLD Bars bars(Settings const& settings) const {
        Sites sites;
        for (Value const& operation : operations()) {
            if (is_attention() || !describe(operation, sites)) return {};
        }
        return Bars::of(sites.all, settings);
    }

private:
    /// False for an operation that no row of a fusion is about.
    CUDNN_FRONTEND_COLD bool describe(Value const& operation, Sites& sites) const {
        // Pairs of cuDNN's name for a port and ours. The last is the result.
        auto const ports = [&](Pieces name, std::initializer_list<char const*> pairs) {
            sites.begin(name);
            bool complete = true;
            for (auto const* pair = pairs.begin(); pair != pairs.end(); pair += 2) {
                Tensor const tensor = at(operation, pair[0]);
                complete = complete && (tensor || !operation.find(pair[0]));
                sites.add(pair[1], tensor, pair + 2 != pairs.end());
            }
            return complete && at(operation, pairs.begin()[0]) && at(operation, pairs.end()[-2]);
        };
        if (is(operation, "N_MATMUL")) return ports({"matmul"}, {"matA", "A", "matB", "B", "matC", "C"});
        if (is(operation, "CONVOLUTION_FORWARD")) return ports({"conv_fprop"}, {"X", "X", "W", "W", "Y", "Y"});
        if (is(operation, "BACKWARD_DATA")) return ports({"conv_dgrad"}, {"dY", "DY", "W", "W", "dX", "DX"});
        if (is(operation, "BACKWARD_FILTER")) return ports({"conv_wgrad"}, {"dY", "DY", "X", "X", "dW", "DW"});
        if (is(operation, "RESAMPLE_FWD")) return ports({"resample"}, {"X", "X", "Y", "Y"});
        if (is(operation, "REDUCTION"))
            return ports({"reduction ", after(text(operation, "reductionOp"), "CUDNN_REDUCE_TENSOR_")},
                         {"X", "X", "Y", "Y"});
        if (!is(operation, "POINTWISE")) return false;
        auto const is_set = [&](char const* key) {
            return text(operation, key).find_first_of("123456789") != std::string::npos;
        };
        bool const clips =
            operation.find("upperClip") && (is_set("lowerClip") || !is_highest(text(operation, "upperClip")));
        std::string const name =
            Sites::pointwise({after(text(operation, "pointwiseMode"), "CUDNN_POINTWISE_")}, clips,
                             is_set("lowerClipSlope"), {after(text(operation, "mathPrec"), "CUDNN_DATA_")},
                             operation.find("axis") ? operation.find("axis")->integer : -1);
        return operation.find("dX") ? ports({name}, {"dY", "IN_0", "X", "IN_1", "dX", "OUT_0"})
                                    : ports({name}, {"X", "IN_0", "B", "IN_1", "T", "IN_2", "Y", "OUT_0"});
    }

    CUDNN_FRONTEND_COLD static std::string text(Value const& record, char const* key) {
        Value const* found = record.find(key);
        return found ? found->text : "";
    }

    CUDNN_FRONTEND_COLD static std::vector<Value> const& items(Value const& record, char const* key) {
        static Value const nothing;
        Value const* found = record.find(key);
        return (found ? *found : nothing).items;
    }

    /// Whether the number is the highest FLOAT or above, as an upper clip that was not set is. strtod heeds the locale.
    static bool is_highest(std::string const& number) {
        size_t const mark = number.find('e');
        long const exponent = mark == std::string::npos ? 0 : std::strtol(number.c_str() + mark + 1, nullptr, 10);
        return exponent > 38 || (exponent == 38 && number >= "3.402823");
    }

    static std::string after(std::string const& word, char const* prefix) {
        return word.substr(std::min(word.size(), std::strlen(prefix)));
    }

    /// cuDNN writes this part with no escapes. Every scalar is kept as its text.
    CUDNN_FRONTEND_COLD static void read(char const*& at, Value& value, int depth) {
        at += std::strspn(at, " \t\r\n,:");
        if (*at != '{' && *at != '[') {
            bool const quoted = *at == '"';
            size_t const length = std::strcspn(at += quoted, quoted ? "\"" : " \t\r\n,]}");
            value.text.assign(at, length);
            value.integer = std::strtoll(at, nullptr, 10);
            at += length + (quoted && at[length]);
            return;
        }
        bool const is_record = *at++ == '{';
        while (depth < MAX_VALUE_DEPTH && *(at += std::strspn(at, " \t\r\n,")) && *at != '}' && *at != ']') {
            Value key, item;
            if (is_record) read(at, key, depth + 1);
            read(at, item, depth + 1);
            value.put(key.text, item);
        }
        at += *at != '\0';
    }

    Value graph_;
    Tensors tensors_;
};

}  // namespace cudnn_frontend::detail
