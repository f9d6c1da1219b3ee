// Random changes that keep saved data well-formed, so that they reach what lies behind the parsers.
#pragma once

#include <cudnn_frontend.h>

#include <random>

namespace fuzz {

namespace fe = cudnn_frontend;
using fe::detail::Value;

/// The same choices for a seed with every standard library.
class Random {
public:
    explicit Random(uint64_t seed) : engine_(seed) {}

    size_t below(size_t count) { return static_cast<size_t>(engine_() % count); }
    int64_t between(int64_t low, int64_t high) {
        return low + static_cast<int64_t>(below(static_cast<size_t>(high - low + 1)));
    }
    bool one_in(size_t count) { return below(count) == 0; }

    template <class Item>
    Item pick(std::initializer_list<Item> items) {
        return items.begin()[below(items.size())];
    }

    /// Small, or beside a power of two, where arithmetic overflows.
    int64_t integer() {
        if (one_in(3)) return between(-2, 9);
        if (one_in(6)) return pick({INT64_MAX, INT64_MAX - 1, INT64_MIN, INT64_MIN + 1});
        int64_t const power = int64_t{1} << (one_in(2) ? pick({30, 31, 32, 61, 62}) : between(0, 62));
        int64_t const near = power + between(-1, 1);
        return one_in(8) ? -near : near;
    }

    double real() { return pick({0.0, -0.0, 0.1, 1.0, -1.0, 1e-320, 1e39, -1e300, HUGE_VAL, -HUGE_VAL, std::nan("")}); }

private:
    std::mt19937_64 engine_;
};

/// Gives another value to about one in `odds` of the fields and ports that an object describes, absent ones too.
class FieldEditor final : public fe::detail::Fields {
public:
    FieldEditor(Random& random, fe::detail::Tensors const& tensors, size_t odds)
        : Fields(true), random_(random), tensors_(tensors), odds_(odds) {}

    using Fields::field;
    bool present(char const*, bool has_value) override { return has_value || (forced_ = chosen()); }
    void field(char const*, bool& value) override { value = value != chosen(); }
    void field(char const*, int64_t& value) override { value = chosen() ? random_.integer() : value; }
    void field(char const*, double& value) override { value = chosen() ? random_.real() : value; }

    void field(char const*, fe::detail::Dims& values) override {
        if (!chosen()) return;
        if (values.empty() || random_.one_in(6)) values.resize(random_.below(10), 1);
        if (!values.empty()) values[random_.below(values.size())] = random_.integer();
    }

    void enumerator(char const*, fe::detail::EnumInfo const& info, int64_t& value) override {
        if (chosen()) value = info.first[random_.below(info.count)].value;
    }

    void port(fe::detail::Port const& port, fe::detail::Tensor& tensor) override {
        // An offset could close a cycle that is never freed. Those come from `edit_tree`.
        if (port.role == fe::detail::Port::LINK || !chosen()) return;
        tensor = tensors_[random_.below(tensors_.size())];
        if (random_.one_in(2)) tensor = fe::detail::make_tensor(*tensor), tensor->clear_uid();
    }

    void subgraph(char const*, fe::detail::Subgraph& body) override {
        for (auto const& node : body.nodes) node->describe(*this);
    }

private:
    bool chosen() { return std::exchange(forced_, false) || random_.one_in(odds_); }

    Random& random_;
    fe::detail::Tensors const& tensors_;
    size_t odds_;
    bool forced_ = false;
};

inline void list_values(Value& value, std::vector<Value*>& all) {
    all.push_back(&value);
    for (auto& item : value.items) list_values(item, all);
}

/// Changes one value of a tree, or one number wherever it occurs, which keeps shapes in agreement.
inline void edit_tree(Value& root, Random& random) {
    std::vector<Value*> all;
    list_values(root, all);
    Value& value = *all[random.below(all.size())];
    Value other = *all[random.below(all.size())];
    if (value.kind == Value::INTEGER && !random.one_in(8)) {
        int64_t const old = value.integer, fresh = random.integer();
        if (random.one_in(2)) return void(value.integer = fresh);
        for (Value* list : all) {
            for (auto& item : list->items) {
                if (list->key == "dim" && item.integer == old) item.integer = fresh;
            }
        }
    } else if (value.kind == Value::RECORD && random.one_in(3)) {
        value.put("ragged_offset", Value(Value::INTEGER, random.between(0, 9)));
    } else if (!value.items.empty() && random.one_in(2)) {
        value.items.erase(value.items.begin() + static_cast<ptrdiff_t>(random.below(value.items.size())));
    } else if (value.kind == Value::LIST && !value.items.empty()) {
        value.push(value.items[random.below(value.items.size())]);
    } else if (value.kind == Value::RECORD) {
        value.push(other);
    } else {
        other.key = value.key;
        value = other;
    }
}

}  // namespace fuzz
