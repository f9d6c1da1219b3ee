// Applies the cures of attention's rules, in an order in which none undoes another. Those that keep the kernels away
// from padding and from empty sequences are here, and the others in reshaping.h and arithmetic.h.
#pragma once

#include "arithmetic.h"
#include "deep_rows.h"

namespace cudnn_frontend::detail {

class AttentionCures : AttentionArithmetic {
public:
    using AttentionArithmetic::AttentionArithmetic;

    CUDNN_FRONTEND_COLD void run() {
        if (due(Cure::OWN_DSINK)) own_sink_gradient(f_);
        bool const may_be_deep = f_.depth > 0;  // Widening may add a bias of zeros.
        if (due(Cure::WIDEN)) f_.backward ? wide_backward(f_) : plain_forward(f_, false);
        if (due(Cure::GATHER_PAGES)) gather_pages();
        if (due(Cure::OWN_SOFTMAX)) plain_forward(f_, true);
        if (due(Cure::OWN_SCALE)) own_scale();
        // The FP8 backward pass goes through every tile, whatever the lengths are.
        if (f_.backward && f_.fp8) staging.tile = INT32_MAX;
        if (due(Cure::PAD_HEAD_DIM)) pad_head_dim(padded(f_));
        if (due(Cure::UNPACK_ALL)) unpack_all();
        if (due(Cure::PAD_QUERIES)) pad_queries(f_, padded(f_));
        if (due(Cure::SEPARATE_SCALE)) separate_scale();
        if (due(Cure::SIGN_QUERIES)) move_scale({In::Q}, 0x80808080);
        if (due(Cure::ZERO_SCORES)) move_scale({In::Q, In::K}, 0);
        bool const has_detour = due(Cure::DETOUR);
        if (due(Cure::FLOAT_MASK)) float_masks();
        if (due(Cure::FULL_COLUMNS)) full_columns(f_);
        if (due(Cure::FULL_DBIAS)) full_dbias(f_);
        if (due(Cure::FULL_BIAS)) full_rows(f_);
        bool const reweighs = may_be_deep && due(Cure::REWEIGH_ROWS);
        if (reweighs) repack(in(In::Stats)), repack(in(In::dO));
        if (due(Cure::COPY_STATS)) repack(f_.backward ? in(In::Stats) : out(Out::Stats));
        if (due(Cure::COPY_DO)) repack(in(In::O)), repack(in(In::dO));
        if (due(Cure::SHORT_STRIDE)) shorten_strides();
        if (due(Cure::NATURAL_MAX)) convert_rows(out(Out::Max), errands::TIMES_LN_2);
        bool const mends = due(Cure::RAISE_LOWEST) && !raises_lowest();
        if (!has_own_lengths) {
            if (due(Cure::FILL_EMPTY)) fill_empty();
            if (due(Cure::CLEAR_PADDING)) clear_results();
            if (due(Cure::COPY_KEYS)) copy_keys(In::K, Out::dK), copy_keys(In::V, Out::dV);
            if (due(Cure::UNPACK_QUERIES)) unpack_queries();
            if (due(Cure::HIDE_PADDING)) hide_padding();
            if (due(Cure::COPY_LAST_PAGES)) copy_last_pages();
            if (due(Cure::ONE_KEY)) one_key();
        }
        if (Tensor& stats = out(Out::Stats); mends && !expansion.has_memory(stats)) {
            options.stats = true;
            expansion.note_written(stats = floats(problem().rows()));
        }
        if (Nodes parts; (reweighs || mends) && staging.error.is_good()) DeepRows(problem(), staging, parts).run();
        if (due(Cure::SPLIT_LAUNCH)) split();
        if (has_detour) mark_detour();
        // The expansion applies these.
        if (!f_.lengths) due(Cure::FULL_LENGTHS);
        if (options.total_q || options.total_kv) due(Cure::DENSE_WORKSPACE);
        for (Cure cure : {Cure::ZERO_ACCUMULATOR, Cure::MASK_TWICE, Cure::FIXED_ENGINE}) due(cure);
    }

private:
    /// Whether a row with this cure applies to the node as it is now. The caller then applies it.
    CUDNN_FRONTEND_COLD bool due(Cure cure) {
        if (changed_) f_ = problem().facts(expansion.settings);
        changed_ = false;
        for (Fault const& row : attention_rules()) {
            if (row.cure != cure || staging.error.is_bad() || !f_.shows(row)) continue;
            staging.begin(row);
            changed_ = true;
        }
        return changed_;
    }

