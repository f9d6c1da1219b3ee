// The fuzz targets: one for each reader of saved data. None of them gives its input to cuDNN.
//
// `read` says whether the input was accepted, and throws if a promise is broken. `edit` makes a well-formed variant.
#pragma once

#include "edits.h"

namespace fuzz {

inline void promise(bool holds, char const* what) {
    if (!holds) throw std::logic_error(std::string("broken: ") + what);
}

inline bool is_accepted(fe::error_t const& result) {
    promise(result.is_good() || result == fe::error_code_t::UNSUPPORTED_GRAPH_FORMAT,
            "a refusal has the format's code");
    return result.is_good();
}

/// Makes the header's checksum true.
inline void put_checksum(std::string& bytes) {
    std::string checksum;
    fe::detail::put_number(checksum, fe::detail::hash_bytes(&bytes[32], bytes.size() - 32));
    bytes.replace(24, 8, checksum);
}

struct JsonTarget {
    static bool read(std::string const& text) {
        fe::graph::Graph graph, copy;
        if (!is_accepted(graph.deserialize(json::parse(text, nullptr, false)))) return false;
        size_t const key = graph.key();
        fe::error_t const verdict = graph.validate();
        std::string const printed = graph.print();
        promise(copy.deserialize(json::parse(printed)).is_good(), "what was written can be read");
        if (verdict.is_bad()) return true;
        promise(graph.key() == key, "validation keeps the key");
        promise(copy.validate().is_good() && copy.print() == printed, "a valid graph survives a round trip");
        // The last step before cuDNN, where offsets and the sizes of temporaries are worked out.
        fe::detail::Structure const& structure = graph._state.structure;
        fe::detail::Uids uids;
        fe::detail::Nodes primitives;
        if (graph.is_zero_element_graph() || structure.assign_uids(uids).is_bad()) return true;
        for (auto form : {fe::detail::Treatment::BARS, fe::detail::Treatment::CUTS}) {
            fe::detail::Expansion expansion(graph.context._settings, structure.nodes);
            (void)fe::detail::Treatment(expansion, form).run(structure.nodes, primitives);
            primitives.clear();
        }
        return true;
    }

    static std::string edit(std::string const& text, Random& random) {
        json const parsed = json::parse(text, nullptr, false);
        fe::graph::Graph graph;
        if (graph.deserialize(parsed).is_bad()) return text;
        fe::detail::Structure const& structure = graph._state.structure;
        if (structure.nodes.empty() || structure.declared.empty() || random.one_in(2)) {
            Value tree = fe::detail::to_value(parsed);
            edit_tree(tree, random);
            return fe::detail::to_json_text(tree);
        }
        FieldEditor editor(random, structure.declared, random.pick({6, 16, 48}));
        if (random.one_in(8)) {
            graph.context._settings.describe(editor);
            graph.set_sm_version(random.pick({75, 80, 89, 90, 100, 120}));
        } else if (random.one_in(3)) {
            structure.declared[random.below(structure.declared.size())]->_data().describe(editor);
        } else {
            structure.nodes[random.below(structure.nodes.size())]->describe(editor);
        }
        return graph.print();
    }
};

struct BlobTarget {
    static bool read(std::string const& input) {
        fe::detail::SavedPlan saved, copy;
        fe::detail::Tensors tensors, copied;
        fe::detail::Bytes bytes(input.begin(), input.end());
        if (input.size() < 200) (void)is_accepted(fe::detail::SavedPlan().unpack(bytes, copied)), copied.clear();
        if (!is_accepted(saved.unpack(sealed(input), tensors))) return false;
        for (auto const& slot : saved.layout.slots) {
            promise(slot.source >= fe::detail::Slot::SCALAR ||
                        static_cast<size_t>(slot.argument) < saved.layout.arguments.size(),
                    "a slot reads one of the arguments");
        }
        fe::detail::TensorIndex index;
        index.add(tensors);
        promise(saved.pack(index, bytes).is_good() && copy.unpack(bytes, copied).is_good() &&
                    copy.candidate.name() == saved.candidate.name() && copy.slots == saved.slots,
                "a plan survives a round trip");
        return true;
    }

