// A built plan with all that running it needs. Built and deserialized graphs both end in one.
#pragma once

#include "../backend/cuda_graph.h"
#include "../backend/variant_pack.h"
#include "layout.h"

namespace cudnn_frontend::detail {

/// An array of pointers that allocates only for graphs far larger than attention.
class Pointers {
public:
    explicit Pointers(size_t count) : data_(CUDNN_FRONTEND_RARELY(count > INLINE) ? new void*[count] : local_) {}
    Pointers(Pointers const&) = delete;
    Pointers& operator=(Pointers const&) = delete;
    ~Pointers() {
        if (CUDNN_FRONTEND_RARELY(data_ != local_)) delete[] data_;
    }

    void*& operator[](size_t i) { return data_[i]; }
    void** data() { return data_; }

private:
    static constexpr size_t INLINE = 64;
    void* local_[INLINE];
    void** data_;
};

/// Immutable, so that copies of a graph and threads can share it. With no plan it is the no-op of an empty graph.
class Launch {
public:
    Launch() : layout_(new Layout) {}

    Launch(Descriptor plan, int64_t plan_workspace, std::shared_ptr<const Layout> layout)
        : plan_(std::move(plan)), plan_workspace_(plan_workspace), layout_(std::move(layout)) {}

    Descriptor const& plan() const { return plan_; }
    Layout const& layout() const { return *layout_; }
    int64_t workspace_bytes() const { return layout_->scratch_bytes + plan_workspace_; }

    CUDNN_FRONTEND_COLD error_t missing(size_t position) const {
        Argument const& argument = layout_->arguments[position];
        return fail(error_code_t::INVALID_VARIANT_PACK,
                    {"the variant pack has no pointer for tensor ", argument.tensor, " (uid ", argument.uid, ")"});
    }

    /// `arguments` are in the order of the layout's. A launch evicts the caller's code from the CPU's caches, so the
    /// path to success is kept short and straight, with no error_t but the result.
    CUDNN_FRONTEND_OUTLINED error_t run(cudnnHandle_t handle, void* const* arguments, void* workspace,
                                        Overrides const* overrides = nullptr) const {
        if (CUDNN_FRONTEND_RARELY(!plan_)) return {};
        if (!accepts(arguments, workspace)) return objection(arguments, workspace);
        if (CUDNN_FRONTEND_RARELY(!layout_->constants.empty() || !layout_->zeroed.empty())) {
            CHECK_CUDNN_FRONTEND_ERROR(prepare_workspace(handle, static_cast<char*>(workspace)));
        }
        return enqueue(handle, arguments, workspace, overrides);
    }

    /// Launches once into a capture that is thrown away, which loads the kernels and touches no memory.
    CUDNN_FRONTEND_OUTLINED error_t warm_up(cudnnHandle_t handle) const {
        if (!plan_) return {};
        if (!handle) return null_handle();
        cudaStream_t stream = nullptr;
        bool capturing = false;
        CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
        CHECK_CUDNN_FRONTEND_ERROR(is_capturing(stream, capturing));
        if (capturing) return {};

        alignas(16) char zeros[16] = {};
        Pointers arguments(layout_->arguments.size());
        for (size_t i = 0; i < layout_->arguments.size(); ++i) {
            arguments[i] = layout_->arguments[i].by_value ? zeros : placeholder();
        }
        DiscardedCapture capture(handle);
        CHECK_CUDNN_FRONTEND_ERROR(capture.begin());
        return enqueue(handle, arguments.data(), placeholder(), nullptr);
    }

    /// Fills an empty CUDA graph or, with `update`, changes the pointers in one. A template, so only its users compile
    /// it.
    template <class CudaGraph>
    error_t write_cuda_graph(cudnnHandle_t handle, void* const* arguments, void* workspace, CudaGraph graph,
                             bool update) const {
        CHECK_CUDNN_FRONTEND_ERROR(check(arguments, workspace));
        if (!handle) return null_handle();
        WorkspaceSetup const setup{static_cast<char*>(workspace), layout_->zeroed, layout_->constants,
                                   layout_->constants_offset()};
        auto const fill = [&](CudaGraph child) {
            return with_pack(arguments, workspace, nullptr,
                             [&](VariantPack const& pack) { return pack.write(handle, plan_, child, update); });
        };
        return update ? update_graph(graph, setup, fill) : populate_graph(graph, setup, fill);
    }

    /// The workspace under overridden shapes.
    error_t workspace_bytes(cudnnHandle_t handle, Overrides const& overrides, int64_t& bytes) const {
        Pointers pointers(layout_->slots.size());
        for (size_t i = 0; i < layout_->slots.size(); ++i) pointers[i] = placeholder();
        size_t plan_bytes = 0;
        VariantPack const pack(layout_->uids, pointers.data(), placeholder(), &overrides);
        CHECK_CUDNN_FRONTEND_ERROR(pack.workspace_size(handle, plan_, plan_bytes));
        bytes = layout_->scratch_bytes + static_cast<int64_t>(plan_bytes);
        return {};
    }

    /// The pack for these pointers, handed to `use` under the plan's lock.
    template <class Use>
    error_t with_pack(void* const* arguments, void* workspace, Overrides const* overrides, Use use) const {
        Pointers pointers(layout_->slots.size());
        auto const at = [](void* base, int64_t offset) { return static_cast<char*>(base) + offset; };
        void** next = pointers.data();
        for (Slot const& slot : layout_->slots) {
            if (CUDNN_FRONTEND_RARELY(slot.source >= Slot::SCALAR)) {
                *next++ = slot.source == Slot::SCALAR ? static_cast<void*>(const_cast<int64_t*>(&slot.value))
                                                      : at(workspace, slot.value);
            } else {
                *next++ = at(arguments[slot.argument], slot.value);
            }
        }
        VariantPack const pack(layout_->uids, pointers.data(), at(workspace, layout_->scratch_bytes), overrides);
        // cuDNN does not promise that two threads may launch one plan at once.
        std::lock_guard<std::mutex> lock(plan_.mutex());
        return use(pack);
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
    static void* placeholder() { return reinterpret_cast<void*>(uintptr_t{1} << 40); }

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

    CUDNN_FRONTEND_OUTLINED error_t prepare_workspace(cudnnHandle_t handle, char* workspace) const {
        if (!handle) return null_handle();
        cudaStream_t stream = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
        Dims const& zeroed = layout_->zeroed;
        for (size_t i = 0; i < zeroed.size(); i += 2) {
            CHECK_CUDNN_FRONTEND_ERROR(
                zero_on_device(workspace + zeroed[i], static_cast<size_t>(zeroed[i + 1]), stream));
        }
        std::string const& constants = layout_->constants;
        if (constants.empty()) return {};
        return copy_to_device(workspace + layout_->constants_offset(), constants.data(), constants.size(), stream);
    }

    CUDNN_FRONTEND_OUTLINED error_t enqueue(cudnnHandle_t handle, void* const* arguments, void* workspace,
                                            Overrides const* overrides) const {
        return with_pack(arguments, workspace, overrides, [&](VariantPack const& pack) {
            error_t result = pack.execute(handle, plan_);
            if (!handle && result.is_bad()) result = null_handle();
            return result;
        });
    }

    Descriptor plan_;
    int64_t plan_workspace_ = 0;
    std::shared_ptr<const Layout> layout_;
};

}  // namespace cudnn_frontend::detail
