// The form in which a graph is split: a list of terms, each a piece of memory, a view of one, arithmetic for our own
// kernels, or a part for cuDNN. A term that nothing uses costs nothing, so a failed attempt needs no undoing.
#pragma once

#include "term.h"

namespace cudnn_frontend::detail {

constexpr bool is_float(DataType_t type) {
    using T = DataType_t;
    return !is_index_type(type) && type != T::INT8 && type != T::UINT8 && type != T::UINT32 && type != T::INT4 &&
           type != T::BOOLEAN && type != T::BYTE_BOOLEAN;
}

/// Terms are named by their positions. The first fault sticks.
class Recipe {
public:
    using Id = int64_t;
    using Order = Dims (*)(Dims const&);

    Term const& operator[](Id id) const { return *terms_[static_cast<size_t>(id)]; }
    Id size() const { return static_cast<Id>(terms_.size()); }

    /// What an earlier `finish` gave the tensor, or else its memory.
    CUDNN_FRONTEND_COLD Id of(Tensor const& tensor) {
        if (ids_.has(tensor)) return static_cast<Id>(ids_.find(tensor));
        TensorData const& t = data(tensor);
        Id const id = room(t.dim, t.stride, t.type);
        last().tensor = tensor;
        return bind(tensor, id), id;
    }

    void bind(Tensor const& tensor, Id id) { ids_.set(tensor, static_cast<size_t>(id)); }

    /// The memory of a result that is written in pieces.
    CUDNN_FRONTEND_COLD Id home(Tensor const& tensor) {
        TensorData const& t = data(tensor);
        if (t.is_virtual) bind(tensor, room(t.dim, packed_like(t.dim, t.stride), t.type));
        return of(tensor);
    }

    /// Makes `x` the value of a node's result, in its type and dims.
    CUDNN_FRONTEND_COLD void finish(Tensor const& tensor, Id x) {
        if (!tensor) return;
        TensorData const& t = data(tensor);
        if (!t.is_virtual) return bind(tensor, assign(of(tensor), x));
        bind(tensor, (*this)[x].type == t.type && (*this)[x].dim == t.dim ? x : cast(x, t.dim, t.type));
    }

    CUDNN_FRONTEND_COLD Id room(Dims const& dims, Dims const& strides, DataType_t type) {
        return add(Term::MEMORY, dims, strides, type);
    }

    CUDNN_FRONTEND_COLD Id scalar(Scalar const& value) {
        Tensor const held = make_tensor();
        data(held).hold(value, graph::ScalarType::RUNTIME_PARAM);
        return of(held);
    }

    Id number(double value) {
        return scalar(work == DataType_t::DOUBLE ? Scalar(value) : Scalar(static_cast<float>(value)));
    }

    CUDNN_FRONTEND_COLD Id index(Dims const& dims, Dims const& strides) {
        return add(Term::INDEX, dims, strides, DataType_t::INT64);
    }

    /// Each element's position along one axis of `dims`.
    CUDNN_FRONTEND_COLD Id position(Dims const& dims, size_t axis) {
        Dims line(dims.size(), 1);
        line[axis] = dims[axis];
        return index(line, Dims(dims.size(), 1));
    }

    /// Computes in `work`, and gives that type.
    CUDNN_FRONTEND_COLD Id apply(std::string const& function, Dims const& operands) {
        Dims dims;
        for (Id id : operands) broadcast_into(dims, admit(id).dim);
        Dims strides = row_major(dims);
        for (Id id : operands) {
            Term const& x = (*this)[id];
            if (x.dim == dims && !overlaps(dims, x.stride)) strides = packed_like(dims, x.stride);
        }
        Dims read;
        for (Id id : operands) read.push_back(unstored(id));
        Id const id = add(Term::MAP, dims, strides, work);
        last().function = function;
        last().operands = read;
        return id;
    }

    /// Broadcasts and converts.
    CUDNN_FRONTEND_COLD Id cast(Id x, Dims const& dims, DataType_t type) {
        Id const id = apply("", {x});
        Term& term = last();
        term.stride = widened(term.stride, dims.size(), volume(dims));
        term.stride.erase(term.stride.begin(), term.stride.end() - static_cast<int64_t>(dims.size()));
        if (volume(term.dim) != volume(dims)) term.stride = row_major(dims);
        term.dim = dims;
        last().type = type;
        admit(id);
        return id;
    }

