// The graphs that differ from a given one by one change, gentlest first.
#pragma once

#include "draft.h"

namespace cudnn_frontend::detail {

/// Calls `visit(subject, change, draft)` for each, until that returns false. Changes with one subject are alternatives.
template <class Copy, class Visit>
class Nearby {
public:
    Nearby(Copy const& origin, Inference::Tracer tracer, Visit visit) : base_(origin.copy()), visit_(visit) {
        if (base_.make_nodes(nodes_).is_bad()) return;
        (void)Inference(base_.settings, tracer).run(nodes_);
        survey();
        settings();
        compute_types();
        types();
        layouts();
        sizes();
        options();
        structure();
    }

private:
    using Type = DataType_t;
    using Record = decltype(Copy::nodes);

    /// Notes which tensors are in use and free to change, and gives a type to those that inference did not reach.
    void survey() {
        IndexMap fixed;
        for (auto const& node : nodes_) {
            for (auto const& use : uses_of(*node)) {
                if (!*use.tensor) continue;
                TensorData& t = data(*use.tensor);
                if (use.port.type != Type::NOT_SET) fixed.set(*use.tensor, static_cast<size_t>(use.port.type));
                if (!use.port.is_input()) results_.set(*use.tensor, 0);
                if (t.type == Type::NOT_SET) t.type = use.port.type;
                if (t.type == Type::NOT_SET) t.type = t.is_virtual ? node->types.intermediate : node->types.io;
            }
        }
        TensorIndex const used(nodes_);
        IndexMap seen;
        for (size_t i = 0; i < base_.tensors.size(); ++i) {
            Tensor const& tensor = base_.tensors[i];
            if (used.position(tensor) == IndexMap::ABSENT || seen.has(tensor) || data(tensor).is_held()) continue;
            seen.set(tensor, 0);
            used_.push_back(static_cast<int64_t>(i));
            port_types_.push_back(fixed.has(tensor) ? static_cast<int64_t>(fixed.find(tensor)) : 0);
        }
    }

    static TensorData& at(Copy const& draft, int64_t i) { return data(draft.tensors[static_cast<size_t>(i)]); }
    Type port_type(size_t k) const { return static_cast<Type>(port_types_[k]); }
    std::string node_name(size_t i) const { return concat({nodes_[i]->operation, " '", nodes_[i]->name, "'"}); }

    std::string names(Dims const& group) const {
        std::string text;
        for (size_t k = 0; k < group.size(); ++k) {
            if (k == 6) return concat({text, " and ", group.size() - k, " more"});
            TensorData const& t = at(base_, group[k]);
            append(text, {k ? ", " : "", t.name.empty() ? t.label() : concat({"'", t.name, "'"})});
        }
        return text;
    }

    template <class Edit>
    void offer(Pieces subject, Pieces change, Edit edit) {
        if (!going_) return;
        Copy draft = base_.copy();
        edit(draft);
        going_ = visit_(concat(subject), concat(change), draft);
    }

    /// `edit` returns whether it changed the tensor, and only those are named.
    template <class Edit>
    void offer_for(Dims const& group, Pieces subject, Pieces before, Pieces after, Edit edit) {
        if (!going_) return;
        Dims changed;
        for (int64_t i : group) {
            TensorData t = at(base_, i);
            if (edit(t)) changed.push_back(i);
        }
        if (changed.empty()) return;
        offer(subject, {concat(before), names(changed), concat(after)}, [&](Copy& draft) {
            for (int64_t i : changed) edit(at(draft, i));
        });
    }

    template <class Test>
    Dims select(Test test) const {
        Dims group;
        for (size_t k = 0; k < used_.size() && going_; ++k) {
            if (test(at(base_, used_[k]), k)) group.push_back(used_[k]);
        }
        return group;
    }

