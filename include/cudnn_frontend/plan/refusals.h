// Why engines and plans refused, with each reason once.
#pragma once

#include "../core/log.h"

namespace cudnn_frontend::detail {

class Refusals {
public:
    /// The reasons that an error carries. `explain` gives all.
    static constexpr size_t SHORT = 4;

    CUDNN_FRONTEND_COLD Refusals() = default;
    CUDNN_FRONTEND_COLD ~Refusals() = default;

    CUDNN_FRONTEND_COLD void add(std::string const& who, std::string const& why) {
        size_t at = 0;
        while (at < whys_.size() && whys_[at] != why) ++at;
        if (at == whys_.size()) {
            whys_.push_back(why);
            whos_.push_back(who);
        } else if (concat({", ", whos_[at], ","}).find(concat({", ", who, ","})) == std::string::npos) {
            append(whos_[at], {", ", who});
        }
    }

    /// cuDNN's report has a paragraph for each configuration: its JSON, then a call stack with the cause on top.
    CUDNN_FRONTEND_COLD void add_report(std::string const& report) {
        log_line({"cuDNN reports: ", report});
        for (size_t at = 0, end = 0; at < report.size(); at = end + 2) {
            end = report.find("\n\n", at);
            if (end == std::string::npos) end = report.size();
            std::string const paragraph = report.substr(at, end - at);
            std::string const engine = between(paragraph, "\"engineId\":", ",");
            // -1 is how the heuristics say that they have no proposal.
            if (engine != "-1" && paragraph.find_first_not_of(" \n") != std::string::npos)
                add(engine.empty() ? "cuDNN" : "eng" + engine, cause_in(paragraph));
        }
    }

    bool empty() const { return whys_.empty(); }

    /// A line for each of the first `most` reasons, each after a line break. Those that say least come last.
    CUDNN_FRONTEND_COLD std::string text(size_t most = SHORT) const {
        std::string out;
        size_t shown = 0;
        for (int rank = 0; rank < 4; ++rank) {
            for (size_t i = 0; i < whys_.size(); ++i) {
                if (rank_of(whys_[i]) == rank && shown++ < most) append(out, {"\n", whos_[i], ": ", whys_[i]});
            }
        }
        if (shown > most) append(out, {"\nand ", shown - most, " more"});
        if (has(out, "no kernel image is available"))
            out +=
                "\ncuDNN loads each kernel into the GPU that it sees. To build for the profile of another, set "
                "CUDA_VISIBLE_DEVICES= to hide it";
        return out;
    }

    /// The top of a call stack of cuDNN's in its own words, and the function in which that happened.
    CUDNN_FRONTEND_COLD static std::string cause_in(std::string const& stack) {
        char const* const frame = "Warning: CUDNN_STATUS_";
        size_t const top = stack.find(frame);
        // A stack with an error in it tells of a failure, not of a refusal, and is kept whole.
        if (top == std::string::npos || stack.find("Error: ") != std::string::npos) return stack;
        size_t const second = stack.find(frame, top + 1);
        std::string cause = stack.substr(top + 9, second == std::string::npos ? second : second - top - 9);
        for (char& c : cause) c = c == '\n' ? ' ' : c;
        while (cause.back() == ' ') cause.pop_back();
        if (has(cause, "create_cublas_handle")) return cause + " (cuBLASLt's engines can be tried only on a GPU)";
        std::string const place = second == std::string::npos ? "" : between(stack.substr(second), "Reason: ", "(");
        return place.find('_') == std::string::npos || has(place, " ") ? cause : concat({cause, " (in ", place, ")"});
    }

private:
    static bool has(std::string const& text, char const* part) { return text.find(part) != std::string::npos; }

    CUDNN_FRONTEND_COLD static std::string between(std::string const& text, std::string const& open,
                                                   char const* close) {
        size_t const at = text.find(open);
        if (at == std::string::npos) return {};
        return text.substr(at + open.size(), text.find(close, at + open.size()) - at - open.size());
    }

    // First a broken installation; last the engines that are for other graphs or other GPUs anyway.
    CUDNN_FRONTEND_COLD static int rank_of(std::string const& why) {
        if (has(why, "PREREQUISITE_MISSING") || has(why, "SUBLIBRARY") || has(why, "Error: ")) return 0;
        if (has(why, "ARCH_MISMATCH")) return 3;
        return has(why, "GRAPH_PATTERN") || has(why, "NOT_SUPPORTED;") ? 2 : 1;
    }

    std::vector<std::string> whos_, whys_;
};

}  // namespace cudnn_frontend::detail
