#include <cudnn_frontend.h>

int main() {
    std::cout << "headers=" << CUDNN_VERSION << "\n";
    std::cout << "runtime=" << cudnn_frontend::detail::get_backend_version() << "\n";
#ifndef CUDNN_FRONTEND_SKIP_JSON_LIB
    std::cout << "json=" << json::parse("[1, 2]").size() << "\n";
#endif
}