    void settings() {
        Settings const& s = base_.settings;
        Filters const& f = base_.filters;
        auto const without = [&](bool is_set, char const* what, auto edit) {
            if (is_set) offer({what}, {"leave out ", what}, edit);
        };
        without(!f.numerical.required.empty() || !f.numerical.barred.empty(), "the filters on numerical notes",
                [](Copy& d) { d.filters.numerical = {}; });
        without(!f.behavior.required.empty() || !f.behavior.barred.empty(), "the filters on behavior notes",
                [](Copy& d) { d.filters.behavior = {}; });
        without(f.max_workspace < INT64_MAX, "the limit on the workspace",
                [](Copy& d) { d.filters.max_workspace = INT64_MAX; });
        without(f.max_shared_memory < INT64_MAX, "the limit on shared memory",
                [](Copy& d) { d.filters.max_shared_memory = INT64_MAX; });
        without(!f.barred_names.empty(), "deselect_engines", [](Copy& d) { d.filters.barred_names.clear(); });
        for (HeurMode_t mode : {HeurMode_t::A, HeurMode_t::FALLBACK}) {
            if (contains(base_.modes, static_cast<int64_t>(mode))) continue;
            offer({"mode"}, {"ask for heuristic mode ", mode, " too"},
                  [&](Copy& d) { d.modes.push_back(static_cast<int64_t>(mode)); });
        }
        without(s.kernel_cache || s.dynamic_shapes,
                s.kernel_cache ? "the kernel cache and dynamic shapes" : "dynamic shapes",
                [](Copy& d) { d.settings.kernel_cache = nullptr, d.settings.dynamic_shapes = false; });
        without(s.override_shapes, "shape overrides", [](Copy& d) { d.settings.override_shapes = false; });
        without(s.sm_count >= 0, "the SM count", [](Copy& d) { d.settings.sm_count = -1; });
    }

    static void set_compute_type(Record& node, Type type) {
        Copy::member(node, "compute_data_type")->text = concat({type});
    }

    void compute_types() {
        for (Type type : {Type::FLOAT, Type::INT32, Type::DOUBLE, Type::HALF}) {
            bool differs = false;
            for (auto const& node : nodes_) differs = differs || node->compute() != type;
            if (!differs) continue;
            offer({"compute"}, {"make the compute type ", type}, [&](Copy& d) {
                d.settings.types.compute = type;
                for (Record& node : d.nodes.items) set_compute_type(node, type);
            });
            for (size_t i = 0; i < nodes_.size() && nodes_.size() > 1; ++i) {
                if (nodes_[i]->compute() == type || (type != Type::FLOAT && type != Type::INT32)) continue;
                offer({"compute"}, {"make the compute type of ", node_name(i), " ", type},
                      [&](Copy& d) { set_compute_type(d.nodes.items[i], type); });
            }
        }
    }

    void retype(Dims const& group, Type to) {
        offer_for(group, {"type"}, {"make "}, {" ", to},
                  [&](TensorData& t) { return std::exchange(t.type, to) != to; });
    }

    /// Each tensor alone; then all of one type; then only the largest of those, which leaves scales and statistics.
    void types() {
        int64_t largest = 0;
        for (size_t k = 0; k < used_.size(); ++k) {
            largest = std::max(largest, volume(at(base_, used_[k]).dim));
            if (port_type(k) != Type::NOT_SET) retype({used_[k]}, port_type(k));
        }
        for (int64_t i : used_) {
            for (Type to : substitutes(at(base_, i).type)) retype({i}, to);
        }
        Dims done;
        for (int64_t i : used_) {
            Type const from = at(base_, i).type;
            bool const real = !at(base_, i).is_virtual;
            if (contains(done, 2 * static_cast<int64_t>(from) + real)) continue;
            done.push_back(2 * static_cast<int64_t>(from) + real);
            for (int64_t least : {int64_t{0}, largest}) {
                Dims const group = select([&](TensorData const& t, size_t k) {
                    return t.type == from && t.is_virtual != real && port_type(k) == Type::NOT_SET && !t.by_value &&
                           (t.dim.empty() || volume(t.dim) >= least);
                });
                for (Type to : substitutes(from)) retype(group, to);
            }
        }
    }

    static std::array<Type, 4> substitutes(Type from) {
        Type const own = from == Type::INT64 ? Type::INT32 : from == Type::FP8_E5M2 ? Type::FP8_E4M3 : Type::FLOAT;
        if (get_element_size_in_bits(from) <= 8)
            return {own == Type::FLOAT ? from : own, Type::BFLOAT16, Type::HALF, Type::FLOAT};
        return {own, Type::BFLOAT16, Type::HALF, from == Type::INT32 ? Type::INT64 : Type::FLOAT};
    }