    CUDNN_FRONTEND_COLD void repack(Tensor& port) {
        each_matrix([&](Matrix const& matrix) {
            if (matrix.tensor == &port) restage(matrix, data(port).dim, is_statistic(matrix));
        });
    }

    CUDNN_FRONTEND_COLD void shorten_strides() {
        each_matrix([&](Matrix const& matrix) {
            TensorData const& t = data(*matrix.tensor);
            Dims strides = t.stride;
            strides[0] = AttentionProblem::sequence_stride(t);
            if (t.ragged_offset && !matrix.of_keys && t.stride[0] > strides[0]) view(matrix, t.dim, strides);
        });
    }

    /// Copies of Q or K take what cuDNN cannot have in its scale: a 0 and, with `signs`, the sign. With a scale of 0
    /// the scores, dQ and dK are 0 either way.
    CUDNN_FRONTEND_COLD void move_scale(std::initializer_list<In> keys, int64_t signs) {
        Tensor const given = f_.device_scale ? in(In::Attn_scale) : nullptr;
        Tensor const rest = floats(Dims(4, 1));
        for (In key : keys) {
            Matrix const matrix{&in(key), false, key == In::K, false};
            Dims const dims = data(in(key)).dim;
            int64_t const rows = is_ragged(in(key)) ? tokens(matrix) : dims[0] * dims[2];
            restage(matrix, dims);
            int64_t const words = data(in(key)).bytes_of(rows * dims[1] * dims[3]) / 4;
            expansion.before.push_back(errands::sign({in(key), given, rest}, words, f_.scale, signs));
        }
        // With dBias, the scale must stay off the device.
        bool const is_one = !given && !signs;
        in(In::Attn_scale) = is_one ? nullptr : rest;
        options.scale = is_one ? std::optional<double>(1) : std::nullopt;
    }

    /// Gives cuDNN the memory under a pointer of its own, which a launch can then replace.
    CUDNN_FRONTEND_COLD void mark(Tensor& tensor, int64_t role) {
        tensor = expansion.alias(tensor, data(tensor).dim, data(tensor).stride);
        Placement place = expansion.placement_of(tensor);
        place.role = role;
        expansion.place(tensor, place);
    }

    /// Prepares what `move_scale` does for a launch whose scale needs it. Where that cannot be, such a launch is
    /// refused.
    CUDNN_FRONTEND_COLD void mark_detour() {
        Tensor &scale = in(In::Attn_scale), &q = in(In::Q), &k = in(In::K);
        (f_.backward ? expansion.nonzero : expansion.positive).push_back(expansion.origin(scale)->get_uid());
        // The plan may itself make Q or K. And older releases write dK at the offsets of K.
        for (Tensor const& x : {q, f_.backward ? k : q}) {
            if (!expansion.has_memory(x) || expansion.is_written(x)) return;
        }
        if (f_.backward && is_ragged(k) && f_.version < 91900) return;
        mark(scale, Role::SCALE);
        if (is_ragged(q) && !f_.backward) mark(in(in(In::SEQ_LEN_Q) ? In::SEQ_LEN_Q : In::CU_SEQ_LEN_Q), Role::LENGTHS);
        Errand& detour = expansion.detour;
        for (size_t i = 0; i < (f_.backward ? 2U : 1U); ++i) {
            Tensor& x = i ? k : q;
            mark(x, i ? Role::K : Role::Q);
            if (is_ragged(x)) mark(data(x).ragged_offset, (i ? Role::K : Role::Q) + 1);
            detour.operands.push_back(x);
            detour.words.insert(detour.words.end(),
                                {errands::size_of(x), errands::offsets_code(x), errands::code_of(lengths(false))});
            detour.words.resize((i + 1) * Role::WORDS);
            for (size_t axis = 0; axis < 4; ++axis) {
                detour.take_dim(i * Role::WORDS + 4 + axis, i, axis);
                detour.take_stride(i * Role::WORDS + 8 + axis, i, axis);
            }
        }
    }

