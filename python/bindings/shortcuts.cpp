// From the arguments of a call of cudnn.torch to what ran the last call like it, with no Python in between.
#include "torch_reader.h"

namespace bindings {
namespace {

/// Whether a cache [B,H,S,D] can be read as pages of one row: every sequence starts at a whole number of rows, and the
/// kernel's 32 bits reach all of them. If it is `folded`, each head is a sequence.
bool is_paged(int64_t const* dim, int64_t const* stride, bool folded) {
    auto const [b, h, s] = std::array{dim[0], dim[1], dim[2]};
    auto const [sb, sh, ss] = std::array{stride[0], stride[1], stride[2]};
    if (s <= 1 || stride[3] != 1 || ss <= 0 || ss % 8 != 0 || (b > 1 && sb % ss != 0)) return false;
    if ((b - 1) * sb + (h - 1) * sh + s * ss >= int64_t{1} << 31) return false;
    return h == 1 || (folded ? sh % ss == 0 && (b == 1 || sb == h * sh) : sh > 0 && sh < ss && sh % 8 == 0);
}

/// The exponent of the least power of two that is at least `count`.
int64_t octave(int64_t count) {
    int64_t exponent = 0;
    for (int64_t rest = count - 1; rest > 0; rest /= 2) ++exponent;
    return exponent;
}

/// All that decides how a call runs. The first three arguments are the query, the key and the value.
class CallKey {
public:
    /// A mode is a function, or a pair of which the second is asked only if the first gives True.
    CallKey(py::tuple const& modes, py::tuple const& arguments) {
        for (py::handle mode : modes) {
            bool const is_pair = PyTuple_Check(mode.ptr());
            if (add_answer(is_pair ? PyTuple_GET_ITEM(mode.ptr(), 0) : mode) && is_pair)
                add_answer(PyTuple_GET_ITEM(mode.ptr(), 1));
        }
        for (py::handle argument : arguments) is_known_ = is_known_ && add_argument(argument);
        fixed_ = size_;
    }

    /// Whether every argument is a number, None, or a plain tensor with its values in memory, and the query's GPU is
    /// the current one.
    bool is_known() const { return is_known_; }

    size_t tensors() const { return tensors_; }
    PyObject* const* objects() const { return objects_.data(); }

    py::bytes exact() {
        size_ = fixed_;
        add({0});
        for (size_t i = 0; i < tensors_; ++i) add_layout(views_[i]);
        return bytes();
    }

    /// Whether it has one query, and a key and a value of one length.
    bool decodes() const {
        return tensors_ >= 3 && views_[0].rank == 4 && views_[1].rank == 4 && views_[2].rank == 4 &&
               views_[0].shape[2] == 1 && views_[1].shape[2] == views_[2].shape[2];
    }

    /// For such a call. Of the caches and the mask, it has only what stays the same while they grow.
    py::bytes growing() {
        size_ = fixed_;
        DLTensor const &k = views_[1], &v = views_[2];
        add({1, octave(k.shape[2]), std::equal(k.strides, k.strides + 4, v.strides)});
        for (size_t i = 0; i < tensors_; ++i) {
            DLTensor const& x = views_[i];
            if (i == 1 || i == 2) {
                add_cache(x.shape, x.strides);
            } else if (i > 2 && x.rank == 4 && x.shape[3] == k.shape[2]) {
                add({-1, x.shape[0], x.shape[1], x.shape[2], !x.strides[0], !x.strides[1], !x.strides[3]});
            } else {
                add_layout(x);
            }
        }
        return bytes();
    }

private:
    static constexpr size_t MOST_TENSORS = 16, MOST_FIXED = 160;

    void add(std::initializer_list<int64_t> words) {
        for (int64_t word : words) words_.at(size_++) = word;
    }

    py::bytes bytes() const { return {reinterpret_cast<char const*>(words_.data()), size_ * sizeof(int64_t)}; }

    /// An answer is an int, or an object that lasts.
    bool add_answer(py::handle mode) {
        py::object const answer = mode();
        add({PyLong_Check(answer.ptr()) ? answer.cast<int64_t>() : reinterpret_cast<intptr_t>(answer.ptr())});
        return answer.ptr() == Py_True;
    }

