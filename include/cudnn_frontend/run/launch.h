// A list of steps over one workspace, with all that running them needs. Built and loaded graphs both end in one.
#pragma once

#include "../backend/cuda_graph.h"
#include "../backend/stream_memory.h"
#include "../backend/timing.h"
#include "../backend/variant_pack.h"
#include "../kernel/source.h"
#include "detour.h"
#include "overlap.h"
#include "overrides.h"
#include "pointers.h"

namespace cudnn_frontend::detail {

class Launch;
using Launches = std::vector<std::shared_ptr<const Launch>>;
using Modules = std::vector<Module const*>;

/// Appends the kernel of each step that `modules` lacks, and null for each run of the plan.
CUDNN_FRONTEND_OUTLINED inline error_t find_kernels(Layout const& layout, int64_t sm, Modules& modules) {
    struct Wanted {
        Layout const& layout;
        int64_t sm;
        Dims steps;  // The first with each kernel that this process lacks.
        error_t find(size_t at, Module const*& found) const {
            Step const& step = layout.steps[at];
            return step.is_plan() ? error_t{}
                                  : find_kernel(step.kernel, step.first_word(), step.words.size(), sm, found);
        }
    } wanted{layout, sm, {}};
    for (size_t at = modules.size(); at < layout.steps.size(); ++at) {
        std::string const& kernel = layout.steps[at].kernel;
        bool is_new = !layout.steps[at].is_plan() && !Module::find(kernel_label(kernel, sm));
        for (int64_t other : wanted.steps) is_new = is_new && layout.steps[static_cast<size_t>(other)].kernel != kernel;
        if (is_new) wanted.steps.push_back(static_cast<int64_t>(at));
    }
    auto const job = [](void* shared, size_t i) {
        Module const* found = nullptr;
        (void)static_cast<Wanted*>(shared)->find(static_cast<size_t>(static_cast<Wanted*>(shared)->steps[i]), found);
    };
    if (wanted.steps.size() > 1) CHECK_CUDNN_FRONTEND_ERROR(Jobs(wanted.steps.size(), job, &wanted).run());
    while (modules.size() < layout.steps.size()) {
        modules.push_back(nullptr);
        CHECK_CUDNN_FRONTEND_ERROR(wanted.find(modules.size() - 1, modules.back()));
    }
    return {};
}

/// Immutable, so that copies of a graph and threads can share it. That of an empty graph has no steps.
class Launch {
public:
    Launch() : layout_(new Layout) {}

    Launch(Descriptor plan, int64_t plan_workspace, std::shared_ptr<const Layout> layout, Modules modules)
        : plan_(std::move(plan)),
          plan_workspace_(plan_workspace),
          layout_(std::move(layout)),
          modules_(std::move(modules)),
          is_one_plan_(modules_.size() == 1 && layout_->positive.empty() && layout_->nonzero.empty()) {}

    /// That of a split graph. `parts` has a launch for each step that is no kernel. They share the workspace's end.
    CUDNN_FRONTEND_COLD Launch(std::shared_ptr<const Layout> layout, Modules modules, Launches parts)
        : layout_(std::move(layout)), modules_(std::move(modules)), parts_(std::move(parts)) {
        for (auto const& part : parts_) plan_workspace_ = std::max(plan_workspace_, part ? part->workspace_bytes() : 0);
    }

    bool is_empty() const { return modules_.empty(); }
    bool is_split() const { return !parts_.empty(); }
    Descriptor const& plan() const { return plan_; }
    Layout const& layout() const { return *layout_; }
    Modules const& modules() const { return modules_; }
    int64_t workspace_bytes() const { return layout_->scratch_bytes + plan_workspace_; }

    CUDNN_FRONTEND_COLD error_t missing(size_t position) const {
        Argument const& argument = layout_->arguments[position];
        return fail(error_code_t::INVALID_VARIANT_PACK,
                    {"the variant pack has no pointer for tensor ", argument.tensor, " (uid ", argument.uid, ")"});
    }

    /// `arguments` are in the order of the layout's. A launch evicts the caller's code from the CPU's caches, so the
    /// path to success is kept short and straight, with no error_t but the result.
    CUDNN_FRONTEND_OUTLINED error_t run(cudnnHandle_t handle, void* const* arguments, void* workspace,
                                        TranslatedOverrides const* overrides = nullptr) const {
        if (!accepts(arguments, workspace)) return objection(arguments, workspace);
        if (CUDNN_FRONTEND_RARELY(next_overwritten(*layout_, arguments) < layout_->reads.size()) && !overrides &&
            handle)
            return run_apart(handle, arguments, workspace);
        if (CUDNN_FRONTEND_RARELY(!is_one_plan_)) return run_steps(handle, {arguments, workspace}, overrides);
        return run_plan(handle, {arguments, workspace}, nullptr, overrides);
    }

