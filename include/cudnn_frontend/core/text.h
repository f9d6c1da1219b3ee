// Messages. Their arguments are erased at once, so that a check costs its caller almost no code.
#pragma once

#include <initializer_list>
#include <locale>
#include <memory>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "enum_info.h"

namespace cudnn_frontend::detail {

using Dims = std::vector<int64_t>;

/// Writes a number the same way in every locale.
CUDNN_FRONTEND_COLD inline std::string real_to_text(double value, int digits) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    out.precision(digits);
    out << value;
    return out.str();
}

/// One argument of a message. It refers to its argument, so it must not outlive the expression.
class Piece {
public:
    Piece(char const* text) : write_(write_chars), object_(text) {}
    Piece(std::string const& text) : write_(write_string), object_(&text) {}
    Piece(Dims const& dims) : write_(write_dims), object_(&dims) {}
    Piece(double const& real) : write_(write_real), object_(&real) {}

    template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
    Piece(Integer value) : write_(write_integer), number_(static_cast<int64_t>(value)) {}

    template <class Enum, class = decltype(_enum_info(Enum{}))>
    Piece(Enum value) : write_(write_enum), object_(&_enum_info(value)), number_(static_cast<int64_t>(value)) {}

    /// Any object with a `_label()`.
    template <class Labelled>
    Piece(std::shared_ptr<Labelled> const& object) : write_(write_label<Labelled>), object_(object.get()) {}

    void append_to(std::string& out) const { write_(out, *this); }

private:
    static void write_chars(std::string& out, Piece const& p) { out += static_cast<char const*>(p.object_); }
    static void write_string(std::string& out, Piece const& p) { out += *static_cast<std::string const*>(p.object_); }
    static void write_integer(std::string& out, Piece const& p) { out += std::to_string(p.number_); }

    static void write_real(std::string& out, Piece const& p) {
        out += real_to_text(*static_cast<double const*>(p.object_), 7);
    }

    static void write_enum(std::string& out, Piece const& p) {
        out += static_cast<EnumInfo const*>(p.object_)->name_of(p.number_);
    }

    static void write_dims(std::string& out, Piece const& p) {
        out += '[';
        for (int64_t dim : *static_cast<Dims const*>(p.object_)) {
            if (out.back() != '[') out += ',';
            Piece(dim).append_to(out);
        }
        out += ']';
    }

    template <class Labelled>
    static void write_label(std::string& out, Piece const& p) {
        out += p.object_ ? static_cast<Labelled const*>(p.object_)->_label() : "(null)";
    }

    void (*write_)(std::string&, Piece const&);
    void const* object_ = nullptr;
    int64_t number_ = 0;
};

using Pieces = std::initializer_list<Piece>;

CUDNN_FRONTEND_OUTLINED inline void append(std::string& out, Pieces pieces) {
    for (auto const& piece : pieces) piece.append_to(out);
}

CUDNN_FRONTEND_OUTLINED inline std::string concat(Pieces pieces) {
    std::string out;
    append(out, pieces);
    return out;
}

}  // namespace cudnn_frontend::detail
