// A built plan to and from bytes.
#pragma once

#include "../model/reader.h"
#include "../store/blob_format.h"
#include "candidate.h"

namespace cudnn_frontend::detail {

/// What a blob holds, besides the tensors.
struct SavedPlan {
    int64_t cudnn_version = 0;
    int64_t sm = 0;
    int64_t key = 0;
    bool override_shapes = false;
    Candidate candidate;
    Layout layout;
    Dims argument_uids;
    Dims slots;  ///< Three numbers each.
    std::string plan;

    void describe(Fields& f) {
        f.field("cudnn_version", cudnn_version);
        f.field("sm", sm);
        f.field("key", key);
        f.field("is_override_shape_enabled", override_shapes);
        f.field("engine", candidate.choice.engine);
        f.field("knobs", candidate.choice.knobs);
        f.field("knob_values", candidate.choice.values);
        f.field("numerical_notes", candidate.numerical_notes);
        f.field("behavior_notes", candidate.behavior_notes);
        f.field("argument_uids", argument_uids);
        f.field("slot_uids", layout.uids);
        f.field("slots", slots);
        f.field("scratch_bytes", layout.scratch_bytes);
        f.field("zeroed", layout.zeroed);
        f.field("constants", layout.constants);
        f.field_unless_empty("batch_only_uids", layout.batch_only);
        f.field_unless_empty("query_uids", layout.queries);
        f.field_unless_empty("aligned_uids", layout.aligned);
        f.field_unless_empty("written_uids", layout.written);
        f.field("plan", plan);
    }

    /// Copies in what a built candidate needs to run.
    error_t capture(Candidate const& built) {
        candidate = built;
        layout = built.launch->layout();
        cudnn_version = static_cast<int64_t>(get_backend_version());
        for (auto const& argument : layout.arguments) {
            CUDNN_FRONTEND_REQUIRE(argument.tensor->has_uid() && argument.tensor->get_uid() == argument.uid,
                                   INVALID_VALUE, "tensor ", argument.tensor, " no longer has the uid ", argument.uid,
                                   " of its plan");
            argument_uids.push_back(argument.uid);
        }
        for (auto const& slot : layout.slots) {
            for (int64_t number : {slot.source, slot.argument, slot.value}) slots.push_back(number);
        }
        return plan_to_json(built.launch->plan(), plan);
    }

    error_t pack(TensorIndex const& tensors, Bytes& bytes) {
        RecordWriter::Style const style{tensors, {}};
        RecordWriter writer(style);
        describe(writer);
        Value record = writer.take();
        record.put("tensors", RecordWriter::list(tensors.all(), style));
        Bytes packed = pack_blob(record);
        error_t const size = Tally{packed.size()}.add(record);
        if (size.is_bad()) return within({"the plan blob could not be read back"}, size);
        bytes.swap(packed);
        return {};
    }

    /// Reads and checks all of a blob, with no call to cuDNN.
    error_t unpack(Bytes const& bytes, Tensors& tensors) {
        Value record;
        CHECK_CUDNN_FRONTEND_ERROR(BlobParser(bytes).parse(record));
        error_t const result = read(record, tensors);
        return result.is_good()
                   ? result
                   : fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT, {"the plan blob is corrupt: ", result.err_msg});
    }

    /// Hands the plan to cuDNN, for the handle's GPU or else the described one.
    error_t load(cudnnHandle_t handle, Settings const& settings) {
        CUDNN_FRONTEND_REQUIRE(handle || (settings.device && settings.device->_descriptor()), ATTRIBUTE_NOT_SET,
                               "loading a plan needs a handle, or set_device_properties first");
        renumber_kernel(plan);  // If that fails, the plan is loaded as it is: only the user can build it again.
        Descriptor const d = load_plan(plan, handle, handle ? Descriptor() : settings.device->_descriptor());
        int64_t bytes = 0;
        error_t const result = d.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, bytes);
        CUDNN_FRONTEND_REQUIRE(
            result.is_good(), UNSUPPORTED_GRAPH_FORMAT, "cuDNN refuses the plan, which was built with cuDNN ",
            convert_version_to_str(static_cast<size_t>(cudnn_version)), " for SM", sm, "; this is cuDNN ",
            get_backend_version_string(), " on SM", handle ? current_sm_version() : settings.sm(),
            ". A plan fits only its own cuDNN version and GPU, so build the graph again. ", result.err_msg);
        candidate.launch.reset(new Launch(d, bytes, std::shared_ptr<const Layout>(new Layout(layout))));
        candidate.workspace = candidate.launch->workspace_bytes();
        return {};
    }

private:
    error_t read(Value const& record, Tensors& tensors) {
        RecordReader::Source const source{tensors, {}};
        RecordReader reader(record, source);
        reader.require_all();
        describe(reader);
        Value const* list = reader.take("tensors", Value::LIST, true);
        CHECK_CUDNN_FRONTEND_ERROR(reader.finish());
        CHECK_CUDNN_FRONTEND_ERROR(RecordReader::read_tensors(*list, tensors));
        CHECK_CUDNN_FRONTEND_ERROR(Uids().reserve(tensors));

        IndexMap wanted;
        for (int64_t uid : argument_uids) wanted.set(uid, 0);
        Tensors arguments;
        for (auto const& tensor : tensors) {
            if (!tensor->has_uid() || !wanted.has(tensor->get_uid())) continue;
            CHECK_CUDNN_FRONTEND_ERROR(tensor->validate());
            CUDNN_FRONTEND_REQUIRE(data(tensor).type != DataType_t::NOT_SET, INVALID_VALUE, "tensor ", tensor,
                                   " has no type");
            arguments.push_back(tensor);
        }
        layout.set_arguments(arguments);
        for (size_t i = 0; i + 2 < slots.size(); i += 3) layout.slots.push_back({slots[i], slots[i + 1], slots[i + 2]});
        CUDNN_FRONTEND_REQUIRE(is_consistent(), INVALID_VALUE, "its tensors, slots and workspace do not agree");
        return {};
    }

    bool is_consistent() const {
        auto const inside = [&](int64_t offset, int64_t bytes) {
            return offset >= 0 && bytes >= 0 && saturating_sum(offset, bytes) <= layout.scratch_bytes;
        };
        bool sound = layout.arguments.size() == argument_uids.size() && layout.uids.size() * 3 == slots.size() &&
                     candidate.choice.knobs.size() == candidate.choice.values.size() && layout.zeroed.size() % 2 == 0 &&
                     layout.scratch_bytes < TOO_LARGE / 2 && inside(0, static_cast<int64_t>(layout.constants.size()));
        for (size_t i = 0; sound && i < layout.zeroed.size(); i += 2)
            sound = inside(layout.zeroed[i], layout.zeroed[i + 1]);
        for (auto const& slot : layout.slots) {
            bool const from_argument = (slot.source == Slot::ARGUMENT || slot.source == Slot::TRANSPOSED_ARGUMENT) &&
                                       slot.argument >= 0 && slot.value >= 0 &&
                                       slot.argument < static_cast<int64_t>(layout.arguments.size());
            sound = sound && (from_argument || slot.source == Slot::SCALAR ||
                              (slot.source == Slot::WORKSPACE && inside(slot.value, 0)));
        }
        return sound;
    }
};

}  // namespace cudnn_frontend::detail