    /// Writes `x` into the memory of `to`.
    CUDNN_FRONTEND_COLD Id assign(Id to, Id x) {
        Term const& target = admit(to);
        Id const id = cast(x, target.dim, target.type);
        last().stride = target.stride;
        last().root = target.root;
        last().offset = target.offset;
        return id;
    }

    Id copy(Id x, Dims const& dims, Dims const& strides, DataType_t type) {
        return assign(room(dims, strides, type), x);
    }

    /// Computed by one kernel, and not again by each that reads it.
    Id once(Id x) { return copy(x, (*this)[x].dim, (*this)[x].stride, (*this)[x].type); }

    /// The memory of `x`, from `offset` elements on.
    CUDNN_FRONTEND_COLD Id view(Id x, Dims const& dims, Dims const& strides, int64_t offset = 0) {
        Term const& source = admit(x);
        if (is_scalar(x)) x = cast(x, source.dim, source.type);
        Id const id = room(dims, strides, source.type);
        last().root = (*this)[x].root;
        last().offset = (*this)[x].offset + offset;
        return id;
    }

    /// `x` repeated along the axes on which it has 1.
    CUDNN_FRONTEND_COLD Id expanded(Id x, Dims const& dims) {
        return view(x, dims, strides_in((*this)[x], dims.size()));
    }

    /// The same elements in row-major order: a view or, if there is none, a copy.
    CUDNN_FRONTEND_COLD Id reshaped(Id x, Dims const& dims) {
        Term const& source = (*this)[x];
        if (source.dim == dims) return x;
        // Leading ones come and go with no need for memory.
        size_t const rank = std::max(dims.size(), source.dim.size());
        if (source.kind != Term::MEMORY && widened(dims, rank) == widened(source.dim, rank))
            return cast(x, dims, source.type);
        Dims const strides = restride(source.dim, source.stride, dims);
        if (!strides.empty()) return view(x, dims, strides);
        return view(copy(x, source.dim, row_major(source.dim), source.type), dims, row_major(dims));
    }

    /// One element, at a rank that broadcasts to any.
    Id flat(Id x) { return cast(x, {1}, (*this)[x].type); }

    CUDNN_FRONTEND_COLD Id range(Id x, size_t axis, int64_t start, int64_t count) {
        Dims dims = (*this)[x].dim;
        dims[axis] = count;
        return view(x, dims, (*this)[x].stride, start * (*this)[x].stride[axis]);
    }

    /// Each entry of `x` along an axis serves a run of `runs[axis]`, and the result is cut down to `dims`.
    CUDNN_FRONTEND_COLD Id repeated(Id x, Dims const& runs, Dims const& dims) {
        Dims split, strides, whole;
        for (size_t i = 0; i < dims.size(); ++i) {
            whole.push_back(round_up(dims[i], runs[i]));
            split.insert(split.end(), {whole[i] / runs[i], runs[i]});
            strides.insert(strides.end(), {(*this)[x].stride[i], 0});
        }
        x = reshaped(view(x, split, strides), whole);
        return view(x, dims, (*this)[x].stride);
    }

    /// `x`, broadcast to `dims` and then seen as `folded`, packed in memory of the dims `padded` with zeros after it.
    CUDNN_FRONTEND_COLD Id padded(Id x, Dims const& dims, Dims const& folded, Dims const& padded, Order order,
                                  DataType_t type) {
        Term const& source = (*this)[x];
        Dims const strides = restride(dims, strides_in(source, dims.size()), folded);
        if (padded == folded && source.type == type && !strides.empty() && alignment(x) % 16 == 0 &&
            same_layout(folded, strides, order(folded)))
            return view(x, folded, order(folded));
        Id const whole = room(padded, order(padded), type);
        return assign(reshaped(clear_beyond(whole, folded), dims), x), whole;
    }

    /// Fills the memory with `value`, but for the box of `dims` that begins at `starts`. Returns that box.
    CUDNN_FRONTEND_COLD Id clear_beyond(Id rest, Dims const& dims, Dims const& starts = {}, double value = 0) {
        for (size_t i = 0; i < dims.size(); ++i) {
            int64_t const start = starts.empty() ? 0 : starts[i], end = start + dims[i], size = (*this)[rest].dim[i];
            if (start > 0) assign(range(rest, i, 0, start), number(value));
            if (end < size) assign(range(rest, i, end, size - end), number(value));
            rest = range(rest, i, start, dims[i]);
        }
        return rest;
    }

