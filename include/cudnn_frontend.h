// cudnn_frontend: an independent, MIT-licensed, header-only graph library for cuDNN 9.
#pragma once

// Existing programs use these without including them.
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstring>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "cudnn_frontend/graph.h"
#include "cudnn_frontend/json.h"
#include "cudnn_frontend/legacy/errata.h"
#include "cudnn_frontend/legacy/generator.h"
#include "cudnn_frontend/legacy/reorder.h"
#include "cudnn_frontend/score_modifiers.h"
#include "cudnn_frontend_version.h"
