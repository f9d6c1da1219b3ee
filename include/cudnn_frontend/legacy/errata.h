// The errata filter: JSON rules that block plans by their tags. `Json` is nlohmann::json.
#pragma once

#include "operation_graph.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// Sets `blocks` if the rule matches. Gives what is wrong with the rule, or null. Its shapes count only with a graph.
template <class Json>
char const* match_rule(Json const& rule, std::string const& tag, OperationGraph_v8 const& graph, bool& blocks) {
    if (!rule.contains("operation") || !rule["operation"].is_string()) return "\"operation\" must be a string";
    if (!rule.contains("engine") || !rule["engine"].is_number_integer()) return "\"engine\" must be an integer";
    for (char const* key : {"cudnn_version_start", "cudnn_version_end"}) {
        if (rule.contains(key) && !rule[key].is_number_integer()) {
            return "\"cudnn_version_start\" and \"cudnn_version_end\" must be integers";
        }
    }
    std::string const prefix =
        concat({rule["operation"].template get<std::string>(), "_eng", rule["engine"].template get<int64_t>(), "_"});
    auto const version = static_cast<int64_t>(get_compiled_version());
    int64_t const end = rule.value("cudnn_version_end", int64_t{-1});
    bool matches = (tag + "_").compare(0, prefix.size(), prefix) == 0 &&
                   rule.value("cudnn_version_start", int64_t{0}) <= version && (end == -1 || version < end);
    if (rule.contains("knob")) {
        if (!rule["knob"].is_array()) return "\"knob\" must be an array of strings";
        for (auto const& knob : rule["knob"]) {
            if (!knob.is_string()) return "\"knob\" must be an array of strings";
            matches = matches && tag.find(knob.template get<std::string>()) != std::string::npos;
        }
    }
    for (char const* key : {"input_shape", "filter_shape"}) {
        if (!graph.get_raw_desc() || !rule.contains(key)) continue;
        Json const &shape = rule[key], format = rule.value("shape_format", Json());
        if (format != "NCHW" && format != "NHWC") return R"(a shape needs a "shape_format" of "NCHW" or "NHWC")";
        Dims dims = *key == 'i' ? graph._image : graph._filter;
        if (format == "NHWC" && dims.size() > 2) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
        matches = matches && shape.size() == dims.size();
        for (size_t i = 0; i < shape.size(); ++i) {
            if (!shape.is_array() || !shape[i].is_number_integer()) return "a shape must be an array of integers";
            matches = matches && (shape[i] == -1 || shape[i] == dims[i]);
        }
    }
    blocks = blocks || matches;
    return nullptr;
}

}  // namespace detail::v0

/// Reads the file that CUDNN_ERRATA_JSON_FILE names, or else `path`. False if there is none.
template <class Json, bool Throws = detail::v0::THROWS>
bool load_from_config(Json& errata, std::string const& path) {
    char const* chosen = detail::environment("CUDNN_ERRATA_JSON_FILE");
    std::string const name = chosen ? chosen : path;
    std::ifstream file(name, std::ios::binary);
    if (!file) {
        if (!name.empty()) detail::log_line({"cannot open the errata file '", name, "'"});
        return false;
    }
    // Through a stream, which turns a failed read (of a folder, say) into no text.
    std::ostringstream text;
    text << file.rdbuf();
    Json parsed = Json::parse(text.str(), nullptr, false);
    if (parsed.is_discarded()) {
        detail::v0::complain<Throws>(CUDNN_STATUS_BAD_PARAM, {"the errata file '", name, "' is not valid JSON"});
        return false;
    }
    errata = std::move(parsed);
    return true;
}

/// True if a rule blocks the graph's plan with this tag and `applies()` is true. Programs name `Condition` themselves.
template <class Condition, class Json, bool Throws = detail::v0::THROWS>
bool check_errata(Json const& errata, std::string const& plan_tag, cudnnHandle_t, OperationGraph const& graph,
                  Condition applies) {
    if (errata.is_null()) return false;
    if (!errata.contains("rules") || !errata["rules"].is_array() ||
        (errata.contains("version") && errata["version"] != 1)) {
        detail::v0::complain<Throws>(CUDNN_STATUS_BAD_PARAM, {R"(errata must be {"version": 1, "rules": [...]})"});
        return false;
    }
    bool blocks = false;
    for (size_t i = 0; i < errata["rules"].size(); ++i) {
        if (char const* problem = detail::v0::match_rule(errata["rules"][i], plan_tag, graph, blocks)) {
            detail::v0::complain<Throws>(CUDNN_STATUS_BAD_PARAM, {"errata rule ", i, ": ", problem});
        }
    }
    return blocks && applies();
}

template <class Condition, class Json, bool Throws = detail::v0::THROWS>
bool check_errata(Json const& errata, std::string const& plan_tag, cudnnHandle_t handle, Condition applies) {
    return check_errata<Condition&, Json, Throws>(errata, plan_tag, handle, {}, applies);
}

}  // namespace cudnn_frontend
