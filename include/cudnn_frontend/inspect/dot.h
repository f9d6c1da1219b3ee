// A picture in Graphviz's DOT language. The user's text appears only inside quoted labels.
#pragma once

#include "picture.h"

namespace cudnn_frontend::detail {

/// Graphviz reads backslash escapes and entities in a label.
template <class Text>
Text dot_label(Text const& text) {
    Text out = "label=\"";
    for (char c : text) {
        if (c == '"' || c == '\\') out += '\\';
        out += c == '\n' ? Text("\\n") : c == '&' ? Text("&amp;") : Text(1, c);
    }
    return out + '"';
}

template <class Text>
Text write_dot(Picture<Text> const& picture) {
    Text out = concat({"digraph cudnn {\n  graph [fontname=\"Helvetica\", fontsize=12, labelloc=t, ranksep=0.3, ",
                       dot_label(picture.caption),
                       "];\n  node [fontname=\"Helvetica\", fontsize=12, shape=box, style=filled, color=\"#57606a\"];\n"
                       "  edge [fontname=\"Helvetica\", fontsize=10, color=\"#57606a\"];\n"});
    std::vector<Text> members(picture.clusters.size());
    for (size_t i = 0; i < picture.boxes.size(); ++i) {
        auto const& box = picture.boxes[i];
        append(out, {"  n", i, " [", dot_label(box.text), ", fillcolor=\"", box.kind.color, "\"",
                     box.kind.is_tensor ? ", style=\"filled,rounded\"" : "", "];\n"});
        if (box.cluster >= 0) append(members[static_cast<size_t>(box.cluster)], {" n", i, ";"});
    }
    for (size_t i = 0; i < members.size(); ++i) {
        append(out, {"  subgraph cluster_", i, " { graph [", dot_label(picture.clusters[i]),
                     ", style=dashed, color=\"#57606a\"];", members[i], " }\n"});
    }
    for (auto const& arrow : picture.arrows)
        append(out, {"  n", arrow.from, " -> n", arrow.to, " [", dot_label(arrow.text), "];\n"});
    return out + "}\n";
}

}  // namespace cudnn_frontend::detail