    /// Launches once into a capture that is thrown away, which loads the kernels and touches no memory.
    CUDNN_FRONTEND_OUTLINED error_t warm_up(cudnnHandle_t handle) const {
        if (is_empty()) return {};
        if (!handle) return null_handle();
        cudaStream_t stream = nullptr;
        bool capturing = false;
        CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
        CHECK_CUDNN_FRONTEND_ERROR(is_capturing(stream, capturing));
        if (capturing) return {};

        alignas(16) float scalar[4] = {1};
        Pointers arguments(layout_->arguments.size());
        for (size_t i = 0; i < layout_->arguments.size(); ++i) {
            arguments[i] = layout_->arguments[i].by_value ? scalar : placeholder(i + 1);
        }
        DiscardedCapture capture(handle);
        CHECK_CUDNN_FRONTEND_ERROR(capture.begin());
        return run_steps(handle, {arguments.data(), placeholder()}, nullptr);
    }

    /// Fills an empty CUDA graph or, with `update`, changes the pointers in one. A template, so only its users compile
    /// it.
    template <class CudaGraph>
    error_t write_cuda_graph(cudnnHandle_t handle, void* const* arguments, void* workspace, CudaGraph graph,
                             bool update) const {
        CHECK_CUDNN_FRONTEND_ERROR(check(arguments, workspace));
        if (!handle) return null_handle();
        Dims kinds;
        add_kinds(kinds);
        Chain<CudaGraph> chain(graph, update);
        CHECK_CUDNN_FRONTEND_ERROR(chain.begin(kinds));
        CHECK_CUDNN_FRONTEND_ERROR(write_steps(handle, {arguments, workspace}, chain, update));
        chain.end();
        return {};
    }

    /// The workspace under overridden shapes.
    error_t workspace_bytes(cudnnHandle_t handle, Overrides const* overrides, int64_t& bytes) const {
        Pointers pointers(layout_->slots.size());
        for (size_t i = 0; i < layout_->slots.size(); ++i) pointers[i] = placeholder();
        size_t plan_bytes = 0;
        VariantPack const pack(layout_->uids, pointers.data(), placeholder(), overrides);
        CHECK_CUDNN_FRONTEND_ERROR(pack.workspace_size(handle, plan_, plan_bytes));
        bytes = layout_->scratch_bytes + static_cast<int64_t>(plan_bytes);
        return {};
    }

    error_t check(void* const* arguments, void* workspace) const {
        return accepts(arguments, workspace) ? error_t{} : objection(arguments, workspace);
    }

    CUDNN_FRONTEND_COLD static error_t null_handle() {
        return fail(error_code_t::HANDLE_ERROR, {"the cuDNN handle is null; running a plan needs a GPU and a handle"});
    }

private:
    /// An aligned address that is never read.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    static void* placeholder(size_t which = 0) { return reinterpret_cast<void*>(uintptr_t{which % 120 + 1} << 40); }

    static int64_t misalignment(void* pointer, int64_t alignment) {
        return reinterpret_cast<intptr_t>(pointer) & (alignment - 1);
    }

    /// 0 for a pointer that is aligned, and not null unless it may be.
    static int64_t faults(void* pointer, int64_t alignment, bool may_be_null) {
        return misalignment(pointer, alignment) | (int64_t{!pointer} & int64_t{!may_be_null});
    }

    bool accepts(void* const* arguments, void* workspace) const {
        int64_t found = workspace_bytes() == 0 ? 0 : faults(workspace, WORKSPACE_ALIGNMENT, false);
        for (Argument const& argument : layout_->arguments)
            found |= faults(*arguments++, argument.alignment, argument.may_be_null);
        return found == 0;
    }

    /// Why `accepts` said no.
    CUDNN_FRONTEND_COLD error_t objection(void* const* arguments, void* workspace) const {
        for (size_t i = 0; i < layout_->arguments.size(); ++i) {
            Argument const& argument = layout_->arguments[i];
            CUDNN_FRONTEND_REQUIRE(arguments[i] || argument.may_be_null, INVALID_VARIANT_PACK,
                                   "the pointer for tensor ", argument.tensor, " (uid ", argument.uid, ") is null");
            int64_t const excess = misalignment(arguments[i], argument.alignment);
            CUDNN_FRONTEND_REQUIRE(excess == 0, INVALID_VARIANT_PACK, "the pointer for tensor ", argument.tensor,
                                   " (uid ", argument.uid, ") is ", excess, " bytes past a multiple of its alignment ",
                                   argument.alignment, "; copy the data",
                                   contains(layout_->aligned, argument.uid) ? "" : ", or build with set_alignment");
        }
        CUDNN_FRONTEND_REQUIRE(workspace, INVALID_VARIANT_PACK, "the workspace is null, but the plan needs ",
                               workspace_bytes(), " bytes");
        return fail(error_code_t::INVALID_VARIANT_PACK, {"the workspace must be aligned to 16 bytes"});
    }

