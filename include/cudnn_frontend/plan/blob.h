// A built plan to and from bytes.
#pragma once

#include "../model/reader.h"
#include "blob_steps.h"
#include "blob_version_1.h"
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
    SavedSteps steps;
    std::string waived;
    std::string plan;
    std::string parts;  ///< In place of the plan, for a split one: the blob of each of cuDNN's parts, after its length.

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
        if (version_ == 1) {
            f.field("zeroed", zeroed_);
            f.field("constants", constants_);
        } else {
            f.field("steps", steps.numbers);
            f.field("kernels", steps.kernels);
            f.field("cures", layout.cured);
            f.field("waived_cures", waived);
            f.field("followers", layout.followers);
            f.field("fixed_uids", layout.limits.fixed);
            f.field("positive_uids", layout.positive);
            f.field("paged_uid", layout.paging.uid);
            f.field("page_bytes", layout.paging.page_bytes);
            f.field("pool_offset", layout.paging.offset);
            f.field("far_pool_bytes", layout.paging.far_bytes);
        }
        f.field_unless_empty("batch_only_uids", layout.limits.batch_only);
        f.field_unless_empty("query_uids", layout.limits.queries);
        f.field_unless_empty("aligned_uids", layout.aligned);
        f.field_unless_empty("written_uids", layout.written);
        f.field_unless_empty("nonzero_uids", layout.nonzero);
        f.field_unless_empty("slot_roles", layout.roles);
        f.field_unless_empty("detour_words", layout.detour.words);
        f.field_unless_empty("detour_follows", layout.detour.follows);
        f.field_unless_empty("last_reads", layout.reads);
        f.field_unless_empty("first_writes", layout.writes);
        if (f.present("parts", !parts.empty())) f.field("parts", parts);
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
        slots = numbers_of(layout.slots);
        steps.capture(*built.launch);
        if (!built.is_split()) return plan_to_json(built.launch->plan(), plan);
        for (Part const& part : built.split->parts) {
            if (!part.plan.launch) continue;
            SavedPlan inner;
            TensorIndex tensors;
            Bytes bytes;
            inner.sm = sm;
            for (auto const& argument : part.plan.launch->layout().arguments) tensors.add(argument.tensor);
            CHECK_CUDNN_FRONTEND_ERROR(inner.capture(part.plan));
            CHECK_CUDNN_FRONTEND_ERROR(inner.pack(tensors, bytes));
            put_text(parts, {bytes.begin(), bytes.end()});
        }
        return {};
    }

    error_t pack(TensorIndex const& tensors, Bytes& bytes) {
        RecordWriter::Style const style{tensors, {}};
        RecordWriter writer(style);
        describe(writer);
        Value record = writer.take();
        record.put("tensors", RecordWriter::list(tensors.all(), style));
        Bytes packed = pack_blob(record, version_);
        error_t const size = Tally{packed.size()}.add(record);
        if (size.is_bad()) return within({"the plan blob could not be read back"}, size);
        bytes.swap(packed);
        return {};
    }

    /// Reads and checks all of a blob, with no call to cuDNN.
    error_t unpack(Bytes const& bytes, Tensors& tensors) {
        Value record;
        BlobParser parser(bytes);
        CHECK_CUDNN_FRONTEND_ERROR(parser.parse(record));
        version_ = static_cast<int64_t>(parser.version);
        error_t const result = read(record, tensors);
        return result.is_good()
                   ? result
                   : fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT, {"the plan blob is corrupt: ", result.err_msg});
    }

    /// Hands the plan to cuDNN, for the handle's GPU or else the described one.
    error_t load(cudnnHandle_t handle, Settings const& settings) {
        CUDNN_FRONTEND_REQUIRE(handle || (settings.device && settings.device->_descriptor()), ATTRIBUTE_NOT_SET,
                               "loading a plan needs a handle, or set_device_properties first");
        if (candidate.is_split()) return load_parts(handle, settings);
        CUDNN_FRONTEND_REQUIRE(prepare_to_load(plan), UNSUPPORTED_GRAPH_FORMAT, UNSAFE_KERNEL);
        Descriptor const d =
            load_plan(plan, handle, handle ? Descriptor() : settings.device->_descriptor(), settings.retention);
        int64_t bytes = 0;
        error_t const result = d.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, bytes);
        CUDNN_FRONTEND_REQUIRE(
            result.is_good(), UNSUPPORTED_GRAPH_FORMAT, "cuDNN refuses the plan, which was built with cuDNN ",
            convert_version_to_str(static_cast<size_t>(cudnn_version)), " for SM", sm, "; this is cuDNN ",
            get_backend_version_string(), " on SM", handle ? current_sm_version() : settings.sm(),
            ". A plan fits only its own cuDNN version and GPU, so build the graph again. ", result.err_msg);
        Settings const judged = judging(handle, settings);
        SavedGraph const graph(plan);
        std::string const fault = graph.bars(judged).objection(candidate.choice.engine, candidate.behavior_notes);
        CUDNN_FRONTEND_REQUIRE(fault.empty(), UNSUPPORTED_GRAPH_FORMAT, "the saved plan of engine ",
                               candidate.choice.engine, " ", fault,
                               ". Build the graph again, which cures that, or waive that cure before loading");
        if (version_ == 1)
            CHECK_CUDNN_FRONTEND_ERROR(
                Version1(layout, judged)
                    .migrate(zeroed_, constants_, graph, plan.find("_sm80_flash_") != std::string::npos));
        Modules modules = saved_modules();
        CHECK_CUDNN_FRONTEND_ERROR(find_kernels(layout, judged.sm_version, modules));
        candidate.launch.reset(new Launch(d, bytes, std::shared_ptr<const Layout>(new Layout(layout)), modules));
        candidate.workspace = candidate.launch->workspace_bytes();
        return {};
    }

