// The attention support query, and the table of rules behind it.
#include "bindings.h"

namespace bindings {

void bind_attention_support(py::module_& module) {
    // The arguments are AttentionQuery's members, in order.
    module.def("_attention_support", [](int sm, size_t version, fe::DataType_t type, fe::DataType_t output_type, bool mxfp8,
                                        std::array<int64_t, 7> const& sizes, int64_t window, std::array<bool, 16> const& is) {
        return fe::attention_support({sm,       version,  type,     output_type, mxfp8,    sizes[0], sizes[1], sizes[2],
                                      sizes[3], sizes[4], sizes[5], sizes[6],    is[0],    is[1],    is[2],    is[3],
                                      window,   is[4],    is[5],    is[6],       is[7],    is[8],    is[9],    is[10],
                                      is[11],   is[12],   is[13],   is[14],      is[15]})
            .reasons;
    });
    module.def("_attention_rules", [] {
        py::list rows;
        for (auto const& rule : fe::detail::attention_rules()) {
            rows.append(py::make_tuple(rule.id, _enum_info(rule.effect).name_of(static_cast<int64_t>(rule.effect)), rule.scope,
                                       rule.condition, rule.reason, rule.source));
        }
        return rows;
    });
}

}  // namespace bindings
