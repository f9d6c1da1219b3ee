// Writes the kernel of one group: a few lines over glue.inc, and its words. Sizes and strides are all in the words, so
// one kernel serves every size that allows the same vectors. Nothing of the user's enters the text.
#pragma once

#include "schedule.h"

namespace cudnn_frontend::detail {

class Glue {
public:
    using Id = Recipe::Id;

    /// One tensor that the kernel reads or writes.
    struct Access {
        Id id;
        bool is_stored;
        int64_t alignment;  ///< Of its root, in bytes.
        Dims strides = {};  ///< Along the kernel's axes.
    };

    std::vector<Access> accesses;  ///< In the order of the pointers.
    std::string text;
    Dims words;
    int64_t blocks = 0;

    /// Call it once `accesses` has the group's loads and stores.
    CUDNN_FRONTEND_COLD void write(Recipe const& recipe, Group const& group) {
        r_ = &recipe;
        group_ = &group;
        choose_axes();
        choose_tile();
        declare();
        write_stages();
    }

private:
    enum Form { ROWS, COLUMNS, TURNED };
    enum Mode { ONE, NEIGHBOURS, STRIDED, ACROSS, SCALAR, COUNTS };

    Term const& term(Id id) const { return (*r_)[id]; }
    bool reduces() const { return !group_->rows.empty(); }
    bool is_whole(Id id) const { return volume(term(id).dim) == volume(group_->space); }

    /// The bits that the access moves. The heaviest sets the order of the axes, and a store wins a tie.
    CUDNN_FRONTEND_COLD int64_t weight(Access const& access) const {
        Term const& t = term(access.id);
        if (t.kind == Term::INDEX) return 0;
        return std::min(volume(t.dim), span(t.dim, t.stride)) * t.bits() + access.is_stored;
    }

    static int64_t power_from(int64_t least) {
        int64_t power = 1;
        while (power < least) power *= 2;
        return power;
    }

    /// Sorts the axes from the fastest, puts X before Y, and merges the neighbours that every access steps through.
    CUDNN_FRONTEND_COLD void choose_axes() {
        Dims const& space = group_->space;
        Access const* lead = accesses.data();
        for (Access& access : accesses) {
            access.strides = strides_in(term(access.id), WIDEST_RANK);
            if (weight(access) > weight(*lead)) lead = &access;
        }
        // A sum over nothing but positions has no memory to follow, and runs along its rows.
        for (Access const& access : accesses) {
            if (reduces() && term(access.id).kind == Term::INDEX && weight(*lead) < volume(space) &&
                group_->rows.back() == 1 && !lead->strides.back() && access.strides.back())
                lead = &access;
        }
        Dims order;
        auto const pace = [&](int64_t axis) { return static_cast<uint64_t>(lead->strides[size_t(axis)] - 1); };
        for (auto axis = static_cast<int64_t>(WIDEST_RANK); axis-- > 0;) {
            auto at = order.begin();
            while (at != order.end() && pace(*at) <= pace(axis)) ++at;
            if (space[size_t(axis)] > 1 || (axis == 0 && order.empty())) order.insert(at, axis);
        }
        auto const first = static_cast<size_t>(order[0]);
        form_ = !reduces() || group_->rows[first] == 1 ? ROWS : COLUMNS;
        // A large tensor whose neighbours lie along another axis is read in squares.
        for (Access const& access : accesses) {
            if (reduces() || form_ == TURNED || access.strides[first] < 2 || 8 * weight(access) < weight(*lead))
                continue;
            for (size_t i = 1; i < order.size(); ++i) {
                if (access.strides[size_t(order[i])] != 1) continue;
                std::rotate(order.begin() + 1, order.begin() + int64_t(i), order.begin() + int64_t(i) + 1);
                form_ = TURNED;
            }
        }
        std::vector<Access> const full = accesses;
        for (Access& access : accesses) access.strides.clear();
        for (bool const is_y : {false, true}) {
            xs_ = dims_.size();
            for (int64_t number : order) {
                auto const axis = static_cast<size_t>(number);
                bool const differs = reduces() && (group_->rows[axis] == 1) != (group_->rows[first] == 1);
                bool merges = dims_.size() > (is_y ? xs_ : 0);
                for (size_t i = 0; merges && i < full.size(); ++i)
                    merges = full[i].strides[axis] == accesses[i].strides.back() * dims_.back();
                if (is_y != (form_ == TURNED ? axis != first : differs)) continue;
                if (merges) {
                    dims_.back() *= space[axis];
                    continue;
                }
                dims_.push_back(space[axis]);
                for (size_t i = 0; i < full.size(); ++i) accesses[i].strides.push_back(full[i].strides[axis]);
            }
        }
    }