    /// Has cuDNN raise each score, which often costs it 5 to 10%. False where a kernel of ours can follow it instead,
    /// and mend the rows that overflowed. That kernel needs the weights to follow from the bias and plain lengths
    /// alone, and hidden scores to be -inf. For a small graph with no Stats to lower again, its launch would cost more
    /// than it saves.
    CUDNN_FRONTEND_COLD bool raises_lowest() {
        options.raises_lowest = f_.score_mod || f_.dropout || f_.paged || f_.block_mask || f_.cumulative || f_.max ||
                                f_.sum_exp || f_.stats_log2 || f_.sq == 1 || !f_.is_tried() ||
                                expansion.settings.override_shapes || !expansion.has_memory(in(In::Bias)) ||
                                (!f_.stats && volume(problem().scores()) < 1 << 25);
        if (!options.raises_lowest) return false;
        double const knee = -errands::LOWEST_KEPT;
        convert_rows(out(Out::Stats), errands::LOWER_AGAIN, options.stats_log2 ? knee / std::log(2.0) : knee);
        convert_rows(out(Out::Max), errands::LOWER_AGAIN, knee);
        return true;
    }

    /// Applies a function to a statistic. It goes through a copy, unless it is dense and its padding would stay as it
    /// is.
    CUDNN_FRONTEND_COLD void convert_rows(Tensor& rows, errands::Function function, double knee = 0) {
        if (!rows || !expansion.has_memory(rows)) return;
        Matrix const matrix{&rows, true, false, false};
        if (is_ragged(rows) || function != errands::LOWER_AGAIN) restage(matrix, data(rows).dim);
        Tensor all = rows;
        if (is_ragged(rows)) (all = expansion.alias(rows, {tokens(matrix) * f_.hq}, {1}))->set_ragged_offset(nullptr);
        expansion.after.push_back(errands::convert(all, all, function));
        expansion.after.back().words[3] = Scalar(static_cast<float>(knee)).bytes();
    }

    /// With no keys, the only logit is the sink, if there is one.
    CUDNN_FRONTEND_COLD void fill_empty() {
        each_matrix([&](Matrix const& matrix) {
            Tensor const &to = *matrix.tensor, &sink = in(In::SINK_TOKEN);
            if (!matrix.written || matrix.of_keys != f_.backward || !expansion.has_memory(to)) return;
            bool const is_logit = &to == &out(Out::Stats) || &to == &out(Out::Max);
            Tensor const from =
                is_logit && sink ? expansion.alias(sink, data(to).dim, {0, data(sink).stride[1], 0, 1}) : nullptr;
            uint32_t const bits = is_logit                            ? errands::MINUS_INFINITY
                                  : sink && &to == &out(Out::Sum_exp) ? errands::FLOAT_ONE
                                                                      : 0;
            expansion.after.push_back(errands::rows(to, from, lengths(matrix.of_keys), errands::with_padding(to),
                                                    lengths(!matrix.of_keys), bits));
        });
    }

    /// Zeros in the padding of a dense result, by the errand that fills its empty sequences if there is one.
    CUDNN_FRONTEND_COLD void clear_padding(Tensor const& tensor, bool of_keys) {
        for (Errand& fill : expansion.after) {
            if (fill.operands[0] == tensor && fill.kernel == "rows" && fill.operands[5])
                return void(fill = errands::clear_padding(tensor, lengths(of_keys), lengths(!of_keys)));
        }
        expansion.after.push_back(errands::clear_padding(tensor, lengths(of_keys)));
    }