    /// Where an entry of `dims` is neither 1 nor that of `x`, a reduction folds runs. This gives those an axis of
    /// their own, and returns the dims that the result then has.
    CUDNN_FRONTEND_COLD Dims split_runs(Id& x, Dims const& dims) {
        Dims split, rows;
        for (size_t i = 0; i < dims.size(); ++i) {
            int64_t const size = (*this)[x].dim[i];
            if (dims[i] > 1 && dims[i] < size) split.push_back(dims[i]), rows.push_back(dims[i]);
            split.push_back(dims[i] < size ? size / dims[i] : size);
            rows.push_back(dims[i] < size ? 1 : size);
        }
        return x = reshaped(x, split), rows;
    }

    /// Where a reduction's results are too few to fill a GPU, blocks share each one, and a second kernel folds their
    /// parts. The shares follow from the sizes alone, so the order of a sum is the same on every GPU.
    CUDNN_FRONTEND_COLD int64_t shares(Id x, Dims const& dims) const {
        Term const& source = (*this)[x];
        Dims const kept = widened(dims, source.dim.size());
        bool along_rows = false;
        int64_t fastest = TOO_LARGE;
        for (size_t i = 0; i < kept.size(); ++i) {
            if (source.dim[i] > 1 && source.stride[i] > 0 && source.stride[i] < fastest)
                fastest = source.stride[i], along_rows = kept[i] == 1;
        }
        int64_t const blocks = divide_up(volume(kept), along_rows ? 1 : 256);
        int64_t const count = std::min((along_rows ? 1056 : 528) / blocks, volume(source.dim) / blocks / 16384);
        return count < 4 ? 1 : count;
    }

    /// `function` is ADD, MUL, MAX or MIN. `dims` broadcast to those of `x`.
    CUDNN_FRONTEND_COLD Id reduce(char const* function, Id x, Dims const& dims, bool may_share = true) {
        Term const& source = admit(x);
        Dims const kept = widened(dims, source.dim.size());
        if (kept == source.dim) return reshaped(cast(x, kept, work), dims);
        int64_t const count = may_share ? shares(x, dims) : 1;
        if (unstored(x) != x) x = cast(x, source.dim, source.type);
        Id const id = add(Term::REDUCE, kept, packed_like(kept, source.stride), work);
        last().function = function;
        last().operands = {x};
        if (count == 1) return reshaped(id, dims);
        last().count = count;
        Id const parts =
            view(id, widened(kept, kept.size() + 1, count), widened(last().stride, kept.size() + 1, volume(kept)));
        return reshaped(reduce(function, parts, kept, false), dims);
    }

    CUDNN_FRONTEND_COLD Id mean(Id x, Dims const& dims) {
        int64_t const count = volume((*this)[x].dim) / volume(dims);
        return apply("DIV", {reduce("ADD", x, dims), number(static_cast<double>(count))});
    }

    CUDNN_FRONTEND_COLD Id part(Dims const& operands, int64_t inputs) {
        Id const id = add(Term::PART, {}, {}, DataType_t::NOT_SET);
        last().operands = operands;
        last().count = inputs;
        return id;
    }

    /// The code of a MAP over glue.inc, before it is cast. An operand is called x and its position in `terms`.
    CUDNN_FRONTEND_COLD std::string call(Id id, Dims const& terms) const {
        Term const& t = (*this)[id];
        std::string value = t.function.empty() ? "(" : concat({t.function, "<", t.work, "::Value>("});
        for (Id operand : t.operands) append(value, {value.back() == '(' ? "x" : ", x", position_in(terms, operand)});
        value += ")";
        bool const is_double = (t.function.empty() ? (*this)[t.operands[0]].type : t.work) == DataType_t::DOUBLE;
        return is_double && is_float(t.type) && t.bits() < 32 ? concat({"odd_float(", value, ")"}) : value;
    }

    static int64_t bits_of(DataType_t type) { return static_cast<int64_t>(get_element_size_in_bits(type)); }
    bool is_scalar(Id x) const { return (*this)[x].tensor && data((*this)[x].tensor).by_value; }

    /// What is promised of the address of the term's first element.
    CUDNN_FRONTEND_COLD int64_t alignment(Id x) const {
        Term const& term = (*this)[x];
        Tensor const& tensor = (*this)[term.root].tensor;
        return std::gcd(tensor ? 8 * data(tensor).alignment : 128, term.offset % 1024 * term.bits()) / 8;
    }