    bool add_argument(py::handle argument) {
        PyObject* const object = argument.ptr();
        int64_t bits = 0;
        int overflows = 0;
        if (size_ > MOST_FIXED) return false;
        if (object == Py_None || PyBool_Check(object)) {
            add({object == Py_None ? 0 : object == Py_True ? 1 : 2});
        } else if (PyLong_CheckExact(object)) {
            add({3, PyLong_AsLongLongAndOverflow(object, &overflows)});
        } else if (PyFloat_CheckExact(object)) {
            double const number = PyFloat_AS_DOUBLE(object);
            std::memcpy(&bits, &number, sizeof(bits));
            add({4, bits});
        } else {
            return add_tensor(argument);
        }
        return overflows == 0;
    }

    bool add_tensor(py::handle tensor) {
        static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
        if (tensors_ == MOST_TENSORS) return false;
        DLTensor& x = views_[tensors_];
        torch_reader.learn_from(tensor);
        if (!torch_reader.read(tensor, x) || !x.data || !x.strides || x.rank > 4) return false;
        if (tensors_ == 0 && x.device_type == CUDA && x.device_id != fe::detail::current_device()) return false;
        if (std::count(x.shape, x.shape + x.rank, 0) > 0) return false;
        objects_[tensors_++] = tensor.ptr();
        auto const first_use = std::find(objects_.begin(), objects_.end(), tensor.ptr()) - objects_.begin();
        int64_t const misalignment = reinterpret_cast<intptr_t>(x.data + x.byte_offset) % 16;
        bool const has_gradient = tensor.attr(requires_grad).ptr() == Py_True;
        add({5 | x.code << 8 | x.bits << 16 | x.device_type << 24, x.device_id,
             first_use | misalignment << 8 | int64_t{has_gradient} << 16});
        return true;
    }

    void add_layout(DLTensor const& x) {
        add({x.rank});
        for (int32_t i = 0; i < x.rank; ++i) add({x.shape[i], x.strides[i]});
    }

    void add_cache(int64_t const* dim, int64_t const* stride) {
        bool const by_token = is_paged(dim, stride, false), by_head = is_paged(dim, stride, true);
        add({dim[0], dim[1], dim[3], stride[2], by_token + 2 * by_head, by_token && dim[1] > 1 ? stride[1] : 0});
        if (by_token || by_head)  // The rows of the pool, without and with folding.
            add({octave(dim[0] * stride[0] / stride[2]), octave(dim[0] * dim[1] * stride[1] / stride[2])});
    }

    std::array<int64_t, MOST_FIXED + 8 + 9 * MOST_TENSORS> words_;
    std::array<DLTensor, MOST_TENSORS> views_;
    std::array<PyObject*, MOST_TENSORS> objects_{};
    size_t size_ = 0, fixed_ = 0, tensors_ = 0;
    bool is_known_ = true;
};

struct Shortcuts {
    py::tuple modes;
    py::dict known;

    /// Calls what is known for the arguments with their tensors. None if nothing is.
    py::object take(py::args const& arguments) const {
        CallKey key(modes, arguments);
        if (!key.is_known()) return py::none();
        PyObject* found = key.decodes() ? PyDict_GetItem(known.ptr(), key.growing().ptr()) : nullptr;
        if (!found) found = PyDict_GetItem(known.ptr(), key.exact().ptr());
        if (!found) return py::none();
        auto const shortcut = py::reinterpret_borrow<py::object>(found);  // Another thread may drop it.
        PyObject* const result = PyObject_Vectorcall(shortcut.ptr(), key.objects(), key.tensors(), nullptr);
        if (!result) throw py::error_already_set();
        return py::reinterpret_steal<py::object>(result);
    }

    py::object key_of(py::tuple const& arguments, bool grows) const {
        CallKey key(modes, arguments);
        if (!key.is_known()) return py::none();
        return grows && key.decodes() ? key.growing() : key.exact();
    }
};

}  // namespace

void bind_shortcuts(py::module_& module) {
    using Four = std::array<int64_t, 4>;
    py::class_<Shortcuts>(module, "_Shortcuts", py::module_local())
        .def(py::init<py::tuple, py::dict>())
        .def("take", &Shortcuts::take)
        .def("key_of", &Shortcuts::key_of);
    module.def("_is_paged",
               [](Four dim, Four stride, bool folded) { return is_paged(dim.data(), stride.data(), folded); });
}

}  // namespace bindings