    void lay_out(Dims const& group) {
        auto const with = [&](char const* layout, auto strides_of) {
            offer_for(group, {"layout"}, {"make "}, {layout}, [&](TensorData& t) {
                Dims const strides = strides_of(t);
                t.stride_inferred = false;
                return !same_layout(t.dim, strides, std::exchange(t.stride, strides));
            });
        };
        with(" packed, with no gaps",
             [](TensorData const& t) { return overlaps(t.dim, t.stride) ? t.stride : packed_like(t.dim, t.stride); });
        with(" row-major", [](TensorData const& t) { return row_major(t.dim); });
        with(" channels-last", [](TensorData const& t) { return channels_last(t.dim); });
        with(" column-major in the last two axes", [](TensorData const& t) { return column_major(t.dim); });
    }

    void layouts() {
        offer_for(used_, {"alignment"}, {"align "}, {" to 16 bytes"},
                  [](TensorData& t) { return t.alignment % 16 != 0 && (t.alignment = 16) != 0; });
        Dims const group = select([](TensorData const& t, size_t) {
            return !t.is_virtual && !t.by_value && !t.dim.empty() && t.stride.size() == t.rank() && !t.ragged_offset;
        });
        for (int64_t i : group) lay_out({i});
        lay_out(group);
        offer_for(used_, {"reordering"}, {"leave out the reordering of "}, {}, [](TensorData& t) {
            return std::exchange(t.reordering, TensorReordering_t::NONE) != TensorReordering_t::NONE;
        });
        offer_for(used_, {"vectors"}, {"leave out the vector count of "}, {},
                  [](TensorData& t) { return t.vector_dimension = -1, std::exchange(t.vector_count, 1) != 1; });
        offer_for(used_, {"ragged"}, {"pad "}, {" in place of ragged offsets"}, [](TensorData& t) {
            return t.ragged_multiplier = 1, std::exchange(t.ragged_offset, nullptr) != nullptr;
        });
    }

    /// One size, wherever it stands on one axis or, for `axis` -1, on any.
    void resize(int64_t axis, int64_t from, int64_t to) {
        static constexpr char const* AXES[] = {"the batch size", "the head count", "the length", "the head dim"};
        std::string what = axis < 0 ? "the size" : concat({"axis ", axis});
        // Q, K and V are the first tensors of attention.
        for (size_t k = 0; k < 3 && k < used_.size() && std::strncmp(nodes_[0]->operation, "sdpa", 4) == 0; ++k) {
            Dims const& dims = at(base_, used_[k]).dim;
            if (dims.size() == 4 && axis >= 0 && axis < 4 && dims[static_cast<size_t>(axis)] == from) what = AXES[axis];
        }
        auto const edit = [&](TensorData& t) {
            Dims const before = t.dim;
            if (t.dim_inferred || (from == 1 && (is_index_type(t.type) || volume(t.dim) == 1))) return false;
            for (size_t i = 0; i < t.rank(); ++i) {
                if (t.dim[i] == from && (axis < 0 || static_cast<size_t>(axis) == i)) t.dim[i] = to;
            }
            if (!t.stride.empty()) t.stride = packed_like(t.dim, t.stride);
            return t.dim != before;
        };
        bool gaps = false;
        for (size_t k = 0; k < used_.size() && going_; ++k) {
            TensorData t = at(base_, used_[k]);
            bool const packed = t.stride.size() != t.rank() || t.is_packed();
            gaps = gaps || (!packed && edit(t));
        }
        offer_for(used_, {gaps ? "layout" : "size"}, {"change ", what, " of "},
                  {" from ", from, " to ", to, gaps ? ", packed" : ""}, edit);
    }

    /// Sizes are rounded up, cut down, or made like another on their axis. The innermost axis comes first.
    void sizes() {
        bool has_images = false;
        for (auto const& node : nodes_)
            has_images = has_images || node->is("resample") || !std::strncmp(node->operation, "conv_", 5);
        // Channels can be padded, but an image of another size is another problem.
        for (int64_t axis = has_images ? 1 : MAX_RANK - 1; axis >= (has_images ? 0 : -1); --axis) {
            Dims present;
            for (int64_t i : used_) {
                Dims const& dims = at(base_, i).dim;
                for (size_t k = 0; k < dims.size(); ++k) {
                    bool const counts = axis < 0 ? dims[k] > 1 : k == static_cast<size_t>(axis) && dims[k] > 0;
                    if (counts && !contains(present, dims[k])) present.push_back(dims[k]);
                }
            }
            for (size_t k = present.size(); k-- > 0 && going_;) {
                int64_t const from = present[k];
                Dims targets = axis < 0 ? Dims() : present;
                for (int64_t multiple : {8, 16, 128}) targets.push_back(round_up(from, multiple));
                for (int64_t most : {256, 128}) targets.push_back(std::min(from, most));
                Dims tried{from, 1};
                for (int64_t to : targets) {
                    if (!contains(tried, to)) resize(axis, from, to);
                    tried.push_back(to);
                }
            }
        }
    }