    /// What other kernels write there. The copy from a stand-in writes all the padding anyway.
    CUDNN_FRONTEND_COLD void clear_results() {
        if (is_real(expansion.placement_of(out(Out::O)).source)) clear_padding(out(Out::O), false);
        clear_stats();
    }

    CUDNN_FRONTEND_COLD void clear_stats() {
        Tensor const& stats = out(Out::Stats);
        if (!f_.fp8 && is_real(stats) && !is_ragged(stats) && expansion.placement_of(stats).source)
            expansion.after.push_back(errands::clear_padding(stats, lengths(false), {}, errands::MINUS_INFINITY));
    }

    /// An input and its gradient get stand-ins with one set of offsets.
    CUDNN_FRONTEND_COLD void copy_keys(In input, Out gradient) {
        Tensor &x = in(input), &dx = out(gradient);
        if (!is_ragged(x) || !is_ragged(dx) || data(x).dim[1] != f_.hq ||
            data(x).ragged_offset == data(dx).ragged_offset)
            return;
        Matrix const matrix{&x, false, true, false};
        restage(matrix, data(x).dim);
        dx = staging.rows(dx, true, data(dx).dim, lengths(true), tokens(matrix), data(x).ragged_offset);
    }

    CUDNN_FRONTEND_COLD void unpack_all() {
        each_matrix([&](Matrix const& matrix) {
            if (is_ragged(*matrix.tensor)) restage(matrix, data(*matrix.tensor).dim, true);
        });
        options.total_q = options.total_kv = std::nullopt;
    }

    /// cuDNN takes INT64 offsets only if Q has them too, so K and V get INT32 ones or none.
    CUDNN_FRONTEND_COLD void unpack_queries() {
        each_matrix([&](Matrix const& matrix) {
            Tensor& tensor = *matrix.tensor;
            if (!is_ragged(tensor)) return;
            TensorData const &t = data(tensor), &offsets = data(t.ragged_offset);
            if (!matrix.of_keys || (offsets.type == DataType_t::INT64 &&
                                    t.dim[0] * AttentionProblem::sequence_stride(t) > INT32_MAX / 2)) {
                restage(matrix, t.dim, true);
            } else if (offsets.type == DataType_t::INT64) {
                Tensor const narrow =
                    staging.dense(t.ragged_offset, false, offsets.dim, offsets.stride, DataType_t::INT32);
                view(matrix, t.dim, t.stride);
                tensor->set_ragged_offset(narrow);
            }
        });
    }

    /// cuDNN reads nothing beyond the length of a ragged tensor, so a dense one is described as ragged, with offsets
    /// that are multiples of its batch stride. Where cuDNN takes no ragged one, a copy has zeros after each length.
    CUDNN_FRONTEND_COLD void hide_padding() {
        bool is_long = f_.offsets_64;
        each_matrix([&](Matrix const& matrix) {
            TensorData const& t = data(*matrix.tensor);
            is_long = is_long ||
                      (!t.ragged_offset && !matrix.is_paged && saturating_product(t.dim[0], t.stride[0]) > INT32_MAX);
        });
        is_long = is_long || expansion.settings.override_shapes;  // The batch may grow.
        AttentionFacts ragged = f_;
        ragged.ragged = true;
        ragged.offsets_64 = is_long;
        bool copies = f_.paged || (f_.fp8 && is_long) || (f_.gradient_unlike_input && f_.version < 91900);
        for (Cure cure : {Cure::REFUSE, Cure::WIDEN, Cure::OWN_DSINK, Cure::UNPACK_ALL})
            copies = copies || applies(cure, ragged);
        if (!copies && !is_ragged(in(In::Q))) options.total_q.reset();
        if (!copies && !is_ragged(in(In::K))) options.total_kv.reset();
        if (!copies && (is_long || f_.version < 91900)) clear_stats();
        Tensors shown;
        each_matrix([&](Matrix const& matrix) {
            Tensor& tensor = *matrix.tensor;
            bool const is_read = !matrix.written && (f_.backward || &tensor == &in(In::V));
            if (is_ragged(tensor) || matrix.is_paged || is_statistic(matrix)) return;
            if (copies) return is_read && &tensor != &in(In::O) ? restage(matrix, data(tensor).dim) : void();
            // With dense tensors cuDNN leaves zeros in the padding of its results, and programs count on them.
            // Beside ragged ones, only later releases still do, and only for the queries.
            if (matrix.written && (is_long || matrix.of_keys || f_.version < 91900))
                clear_padding(tensor, matrix.of_keys);
            // INT64 offsets are for all or for none.
            if (is_read || is_long) show_ragged(matrix, is_long ? DataType_t::INT64 : DataType_t::INT32, shown);
        });
    }

