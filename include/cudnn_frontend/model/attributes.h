// What the attribute classes of all operations share.
#pragma once

#include "tensor.h"

namespace cudnn_frontend::detail {

/// The `inputs` or `outputs` of an attribute class: a map from a port's name to its tensor, for the members of an
/// enum up to `LAST`. A real map for each enum would cost every user seconds of compile time.
template <auto LAST>
class Ports {
public:
    using key_type = decltype(LAST);
    using mapped_type = Tensor;

    struct value_type {
        key_type first;
        Tensor second;
    };

    /// Visits the ports that have a tensor.
    template <class Entry>
    class Iterator {
    public:
        Iterator(Entry* at, Entry* stop) : at_(at), stop_(stop) {
            while (at_ != stop_ && !at_->second) ++at_;
        }
        Entry& operator*() const { return *at_; }
        Entry* operator->() const { return at_; }
        Iterator& operator++() { return *this = Iterator(at_ + 1, stop_); }
        bool operator==(Iterator const& other) const { return at_ == other.at_; }
        bool operator!=(Iterator const& other) const { return at_ != other.at_; }

    private:
        Entry* at_;
        Entry* stop_;
    };
    using iterator = Iterator<value_type>;
    using const_iterator = Iterator<value_type const>;

    Ports() {
        for (size_t i = 0; i < SIZE; ++i) entries_[i].first = static_cast<key_type>(i);
    }

    Tensor& operator[](key_type key) { return entries_[static_cast<size_t>(key)].second; }
    Tensor const& operator[](key_type key) const { return entries_[static_cast<size_t>(key)].second; }
    Tensor& at(key_type key) { return (*this)[key]; }
    Tensor const& at(key_type key) const { return (*this)[key]; }
    size_t count(key_type key) const { return at(key) ? 1 : 0; }
    size_t erase(key_type key) { return std::exchange(at(key), nullptr) ? 1 : 0; }
    bool empty() const { return begin() == end(); }

    void emplace(key_type key, Tensor const& tensor) {
        if (!at(key)) at(key) = tensor;
    }

    size_t size() const {
        size_t total = 0;
        for (auto const& entry : entries_) total += count(entry.first);
        return total;
    }

    iterator begin() { return {entries_, entries_ + SIZE}; }
    iterator end() { return {entries_ + SIZE, entries_ + SIZE}; }
    iterator find(key_type key) { return {entries_ + position(key), entries_ + SIZE}; }
    const_iterator begin() const { return {entries_, entries_ + SIZE}; }
    const_iterator end() const { return {entries_ + SIZE, entries_ + SIZE}; }
    const_iterator find(key_type key) const { return {entries_ + position(key), entries_ + SIZE}; }

private:
    static constexpr size_t SIZE = static_cast<size_t>(LAST) + 1;
    size_t position(key_type key) const { return at(key) ? static_cast<size_t>(key) : SIZE; }

    value_type entries_[SIZE];
};

struct CommonAttributes {
    std::string name;
    DataType_t compute_data_type = DataType_t::NOT_SET;
};

/// Gives `Self` the two setters that every operation has. `Base` holds the data.
template <class Self, class Base = CommonAttributes>
class Attributes : public Base {
public:
    /// A label for messages, and the prefix of the results' names.
    Self& set_name(std::string const& value) { return assign(this->name, value); }

    /// NOT_SET takes the graph's.
    Self& set_compute_data_type(DataType_t type) { return assign(this->compute_data_type, type); }

protected:
    template <class Field, class Argument>
    Self& assign(Field& field, Argument const& value) {
        field = value;
        return static_cast<Self&>(*this);
    }
};

}  // namespace cudnn_frontend::detail