    /// Whether `count` neighbours along the axis are always whole, aligned words.
    CUDNN_FRONTEND_COLD bool has_words(Access const& access, size_t axis, int64_t count) const {
        Term const& t = term(access.id);
        int64_t const bits = std::min<int64_t>(count * t.bits(), 128);
        int64_t common = std::gcd(t.offset, t.count > 1 && access.is_stored ? volume(t.dim) : 0);
        for (size_t i = 0; i < dims_.size(); ++i) common = i == axis ? common : std::gcd(common, access.strides[i]);
        return access.strides[axis] == 1 && bits >= 8 &&
               std::gcd(common % 128 * t.bits(), 8 * access.alignment) % bits == 0;
    }

    CUDNN_FRONTEND_COLD Mode mode_of(Access const& access) const {
        if (r_->is_scalar(access.id)) return SCALAR;
        if (term(access.id).kind == Term::INDEX) return COUNTS;
        if (has_words(access, 0, length_)) return NEIGHBOURS;
        if (form_ == TURNED && access.strides[0] && has_words(access, xs_, runs_)) return ACROSS;
        return access.strides[0] ? STRIDED : ONE;
    }

    /// Runs have 16 bytes of the narrowest tensor, and there are enough of them to keep the memory busy.
    CUDNN_FRONTEND_COLD void choose_tile() {
        int64_t bits = 64, loads = 0;
        for (Access const& access : accesses) {
            if (!is_whole(access.id) || term(access.id).kind == Term::INDEX) continue;
            bits = std::min(bits, term(access.id).bits());
            loads += !access.is_stored;
        }
        int64_t const widest = bits < 16 ? 8 : 128 / bits;
        length_ = std::gcd(dims_[0], widest);
        runs_ = form_ == TURNED ? std::gcd(dims_[xs_], widest) : 1;
        words = {0, 1, 1, 0, 0, reduces() ? volume(group_->rows) : 0};
        for (size_t i = 0; i < dims_.size(); ++i) {
            words.push_back(dims_[i] / (i == 0 ? length_ : i == xs_ ? runs_ : 1));
            words[i < xs_ ? 1 : 2] *= words.back();
        }
        int64_t const x = words[1], y = words[2];
        int64_t chunk = divide_up(form_ == ROWS ? x : y, group_->shares), lanes = 256;
        if (form_ == TURNED) {
            lanes = std::max(std::min<int64_t>(power_from(x), 32 / std::max<int64_t>(length_, 2)), 256 / power_from(y));
            chunk = 256 / lanes;
        } else if (!reduces()) {
            runs_ = std::min<int64_t>(8, (loads > 1 ? 1 : 2) * widest / length_);
            chunk = 256 * runs_;
        } else {
            runs_ = chunk < 16 ? 1 : chunk < 128 || loads > 2 ? 2 : 4;
            // A row that fits the registers is read once, however many passes go over it.
            if (form_ == ROWS && group_->shares == 1 && chunk > 256 * runs_ && chunk <= 512 * runs_ &&
                loads * runs_ <= 8)
                runs_ *= 2;
            int64_t const sharing = std::min<int64_t>(256, power_from(divide_up(chunk, runs_)));
            lanes = form_ == ROWS ? sharing : std::max(std::min<int64_t>(power_from(x), 32), 256 / sharing);
            // Few columns are spread over more blocks, whose threads then have fewer rows to wait for.
            while (form_ == COLUMNS && lanes > 2 && 256 / lanes < sharing && x * group_->shares < 64 * lanes)
                lanes /= 2;
            loops_ = chunk > runs_ * (form_ == ROWS ? lanes : 256 / lanes);
        }
        while (int64_t{1} << words[0] < lanes) ++words[0];
        words[3] = chunk;
        // Shares that are left without elements still write their partial results.
        int64_t const along = reduces() ? group_->shares : divide_up(form_ == ROWS ? x : y, chunk);
        words[4] = form_ == ROWS ? along : divide_up(x, lanes);
        blocks = words[4] * (form_ == ROWS ? divide_up(y, 256 / lanes) : along);
    }

