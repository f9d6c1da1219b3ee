// Saves each graph that fails in the folder CUDNN_FRONTEND_DUMP_DIR, where `python -m cudnn` can replay it:
//
//   <name>-<hash>.graph.json, and beside it .error.txt and, where the GPU is known, .device.json
#pragma once

#include "../model/writer.h"
#include "../store/cache_folder.h"

namespace cudnn_frontend::detail {

/// A folder takes no more graphs than this. The first failures of a run are the telling ones, so none is removed.
constexpr int MAX_DUMPED_GRAPHS = 100;

inline char const* dump_folder() { return environment("CUDNN_FRONTEND_DUMP_DIR"); }

/// A callback that has not run has no JSON that could be read. It gets a tensor that validation refuses by name, which
/// happens only after the fault that kept the callback from running.
CUDNN_FRONTEND_COLD inline std::string replayable_json(Structure const& structure, Settings const& settings) {
    Value graph = write_graph(structure, settings);
    auto& tensors = const_cast<Value&>(*graph.find("tensors"));
    for (Value& node : const_cast<Value*>(graph.find("nodes"))->items) {
        for (Value& field : node.items) {
            for (Value& end : field.items) {
                if (end.kind != Value::NOTHING || !field.find("nodes")) continue;
                end.kind = Value::INTEGER;
                end.integer = static_cast<int64_t>(tensors.items.size());
                tensors.push(Value(Value::RECORD));
                tensors.items.back().put("name", Value(concat({"the callback had not run when this was saved"})));
            }
        }
    }
    return graph_to_json(graph);
}

#ifndef _WIN32

/// Readers see all of the file or none of it. A failure leaves its cause in errno.
CUDNN_FRONTEND_COLD inline bool write_whole_file(Pieces place, std::string const& text) {
    std::string const path = concat(place);
    std::string draft = concat({path, ".XXXXXX"});
    int const file = ::mkstemp(draft.data());
    if (file < 0) return false;
    if (write_and_close(file, text) && std::rename(draft.c_str(), path.c_str()) == 0) return true;
    int const cause = errno;
    ::unlink(draft.c_str());
    errno = cause;
    return false;
}

/// Gives null, or the reason why nothing was saved. `stem` becomes the files' absolute path without its ending.
CUDNN_FRONTEND_COLD inline char const* write_dump(char const* folder, std::string& stem, std::string const& json,
                                                  std::string const& device, std::string const& report) {
    (void)CacheFolder().open(folder);  // Only to create it: nothing here is executable, so it may be shared.
    char absolute[4096];
    DIR* const listing = ::realpath(folder, absolute) ? ::opendir(absolute) : nullptr;
    if (!listing) return std::strerror(errno);
    int others = 0;
    while (dirent const* entry = ::readdir(listing)) {
        char const* const ending = std::strstr(entry->d_name, ".graph.json");
        if (ending && std::strncmp(entry->d_name, stem.c_str(), stem.size()) == 0) others = INT32_MIN;
        if (ending) ++others;
    }
    ::closedir(listing);
    if (others >= MAX_DUMPED_GRAPHS) return "it is full of graphs; remove some";
    stem = concat({absolute, "/", stem});
    // The graph comes first, since only graphs count towards the bound.
    bool const written = write_whole_file({stem, ".graph.json"}, json) &&
                         write_whole_file({stem, ".error.txt"}, report) &&
                         (device.empty() || write_whole_file({stem, ".device.json"}, device));
    return written ? nullptr : std::strerror(errno);
}

#else

inline char const* write_dump(char const*, std::string&, std::string const&, std::string const&, std::string const&) {
    return "that is not implemented on Windows";
}

#endif

/// Adds a line to the error's message that says where the graph went, or why it did not. It runs no callback.
CUDNN_FRONTEND_COLD inline void dump_failure(char const* step, Structure const& structure, Settings const& settings,
                                             error_t& error) {
    char const* const folder = dump_folder();
    if (!folder || structure.nodes.empty()) return;
    DeviceProperties local;
    if (!settings.device && CUDNN_FRONTEND_HAS_ENTRY(cudnnGetVersion) && current_device() >= 0)
        (void)local.set_device_id(current_device()).build();
    std::string const& device = (settings.device ? *settings.device : local)._json();
    std::string const json = replayable_json(structure, settings);

    std::string stem;
    for (size_t i = 0; i < settings.name.size() && i < 40; ++i) {
        char const c = settings.name[i];
        stem += (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ? c : '_';
    }
    stem += stem.empty() ? "graph-" : "-";
    stem += to_hex(hash_bytes(json.data(), json.size()) ^ hash_bytes(device.data(), device.size()));

    std::string const report = concat({step, " failed with ", error.code, " (SM", settings.sm(), "; cuDNN ",
                                       versions().describe(), "):\n", error.err_msg, "\n"});
    if (char const* obstacle = write_dump(folder, stem, json, device, report)) {
        append(error.err_msg, {"\nThe graph could not be saved in CUDNN_FRONTEND_DUMP_DIR '", folder, "': ", obstacle});
    } else {
        append(error.err_msg, {"\nThe graph is saved as ", stem, ".graph.json"});
    }
}

#if CUDNN_FRONTEND_EXCEPTIONS

/// The same for a node that was refused as it was added. It is saved with the graph, and its results as outputs.
CUDNN_FRONTEND_COLD inline void dump_refusal(NodePtr const& node, Structure const& structure, Settings const& settings,
                                             Inference::Tracer tracer, error_t& error) {
    if (!dump_folder()) return;
    Structure extended = structure;
    extended.nodes.push_back(node);
    TrialInference trial(extended);  // It also takes back the names that `add` gives to the user's tensors.
    extended.nodes.pop_back();
    for (auto const& result : extended.add(node, settings)) {
        if (result) result->set_output(true);
    }
    try {
        if (extended.has_untraced_callback()) trial.run(settings, tracer);
    } catch (std::exception const& fault) {
        log_line({"WARNING: a callback failed while its graph was being saved: ", fault.what()});
    }
    dump_failure(node->operation, extended, settings, error);
}

#endif

}  // namespace cudnn_frontend::detail
