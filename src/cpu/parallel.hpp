#pragma once

#include "core/parallel.hpp"  // IWYU pragma: export