    /// Sets `work` for arithmetic that was asked for in `type`.
    void work_in(DataType_t type) { work = type == DataType_t::DOUBLE ? type : DataType_t::FLOAT; }

    CUDNN_FRONTEND_COLD void refuse(Pieces why) {
        if (error.is_good()) error = fail(error_code_t::GRAPH_NOT_SUPPORTED, why);
    }

    DataType_t work = DataType_t::FLOAT;
    int64_t node = 0;
    error_t error;

private:
    Term& last() { return *terms_.back(); }

    CUDNN_FRONTEND_COLD Id add(Term::Kind kind, Dims const& dims, Dims const& strides, DataType_t type) {
        terms_.emplace_back(new Term{kind, dims, strides, type, size()});
        last().work = work;
        last().node = node;
        return size() - 1;
    }

    /// A view of arithmetic would have it stored. So arithmetic that reads one does that arithmetic again, on views of
    /// its operands, if that moves fewer bytes than a store and a load. The result broadcasts to the view's dims.
    CUDNN_FRONTEND_COLD Id unstored(Id x) {
        Term const& seen = (*this)[x];
        if (seen.kind != Term::MEMORY || (*this)[seen.root].kind != Term::MAP) return x;
        if (!unstored_.has(x)) {
            IndexMap done;
            int64_t const elements = volume(stepped_dims(seen.dim, seen.stride));
            int64_t left[2] = {saturating_product(2 * seen.bits(), elements), 32};
            Id const found = elements > volume((*this)[seen.root].dim) ? -1 : seen_through(seen.root, seen, done, left);
            unstored_.set(x, static_cast<size_t>(found < 0 || left[0] <= 0 ? x : found));
        }
        return static_cast<Id>(unstored_.find(x));
    }

    /// What a view of its root shows of `x`, which that root is computed from; or -1. `left` counts down bits and
    /// terms.
    CUDNN_FRONTEND_COLD Id seen_through(Id x, Term const& seen, IndexMap& done, int64_t (&left)[2]) {
        Term const& term = (*this)[x];
        if (volume(term.dim) == 1) return x;
        if (done.has(x)) return static_cast<Id>(done.find(x));
        if (--left[1] < 0) return -1;
        Id id = x;
        if (term.kind == Term::MAP && term.root == x) {
            Dims operands, dims = {1};
            for (Id operand : term.operands) {
                operands.push_back(seen_through(operand, seen, done, left));
                if (operands.back() < 0) return -1;
                broadcast_into(dims, (*this)[operands.back()].dim);
            }
            if (operands != term.operands || volume(dims) != volume(term.dim)) {
                id = add(Term::MAP, dims, row_major(dims), term.type);
                last().function = term.function, last().operands = operands;
                last().work = term.work, last().node = term.node;
            }
        } else {
            Dims strides;
            int64_t offset = 0;
            if (!follow_view(seen, (*this)[seen.root], term, strides, offset)) return -1;
            Dims const dims = stepped_dims(seen.dim, strides);
            if (offset || widened(dims, WIDEST_RANK) != widened(term.dim, WIDEST_RANK) ||
                widened(strides, WIDEST_RANK, 0) != strides_in(term, WIDEST_RANK)) {
                id = term.kind == Term::INDEX ? index(dims, strides) : view(x, dims, strides);
                last().offset = term.offset + offset;
            }
            if (term.kind != Term::INDEX) left[0] -= std::min(left[0], saturating_product(volume(dims), term.bits()));
        }
        return done.set(x, static_cast<size_t>(id)), id;
    }

    /// Refuses what our kernels cannot address.
    CUDNN_FRONTEND_COLD Term const& admit(Id id) {
        Term const& term = (*this)[id];
        if (listed(concat({term.type}).c_str(), "INT8x4 UINT8x4 INT8x32 COMPLEX_FP32 COMPLEX_FP64 FP8_E5M3"))
            refuse({"only cuDNN's own engines take the type ", term.type});
        if (!term.tensor) return term;
        TensorData const& t = data(term.tensor);
        if (t.ragged_offset) refuse({term.tensor, " is ragged, and only attention follows offsets; pad it"});
        if (t.reordering != TensorReordering_t::NONE || t.vector_count > 1)
            refuse({term.tensor, " is reordered or has vectors, which only cuDNN's own engines take"});
        return term;
    }

    std::vector<std::unique_ptr<Term>> terms_;  // References to them last.
    IndexMap ids_, unstored_;
};

}  // namespace cudnn_frontend::detail