    static std::string edit(std::string const& input, Random& random) {
        fe::detail::Bytes bytes = sealed(input);
        Value tree;
        if (fe::detail::BlobParser(bytes).parse(tree).is_bad()) return input;
        // The kernel is never looked at, and would draw nearly all changes of single bytes.
        for (auto& item : tree.items) item.text = item.text.substr(0, 16);
        char const* const optional = random.pick({"batch_only_uids", "query_uids", "aligned_uids", "written_uids"});
        if (random.one_in(16) && tree.find("argument_uids") && !tree.find(optional)) {
            tree.put(optional, *tree.find("argument_uids"));
        } else {
            edit_tree(tree, random);
        }
        bytes = fe::detail::pack_blob(tree, bytes[8]);
        return {bytes.begin(), bytes.end()};
    }

    /// With the true length and checksum.
    static fe::detail::Bytes sealed(std::string bytes) {
        if (bytes.size() >= 32) {
            std::string length;
            fe::detail::put_number(length, bytes.size() - 32);
            put_checksum(bytes.replace(16, 8, length));
        }
        return {bytes.begin(), bytes.end()};
    }
};

/// The input is an entry's file, which is asked for by the key that it claims.
struct CacheTarget {
    static bool read(std::string const& input) {
        static Folder const folder;
        std::string bytes = input, key;
        if (bytes.size() >= 32) put_checksum(bytes), key = bytes.substr(32, fe::detail::number_at(bytes, 16));
        char name[40];
        std::snprintf(name, sizeof name, "/cudnn-v1-%016llx.entry",
                      static_cast<unsigned long long>(fe::detail::hash_bytes(key.data(), key.size())));
        std::string const path = folder.path + name;
        int const file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
        promise(::write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()), "the file is written");
        ::close(file);

        std::string contents, again;
        bool const accepted = is_accepted(folder.cache.read(key, INT64_MAX, contents));
        promise(accepted == (::unlink(path.c_str()) == 0), "a damaged entry is removed, and no other");
        if (!accepted) return false;
        promise(contents == bytes.substr(32 + key.size()), "the contents are whole");

        std::vector<fe::detail::Candidate> candidates;
        promise(fe::detail::CachedGraph::decode(contents, candidates) != candidates.empty(), "all or none are decoded");
        fe::detail::Filters filters;
        filters.max_workspace = 1 << 20;
        filters.numerical.barred = filters.behavior.required = {1};
        filters.barred_names = {"_k2="};
        for (auto const& candidate : candidates) {
            promise(!(candidate.name() + filters.objection(candidate)).empty(), "a candidate has a name");
            fe::detail::CachedGraph::encode(candidate, again);
        }
        promise(candidates.empty() || again == contents, "candidates survive a round trip");
        return true;
    }

    /// Drops the key, which is only compared, and changes one number.
    static std::string edit(std::string const& input, Random& random) {
        if (input.size() < 32 || fe::detail::number_at(input, 16) > input.size() - 32) return input;
        std::string bytes = input.substr(0, 16) + std::string(16, '\0'), number;
        bytes += input.substr(32 + fe::detail::number_at(input, 16), 4096);
        fe::detail::put_number(number, static_cast<uint64_t>(random.integer()));
        return bytes.replace(8 * random.below(bytes.size() / 8), 8, number);
    }

private:
    struct Folder {
        Folder() { promise(::mkdtemp(path.data()) && cache.open(path).is_good(), "the folder is made"); }
        ~Folder() { ::rmdir(path.c_str()); }

        std::string path = std::string(std::getenv("TMPDIR") ? std::getenv("TMPDIR") : "/tmp") + "/cudnn-fuzz-XXXXXX";
        fe::detail::CacheFolder cache;
    };
};

struct Target {
    char const* name;
    bool (*read)(std::string const&);
    std::string (*edit)(std::string const&, Random&);
};

inline constexpr Target TARGETS[] = {{"json", JsonTarget::read, JsonTarget::edit},
                                     {"blob", BlobTarget::read, BlobTarget::edit},
                                     {"cache", CacheTarget::read, CacheTarget::edit}};

}  // namespace fuzz
