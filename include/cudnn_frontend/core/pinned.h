// The base of a class that owns something, or whose address others hold.
#pragma once

namespace cudnn_frontend::detail {

/// It can be neither copied nor moved.
struct Pinned {
    Pinned() = default;
    Pinned(Pinned const&) = delete;
    Pinned& operator=(Pinned const&) = delete;
};

}  // namespace cudnn_frontend::detail
