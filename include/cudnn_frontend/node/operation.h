// What the file of an operation needs.
#pragma once

#include "../model/expansion.h"
#include "../model/inference.h"
#include "../model/lowering.h"