    /// Tensors with one batch stride share their offsets.
    CUDNN_FRONTEND_COLD void show_ragged(Matrix const& matrix, DataType_t type, Tensors& shown) {
        Tensor& tensor = *matrix.tensor;
        Tensor offsets;
        for (auto const& other : shown) {
            if (data(other).stride[0] == data(tensor).stride[0]) offsets = data(other).ragged_offset;
        }
        if (!offsets) {
            offsets = staging.column(tensor, 1, type);
            expansion.before.push_back(errands::offsets(offsets, tensor));
        }
        view(matrix, data(tensor).dim, data(tensor).stride);
        if (staging.error.is_good()) shown.push_back(tensor), tensor->set_ragged_offset(offsets);
    }

    /// A new table leads to a copy of each sequence's last page, with zeros after the length. cuDNN takes that pool for
    /// far-off pages of the container, which needs pages that are whole blocks of memory. Otherwise all are copied.
    CUDNN_FRONTEND_COLD void copy_last_pages() {
        constexpr int64_t ROOMY_BYTES = int64_t{64} << 20;
        Tensor const container = in(In::V), table = in(In::Page_table_V);
        if (!staging.admit(container, false, true) || !staging.admit(table, false, true)) return;
        TensorData const& v = data(container);
        // Where a tile reaches past the table, kernels read page 0. So the tables are widened to whole tiles or, where
        // other tensors fix the length, page 0 becomes one of the copies.
        int64_t keys = round_up(f_.skv, Staging::LARGEST_TILE);
        bool const is_fixed = f_.bias || f_.dropout || f_.score_mod || f_.packed_table || !in(In::Page_table_K);
        bool const copies_all = expansion.settings.override_shapes || (keys > f_.skv && is_fixed);
        keys = copies_all ? f_.skv : keys;
        Dims entries = is_ragged(table) ? Dims{f_.b, 1, 0, 1} : data(table).dim;
        entries[2] = std::max(entries[2], divide_up(keys, v.dim[2]));
        if (Tensor& other = in(In::Page_table_K); keys > f_.skv) {
            Dims wide = data(other).dim;
            wide[2] = divide_up(keys, data(in(In::K)).dim[2]);
            // TransformerEngine's table ends before its empty sequences, so theirs are not read.
            if (wide[2] > data(other).dim[2]) other = staging.rows(other, false, wide, lengths(true));
        }
        int64_t const all = entries[0] * entries[2], page_bytes = v.bytes_of(v.stride[0]);
        Placement const home = expansion.placement_of(container);
        Tensor pool = make_tensor(), origin;
        pool->set_name(v.name).set_data_type(v.type).set_dim({all, v.dim[1], v.dim[2], v.dim[3]});
        if (!copies_all && home.source && home.offset == 0 && v.dim[0] > 1 && !expansion.paging.page_bytes &&
            span({1, v.dim[1], v.dim[2], v.dim[3]}, v.stride) <= v.stride[0]) {
            int64_t const far_bytes = saturating_product(all, page_bytes);
            bool const is_roomy = far_bytes <= ROOMY_BYTES;
            expansion.paging = {home.source->get_uid(), page_bytes, expansion.scratch_bytes, is_roomy ? 0 : far_bytes};
            expansion.in_workspace(pool, (is_roomy ? far_bytes : f_.b * page_bytes) + page_bytes);
            pool->set_stride(v.stride).set_dim({INT32_MAX, v.dim[1], v.dim[2], v.dim[3]});
            in(In::V) = paging_address(*pool, Paging::ORIGIN);
            origin = paging_address(*pool, Paging::ORIGIN_IF_NEAR);
            pool = paging_address(*pool, Paging::POOL);
        } else {
            pool->set_stride(row_major(data(pool).dim));
            in(In::V) = expansion.in_workspace(pool, v.bytes_of(pool->get_volume()));
        }
        if (Tensor const user = expansion.origin(container)) expansion.limits.batch_only.push_back(user->get_uid());
        in(In::Page_table_V) = staging.scratch(table, entries, row_major(entries), DataType_t::INT32);
        options.max_seq_len_kv = keys;
        expansion.before.push_back(errands::pages(in(In::Page_table_V), table, lengths(true), container, pool, origin));
    }