    /// The argument that is a scale which cuDNN's kernel gets wrong, with its value; or null.
    CUDNN_FRONTEND_OUTLINED Argument const* faulty_scale(Bases const& bases, float& value) const {
        for (Dims const* uids : {&layout_->positive, &layout_->nonzero}) {
            for (int64_t uid : *uids) {
                auto const position = static_cast<size_t>(layout_->find(uid));
                std::memcpy(&value, bases.arguments[position], sizeof value);
                if (value == 0 || (value < 0 && uids == &layout_->positive)) return &layout_->arguments[position];
            }
        }
        return nullptr;
    }

    CUDNN_FRONTEND_COLD error_t refuse_scale(Argument const& scale, float value) const {
        return fail(error_code_t::INVALID_VARIANT_PACK,
                    {"the scale ", scale.tensor, " is ", double{value},
                     ", for which cuDNN's kernel gives NaN; give it as a number when you build the graph",
                     layout_->roles.empty() ? "" : ", or capture execute on a stream",
                     layout_->positive.empty() ? " [zero-scale-by-value]" : " [scale-by-value]"});
    }

    /// Reads each input that an output would overwrite from a copy, in memory that the stream lends for this launch.
    CUDNN_FRONTEND_COLD error_t run_apart(cudnnHandle_t handle, void* const* arguments, void* workspace) const {
        size_t const at = next_overwritten(*layout_, arguments);
        std::vector<void*> moved(arguments, arguments + layout_->arguments.size());
        void*& input = moved[static_cast<size_t>(layout_->reads[at])];
        cudaStream_t stream = nullptr;
        StreamMemory copy;
        CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
        CHECK_CUDNN_FRONTEND_ERROR(
            copy.allocate(layout_->reads[at + 3], stream, "cudaMallocAsync for an input that an output overwrites"));
        CHECK_CUDNN_FRONTEND_ERROR(copy_memory(copy.data(), input, layout_->reads[at + 3], stream));
        input = copy.data();
        return run(handle, moved.data(), workspace);
    }

    template <class Use>
    error_t with_part(size_t index, Bases const& bases, Use use) const {
        std::vector<Slot> const& slots = layout_->steps[index].slots;
        Pointers arguments(slots.size());
        for (size_t i = 0; i < slots.size(); ++i) arguments[i] = bases.at(slots[i]);
        return use(arguments.data(), static_cast<char*>(bases.workspace) + layout_->scratch_bytes);
    }

    CUDNN_FRONTEND_OUTLINED error_t run_steps(cudnnHandle_t handle, Bases bases,
                                              TranslatedOverrides const* overrides) const {
        if (is_empty()) return {};
        float value = 0;
        Argument const* const scale = faulty_scale(bases, value);
        if (scale && layout_->roles.empty()) return refuse_scale(*scale, value);
        if (!handle) return null_handle();
        cudaStream_t stream = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
        StreamMemory pool;
        if (layout_->paging.page_bytes && !bases.place_pool(*layout_)) {
            CHECK_CUDNN_FRONTEND_ERROR(pool.allocate(layout_->paging.far_bytes, stream, "cudaMallocAsync for pages"));
            bases.gather_into(pool.data());
        }
        for (size_t i = 0; i < modules_.size(); ++i) {
            Step const& step = layout_->steps[i];
            if (CUDNN_FRONTEND_RARELY(scale) && !modules_[i]) {
                Detour detour(*layout_, overrides, stream, value);
                CHECK_CUDNN_FRONTEND_ERROR(run_plan(handle, bases, &step, overrides, &detour));
                continue;
            }
            if (!modules_[i]) {
                CHECK_CUDNN_FRONTEND_ERROR(!is_split() ? run_plan(handle, bases, &step, overrides)
                                                       : with_part(i, bases, [&](void* const* arguments, void* rest) {
                                                             return parts_[i]->run(handle, arguments, rest);
                                                         }));
                continue;
            }
            Parameters parameters;
            fill(parameters, step, bases, overrides);
            CHECK_CUDNN_FRONTEND_ERROR(modules_[i]->launch(step.blocks, parameters, stream));
        }
        return {};
    }

