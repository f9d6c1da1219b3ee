// One launch of cudnn.torch, with no Python in it: allocate the results, prepare the tables, execute.
#include "captures.h"
#include "stream_order.h"
#include "torch_reader.h"

namespace bindings {
namespace {

#define CUDNN_FRONTEND_DEVICE_CODE(...) __VA_ARGS__ constexpr char TABLES_SOURCE[] = #__VA_ARGS__;
#include "tables.inc"
#undef CUDNN_FRONTEND_DEVICE_CODE

constexpr size_t POINTERS = fe::detail::Parameters::POINTERS, TABLE_WORDS = sizeof(Tables) / sizeof(int64_t);
static_assert(POINTERS + TABLE_WORDS <= fe::detail::Parameters::MOST);

CUDNN_FRONTEND_COLD fe::detail::Module const* tables_kernel(int64_t sm) {
    std::string const body = fe::detail::concat(
        {"{", TABLES_SOURCE, "((const Tables*)w)->write(blockIdx.x, gridDim.x, threadIdx.x, 256);}"});
    fe::detail::Module const* module = nullptr;
    check(fe::detail::find_kernel(body, POINTERS, TABLE_WORDS, sm, module));
    return module;
}

void launch_tables(Tables const& tables, int64_t blocks, int device) {
    static std::map<int, fe::detail::Module const*> loaded;  // The GIL guards it.
    fe::detail::Parameters parameters;
    std::fill_n(parameters.values, POINTERS, 0);
    std::memcpy(parameters.values + POINTERS, &tables, sizeof(tables));
    cudaStream_t stream = torch_stream(device);
    if (auto const found = loaded.find(device); found != loaded.end())
        return check(found->second->launch(blocks, parameters, stream));
    RelaxedCapture const relaxed;  // The first launch on a GPU loads the kernel.
    fe::detail::Module const* const module = tables_kernel(fe::detail::current_sm_version());
    check(module->launch(blocks, parameters, stream));
    loaded[device] = module;
}

/// Gives the tensor's device, or -1 for the CPU.
int describe_for_tables(py::handle tensor, Tables::View& view) {
    DLTensor t{};
    if (!torch_reader.describe(tensor, t) || t.rank > 4 || !t.strides)
        throw py::type_error("DLPack does not describe this " + type_name(tensor));
    view.data = t.data + t.byte_offset;
    view.bytes = t.code == BOOL_CODE ? 0 : t.bits / 8;
    for (int32_t i = 0; i < 4; ++i) {
        view.dim[i] = i < t.rank ? t.shape[i] : 1;
        view.stride[i] = view.dim[i] > 1 ? t.strides[i] : 0;
    }
    return t.device_type == CPU ? -1 : t.device_id;
}

/// How many rows apart the sequences of a cache start. With `fold`, each head is a sequence.
Tables::Word rows_between(Tables::View const& cache, Tables::Word fold) {
    return cache.stride[fold > 1 ? 1 : 0] / (cache.dim[2] > 1 ? cache.stride[2] : cache.dim[3]);
}

/// Its tensors are the arguments of a call, and then the results that it allocates.
class Recipe {
public:
    using Words = std::array<Tables::Word, 11>;  ///< The fields of a Job after its target.

    /// `plan` is a plans.Plan. An operand is a tensor's position, or the complement of a job's. A view is a tensor's.
    Recipe(py::handle plan, std::vector<py::tuple> results, Dims operands, std::vector<Words> const& jobs, Dims views)
        : execute_(plan.attr("execute")),
          allocate_(plan.attr("allocate")),
          uids_(plan.attr("uids")),
          calls_(plan.attr("calls")),
          counter_(plan.attr("counter")),
          results_(std::move(results)),
          operands_(std::move(operands)),
          views_(std::move(views)) {
        if (jobs.size() > Tables::JOBS || views_.size() > Tables::VIEWS) throw py::value_error("too many tables");
        auto bytes = plan.attr("workspace").cast<int64_t>();
        for (Words const& words : jobs) {
            Tables::Job& job = tables_.jobs[tables_.count++];
            std::memcpy(&job.kind, words.data(), sizeof(words));
            int64_t const entries = job.rows * job.columns, most_blocks = 512;
            places_.push_back(fe::detail::round_up(bytes, 256));
            bytes = places_.back() + entries * job.bytes;
            blocks_ = std::clamp(job.kind == Tables::CLEAR ? 128 : entries / 512, blocks_, most_blocks);
        }
        if (bytes > 0) scratch_ = py::make_tuple(py::make_tuple(bytes), py::make_tuple(1), plan.attr("byte"));
    }

    /// One result, or else a tuple of them.
    py::object run(py::args const& given) const {
        py::tuple results(results_.size());
        for (size_t i = 0; i < results_.size(); ++i) results[i] = allocate(results_[i]);
        auto const tensor = [&](int64_t position) {
            auto const i = static_cast<size_t>(position);
            return py::object(i < given.size() ? given[i] : results[i - given.size()]);
        };
        py::object const scratch = scratch_ ? allocate(scratch_) : py::int_(0);
        char* base = nullptr;
        if (tables_.count > 0) {
            torch_reader.learn_from(scratch);
            Tables tables = tables_;
            int const device = describe_for_tables(scratch, tables.views[0]);
            base = tables.views[0].data;
            for (size_t i = 0; i < views_.size(); ++i) describe_for_tables(tensor(views_[i]), tables.views[i]);
            prepare(tables, base, device);
        }
        py::tuple buffers(operands_.size());
        for (size_t i = 0; i < operands_.size(); ++i) {
            int64_t const operand = operands_[i];
            buffers[i] = operand >= 0 ? tensor(operand)
                                      : py::int_(reinterpret_cast<intptr_t>(base + places_.at(size_t(~operand))));
        }
        py::handle const none = Py_None;
        execute_(buffers, scratch, none, none, none, none, uids_);
        calls_[counter_] = py::object(calls_[counter_]) + py::int_(1);
        return results_.size() == 1 ? py::object(results[0]) : std::move(results);
    }

private:
    py::object allocate(py::handle arguments) const {
        PyObject* const made = PyObject_CallObject(allocate_.ptr(), arguments.ptr());
        if (!made) throw py::error_already_set();
        return py::reinterpret_steal<py::object>(made);
    }

    void prepare(Tables& tables, char* base, int device) const {
        for (size_t i = 0; i < places_.size(); ++i) {
            Tables::Job& job = tables.jobs[i];
            job.target = base + places_[i];
            if (job.kind == Tables::ROWS) job.filler = rows_between(tables.views[job.tensor], job.fold);
        }
        device < 0 ? tables.write(0, 1, 0, 1) : launch_tables(tables, blocks_, device);
    }

    py::object execute_, allocate_, uids_, calls_, counter_;
    py::object scratch_;  ///< The arguments that allocate the workspace, with the tables behind it.
    std::vector<py::tuple> results_;
    Dims operands_, views_, places_;
    Tables tables_{};
    int64_t blocks_ = 1;
};

}  // namespace

void bind_recipes(py::module_& module) {
    py::class_<Recipe>(module, "_Recipe", py::module_local())
        .def(py::init<py::handle, std::vector<py::tuple>, Dims, std::vector<Recipe::Words> const&, Dims>())
        .def("__call__", &Recipe::run);
    module.def("_compile_tables", [](int64_t sm) { return py::bytes(tables_kernel(sm)->cubin()); });
}

}  // namespace bindings