    CUDNN_FRONTEND_COLD Tensor paging_address(graph::Tensor_attributes const& like, Paging::Address address) {
        Tensor made = make_tensor(like);
        expansion.place(made, {nullptr, 0, nullptr, nullptr, 0, 0, address});
        return made;
    }

    CUDNN_FRONTEND_COLD void one_key() {
        Tensor const queries = staging.column(in(In::Q), 0, DataType_t::INT32);
        Tensor const keys = staging.column(in(In::Q), 0, DataType_t::INT32);
        expansion.before.push_back(errands::one_key(queries, keys, lengths(false), lengths(true), in(In::Q)));
        in(In::SEQ_LEN_Q) = queries;
        in(In::SEQ_LEN_KV) = keys;
    }

    /// One plan for equal parts of the batch and of the groups of heads. The last part overlaps the one before it, and
    /// computes the same values again.
    CUDNN_FRONTEND_COLD void split() {
        constexpr int64_t MOST = 65535;
        int64_t const groups = f_.hq > MOST ? f_.hk : 1, group = f_.hq / groups;
        int64_t const some_groups = divide_up(groups, divide_up(groups, MOST / group));
        int64_t const room = f_.sq == 1 && !f_.backward ? MOST / (some_groups * group) : MOST;
        int64_t const some = divide_up(f_.b, divide_up(f_.b, room));
        for (int64_t b = 0; b < f_.b; b += some) {
            for (int64_t g = 0; g < groups; g += some_groups) {
                expansion.starts.push_back(std::min(b, f_.b - some));
                expansion.starts.push_back(std::min(g, groups - some_groups));
            }
        }
        auto const part_of = [&](Tensor const& whole, bool by_batch, bool by_heads) {
            TensorData const& t = data(whole);
            Tensor part = expansion.alias(whole, t.dim, t.stride);
            Placement place = expansion.placement_of(part);
            staging.fix(expansion.origin(whole));
            if (expansion.is_written(whole)) expansion.note_written(part);
            if (by_batch && t.dim[0] >= f_.b) {
                data(part).dim[0] -= f_.b - some;
                place.batch_bytes = t.ragged_offset ? 0 : t.bytes_of(t.stride[0]);
            }
            if (by_heads && t.rank() == 4 && t.dim[1] >= groups && groups > 1) {
                data(part).dim[1] = t.dim[1] / groups * some_groups;
                place.group_bytes = t.bytes_of(t.dim[1] / groups * t.stride[1]);
            }
            expansion.place(part, place);
            return part;
        };
        auto const cut = [&](Tensor& port, bool by_batch) {
            if (!port || data(port).by_value) return;
            port = part_of(port, by_batch, true);
            if (is_ragged(port)) port->set_ragged_offset(part_of(data(port).ragged_offset, true, false));
        };
        for (auto& port : a.inputs)
            cut(port.second,
                !(port.first == In::K && in(In::Page_table_K)) && !(port.first == In::V && in(In::Page_table_V)));
        for (auto& port : a.outputs) cut(port.second, true);
    }

    AttentionFacts f_;
    bool changed_ = true;
};

}  // namespace cudnn_frontend::detail