private:
    /// The blob's waivers join those of the graph.
    Settings judging(cudnnHandle_t handle, Settings judged) {
        append(judged.waived, {judged.waived.empty() || waived.empty() ? "" : " ", waived});
        waived = judged.waived;
        judged.sm_version = handle ? current_sm_version() : judged.device->_sm_version();
        return judged;
    }

    Modules saved_modules() const {
        Modules modules;
        for (auto const& cubin : cubins_) modules.push_back(cubin.empty() ? nullptr : Module::find(cubin, &cubin));
        return modules;
    }

    error_t load_parts(cudnnHandle_t handle, Settings const& settings) {
        Settings const judged = judging(handle, settings);
        CUDNN_FRONTEND_REQUIRE(judged.sm_version == sm, UNSUPPORTED_GRAPH_FORMAT, "the plan was built for SM", sm,
                               ", and this is SM", judged.sm_version,
                               ". A plan fits only its own GPU, so build the graph again");
        error_t corrupt =
            fail(error_code_t::UNSUPPORTED_GRAPH_FORMAT, {"the plan blob is corrupt: its parts do not fit its steps"});
        std::shared_ptr<Split> const split(new Split);
        Launches launches;
        size_t at = 0;
        for (Step const& step : layout.steps) {
            Candidate& part = split->parts.emplace_back().plan;
            if (step.is_plan()) {
                if (parts.size() - at < 8 || number_at(parts, at) > parts.size() - at - 8) return corrupt;
                std::string const blob = parts.substr(at + 8, number_at(parts, at));
                at += 8 + blob.size();
                SavedPlan inner;
                Tensors tensors;
                CHECK_CUDNN_FRONTEND_ERROR(inner.unpack({blob.begin(), blob.end()}, tensors));
                std::vector<Argument> const& wanted = inner.layout.arguments;
                if (inner.candidate.is_split() || wanted.size() != step.slots.size()) return corrupt;
                for (size_t i = 0; i < wanted.size(); ++i) {
                    Slot const& slot = step.slots[i];
                    if (wanted[i].by_value &&
                        (!slot.is_argument() || slot.value || !is_by_value(layout, slot.argument)))
                        return corrupt;
                }
                CHECK_CUDNN_FRONTEND_ERROR(inner.load(handle, judged));
                part = inner.candidate;
            }
            launches.push_back(part.launch);
        }
        if (at != parts.size()) return corrupt;
        candidate.launch.reset(
            new Launch(std::shared_ptr<const Layout>(new Layout(layout)), saved_modules(), launches));
        candidate.workspace = candidate.launch->workspace_bytes();
        candidate.split = split;
        return {};
    }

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
        layout.slots = slots_of(slots);
        if (version_ == 1) layout.steps.emplace_back();
        CUDNN_FRONTEND_REQUIRE(steps.read(layout.steps, cubins_), INVALID_VALUE, "its steps cannot be read");
        CUDNN_FRONTEND_REQUIRE(is_consistent(), INVALID_VALUE, "its tensors, slots and workspace do not agree");
        return {};
    }

    bool is_consistent() const {
        auto const inside = [&](int64_t offset, int64_t bytes) {
            return offset >= 0 && bytes >= 0 && saturating_sum(offset, bytes) <= layout.scratch_bytes;
        };
        bool sound = layout.arguments.size() == argument_uids.size() && slots.size() % 3 == 0 && is_sound(layout) &&
                     candidate.choice.knobs.size() == candidate.choice.values.size() && zeroed_.size() % 2 == 0 &&
                     constants_.size() % 4 == 0 && inside(0, static_cast<int64_t>(constants_.size()));
        for (size_t i = 0; sound && i < zeroed_.size(); i += 2) sound = inside(zeroed_[i], zeroed_[i + 1]);
        return sound;
    }

    int64_t version_ = BLOB_VERSION;
    std::vector<std::string> cubins_;  // One for each step.
    // Version 1 has no steps, but ranges of the workspace to clear, and bytes for its end.
    Dims zeroed_;
    std::string constants_;
};

}  // namespace cudnn_frontend::detail
