// A path that existing programs include.
#pragma once

#include "cudnn_frontend.h"