    CUDNN_FRONTEND_OUTLINED static void fill(Parameters& parameters, Step const& step, Bases const& bases,
                                             TranslatedOverrides const* overrides) {
        int64_t* const words = parameters.values + step.first_word();
        std::fill_n(parameters.values, Parameters::POINTERS + Parameters::WORDS, 0);
        for (size_t i = 0; i < step.slots.size(); ++i)
            parameters.values[i] = reinterpret_cast<intptr_t>(bases.at(step.slots[i]));
        std::copy(step.words.begin(), step.words.end(), words);
        if (overrides) overrides->apply(step.follows, words);
    }

    void add_kinds(Dims& kinds) const {
        for (size_t i = 0; i < modules_.size(); ++i) {
            if (is_split() && parts_[i]) {
                parts_[i]->add_kinds(kinds);
            } else {
                kinds.push_back(modules_[i] ? cudaGraphNodeTypeKernel : cudaGraphNodeTypeGraph);
            }
        }
    }

    template <class CudaGraph>
    error_t write_steps(cudnnHandle_t handle, Bases bases, Chain<CudaGraph>& chain, bool update) const {
        float value = 0;
        if (Argument const* scale = faulty_scale(bases, value)) return refuse_scale(*scale, value);
        CUDNN_FRONTEND_REQUIRE(
            !layout_->paging.page_bytes || bases.place_pool(*layout_), INVALID_VARIANT_PACK,
            "the workspace lies too far from the pages of V for cuDNN to count across; take both from "
            "one allocator, or capture execute on a stream [paged-tail]");
        // A graph may be filled with one placeholder for all tensors, and get its pointers from an update.
        size_t const at = next_overwritten(*layout_, bases.arguments);
        CUDNN_FRONTEND_REQUIRE(
            at == layout_->reads.size() || (!update && bases.arguments[layout_->reads[at]] == bases.workspace),
            INVALID_VARIANT_PACK, "an output would overwrite ",
            layout_->arguments[static_cast<size_t>(layout_->reads[at])].tensor,
            " before it is read; give it memory of its own, or capture execute on a stream");
        for (size_t i = 0; i < modules_.size(); ++i) {
            Step const& step = layout_->steps[i];
            if (modules_[i]) {
                Parameters parameters;
                fill(parameters, step, bases, nullptr);
                CHECK_CUDNN_FRONTEND_ERROR(chain.kernel(*modules_[i], step.blocks, parameters));
            } else if (is_split()) {
                CHECK_CUDNN_FRONTEND_ERROR(with_part(i, bases, [&](void* const* arguments, void* rest) {
                    return parts_[i]->write_steps(handle, {arguments, rest}, chain, update);
                }));
            } else {
                CHECK_CUDNN_FRONTEND_ERROR(chain.child([&](CudaGraph child) {
                    return with_pack(bases, &step, nullptr, nullptr,
                                     [&](VariantPack const& pack) { return pack.write(handle, plan_, child, update); });
                }));
            }
        }
        return {};
    }

    /// The pack for these pointers, handed to `use` under the plan's lock.
    template <class Use>
    error_t with_pack(Bases const& bases, Step const* step, Overrides const* overrides, Detour* detour, Use use) const {
        Pointers pointers(layout_->slots.size());
        void** next = pointers.data();
        for (Slot const& slot : layout_->slots) *next++ = bases.at(slot);
        for (size_t i = 0; CUDNN_FRONTEND_RARELY(step) && i < step->words.size(); ++i)
            pointers[i] = static_cast<char*>(pointers[i]) + step->words[i];
        if (CUDNN_FRONTEND_RARELY(detour)) CHECK_CUDNN_FRONTEND_ERROR(detour->take(pointers.data()));
        VariantPack const pack(layout_->uids, pointers.data(),
                               static_cast<char*>(bases.workspace) + layout_->scratch_bytes, overrides);
        // cuDNN does not promise that two threads may launch one plan at once.
        Lock const lock(plan_.mutex());
        return use(pack);
    }

    CUDNN_FRONTEND_OUTLINED error_t run_plan(cudnnHandle_t handle, Bases const& bases, Step const* step,
                                             TranslatedOverrides const* overrides, Detour* detour = nullptr) const {
        return with_pack(bases, step, overrides ? overrides->view() : nullptr, detour, [&](VariantPack const& pack) {
            error_t result = pack.execute(handle, plan_);
            if (!handle && result.is_bad()) result = null_handle();
            return result;
        });
    }

    Descriptor plan_;
    int64_t plan_workspace_ = 0;
    std::shared_ptr<const Layout> layout_;
    Modules modules_;  // One for each step.
    Launches parts_;
    bool is_one_plan_ = false;
};

}  // namespace cudnn_frontend::detail
