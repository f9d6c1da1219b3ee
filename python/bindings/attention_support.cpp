// The attention support query, and the tables of rules and faults.
#include "bindings.h"

namespace bindings {

void bind_attention_support(py::module_& module) {
    // The arguments are AttentionQuery's members, grouped by type, in order.
    module.def("_attention_support", [](int sm, size_t version, fe::DataType_t type, fe::DataType_t output_type,
                                        std::array<int64_t, 9> const& n, std::array<bool, 20> const& is) {
        // clang-format off
        return fe::attention_support({sm, version, type, output_type, is[0], n[0], n[1], n[2], n[3], n[4], n[5], n[6],
                                      is[1], is[2], is[3], is[4], n[7], n[8], is[5], is[6], is[7], is[8], is[9], is[10],
                                      is[11], is[12], is[13], is[14], is[15], is[16], is[17], is[18], is[19]}).reasons;
        // clang-format on
    });
    module.def("_faults", [](bool of_attention) {
        py::list rows;
        for (auto const& row : of_attention ? fe::detail::attention_rules() : fe::detail::tensor_faults()) {
            rows.append(py::make_tuple(row.id, fe::detail::concat({row.cure}), row.scope, row.condition, row.reason,
                                       row.source));
        }
        return rows;
    });
}

}  // namespace bindings