    CUDNN_FRONTEND_COLD void declare() {
        int64_t reach = volume(group_->space);
        std::string lines;
        for (size_t i = 0; i < accesses.size(); ++i) {
            Access const& access = accesses[i];
            Term const& t = term(access.id);
            reach = std::max(reach, t.offset + span(t.dim, t.stride));
            int64_t axes = 0;
            for (size_t axis = 0; axis < dims_.size(); ++axis) axes |= int64_t{access.strides[axis] != 0} << axis;
            append(lines,
                   {"Access<T, ", t.type, ", ", int{mode_of(access)}, ", ", axes, "> ", access.is_stored ? "s" : "m",
                    local(access.id), "{t, p[", i, "], w + ", words.size(), "};\n"});
            words.push_back(t.offset);
            words.insert(words.end(), access.strides.begin(), access.strides.end());
        }
        text = concat({"{\ntypedef Tile<", reach <= INT32_MAX ? "u32, " : "u64, ", int{form_}, ", ", length_, ", ",
                       runs_, ", ", xs_, ", ", dims_.size() - xs_, "> T;\nT t(w);\n", lines});
    }

    size_t local(Id id) const { return position_in(group_->terms, id); }

    /// A reduction's result can be read from the next stage on. Elements are stored only once nothing reads memory any
    /// more, so that an output may be an input; what has one value for each row comes last.
    CUDNN_FRONTEND_COLD void write_stages() {
        Dims const& terms = group_->terms;
        Dims levels(terms.size(), 0), totals(terms.size(), -1), stores = totals;
        int64_t last = 0;
        for (size_t i = 0; i < terms.size(); ++i) {
            Term const& t = term(terms[i]);
            if (contains(group_->loads, terms[i])) continue;
            for (Id operand : t.operands) levels[i] = std::max(levels[i], levels[local(operand)]);
            if (t.kind != Term::REDUCE) continue;
            last = std::max(last, totals[i] = levels[i]++);
            std::string const work = concat({t.work, "::Value"});
            append(text,
                   {"Total<T, ", work, ", ", t.function, "> m", i, "(t, ", t.function, "_START<", work, ">());\n"});
        }
        for (Access const& access : accesses) {
            if (access.is_stored && is_whole(access.id)) last = std::max(last, levels[local(access.id)]);
        }
        for (Access const& access : accesses) {
            if (access.is_stored) stores[local(access.id)] = last + !is_whole(access.id);
        }
        Dims loaded;
        for (int64_t stage = 0; stage <= last + 1; ++stage) {
            if (stage > last && !contains(stores, stage)) break;
            if (stage > last) text += loops_ ? "__syncthreads();\nt.seek(t.begin);\n" : "__syncthreads();\n";
            if (loops_) loaded.clear();
            write_stage(stage, stage > last, totals, stores, loaded);
        }
        text += "}";
    }

    CUDNN_FRONTEND_COLD void write_stage(int64_t stage, bool is_once, Dims const& totals, Dims const& stores,
                                         Dims& loaded) {
        Dims const& terms = group_->terms;
        Dims needed(terms.size(), 0);
        std::string loads, body, after, finishes;
        for (size_t i = terms.size(); i-- > 0;) {
            Term const& t = term(terms[i]);
            std::string line;
            if (totals[i] == stage) {
                needed[local(t.operands[0])] = 1;
                append(line, {"m", i, ".add(u, v, x", local(t.operands[0]), ");\n"});
                append(finishes, {"m", i, ".finish();\n"});
            } else if (needed[i] || stores[i] == stage) {
                bool const is_load = contains(group_->loads, terms[i]);
                if (is_load && !contains(loaded, terms[i])) append(loads, {"m", i, ".load();\n"});
                if (is_load) loaded.push_back(terms[i]);
                std::string value = concat({"m", i, "(u, v)"});
                if (!is_load && t.kind == Term::MAP) {
                    value = r_->call(terms[i], terms);
                    for (Id operand : t.operands) needed[local(operand)] = 1;
                }
                if (needed[i])
                    append(line,
                           {"auto x", i, " = ", is_load ? "" : concat({"cast<", t.type, ">"}), "(", value, ");\n"});
                if (stores[i] == stage) {
                    append(line, {"s", i, ".set(u, v, ", value, ");\n"});
                    append(after, {"s", i, is_once ? ".store_once();\n" : ".store();\n"});
                }
            }
            body.insert(0, line);
        }
        append(text, {loops_ && !is_once ? "for (T::I at = t.begin; at < t.end; at += t.step * T::U) {\nt.seek(at);\n"
                                         : "{\n",
                      loads, "UNROLLED for (int u = 0; u < T::U; ++u) UNROLLED for (int v = 0; v < T::V; ++v) {\n",
                      body, "}\n", after, "}\n", finishes});
    }

    Recipe const* r_ = nullptr;
    Group const* group_ = nullptr;
    Dims dims_;      // The axes of X, and then those of Y.
    size_t xs_ = 0;  // How many are of X.
    Form form_ = ROWS;
    int64_t length_ = 1, runs_ = 1;
    bool loops_ = false;
};

}  // namespace cudnn_frontend::detail
