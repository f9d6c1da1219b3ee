// Which stream a call runs on, and how it is ordered with the work of its arrays' libraries.
#include "stream_order.h"

#include "captures.h"
#include "handles.h"

namespace bindings {
namespace {

using fe::detail::check_cuda;

cudaStream_t to_stream(py::handle number) {
    auto* const stream = static_cast<cudaStream_t>(to_address(number));
    return stream == cudaStreamLegacy ? nullptr : stream;
}

/// The stream that an array's library works on, if it tells. DLPack has no way to, and the CUDA array interface has.
std::optional<cudaStream_t> stream_of_array(py::handle array) {
    py::object const is_cuda = py::getattr(array, "is_cuda", py::none());
    if (is_cuda.ptr() == Py_True && py::hasattr(array, "get_device"))
        return torch_stream(array.attr("get_device")().cast<int>());
    py::object const description = py::getattr(array, "__cuda_array_interface__", py::none());
    py::handle const stream =
        PyDict_Check(description.ptr()) ? PyDict_GetItemString(description.ptr(), "stream") : nullptr;
    if (!stream || stream.is_none()) return std::nullopt;
    return to_stream(stream);
}

/// A stream that cannot be asked is left for the launch to report.
bool is_captured(cudaStream_t stream) {
    bool capturing = false;
    return stream && fe::detail::is_capturing(stream, capturing).is_good() && capturing;
}

void make_wait(cudaStream_t waiter, cudaStream_t awaited) {
    cudaEvent_t event = nullptr;
    check(
        check_cuda(CUDNN_FRONTEND_ENTRY(cudaEventCreateWithFlags)(&event, cudaEventDisableTiming), "cudaEventCreate"));
    cudaError_t status = CUDNN_FRONTEND_ENTRY(cudaEventRecord)(event, awaited);
    if (status == cudaSuccess) status = CUDNN_FRONTEND_ENTRY(cudaStreamWaitEvent)(waiter, event, 0);
    CUDNN_FRONTEND_ENTRY(cudaEventDestroy)(event);
    check(check_cuda(status, "ordering the streams of the arrays"));
}

}  // namespace

cudaStream_t torch_stream(int device) {
    static PyObject* const module_name = PyUnicode_InternFromString("torch._C");
    static PyObject* ask = nullptr;
    if (CUDNN_FRONTEND_RARELY(!ask)) {
        py::handle const torch = PyDict_GetItem(PyImport_GetModuleDict(), module_name);
        if (!torch) return nullptr;
        ask = py::getattr(torch, "_cuda_getCurrentRawStream", py::none()).release().ptr();
    }
    if (CUDNN_FRONTEND_RARELY(ask == Py_None || device < 0)) return nullptr;
    auto const stream = py::reinterpret_steal<py::object>(PyObject_CallOneArg(ask, py::int_(device).ptr()));
    if (!stream) throw py::error_already_set();
    return to_stream(stream);
}

StreamOrder::StreamOrder(PyGraph const& graph, py::handle handle) : graph_(graph), handle_(graph.users_handle(handle)) {
    if (!handle_) return;
    std::optional<cudaStream_t> const own = own_stream(handle_);
    follows_arrays_ = !own;
    stream_ = own.value_or(nullptr);
}

StreamOrder::~StreamOrder() {
    // The stream may be destroyed before the handle's next use.
    if (handle_moved_) fe::detail::set_stream(handle_, nullptr);
    if (CUDNN_FRONTEND_RARELY(device_before_ >= 0)) CUDNN_FRONTEND_ENTRY(cudaSetDevice)(device_before_);
}

void StreamOrder::survey(std::vector<py::handle> const& buffers) {
    surveyed_ = true;
    for (py::handle buffer : buffers) {
        std::optional<cudaStream_t> const stream = stream_of_array(buffer);
        if (!stream) continue;
        with_stream_.push_back(buffer.ptr());
        if (follows_arrays_ && std::find(others_.begin(), others_.end(), *stream) == others_.end())
            others_.push_back(*stream);
    }
    if (follows_arrays_ && others_.empty()) stream_ = torch_stream(fe::detail::current_device());
    for (cudaStream_t stream : others_) {
        if (!stream_ || is_captured(stream)) stream_ = stream;
    }
    capturing_ = is_captured(stream_);
    // A capture cannot depend on work outside it.
    others_.erase(
        std::remove_if(others_.begin(), others_.end(),
                       [&](cudaStream_t other) { return other == stream_ || is_captured(other) != capturing_; }),
        others_.end());
}

Buffer StreamOrder::import_array(py::handle array, bool by_value) {
    Buffer buffer = read_dlpack(array, by_value || capturing_ ? UNORDERED : reinterpret_cast<intptr_t>(stream()));
    capsules_.push_back(std::move(buffer.capsule));
    bool const names_stream = std::find(with_stream_.begin(), with_stream_.end(), array.ptr()) != with_stream_.end();
    must_wait_ = must_wait_ || (!by_value && !names_stream);
    return buffer;
}

cudnnHandle_t StreamOrder::handle(int device) {
    device_ = device;
    if (handle_ || graph_->is_zero_element_graph()) return handle_;
    int const current = fe::detail::current_device();
    if (CUDNN_FRONTEND_RARELY(current < 0)) return nullptr;
    if (device_ < 0) device_ = current;
    if (CUDNN_FRONTEND_RARELY(device_ != current)) {
        check(check_cuda(CUDNN_FRONTEND_ENTRY(cudaSetDevice)(device_), "cudaSetDevice"));
        device_before_ = current;
    }
    return handle_ = borrowed_handle(device_);
}

void StreamOrder::begin() {
    if (CUDNN_FRONTEND_RARELY(!handle_)) return;
    if (!surveyed_) {
        if (follows_arrays_) stream_ = torch_stream(device_ >= 0 ? device_ : fe::detail::current_device());
        capturing_ = is_captured(stream_);
    }
    if (follows_arrays_ && stream_) {
        check(fe::detail::check_cudnn(fe::detail::set_stream(handle_, stream_), "cudnnSetStream"));
        handle_moved_ = true;
    }
    for (cudaStream_t other : others_) make_wait(stream(), other ? other : cudaStreamLegacy);
}

void StreamOrder::end(std::shared_ptr<const fe::detail::Launch> const& plan) {
    if (CUDNN_FRONTEND_RARELY(surveyed_) && handle_) join();
    if (CUDNN_FRONTEND_RARELY(capturing_)) leave_with(captured_graph(stream_), plan);
}

/// A library that names no stream cannot be made to wait for ours, and may free the memory of a capsule at once.
CUDNN_FRONTEND_OUTLINED void StreamOrder::join() {
    for (cudaStream_t other : others_) make_wait(other ? other : cudaStreamLegacy, stream());
    if (!must_wait_ || capturing_) return;
    check([&] {
        py::gil_scoped_release const released;
        return fe::detail::synchronize(stream());
    }());
}

void StreamOrder::leave_with(cudaGraph_t graph, std::shared_ptr<const fe::detail::Launch> const& plan) {
    if (!must_wait_) capsules_.clear();
    if ((plan || !capsules_.empty()) && !graph_->is_zero_element_graph()) keep_with(graph, plan, std::move(capsules_));
}

}  // namespace bindings