    static bool erase(Record& node, std::string const& keys) {
        bool found = false;
        for (Record* group : {Copy::member(node, "inputs"), Copy::member(node, "outputs"), &node}) {
            for (size_t i = group->items.size(); i-- > 0;) {
                if (keys.find(concat({" ", group->items[i].key, " "})) == std::string::npos) continue;
                group->items.erase(group->items.begin() + static_cast<std::ptrdiff_t>(i));
                found = true;
            }
        }
        return found;
    }

    void options() {
        // What only goes together. Any other field or optional port goes alone.
        static constexpr char const* BUNDLES[][2] = {
            {"dropout", " dropout_probability Seed Offset RNG_DUMP Dropout_mask Dropout_scale Dropout_scale_inv "},
            {"the padding mask", " padding_mask SEQ_LEN_Q SEQ_LEN_KV CU_SEQ_LEN_Q CU_SEQ_LEN_KV "},
            {"the bias", " Bias dBias "},
            {"the sink", " SINK_TOKEN DSINK_TOKEN "},
            {"score_mod", " score_mod score_mod_bprop "},
            {"Stats", " generate_stats Stats "},
            {"the running statistics",
             " PREV_RUNNING_MEAN PREV_RUNNING_VAR MOMENTUM NEXT_RUNNING_MEAN NEXT_RUNNING_VAR "}};
        for (size_t i = 0; i < nodes_.size() && going_; ++i) {
            auto const leave_out = [&](std::string const& what, std::string const& keys) {
                Record trial = base_.nodes.items[i];
                if (!erase(trial, keys)) return;
                std::string subject = keys;
                for (auto const& bundle : BUNDLES) subject = std::strstr(bundle[1], keys.c_str()) ? bundle[1] : subject;
                offer({"option ", i, subject}, {"leave out ", what, " of ", node_name(i)},
                      [&](Copy& d) { d.nodes.items[i] = trial; });
            };
            for (auto const& bundle : BUNDLES) leave_out(bundle[0], bundle[1]);
            for (Record const& field : base_.nodes.items[i].items) {
                if (field.key != "tag" && field.key != "name" && field.kind != Record::RECORD)
                    leave_out(field.key, concat({" ", field.key, " "}));
            }
            for (auto const& use : uses_of(*nodes_[i])) {
                if (!use.port.is_required()) leave_out(use.port.name, concat({" ", use.port.name, " "}));
            }
        }
    }

    void structure() {
        for (size_t k = used_.size(); k-- > 0;) {
            int64_t const i = used_[k];
            if (!results_.has(base_.tensors[static_cast<size_t>(i)])) continue;
            bool const was_virtual = at(base_, i).is_virtual;
            offer_for({i}, {"output"}, {"make "}, {was_virtual ? " an output" : " virtual, and so no output"},
                      [&](TensorData& t) { return t.is_virtual = !was_virtual, true; });
        }
        for (size_t cut = 1; cut < nodes_.size() && base_.cut == 0; ++cut) {
            offer({"cut"}, {"make two graphs, of which the second begins with ", node_name(cut)},
                  [&](Copy& d) { split(d, cut); });
        }
    }

    /// What passes from the first part to the second is stored in the type of the graph's first tensor.
    void split(Copy& draft, size_t cut) const {
        auto const middle = nodes_.begin() + static_cast<std::ptrdiff_t>(cut);
        TensorIndex const first(Nodes(nodes_.begin(), middle)), second(Nodes(middle, nodes_.end()));
        for (int64_t i : used_) {
            Tensor const& tensor = base_.tensors[static_cast<size_t>(i)];
            if (is_real(tensor) || first.position(tensor) == IndexMap::ABSENT ||
                second.position(tensor) == IndexMap::ABSENT)
                continue;
            at(draft, i).is_virtual = false;
            at(draft, i).type = at(base_, used_[0]).type;
        }
        draft.cut = cut;
    }

    Copy base_;
    Visit visit_;
    bool going_ = true;
    Nodes nodes_;
    Dims used_;        // Positions in the draft's tensors.
    Dims port_types_;  // For each of those, the type that its port asks for.
    IndexMap results_;
};

}  // namespace cudnn_frontend::detail
